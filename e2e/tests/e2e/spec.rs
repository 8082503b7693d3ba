//! What each field of the spec does to a running operator.

use anyhow::Result;
use e2e::{Fault, Rig, Status, World, scenarios};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::expect;

/// The first verdict on the spec after `patch`.
fn verdict_with(rig: &Rig, patch: Value) -> Result<Status> {
    let generation = rig.patch_spec(patch)?;
    rig.wait_for("the new spec", |status| status.observed_generation == generation)
}

#[test]
fn suspend_reads_nothing_and_makes_every_condition_unknown() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let _operator = rig.watch(json!({"suspend": true}))?;
    let status = rig.wait_for_ready("Unknown")?;
    for kind in expect::AREAS.into_iter().chain(["Ready"]) {
        expect::condition(&status, kind, "Unknown", "Suspended");
    }
    assert!(rig.aws.calls()?.is_empty(), "{:#?}", rig.aws.calls()?);

    expect::healthy(&verdict_with(&rig, json!({"suspend": false}))?);
    Ok(())
}

#[test]
fn a_skipped_source_is_never_called() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    rig.aws.set_faults(&[("iam:*", Fault::Hang)])?;
    let _operator = rig.watch(json!({"skipSources": ["iam", "logs"]}))?;
    let status = rig.wait_for_ready("True")?;
    expect::condition(&status, "Ready", "True", "PartiallyChecked");
    expect::condition(&status, "PermissionsReady", "Unknown", "SourceSkipped");
    expect::condition(&rig.diagnose(&["--skip-sources", "iam,logs"])?, "Ready", "True", "PartiallyChecked");

    assert!(rig.aws.calls()?.iter().all(|call| !call.name.starts_with("iam:")), "{:#?}", rig.aws.calls()?);
    assert_eq!(rig.cluster.kubelet.requests(), Vec::<String>::new());
    Ok(())
}

#[test]
fn an_ignored_finding_is_listed_but_neither_it_nor_its_symptoms_count() -> Result<()> {
    const REASON: &str = "NodeRoleNotAuthorized";
    let rig = Rig::shared(&scenarios::ignored_aws_auth())?;
    let _operator = rig.watch(json!({"ignore": [{"reason": REASON, "note": "being migrated"}]}))?;
    let status = rig.wait_for_ready("True")?;
    assert!(status.findings.len() == 1 && status.finding(REASON)?.ignored, "{status:?}");
    assert_eq!(status.condition("NodesReady").status, "True");
    assert_eq!(rig.run(&["diagnose", "--ignore", REASON])?.code, 0);

    let (subject, hour) = (&status.findings[0].subject, SignedDuration::from_hours(1));
    for (entry, applies) in [
        (json!({"reason": REASON, "subject": "IamRole/another"}), false),
        (json!({"reason": REASON, "subject": subject, "until": Timestamp::now() + hour}), true),
        (json!({"reason": REASON, "until": Timestamp::now() - hour}), false),
    ] {
        let status = verdict_with(&rig, json!({"ignore": [entry]}))?;
        let seen = (status.finding(REASON)?.ignored, status.condition("Ready").status == "True");
        assert_eq!(seen, (applies, applies), "{entry} gave {status:?}");
    }
    Ok(())
}

#[test]
fn expect_version_holds_the_verdict_until_that_version_runs() -> Result<()> {
    let mut rig = Rig::shared(&World::default().with(|world| world.controller.version = "1.13.0".into()))?;
    let _operator = rig.watch(json!({"controller": {"expectVersion": "1.14.1"}}))?;
    expect::condition(&rig.wait_for_ready("Unknown")?, "Ready", "Unknown", "AwaitingRollout");
    assert_eq!(rig.run(&["diagnose", "--expect-version", "1.14.1"])?.code, 3);

    rig.apply(&World::default().with(|world| world.controller.rollout += 1))?;
    assert_eq!(rig.wait_for_ready("True")?.json["karpenter"]["version"], "1.14.1");
    Ok(())
}

#[test]
fn the_schema_refuses_a_malformed_spec_and_one_that_cannot_work_stalls() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let _operator = rig.watch(json!({"skipSources": ["s3"]}))?;
    for malformed in [
        json!({"interval": "often"}),
        json!({"interval": "0s"}),
        json!({"upgradeTo": "next"}),
        json!({"ignore": [{"note": "?"}]}),
    ] {
        let refusal = rig.create_health("malformed", malformed).unwrap_err().to_string();
        assert!(refusal.contains("is invalid"), "{refusal}");
    }

    let status = rig.wait_for("a verdict", |status| status.observed_generation == 1)?;
    expect::condition(&status, "Stalled", "True", "InvalidSpec");
    assert!(status.condition("Stalled").message.contains("skipSources"), "{status:?}");

    let status = verdict_with(&rig, json!({"skipSources": null}))?;
    expect::healthy(&status);
    assert_eq!(status.condition("Stalled"), Default::default());
    Ok(())
}

#[test]
fn a_wrong_deployment_is_refused_with_the_right_one() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    expect::refusal(&rig.run(&["diagnose", "--deployment", "karpentr"])?, &["kube-system/karpenter"]);
    Ok(())
}
