//! The operator as a process: its metrics, probes, log and end.

use anyhow::{Result, ensure};
use e2e::{Fault, Operator, Rig, World, scenarios, wait};
use jiff::Timestamp;
use serde_json::{Value, json};

const CAUSE: &str = "PodIdentityAssociationMismatch";

#[test]
fn the_four_metrics_follow_the_verdict_and_go_with_the_object() -> Result<()> {
    let rig = Rig::shared(&scenarios::renamed_release())?;
    rig.aws.set_faults(&[("sts:*", Fault::Deny)])?;
    let started = Timestamp::now().as_second() as f64;
    let operator = rig.watch(json!({}))?;
    rig.wait_for_errors(&[CAUSE])?;

    let ready = |status| {
        operator.metric("karpenter_health_condition", &[("name", "default"), ("type", "Ready"), ("status", status)])
    };
    wait::until_true("the metrics", || Ok(ready("False")?.is_some()))?;
    assert_eq!([ready("True")?, ready("False")?, ready("Unknown")?], [Some(0.0), Some(1.0), Some(0.0)]);

    let labels = [("reason", CAUSE), ("severity", "Error"), ("confidence", "Confirmed"), ("ignored", "false")];
    assert_eq!(operator.metric("karpenter_health_finding", &labels)?, Some(1.0));
    let up = |source| operator.metric("karpenter_health_source_up", &[("source", source)]);
    assert_eq!([up("kubernetes")?, up("eks")?, up("sts")?], [Some(1.0), Some(1.0), Some(0.0)]);
    let checked = operator.metric("karpenter_health_last_check_timestamp_seconds", &[("name", "default")])?;
    assert!(checked >= Some(started), "{checked:?}");

    rig.kubectl(&["delete", "karpenterhealth", "default"])?;
    wait::until("the object's series to go", || {
        let page = operator.get("/metrics")?;
        ensure!(!page.contains("name=\"default\""), "{page}");
        Ok(())
    })
}

#[test]
fn probes_pass_and_sigterm_ends_it_cleanly_while_aws_hangs() -> Result<()> {
    let rig = Rig::shared(&scenarios::missing_endpoints())?;
    rig.aws.set_faults(&[("*", Fault::Hang)])?;
    let mut operator = rig.watch(json!({}))?;
    wait::until_true("a check to begin", || Ok(!rig.aws.calls()?.is_empty()))?;
    operator.get("/healthz")?;
    operator.get("/readyz")?;

    let end = operator.process.terminate()?;
    assert!(end.success(), "{end}");
    Ok(())
}

#[test]
fn it_logs_json_and_holds_its_lease_under_the_pods_name() -> Result<()> {
    let rig = Rig::shared(&World::default().with(|world| world.point_pool_at("retired")))?;
    rig.install_crd()?;
    rig.create_health("default", json!({}))?;
    let mut binary = rig.product()?;
    binary.env("POD_NAME", "health-0");
    let mut operator = Operator::start(binary, rig.folder())?;
    rig.wait_for_errors(&["NodeClassNotFound"])?;
    let lease = rig.cluster.get("/apis/coordination.k8s.io/v1/namespaces/default/leases/karpenter-health")?;
    assert!(lease["spec"]["holderIdentity"].as_str().is_some_and(|holder| holder.starts_with("health-0")), "{lease}");

    assert!(operator.process.terminate()?.success());
    let log = operator.process.log();
    assert!(!log.is_empty());
    for line in log.lines() {
        let entry: Value = serde_json::from_str(line)?;
        assert!(entry["level"].is_string() && entry["level"] != "ERROR", "{line}");
    }
    Ok(())
}
