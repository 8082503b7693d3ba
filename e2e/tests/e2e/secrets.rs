//! Secrets planted wherever the product reads reach nothing that it writes.

use anyhow::Result;
use e2e::world::{Claim, log};
use e2e::{Operator, Rig, World, process, scenarios, wait};
use serde_json::json;

/// Every planted secret holds this.
const MARK: &str = "PLANTED";

fn plant_secrets(world: &mut World) {
    let proxy = format!("http://deploy:{MARK}-password@127.0.0.1:3128");
    let variables = [
        ("DATADOG_API_KEY", format!("{MARK}-api-key")),
        ("AWS_SECRET_ACCESS_KEY", format!("{MARK}/K7MDENG/bPxRfiCYzzzzzzzzzzzzzzzz")),
        ("HTTPS_PROXY", proxy.clone()),
        ("http_proxy", format!("deploy:{MARK}-bare@127.0.0.1:3128")),
    ];
    world.controller.env.extend(variables.map(|(name, value)| (name.to_owned(), value)));
    world.node_class["userData"] = json!(format!("#!/bin/bash\nregister --token {MARK}-in-user-data\n"));

    let denial = log::not_authorized(&log::node_session(), "ec2:DescribeSubnets");
    let denial = log::refused_before_1_1(403, "UnauthorizedOperation", &denial);
    for secret in [
        format!("via {proxy}"),
        format!("Authorization: Bearer {MARK}.bearer.token"),
        format!("password={MARK}-word"),
        format!("https://sts.amazonaws.com/?X-Amz-Security-Token={MARK}session&X-Amz-Signature={MARK}"),
        format!("eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJrYXJwZW50ZXIifQ.{MARK}signature"),
    ] {
        // Once in an error that a rule quotes as proof, and once in one that nothing explains.
        world.keep_logging(&log::reconciler_error("nodeclass.status", &format!("{secret} failed, {denial}")));
        world.keep_logging(&log::reconciler_error("disruption", &format!("calling the audit hook, {secret}")));
    }
}

#[test]
fn planted_secrets_reach_no_snapshot_report_status_event_or_log() -> Result<()> {
    let rig = Rig::shared(&scenarios::renamed_release().with(plant_secrets))?;
    let operator = rig.watch(json!({}))?;
    rig.wait_for_ready("False")?;
    let snapshot = rig.run(&["snapshot"])?.success()?;
    assert!(snapshot.contains("calling the audit hook"), "the planted lines were not read");

    let controller = &rig.world().controller;
    let log = rig.kubectl(&["logs", "-n", &controller.namespace, &controller.pod_name(controller.leader)])?;
    assert!(log.contains(MARK));
    let triage = process::run_with_input(rig.product()?.args(["diagnose", "--logs", "-"]), log)?;
    assert!(!format!("{triage:?}").contains(MARK), "{triage:?}");
    assert_nothing_leaks(&rig, &operator)
}

#[test]
fn a_console_gives_its_failure_and_none_of_its_secrets() -> Result<()> {
    let rig = Rig::shared(&World::default().with(|world| world.claim = Claim::Unregistered))?;
    // No pattern of secrets matches these, so only leaving the text out keeps them in.
    let console = format!("+ join {MARK}-before\r\nnodeadm: {MARK}-left no config in chain {MARK}-right\r\n");
    rig.aws.set_console(Some(&console))?;
    let operator = rig.watch(json!({}))?;
    let status = rig.wait_for_errors(&["NodeBootstrapFailed"])?;
    assert!(status.json.to_string().contains("no config in chain"), "{status:?}");
    assert_nothing_leaks(&rig, &operator)
}

fn assert_nothing_leaks(rig: &Rig, operator: &Operator) -> Result<()> {
    wait::until_true("an Event", || Ok(!rig.events()?.is_empty()))?;
    for (place, text) in [
        ("the snapshot", rig.run(&["snapshot"])?.success()?),
        ("the report", format!("{:?}", rig.run(&["diagnose", "-v"])?)),
        ("the status", rig.status()?.json.to_string()),
        ("the Events", format!("{:?}", rig.events()?)),
        ("the metrics", operator.get("/metrics")?),
        ("the operator's log", operator.process.log()),
    ] {
        let leaks = Vec::from_iter(text.lines().filter(|line| line.contains(MARK)));
        assert!(leaks.is_empty(), "{place} holds {leaks:#?}");
    }
    Ok(())
}
