//! The five public reports that the product began with, through both `diagnose` and the operator.

use anyhow::Result;
use e2e::world::{CONTROLLER_ROLE, NODE_ROLE, SYSTEM_ROLE, policies};
use e2e::{Rig, Status, World, scenarios};
use serde_json::json;

use crate::expect;

/// The operator's verdict on `world`, which `diagnose` and `kubectl get` must share.
fn verdict(world: &World) -> Result<Status> {
    let rig = Rig::shared(world)?;
    let diagnosed = rig.diagnose(&[])?;
    let _operator = rig.watch(json!({}))?;
    let status = rig.wait_for("a verdict", |status| status.observed_generation == 1)?;
    assert_eq!((status.errors(), status.warnings()), (diagnosed.errors(), diagnosed.warnings()));

    let (ready, table) = (status.condition("Ready"), rig.kubectl(&["get", "kh"])?);
    let cells = Vec::from_iter(table.split_whitespace().take(8));
    assert_eq!(cells, ["NAME", "READY", "REASON", "MESSAGE", "CHECKED", "default", &ready.status, &ready.reason]);
    Ok(status)
}

#[test]
fn a_renamed_release_is_one_cause_that_explains_every_denial() -> Result<()> {
    let status = verdict(&scenarios::renamed_release())?;
    assert_eq!(status.findings.len(), 1, "{status:?}");
    blames_the_association(&status);
    Ok(())
}

#[test]
fn a_renamed_release_on_the_version_that_was_reported() -> Result<()> {
    let status = verdict(&scenarios::renamed_release_of_0_37())?;
    assert_eq!(status.json["karpenter"]["version"], "0.37.0");
    assert_eq!(status.warnings(), ["KubernetesVersionUnsupported"]);
    blames_the_association(&status);
    Ok(())
}

fn blames_the_association(status: &Status) {
    let finding =
        expect::only_cause(status, "IdentityReady", "PodIdentityAssociationMismatch", &["kube-system/karpenter"]);
    assert_eq!(finding.subject, "ServiceAccount/karpenter/karpenter-prod");
    assert_eq!(finding.confidence, "Confirmed");
    for action in ["ec2:DescribeImages", "iam:GetInstanceProfile"] {
        assert!(finding.explains.iter().any(|symptom| symptom.contains(action)), "{finding:#?}");
    }
    // The fix names what to bind, and the role that must not be widened.
    assert!(finding.fix.contains("karpenter-prod") && finding.fix.contains(SYSTEM_ROLE), "{}", finding.fix);
    assert_eq!(status.json["karpenter"]["identity"], "NodeRole");
}

#[test]
fn a_renamed_release_hidden_by_a_widened_node_role_is_a_warning() -> Result<()> {
    let status = verdict(&scenarios::renamed_release().with(|world| {
        world.role(SYSTEM_ROLE).inline.insert("widened", policies::document([policies::allow("*", "*")]));
        world.controller.log.clear();
        world.node_class_problems.clear();
    }))?;
    assert_eq!((status.errors(), status.warnings()), (vec![], vec!["PodIdentityAssociationMismatch"]), "{status:?}");
    assert_eq!(status.condition("Ready").status, "True");
    Ok(())
}

#[test]
fn a_role_of_another_account() -> Result<()> {
    let status = verdict(&scenarios::role_of_another_account())?;
    expect::only_cause(&status, "IdentityReady", "IrsaRoleInOtherAccount", &["777788889999"]);
    expect::condition(&status, "ControllerReady", "False", "CausedByOtherFinding");
    Ok(())
}

#[test]
fn a_role_recreated_under_another_name() -> Result<()> {
    let status = verdict(&scenarios::recreated_role())?;
    expect::only_cause(&status, "IdentityReady", "ControllerRoleNotFound", &[&format!("{CONTROLLER_ROLE}-20250314")]);
    Ok(())
}

#[test]
fn a_node_role_mapped_only_where_the_cluster_does_not_look() -> Result<()> {
    let status = verdict(&scenarios::ignored_aws_auth())?;
    expect::only_cause(&status, "NodesReady", "NodeRoleNotAuthorized", &[NODE_ROLE, "aws-auth"]);
    Ok(())
}

#[test]
fn both_missing_endpoints_are_named_though_one_was_logged() -> Result<()> {
    let status = verdict(&scenarios::missing_endpoints())?;
    assert_eq!(status.errors(), ["VpcEndpointMissing"; 2], "{status:?}");
    for (finding, service) in status.findings.iter().zip(["sts", "ssm"]) {
        assert_eq!(finding.subject, format!("VpcEndpoint/{service}"), "the one that stops start-up comes first");
        expect::mentions(finding, &[&format!("com.amazonaws.us-west-2.{service}")]);
    }
    expect::condition(&status, "NetworkReady", "False", "VpcEndpointMissing");
    Ok(())
}

#[test]
fn a_public_image_in_a_private_cluster() -> Result<()> {
    let status = verdict(&scenarios::public_image())?;
    expect::only_cause(&status, "ControllerReady", "ControllerImageUnreachable", &["public.ecr.aws"]);
    Ok(())
}

#[test]
fn a_cni_without_permissions_explains_the_pending_controller() -> Result<()> {
    let status = verdict(&scenarios::cni_without_permissions())?;
    expect::only_cause(&status, "NodesReady", "CniPermissionsMissing", &[SYSTEM_ROLE]);
    expect::condition(&status, "ControllerReady", "False", "CausedByOtherFinding");
    Ok(())
}

#[test]
fn a_conversion_webhook_in_another_namespace() -> Result<()> {
    let status = verdict(&scenarios::misdirected_webhook())?;
    expect::only_cause(&status, "CRDsReady", "ConversionWebhookMisdirected", &["kube-system"]);
    Ok(())
}

#[test]
fn crds_that_helm_left_behind() -> Result<()> {
    let status = verdict(&scenarios::crds_left_behind())?;
    expect::only_cause(&status, "CRDsReady", "CrdVersionSkew", &["v1beta1"]);
    Ok(())
}
