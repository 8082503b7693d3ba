//! Working clusters stay quiet, however unusual they are.

use anyhow::Result;
use e2e::world::{CONTROLLER_ROLE, Claim, Egress, log, role_arn};
use e2e::{Rig, World};
use jiff::SignedDuration;

use crate::expect::{self, diagnosis_of};

#[test]
fn a_check_discovers_the_install_and_only_reads() -> Result<()> {
    let rig = Rig::shared(&World::default().with(|world| {
        world.controller.namespace = "platform".into();
        world.controller.release = "scaler".into();
        world.associate_controller();
    }))?;
    let status = rig.diagnose(&[])?;
    expect::healthy(&status);
    let found = ["namespace", "serviceAccount", "version", "identity", "roleArn"];
    let found = found.map(|field| status.json["karpenter"][field].as_str().unwrap_or_default());
    assert_eq!(found, ["platform", "scaler", "1.14.1", "PodIdentity", &role_arn(CONTROLLER_ROLE)]);

    for request in rig.cluster.requests()? {
        assert!(!request.is_write() && request.resource != "secrets", "{request:?}");
        assert!(request.resource != "pods/log" || request.uri.contains("/namespaces/platform/"), "{request:?}");
    }
    for call in rig.aws.calls()? {
        assert!([":Describe", ":Get", ":List"].iter().any(|verb| call.name.contains(verb)), "{call:?}");
    }
    Ok(())
}

#[test]
fn a_private_cluster_with_its_endpoints() -> Result<()> {
    expect::healthy(&diagnosis_of(World::go_private)?);
    Ok(())
}

#[test]
fn a_way_out_that_cannot_be_followed_is_no_fault() -> Result<()> {
    let status = diagnosis_of(|world| world.account.network.egress = Egress::TransitGateway)?;
    assert!(status.findings.is_empty(), "{status:?}");
    assert_eq!(status.condition("Ready").status, "True");
    Ok(())
}

#[test]
fn a_node_that_is_still_starting_and_an_error_from_an_hour_ago() -> Result<()> {
    expect::healthy(&diagnosis_of(|world| {
        world.claim = Claim::Starting;
        world.controller.log.push((SignedDuration::from_hours(1), log::quota_exceeded().into()));
    })?);
    Ok(())
}
