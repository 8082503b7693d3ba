//! AWS knows who the controller is, and refuses it.

use e2e::World;
use e2e::world::{CONTROLLER_ROLE, NODE_ROLE, policies, role_arn};
use serde_json::{Value, json};

use super::use_capacity;
use crate::fault::{Nudge, Shows, fault};
use crate::scenario::Scenario;

const DRY_RUN_REFUSED: Shows = Shows::Class("ValidationSucceeded", "RunInstancesAuthCheckFailed");

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    let on_spot = healthy.clone().with(|world| use_capacity(world, "spot"));
    [
        fault("fault-the-policy-lacks-create-fleet", healthy, |world| {
            world.role(CONTROLLER_ROLE).revoke("ec2:CreateFleet")
        })
        .shows(Shows::Class("ValidationSucceeded", "CreateFleetAuthCheckFailed"))
        .error("ControllerActionMissing", &["ec2:CreateFleet"])
        .then(Nudge::RevalidateClass),
        fault("fault-the-policy-is-another-clusters", healthy, |world| {
            rewrite_launch_policy(world, "kubernetes.io/cluster/demo", "kubernetes.io/cluster/staging");
        })
        .shows(Shows::Class("ValidationSucceeded", "CreateLaunchTemplateAuthCheckFailed"))
        .error("ControllerPolicyScopeMismatch", &["cluster/staging"])
        .then(Nudge::RevalidateClass),
        fault("fault-the-policy-admits-only-named-pools", healthy, |world| {
            let other_pools = json!({"StringNotEquals": {"aws:RequestTag/karpenter.sh/nodepool": "default"}});
            deny(world, "ec2:CreateFleet", "arn:aws:ec2:*:*:fleet/*", other_pools);
        })
        .shows(Shows::Class("ValidationSucceeded", "CreateFleetAuthCheckFailed"))
        .error("ControllerPolicyDenies", &["ec2:CreateFleet"])
        .then(Nudge::RevalidateClass),
        fault("fault-a-policy-demands-a-tag", healthy, |world| {
            deny(
                world,
                "ec2:RunInstances",
                "arn:aws:ec2:*:*:instance/*",
                json!({"Null": {"aws:RequestTag/team": "true"}}),
            );
        })
        .shows(DRY_RUN_REFUSED)
        .error("ControllerPolicyDenies", &["ec2:RunInstances"])
        .repaired_by(|world| world.node_class["tags"] = json!({"team": "web"})),
        fault("fault-the-node-role-may-not-be-passed", healthy, |world| {
            rewrite_launch_policy(world, &role_arn(NODE_ROLE), &role_arn("old-nodes"));
        })
        .shows(Shows::Logs("iam:PassRole"))
        .error("PassRoleDenied", &[NODE_ROLE])
        .then(Nudge::RevalidateClass),
        fault("fault-a-boundary-leaves-out-iam", healthy, |world| {
            let outside_iam = policies::allow("ec2:* eks:* pricing:* sqs:* ssm:*", "*");
            world.role(CONTROLLER_ROLE).boundary = Some(policies::document([outside_iam]));
        })
        .shows(Shows::Logs("permissions boundary"))
        .error("PermissionsBoundaryDenies", &["InstanceProfile"])
        .then(Nudge::Restart),
        fault("fault-the-organization-forbids-launches", healthy, |world| {
            let forbidden = json!({"Effect": "Deny", "Action": "ec2:RunInstances", "Resource": "*"});
            world.account.iam.organization_policy = Some(policies::document([policies::allow("*", "*"), forbidden]));
        })
        .shows(DRY_RUN_REFUSED)
        .error("OrganizationPolicyDenies", &["ec2:RunInstances"])
        .then(Nudge::RevalidateClass),
        fault("fault-the-spot-role-was-never-created", &on_spot, |world| {
            world.account.iam.roles.remove("AWSServiceRoleForEC2Spot");
        })
        .shows(Shows::Logs("ServiceLinkedRoleCreationNotPermitted"))
        .error("SpotServiceLinkedRoleMissing", &["create-service-linked-role"])
        .then(Nudge::Restart),
        fault("fault-prices-are-denied", healthy, |world| world.role(CONTROLLER_ROLE).revoke("pricing:GetProducts"))
            .warning("PricingUnavailable", &["pricing:GetProducts"])
            .then(Nudge::Restart),
    ]
    .map(Into::into)
    .into()
}

fn rewrite_launch_policy(world: &mut World, from: &str, to: &str) {
    let rewritten = policies::controller_launch().to_string().replace(from, to);
    world.role(CONTROLLER_ROLE).attached.insert("launch", rewritten.parse().expect("only a name has changed"));
}

fn deny(world: &mut World, action: &str, resource: &str, condition: Value) {
    let statement = json!({"Effect": "Deny", "Action": action, "Resource": resource, "Condition": condition});
    world.role(CONTROLLER_ROLE).inline.insert("guardrail", policies::document([statement]));
}
