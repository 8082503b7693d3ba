//! Faults whose fixes are commands.

use e2e::world::{CONTROLLER_ROLE, Claim, Identity, NODE_ROLE, PodState, SYSTEM_ROLE, policies, role_arn};
use e2e::{World, scenarios};
use serde_json::json;

pub struct Case {
    pub world: World,
    /// Those of the Errors, and then those of the Warnings.
    pub reasons: &'static [&'static str],
    pub is_in_kubernetes: bool,
    /// No controller runs here, so this does what one would once the Deployment has changed.
    pub new_pods: fn(&mut World),
}

/// No node has joined, since one that had would outweigh what state says.
fn case(reasons: &'static [&'static str], edit: impl FnOnce(&mut World)) -> Case {
    let world = World { claim: Claim::Absent, ..World::default() }.with(edit);
    Case { world, reasons, is_in_kubernetes: false, new_pods: |_| {} }
}

pub fn cases() -> Vec<Case> {
    [in_kubernetes(), of_identity(), of_permissions(), of_the_network()].into_iter().flatten().collect()
}

fn as_installed(world: &mut World) {
    (world.controller.identity, world.controller.pods) = (Identity::PodIdentity, vec![PodState::Running; 2]);
    world.node_class_problems.clear();
}

fn in_kubernetes() -> Vec<Case> {
    let cases = [
        case(&["PodPredatesIdentity"], |world| world.controller.identity = Identity::NodeRole),
        case(&["ControllerScaledToZero"], |world| world.controller.pods.clear()),
        case(&["ControllerOutOfMemory"], |world| world.controller.pods.fill(PodState::OutOfMemory)),
        case(&["ClusterEndpointMismatch"], |world| {
            let old = world.account.eks.endpoint.replace("5EED", "01D0");
            world.controller.env.insert("CLUSTER_ENDPOINT".into(), old);
        }),
        case(&["InstanceMetadataDisabled"], |world| {
            world.node_class["metadataOptions"] = json!({"httpEndpoint": "disabled"});
        }),
    ];
    cases.map(|case| Case { is_in_kubernetes: true, new_pods: as_installed, ..case }).into()
}

fn of_identity() -> Vec<Case> {
    let renamed = case(&["PodIdentityAssociationMismatch"], |world| *world = scenarios::renamed_release());
    vec![
        Case { new_pods: as_installed, ..renamed },
        case(&["PodIdentityTrustInvalid"], |world| {
            world.role(CONTROLLER_ROLE).trust = policies::service_trust("pods.eks.amazonaws.com");
        }),
        case(&["IrsaTrustMismatch"], |world| {
            world.use_irsa();
            world.role(CONTROLLER_ROLE).trust = policies::irsa_trust("karpenter", "karpenter");
        }),
        case(&["IrsaOidcProviderMissing"], |world| {
            world.use_irsa();
            world.account.iam.oidc_provider = false;
        }),
        case(&["NodeRoleNotAuthorized"], |world| {
            world.account.eks.access_entries.remove(&role_arn(NODE_ROLE));
        }),
        case(&["NodeRoleNotAuthorized"], |world| {
            world.account.eks.access_entries.insert(role_arn(NODE_ROLE), "STANDARD");
        }),
    ]
}

fn of_permissions() -> Vec<Case> {
    vec![
        // In these two, both fixes put a policy on the same role.
        case(&["ControllerPolicyScopeMismatch", "ControllerActionMissing"], |world| {
            let copied = policies::controller_launch().to_string().replace("cluster/demo", "cluster/staging");
            world.role(CONTROLLER_ROLE).attached.insert("launch", serde_json::from_str(&copied).unwrap());
            world.role(CONTROLLER_ROLE).revoke("ssm:GetParameter");
        }),
        case(&["PassRoleDenied", "ControllerActionMissing"], |world| {
            let (role, former) =
                (world.role(CONTROLLER_ROLE), policies::allow("iam:PassRole", &role_arn("former-nodes")));
            ["ssm:GetParameter", "iam:PassRole"].into_iter().for_each(|action| role.revoke(action));
            role.inline.insert("pass-role", policies::document([former]));
        }),
        case(&["CniPermissionsMissing"; 2], |world| {
            for role in [NODE_ROLE, SYSTEM_ROLE] {
                world.role(role).attached.remove("cni");
            }
        }),
    ]
}

fn of_the_network() -> Vec<Case> {
    vec![
        case(&["VpcEndpointMissing"; 2], |world| {
            world.go_private();
            world.account.network.endpoints.retain(|service, _| !["ssm", "sts"].contains(service));
        }),
        // No group admits the whole VPC, so the fix has to make one.
        case(&["VpcEndpointMissing"], |world| {
            world.go_private();
            world.account.network.endpoints.remove("sts");
            world.account.network.endpoints.values_mut().for_each(|endpoint| endpoint.admits = "10.0.0.0/22");
        }),
        case(&["ClusterApiUnreachable"], |world| {
            world.node_class["securityGroupSelectorTerms"] = json!([{"name": "unrelated"}]);
        }),
        case(&["InterruptionEventsUndelivered"], |world| world.account.interruption.rules = false),
        case(&["VpcEndpointBlocked"], |world| {
            world.go_private();
            world.account.network.endpoints.entry("sts").or_default().admits = "192.168.0.0/16";
        }),
    ]
}
