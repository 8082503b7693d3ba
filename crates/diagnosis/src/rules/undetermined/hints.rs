//! Where to look next, for each symptom that has no known cause.

use karpenter_health_cluster::NodeClaim;

use crate::rules::prelude::*;

pub fn add(cx: &Context, symptom: &Symptom, cause: Cause) -> Cause {
    let hint = match symptom.sign {
        Sign::Unregistered | Sign::NodeNotReady | Sign::NeverRegistered => {
            let is_its = |claim: &&NodeClaim| match &symptom.subject {
                Subject::Claim(name) => claim.name == *name,
                Subject::Pool(name) => claim.pool == *name,
                _ => false,
            };
            let instance = cx.k8s.unfinished_claims().filter(is_its).find_map(|claim| claim.instance_id.as_deref());
            return cause
                .fix(
                    "Read the instance's console. `Connect timeout` is the network, `Unable to locate credentials` \
                     the role, and a nodeadm or early-boot-config error the user data.",
                )
                .run(regional!(
                    cx,
                    "aws ec2 get-console-output --instance-id {} --latest --output text",
                    instance.unwrap_or("<instance>")
                ));
        }
        Sign::PodUnschedulable => {
            return cause.fix("Ask what each pool has against the pod:").run(why_pod("NAMESPACE/NAME"));
        }
        Sign::AliasUnresolved => {
            "Karpenter drops the error behind this. It is a denied ssm:GetParameter, a missing ssm VPC endpoint, \
             missing credentials, or an AMI version that does not exist."
        }
        Sign::ClusterCidr => "eks:DescribeCluster is failing: check the role, its boundary, and the eks VPC endpoint.",
        Sign::AuthCheckFailed => {
            "The dry run may be refused for iam:PassRole, a tag condition or an organization policy, or the result is \
             cached: change any annotation on the EC2NodeClass to retry it."
        }
        Sign::CniDown => {
            "ipamd is not up, which has many causes; the commonest is a role without AmazonEKS_CNI_Policy. Read \
             /var/log/aws-routed-eni/ipamd.log on the node."
        }
        Sign::Denied => {
            "Find the call in CloudTrail, or decode its message with `aws sts decode-authorization-message`. If a \
             policy was just fixed, this passes by itself."
        }
        Sign::PublicTimeout | Sign::PrivateTimeout | Sign::Timeout => {
            "Check DNS first, then what lies past the route table: a firewall, a proxy, or a network policy."
        }
        Sign::CredentialsRejected => {
            "The pod may predate a change of its identity: recreate it. Otherwise check its static keys, and that the \
             region is enabled."
        }
        Sign::ConversionFailed if symptom.name().is_some() => {
            "The webhook answered, so the network is not at fault. Its own log says why it refused the object."
        }
        Sign::ConversionFailed => {
            "The control plane must reach the controller's pods on port 8443: check the nodes' security group, and \
             that the controller is ready."
        }
        Sign::PodsPending => "Karpenter gives its reason in the pod's Events: `kubectl describe pod` shows them.",
        Sign::RegistrationHeld => {
            "The node has joined, so its role and network are not at fault. Check that no second Node has its provider \
             id, and any registration hook."
        }
        Sign::ClaimUnlaunched | Sign::SyncWaiting => {
            "A NodeClaim without an instance stops every pool. Delete it; if there is none, restart the controller."
        }
        Sign::Panic => "This is a defect in Karpenter. Look for the function in its issues, and try its latest patch.",
        Sign::RemovalFailing => "Read the conditions of the NodeClaims that are being deleted.",
        Sign::LaunchFailing => "Read the Launched condition of the pool's NodeClaims, and the errors in the log.",
        Sign::UnknownCondition => "The object is ready all the same. `kubectl describe` shows the condition in full.",
        Sign::CrashLoop | Sign::ControllerUnready => {
            "Read the controller's log around this. If it exits without a word, set logLevel to debug and lengthen its \
             liveness probe's delay."
        }
        Sign::ClassNotReady | Sign::PoolNotReady | Sign::NoReadyPool => {
            "This follows from another fault. Read the conditions in `kubectl describe ec2nodeclass`, and the errors \
             before it in the log."
        }
        _ => "Read the controller's log around this.",
    };
    if cx.is_pasted() {
        cause.fix(hint).fix("`karpenter-health diagnose`, run against the cluster, checks these.")
    } else {
        cause.fix(hint).run(show_logs(cx))
    }
}
