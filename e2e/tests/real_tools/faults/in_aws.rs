//! Faults that the AWS CLI repairs.

use e2e::world::{Association, CONTROLLER_ROLE, ISSUER, Identity, NODE_ROLE, SYSTEM_ROLE, log, policies, role_arn};
use e2e::{Rig, World, scenarios};
use serde_json::json;

use super::{Case, case};
use crate::shell;

const CLASS: &str = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses/default";

pub fn cases() -> impl Iterator<Item = Case> {
    [of_identity(), of_the_agent(), of_permissions(), of_the_network(), of_names(), of_selectors()]
        .into_iter()
        .flatten()
}

fn of_identity() -> Vec<Case> {
    vec![
        case(&["PodIdentityAssociationMismatch"], |world| *world = scenarios::renamed_release()),
        Case {
            blank: |_| role_arn(CONTROLLER_ROLE),
            ..case(&["ControllerIdentityMissing"], |world| {
                world.account.eks.associations.pop();
                world.controller.identity = Identity::NodeRole;
            })
        },
        Case {
            has_resource: false,
            prepare: |rig| {
                let provider = role_arn(ISSUER).replace(":role/", ":oidc-provider/");
                let remove = "aws iam remove-client-id-from-open-id-connect-provider --client-id sts.amazonaws.com";
                shell(rig, &format!("{remove} --open-id-connect-provider-arn {provider}"))
            },
            ..case(&["IrsaOidcProviderMissing"], World::use_irsa)
        },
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

fn of_the_agent() -> Vec<Case> {
    vec![
        Case {
            react: |rig| {
                shell(rig, "aws eks describe-addon --cluster-name demo --addon-name eks-pod-identity-agent")?;
                rig.change_cluster(|world| world.pod_identity_agent = true)
            },
            ..case(&["PodIdentityAgentUnavailable"], |world| {
                world.pod_identity_agent = false;
                world.account.eks.add_ons.retain(|name| *name != "eks-pod-identity-agent");
            })
        },
        case(&["PodIdentityAgentUnavailable"], |world| {
            world.role(SYSTEM_ROLE).revoke("eks-auth:AssumeRoleForPodIdentity");
        }),
        Case {
            prepare: |rig| shell(rig, "kubectl label nodes --all eks.amazonaws.com/compute-type=fargate"),
            react: |rig| {
                let account = rig.cluster.get("/api/v1/namespaces/kube-system/serviceaccounts/karpenter")?;
                let role = account["metadata"]["annotations"]["eks.amazonaws.com/role-arn"].as_str();
                let identity = role.map_or(Identity::NodeRole, |role| Identity::Irsa(role.into()));
                rig.change_cluster(|world| world.controller.identity = identity)
            },
            ..case(&["PodIdentityOnFargate"], |_| {})
        },
    ]
}

fn of_permissions() -> Vec<Case> {
    vec![
        Case {
            // Karpenter keeps its refusal until an annotation changes.
            react: |rig| match rig.cluster.get(CLASS)?["metadata"].get("annotations") {
                Some(_) => rig.change_cluster(|world| world.node_class_problems.clear()),
                None => Ok(()),
            },
            ..case(&["ControllerActionMissing"], |world| {
                world.role(CONTROLLER_ROLE).revoke("ec2:CreateFleet");
                world.node_class_problems.insert("ValidationSucceeded", ("False", "CreateFleetAuthCheckFailed"));
            })
        },
        case(&["PricingUnavailable"], |world| world.role(CONTROLLER_ROLE).revoke("pricing:GetProducts")),
        case(&["NodeRolePermissionsMissing"], |world| {
            world.role(NODE_ROLE).attached.remove("worker");
        }),
        case(&["SpotServiceLinkedRoleMissing"], |world| {
            world.account.iam.roles.remove("AWSServiceRoleForEC2Spot");
            let spot = json!({"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["spot"]});
            world.edit_pool_template(json!({"requirements": [spot]}));
        }),
        Case {
            has_resource: false,
            // The DaemonSet's new pods get the role that is offered.
            react: |rig| {
                let daemon_set = rig.cluster.get("/apis/apps/v1/namespaces/kube-system/daemonsets/aws-node")?;
                anyhow::ensure!(daemon_set.to_string().contains("restartedAt"), "aws-node was not restarted");
                let mut pods = rig.cluster.list("/api/v1/pods?labelSelector=k8s-app%3Daws-node")?;
                let agent = "http://169.254.170.23/v1/credentials";
                for pod in &mut pods {
                    (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
                    pod["metadata"].as_object_mut().unwrap().remove("resourceVersion");
                    pod["spec"]["containers"][0]["env"] =
                        json!([{"name": "AWS_CONTAINER_CREDENTIALS_FULL_URI", "value": agent}]);
                }
                rig.cluster.plant(pods)
            },
            ..case(&["CniPermissionsMissing"], |world| {
                let cni = world.role(SYSTEM_ROLE).attached.remove_entry("cni");
                world.role("shop").attached.extend(cni);
                world.account.eks.associations.push(Association::new("kube-system", "aws-node", "shop"));
            })
        },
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

/// State alone does not prove these, since a private hosted zone may name the endpoint.
fn of_names() -> Vec<Case> {
    let unnamed = |reasons, prepare| Case {
        has_resource: false,
        prepare,
        react: |rig| rig.change_cluster(|world| world.controller.log.clear()),
        ..case(reasons, |world| {
            world.go_private();
            world.keep_logging(&log::reconciler_error("interruption", &log::timed_out("SQS: ReceiveMessage", "sqs")));
        })
    };
    vec![
        unnamed(&["VpcEndpointPrivateDnsDisabled"], |rig| {
            let query = "VpcEndpoints[?ends_with(ServiceName, `sqs`)].VpcEndpointId";
            let id = format!("$(aws ec2 describe-vpc-endpoints --query '{query}' --output text)");
            shell(rig, &format!("aws ec2 modify-vpc-endpoint --no-private-dns-enabled --vpc-endpoint-id {id}"))
        }),
        unnamed(&["VpcDnsDisabled"], |rig| {
            shell(rig, &format!("aws ec2 modify-vpc-attribute --no-enable-dns-hostnames --vpc-id {}", rig.ids.vpc))
        }),
    ]
}

fn of_selectors() -> Vec<Case> {
    let untagged = |reasons, blank: fn(&Rig) -> String, edit: fn(&mut World)| Case {
        has_resource: false,
        blank,
        ..case(reasons, edit)
    };
    vec![
        untagged(
            &["SubnetSelectorMatchesNothing"],
            |rig| rig.ids.subnets.join(" "),
            |world| world.account.network.subnet_tags.clear(),
        ),
        untagged(
            &["SecurityGroupSelectorMatchesNothing"],
            |rig| rig.ids.security_group.clone(),
            |world| world.account.network.security_group_tags.clear(),
        ),
    ]
}
