//! One fault in each area fails that area's condition, and two faults are both reported.
//!
//! Identity and permissions have files of their own.

use anyhow::Result;
use e2e::world::{Claim, Crds, Egress, PodState, log};
use serde_json::json;

use crate::expect::{self, diagnosis_of};

#[test]
fn controller_out_of_memory() -> Result<()> {
    let status = diagnosis_of(|world| world.controller.pods.fill(PodState::OutOfMemory))?;
    expect::only_cause(&status, "ControllerReady", "ControllerOutOfMemory", &["1Gi"]);
    Ok(())
}

#[test]
fn controller_not_installed() -> Result<()> {
    let status = diagnosis_of(|world| world.controller.installed = false)?;
    expect::only_cause(&status, "ControllerReady", "KarpenterNotFound", &[]);
    Ok(())
}

#[test]
fn crds_absent() -> Result<()> {
    let status = diagnosis_of(|world| world.crds = Crds::Absent)?;
    assert!(status.errors().iter().all(|reason| *reason == "CrdMissing"), "{status:?}");
    assert!(status.findings.iter().any(|finding| finding.mentions("nodepools.karpenter.sh")), "{status:?}");
    expect::condition(&status, "CRDsReady", "False", "CrdMissing");
    Ok(())
}

#[test]
fn network_route_to_a_deleted_nat_gateway() -> Result<()> {
    let status = diagnosis_of(|world| world.account.network.egress = Egress::DeletedNatGateway)?;
    expect::only_cause(&status, "NetworkReady", "EgressRouteBroken", &["blackhole", "rtb-"]);
    Ok(())
}

#[test]
fn network_endpoint_whose_security_group_keeps_the_controller_out() -> Result<()> {
    let status = diagnosis_of(|world| {
        world.go_private();
        world.account.network.endpoints.entry("sts").or_default().admits = "192.168.0.0/16";
    })?;
    let finding = expect::only_cause(&status, "NetworkReady", "VpcEndpointBlocked", &["sg-"]);
    assert_eq!(finding.subject, "VpcEndpoint/sts");
    Ok(())
}

#[test]
fn nodes_told_another_clusters_endpoint() -> Result<()> {
    const OTHER: &str = "https://0DD0DD0DD0DD0DD0DD0DD0DD0DD0DD00.gr7.us-west-2.eks.amazonaws.com";
    let status = diagnosis_of(|world| {
        world.controller.env.insert("CLUSTER_ENDPOINT".into(), OTHER.into());
        world.claim = Claim::Unregistered;
    })?;
    let finding = expect::only_cause(&status, "NodesReady", "ClusterEndpointMismatch", &[OTHER]);
    assert!(!finding.explains.is_empty(), "the node that never joined is its symptom: {finding:#?}");
    Ok(())
}

#[test]
fn nodes_that_never_join_for_no_visible_reason() -> Result<()> {
    let status = diagnosis_of(|world| world.claim = Claim::Unregistered)?;
    expect::only_cause(&status, "NodesReady", "Undetermined", &["get-console-output", "--instance-id i-"]);
    Ok(())
}

#[test]
fn provisioning_selector_that_misses_by_one_tag_value() -> Result<()> {
    let status = diagnosis_of(|world| {
        world.account.network.subnet_tags.insert("karpenter.sh/discovery", "demo-old");
        world.node_class_problems.insert("SubnetsReady", ("False", "SubnetsNotFound"));
        world.claim = Claim::Absent;
    })?;
    expect::only_cause(&status, "ProvisioningReady", "SubnetSelectorMatchesNothing", &["demo-old"]);
    Ok(())
}

#[test]
fn provisioning_quota_behind_a_capacity_message() -> Result<()> {
    let status = diagnosis_of(|world| world.keep_logging(&log::quota_exceeded()))?;
    expect::only_cause(&status, "ProvisioningReady", "Ec2QuotaExceeded", &["VcpuLimitExceeded"]);
    Ok(())
}

#[test]
fn interruption_queue_that_this_release_cannot_start_without() -> Result<()> {
    let status = diagnosis_of(|world| {
        world.controller.version = "1.3.3".into();
        world.account.eks.version = "1.32";
        world.account.interruption.queue = None;
    })?;
    expect::only_cause(&status, "InterruptionReady", "InterruptionQueueNotFound", &["demo"]);
    Ok(())
}

#[test]
fn interruption_queue_that_nothing_feeds_is_only_a_warning() -> Result<()> {
    let status = diagnosis_of(|world| world.account.interruption.rules = false)?;
    assert_eq!((status.errors(), status.warnings()), (vec![], vec!["InterruptionEventsUndelivered"]), "{status:?}");
    assert_eq!([status.condition("Ready").status, status.condition("InterruptionReady").status], ["True"; 2]);
    Ok(())
}

#[test]
fn independent_faults_are_reported_together() -> Result<()> {
    let status = diagnosis_of(|world| {
        world.controller.pods.fill(PodState::OutOfMemory);
        world.node_class["securityGroupSelectorTerms"] = json!([{"tags": {"team": "nobody"}}]);
        world.node_class["role"] = json!("retired-nodes");
    })?;
    let expected = ["ControllerOutOfMemory", "NodeRoleNotFound", "SecurityGroupSelectorMatchesNothing"];
    assert_eq!(status.errors(), expected, "{status:?}");
    Ok(())
}
