//! A read of AWS that fails is neither a fault nor a recovery.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use e2e::aws::SERVICES;
use e2e::world::{CONTROLLER_ROLE, Egress};
use e2e::{Fault, Rig, Status, World, process, scenarios};
use serde_json::json;

use super::same_findings;
use crate::expect;

const CHECK_TIME: Duration = Duration::from_secs(20);

/// Each finding of [`broken_account`], with the source that proves it.
const PROOFS: [(&str, &str); 5] = [
    ("AmiNotFound", "ssm"),
    ("ControllerActionMissing", "iam"),
    ("EgressRouteBroken", "ec2"),
    ("InterruptionEventsUndelivered", "eventbridge"),
    ("NodeRoleNotAuthorized", "eks"),
];

fn broken_account() -> World {
    scenarios::ignored_aws_auth().with(|world| {
        world.node_class["amiSelectorTerms"] = json!([{"alias": "al2023@v20200101"}]);
        world.role(CONTROLLER_ROLE).revoke("ec2:CreateFleet");
        world.account.network.egress = Egress::DeletedNatGateway;
        world.account.interruption.rules = false;
    })
}

fn all_proven(rig: &Rig) -> Result<Status> {
    let status = rig.wait_for("every cause", |status| {
        PROOFS.iter().all(|(reason, _)| status.finding(reason).is_ok_and(|finding| !finding.stale))
    })?;
    assert!(status.findings.len() == PROOFS.len() && status.unchecked().is_empty(), "{status:?}");
    Ok(status)
}

/// One check for each service, which alone meets `fault`. They run side by side, told apart by access key.
fn checks_with(rig: &Rig, fault: Fault) -> Result<Vec<(&'static str, Status)>> {
    let globs = SERVICES.map(|(service, _)| format!("{service}:*@{service}"));
    rig.aws.set_faults(&globs.each_ref().map(|glob| (glob.as_str(), fault)))?;
    let mut checks = Vec::new();
    for (service, source) in SERVICES {
        let mut binary = rig.product()?;
        binary.env("AWS_ACCESS_KEY_ID", service).args(["diagnose", "-o", "json"]);
        checks.push(thread::spawn(move || {
            let started = Instant::now();
            let output = process::run(&mut binary)?;
            assert!(started.elapsed() < CHECK_TIME, "{fault:?} of {service} held a check for {:?}", started.elapsed());
            Ok((source, Status::parse(&output.stdout).with_context(|| format!("{output:#?}"))?))
        }));
    }
    checks.into_iter().map(|check| check.join().expect("the check panicked")).collect()
}

#[test]
fn no_fault_of_any_service_makes_a_finding_or_passes_for_health() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    // moto loads each service on its first call.
    expect::healthy(&rig.diagnose(&[])?);
    for fault in Fault::ALL {
        for (source, status) in checks_with(&rig, fault)? {
            let case = format!("{fault:?} of {source} gave {status:?}");
            assert!(status.findings.is_empty() && status.unchecked().contains(&source), "{case}");
            // STS only says who made the reads.
            let ready = if source == "sts" { "Healthy" } else { "SourceUnavailable" };
            assert_eq!(status.condition("Ready").reason, ready, "{case}");
        }
    }
    Ok(())
}

#[test]
fn a_blip_under_a_running_operator_resolves_nothing() -> Result<()> {
    let rig = Rig::shared(&broken_account())?;
    let _operator = rig.watch(json!({}))?;
    let before = all_proven(&rig)?;

    let globs = SERVICES.map(|(service, _)| format!("{service}:*"));
    rig.aws.set_faults(&Vec::from_iter(globs.iter().map(String::as_str).zip(Fault::ALL)))?;
    rig.reconcile()?;
    let during = rig.wait_for("the failed reads", |status| !status.unchecked().is_empty())?;
    same_findings(&before, &during);
    assert!(during.findings.iter().all(|finding| finding.stale), "{during:?}");
    assert!(SERVICES.iter().all(|(_, source)| during.unchecked().contains(source)), "{during:?}");
    for condition in &before.conditions {
        assert_eq!(during.condition(&condition.kind).last_transition_time, condition.last_transition_time);
    }
    assert_eq!(expect::events(&rig, PROOFS.len())?.len(), PROOFS.len());
    Ok(())
}

/// A new operator has no earlier answer to fall back on, as after an outage of more than three intervals.
#[test]
fn with_no_earlier_answer_a_finding_stays_until_its_service_is_back() -> Result<()> {
    let rig = Rig::shared(&broken_account())?;
    let mut operator = rig.watch(json!({}))?;
    let before = all_proven(&rig)?;
    expect::events(&rig, PROOFS.len())?;

    for ((service, source), fault) in SERVICES.into_iter().zip(Fault::ALL) {
        operator.process.terminate()?;
        rig.aws.set_faults(&[(&format!("{service}:*"), fault)])?;
        operator = rig.operator()?;
        let during = rig.wait_for("the failed read", |status| status.unchecked().contains(&source))?;
        same_findings(&before, &during);
        for (reason, _) in PROOFS.iter().filter(|(_, proof)| *proof == source) {
            assert!(during.finding(reason)?.stale, "{fault:?} of {source} gave {during:?}");
        }
    }

    operator.process.terminate()?;
    rig.aws.set_faults(&[])?;
    let _operator = rig.operator()?;
    rig.wait_for("every read to succeed", |status| status.unchecked().is_empty())?;
    same_findings(&before, &all_proven(&rig)?);
    assert_eq!(expect::events(&rig, PROOFS.len())?.len(), PROOFS.len());
    Ok(())
}

#[test]
fn a_fix_made_during_an_outage_clears_by_itself_afterwards() -> Result<()> {
    let mut rig = Rig::shared(&scenarios::ignored_aws_auth())?;
    let mut first = rig.watch(json!({"interval": "5s"}))?;
    let before = rig.wait_for_errors(&["NodeRoleNotAuthorized"])?;
    expect::events(&rig, 1)?;
    first.process.terminate()?;

    rig.aws.set_faults(&[("*", Fault::ExpiredCredentials)])?;
    rig.apply(&World::default())?;
    let _operator = rig.operator()?;
    same_findings(&before, &rig.wait_for("the failed reads", |status| !status.unchecked().is_empty())?);

    rig.aws.set_faults(&[])?;
    expect::healthy(&rig.wait_for_ready("True")?);
    assert_eq!(expect::events(&rig, 2)?, ["Warning NodeRoleNotAuthorized", "Normal Resolved"]);
    Ok(())
}
