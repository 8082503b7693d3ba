//! Instances that do not become working nodes.

use e2e::World;
use e2e::world::{NODE_ROLE, policies, role_arn};
use serde_json::json;

use super::private;
use crate::fault::{Nudge, Shows, UNREGISTERED, fault};
use crate::scenario::Scenario;

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    let drop_entry = |world: &mut World| {
        world.account.eks.access_entries.remove(&role_arn(NODE_ROLE));
    };
    [
        fault("fault-the-node-role-may-not-join", healthy, drop_entry)
            .shows(UNREGISTERED)
            .error("NodeRoleNotAuthorized", &[NODE_ROLE, "create-access-entry"]),
        fault("fault-aws-auth-is-ignored-in-api-mode", healthy, |world| {
            drop_entry(world);
            world.account.eks.authentication_mode = "API";
            world.aws_auth.push(role_arn(NODE_ROLE));
        })
        .shows(UNREGISTERED)
        .error("NodeRoleNotAuthorized", &["API mode"]),
        fault("fault-the-node-role-does-not-trust-ec2", healthy, |world| {
            world.role(NODE_ROLE).trust = policies::service_trust("eks.amazonaws.com");
        })
        .shows(UNREGISTERED)
        .error("NodeRolePermissionsMissing", &["does not trust EC2"]),
        fault("fault-the-node-role-lacks-the-cni-policy", healthy, |world| {
            drop(world.role(NODE_ROLE).attached.remove("cni"))
        })
        .shows(Shows::Claim("Initialized", "NodeNotReady"))
        .error("CniPermissionsMissing", &[NODE_ROLE]),
        fault("fault-the-node-role-is-deleted", healthy, |world| drop(world.account.iam.roles.remove(NODE_ROLE)))
            .shows(Shows::Logs("creating instance profile"))
            .error("NodeRoleNotFound", &[NODE_ROLE])
            .then(Nudge::Restart),
        fault("fault-the-instance-profile-does-not-exist", &private(healthy), |world| {
            world.node_class["instanceProfile"] = json!("retired");
        })
        .shows(Shows::Class("InstanceProfileReady", "InstanceProfileReady"))
        .error("InstanceProfileNotFound", &["retired"]),
        fault("fault-nodes-are-told-another-clusters-endpoint", healthy, |world| {
            let old = world.account.eks.endpoint.replace("5EED", "01D0");
            world.controller.env.insert("CLUSTER_ENDPOINT".into(), old);
        })
        .shows(UNREGISTERED)
        .error("ClusterEndpointMismatch", &["01D0"])
        .then(Nudge::DeleteClaims),
        fault("fault-the-control-plane-does-not-admit-the-nodes", healthy, |world| {
            world.node_class["securityGroupSelectorTerms"] = json!([{"name": "unrelated"}]);
        })
        .shows(UNREGISTERED)
        .error("ClusterApiUnreachable", &["443"])
        .then(Nudge::DeleteClaims),
        fault("fault-the-user-data-is-for-another-system", healthy, |world| {
            world.node_class["amiFamily"] = json!("Bottlerocket");
            world.node_class["amiSelectorTerms"] = json!([{"name": "amazon-eks-node-al2023-*"}]);
        })
        .shows(UNREGISTERED)
        .error("AmiFamilyMismatch", &["Bottlerocket"])
        // The instance from before the repair goes on failing until its claim is deleted.
        .in_passing("NodeBootstrapFailed")
        .then(Nudge::DeleteClaims),
        fault("fault-the-volume-key-is-disabled", healthy, |world| world.account.launches.volume_key_disabled = true)
            .while_running()
            .shows(UNREGISTERED)
            .after_minutes(0)
            .error("EbsKmsKeyUnusable", &["InvalidKMSKey"])
            .then(Nudge::DeleteClaims),
        fault("fault-a-startup-taint-stays", healthy, |world| {
            world.edit_pool_template(json!({"startupTaints": [{"key": "example.com/agent", "effect": "NoSchedule"}]}));
        })
        .while_running()
        .shows(Shows::Claim("Initialized", "StartupTaintsExist"))
        .after_minutes(11)
        .error("NodeNotInitializing", &["startup taint"])
        .then(Nudge::DeleteClaims),
        fault("fault-an-instance-hangs-as-it-boots", healthy, |world| world.account.launches.boot_hangs = true)
            .while_running()
            .shows(UNREGISTERED)
            .after_minutes(13)
            .error("Undetermined", &["get-console-output"]),
    ]
    .map(Into::into)
    .into()
}
