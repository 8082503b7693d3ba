//! Secrets planted wherever the product reads reach nothing that it writes.

use anyhow::Result;
use e2e::world::log;
use e2e::{Rig, World, process, scenarios, wait};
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
    let status = rig.wait_for_ready("False")?;
    wait::until_true("an Event", || Ok(!rig.events()?.is_empty()))?;
    let snapshot = rig.run(&["snapshot"])?.success()?;
    assert!(snapshot.contains("calling the audit hook"), "the planted lines were not read");

    let controller = &rig.world().controller;
    let log = rig.kubectl(&["logs", "-n", &controller.namespace, &controller.pod_name(controller.leader)])?;
    assert!(log.contains(MARK));
    let triage = process::run_with_input(rig.product()?.args(["diagnose", "--logs", "-"]), log)?;
    for (place, text) in [
        ("the snapshot", snapshot),
        ("the report", format!("{:?}", rig.run(&["diagnose", "-v"])?)),
        ("the triage of the log", format!("{triage:?}")),
        ("the status", status.json.to_string()),
        ("the Events", format!("{:?}", rig.events()?)),
        ("the metrics", operator.get("/metrics")?),
        ("the operator's log", operator.process.log()),
    ] {
        let leaks = Vec::from_iter(text.lines().filter(|line| line.contains(MARK)));
        assert!(leaks.is_empty(), "{place} holds {leaks:#?}");
    }
    Ok(())
}
