//! What the operator writes, and when: conditions, Events, and nothing while nothing changes.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use e2e::world::log;
use e2e::{Rig, World, scenarios};
use serde_json::json;

use crate::expect;

/// Longer than the operator takes to act on a change.
const QUIET_SPELL: Duration = Duration::from_secs(6);

#[test]
fn flux_has_a_status_to_wait_on_before_the_first_verdict() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    rig.install_crd()?;
    rig.create_health("default", json!({}))?;
    assert_eq!(rig.status()?.observed_generation, -1);

    let _operator = rig.operator()?;
    let status = rig.wait_for_ready("True")?;
    expect::healthy(&status);
    assert_eq!((status.observed_generation, status.conditions.len()), (1, 1 + expect::AREAS.len()));
    assert!(status.last_check_time.is_some() && status.json["operator"]["callerArn"].is_string(), "{status:?}");
    assert!(rig.events()?.is_empty());
    Ok(())
}

#[test]
fn a_finding_is_announced_once_as_it_appears_and_once_as_it_clears() -> Result<()> {
    let mut rig = Rig::shared(&World::default())?;
    let _operator = rig.watch(json!({}))?;
    let before = rig.wait_for_ready("True")?;

    rig.change(|world| world.point_pool_at("retired"))?;
    let broken = rig.wait_for_errors(&["NodeClassNotFound"])?;
    assert_eq!(broken.condition("CRDsReady"), before.condition("CRDsReady"), "an unchanged condition keeps its time");

    let generation = rig.patch_spec(json!({"interval": "10m"}))?;
    let again = rig.wait_for("another check", |status| status.observed_generation == generation)?;
    assert_eq!(again.findings, broken.findings, "a finding keeps its `since`");

    rig.apply(&World::default())?;
    expect::healthy(&rig.wait_for_ready("True")?);
    assert_eq!(expect::events(&rig, 2)?, ["Warning NodeClassNotFound", "Normal Resolved"]);
    Ok(())
}

#[test]
fn a_new_error_in_the_log_starts_a_check() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let _operator = rig.watch(json!({"interval": "24h"}))?;
    rig.wait_for_ready("True")?;
    rig.log(&log::quota_exceeded());
    let status = rig.wait_for("the logged error", |status| !status.findings.is_empty())?;
    assert_eq!(status.findings[0].reason, "Ec2QuotaExceeded");
    Ok(())
}

#[test]
fn a_change_that_alters_no_verdict_costs_no_write_and_no_aws_call() -> Result<()> {
    let mut rig = Rig::shared(&scenarios::renamed_release())?;
    let _operator = rig.watch(json!({}))?;
    rig.wait_for_errors(&["PodIdentityAssociationMismatch"])?;
    expect::events(&rig, 1)?;
    rig.cluster.forget_requests()?;
    rig.aws.forget_calls()?;

    rig.change(|world| world.controller.env.extend([("BATCH_MAX_DURATION".into(), "15s".into())]))?;
    sleep(QUIET_SPELL);
    let mut writes = rig.cluster.requests()?;
    writes.retain(|request| request.is_write() && request.resource != "leases");
    assert!(writes.is_empty(), "{writes:#?}");
    assert!(rig.aws.calls()?.is_empty(), "{:#?}", rig.aws.calls()?);
    Ok(())
}

#[test]
fn each_interval_moves_only_the_time_of_the_last_check() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let _operator = rig.watch(json!({"interval": "2s"}))?;
    let mut first = rig.wait_for_ready("True")?;
    let mut later = rig.wait_for("the next interval", |status| status.last_check_time > first.last_check_time)?;
    for status in [&mut first, &mut later] {
        status.json["lastCheckTime"].take();
    }
    assert_eq!(first.json, later.json);
    Ok(())
}

#[test]
fn requested_at_sees_a_fix_in_aws_long_before_the_interval() -> Result<()> {
    let mut rig = Rig::shared(&World::default().with(|world| world.account.interruption.rules = false))?;
    let _operator = rig.watch(json!({"interval": "24h"}))?;
    rig.wait_for("the warning", |status| status.warnings() == ["InterruptionEventsUndelivered"])?;

    rig.apply(&World::default())?;
    rig.reconcile()?;
    expect::healthy(&rig.wait_for("the fix", |status| status.findings.is_empty())?);
    Ok(())
}

#[test]
fn several_objects_share_one_read_of_aws() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let _operator = rig.watch(json!({}))?;
    rig.wait_for_ready("True")?;
    rig.aws.forget_calls()?;
    rig.create_health("second", json!({}))?;
    rig.kubectl(&["wait", "karpenterhealth/second", "--for=condition=Ready", "--timeout=100s"])?;
    assert!(rig.aws.calls()?.is_empty(), "{:#?}", rig.aws.calls()?);
    Ok(())
}
