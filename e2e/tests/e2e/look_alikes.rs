//! Symptoms from further public reports: faults whose errors mislead, and working clusters that look broken.
//!
//! `aws#N` is an issue of aws/karpenter-provider-aws, and `core#N` one of kubernetes-sigs/karpenter. Where a report
//! settles no cause, the test picks one that fits. The log lines are written for these tests, and the verdicts are
//! model-labelled.

use anyhow::Result;
use e2e::World;
use e2e::world::{CONTROLLER_ROLE, Claim, NODE_ROLE, PodState, SYSTEM_ROLE, log, policies, role_arn};
use serde_json::json;

use crate::expect::{self, diagnosis_of};

fn refused_launch(action: &str, ending: &str) -> String {
    let denial = format!("User: {} is not authorized to perform: {action} {ending}", log::controller_session());
    let error = format!("launching nodeclaim, creating instance, with fleet error(s), UnauthorizedOperation: {denial}");
    log::reconciler_error("nodeclaim.lifecycle", &error)
}

#[track_caller]
fn only_warns(warnings: &[&str], edit: impl FnOnce(&mut World)) -> Result<()> {
    let status = diagnosis_of(edit)?;
    assert_eq!((status.errors(), status.warnings()), (Vec::new(), warnings.to_vec()), "{status:?}");
    Ok(())
}

/// core#1713
#[test]
fn spot_requests_that_may_not_be_tagged() -> Result<()> {
    let status = diagnosis_of(|world| {
        world.edit_pool_template(json!({"requirements": []}));
        let untagged = json!({"Effect": "Deny", "Action": "ec2:CreateTags", "Resource": "arn:aws:ec2:*:*:spot-instances-request/*"});
        world.role(CONTROLLER_ROLE).inline.insert("guardrail", policies::document([untagged]));
        world.keep_logging(&refused_launch("ec2:CreateTags", "with an explicit deny in an identity-based policy"));
    })?;
    expect::only_cause(&status, "PermissionsReady", "ControllerPolicyDenies", &["ec2:CreateTags"]);
    Ok(())
}

/// aws#5155
#[test]
fn a_role_in_the_class_of_a_private_cluster() -> Result<()> {
    let status = diagnosis_of(|world| {
        let with_role = world.node_class.clone();
        world.go_private();
        (world.node_class, world.claim) = (with_role, Claim::Absent);
        world.node_class_problems.insert("InstanceProfileReady", ("Unknown", "AwaitingReconciliation"));
        world.keep_logging(&log::reconciler_error("nodeclass", &log::timed_out("IAM: GetInstanceProfile", "iam")));
    })?;
    expect::only_cause(&status, "NetworkReady", "VpcEndpointMissing", &["instanceProfile"]);
    Ok(())
}

/// aws#5594
#[test]
fn a_class_that_names_the_controllers_role() -> Result<()> {
    let status =
        diagnosis_of(|world| (world.node_class["role"], world.claim) = (json!(CONTROLLER_ROLE), Claim::Absent))?;
    assert_eq!(status.errors(), ["NodeClassInvalid"], "{status:?}");
    Ok(())
}

/// core#2992
#[test]
fn reads_that_are_allowed_in_another_region() -> Result<()> {
    let status = diagnosis_of(|world| {
        let mut elsewhere = policies::allow("ec2:DescribeSubnets", "*");
        elsewhere["Condition"] = json!({"StringEquals": {"aws:RequestedRegion": "us-east-1"}});
        world.role(CONTROLLER_ROLE).revoke("ec2:DescribeSubnets");
        world.role(CONTROLLER_ROLE).inline.insert("reads", policies::document([elsewhere]));
        world.node_class_problems.insert("SubnetsReady", ("Unknown", "AwaitingReconciliation"));
        world.keep_logging(&log::reconciler_error("disruption", "no subnets found"));
    })?;
    expect::only_cause(&status, "PermissionsReady", "ControllerPolicyScopeMismatch", &["us-east-1", "us-west-2"]);
    Ok(())
}

/// aws#7256
#[test]
fn a_crash_without_a_word() -> Result<()> {
    let status = diagnosis_of(|world| world.crash_with(&log::line("DEBUG", "discovered karpenter version", &[])))?;
    expect::only_cause(&status, "ControllerReady", "Undetermined", &["PodIdentityAgentUnavailable"]);
    Ok(())
}

/// aws#7256
#[test]
fn a_second_replica_that_is_pending() -> Result<()> {
    only_warns(&["ControllerUnschedulable"], |world| world.controller.pods[0] = PodState::Unschedulable)
}

/// aws#8609
#[test]
fn profile_clean_up_in_an_isolated_vpc() -> Result<()> {
    only_warns(&["VpcEndpointMissing"], |world| {
        world.go_private();
        world.controller.version = "1.7.2".into();
        let error = format!("listing instance profiles, {}", log::timed_out("IAM: ListInstanceProfiles", "iam"));
        world.keep_logging(&log::reconciler_error("instanceprofile.garbagecollection", &error));
    })
}

/// aws#7370
#[test]
fn an_organizations_denials_beside_a_launch() -> Result<()> {
    only_warns(&["OrganizationPolicyDenies"], |world| {
        world.claim = Claim::Starting;
        world.keep_logging(&refused_launch("ec2:RunInstances", "with an explicit deny in a service control policy"));
    })
}

/// aws#4738
#[test]
fn failed_tls_handshakes() -> Result<()> {
    let noise = log::line("ERROR", "http: TLS handshake error from 10.0.1.7:39802: EOF\n", &[]);
    only_warns(&[], |world| world.keep_logging(&noise))
}

/// core#1713
#[test]
fn a_controller_role_that_is_named_like_a_node_role() -> Result<()> {
    only_warns(&[], |world| {
        world.use_irsa();
        let role = world.role(CONTROLLER_ROLE).clone();
        world.account.iam.roles.insert("KarpenterNodeRole-ctl".into(), role);
        world.annotate_role(role_arn("KarpenterNodeRole-ctl"));
    })
}

/// aws#5039
#[test]
fn nodes_that_share_the_node_groups_role() -> Result<()> {
    only_warns(&[], |world| {
        world.account.eks.authentication_mode = "CONFIG_MAP";
        world.node_class["role"] = json!(SYSTEM_ROLE);
        world.account.iam.roles.remove(NODE_ROLE);
        let passing = policies::document([policies::allow("iam:PassRole", &role_arn(SYSTEM_ROLE))]);
        world.role(CONTROLLER_ROLE).inline.insert("passing", passing);
        world.claim = Claim::Absent;
    })
}
