//! The verdict stays right while everything around the operator fails.

mod api_server;
mod aws;
mod karpenter;
mod odd_objects;
mod outsized;
mod recurring;
mod replicas;
mod silence;

use anyhow::Result;
use e2e::{Operator, Rig, Status, World};
use serde_json::json;

/// A cause that Kubernetes alone proves, so that no test of it waits for a read of AWS.
const NO_CLASS: &str = "NodeClassNotFound";
/// A cause that only the log shows.
const QUOTA: &str = "Ec2QuotaExceeded";

fn lose_class(world: &mut World) {
    world.point_pool_at("retired");
}

/// An operator that has found the rig healthy, and that no interval will prompt to look again.
fn settled_operator(rig: &Rig) -> Result<Operator> {
    let operator = rig.watch(json!({"interval": "24h"}))?;
    rig.wait_for_ready("True")?;
    Ok(operator)
}

/// Nothing appeared, nothing cleared, and each finding kept its `since`.
#[track_caller]
fn same_findings(before: &Status, after: &Status) {
    let [then, now] = [before, after].map(|status| {
        let mut findings = Vec::from_iter(status.findings.iter().map(|each| (&each.reason, &each.subject, each.since)));
        findings.sort();
        findings
    });
    assert_eq!(then, now, "{after:?}");
}
