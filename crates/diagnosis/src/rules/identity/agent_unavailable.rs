use iam_policy::Request;
use karpenter_health_cluster::{Credentials, Node};

use crate::{
    model::{
        iam::{self, Grant, Remedy},
        identity::Binding,
    },
    rules::prelude::*,
};

pub const RULE: Rule = Rule {
    reason: "PodIdentityAgentUnavailable",
    area: Area::Identity,
    page: Page {
        meaning: "The controller uses Pod Identity, and no working agent runs on its node, or the node's role may not \
                  call `eks-auth`. The controller then hangs or exits, often without a word.",
        proof: "The pods on the controller's node, and its node role's policies.",
        fix: "Install the `eks-pod-identity-agent` add-on, or grant the node's role \
              `eks-auth:AssumeRoleForPodIdentity`.",
        example: pinned!("PodIdentityAgentUnavailable"),
    },
    needs: needs![Pods, Nodes, Daemons, Cluster, Associations, Roles, Profiles, Instances],
    prove: Some(prove),
    infer: Some(infer),
};

fn subject() -> Subject {
    Subject::DaemonSet("kube-system/eks-pod-identity-agent".into())
}

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let pod = cx.principal_pod()?;
    let node = cx.node_of(pod)?;
    let uses_it = pod.credentials == Credentials::PodIdentity || matches!(cx.binding()?, Binding::PodIdentity(_));
    // Auto Mode has the agent built in, hybrid nodes have their own, and Fargate is another finding.
    if !uses_it || node.compute_type.as_ref().is_some_and(|kind| kind != "ec2") {
        return Ok(());
    }
    let cause = match &cx.k8s.daemons.require(&node.name)?.pod_identity_agent {
        None => Some(
            Cause::confirmed(subject(), format!("No Pod Identity agent runs on {}, the controller's node.", node.name))
                .seen(
                    Kubernetes,
                    format!(
                        "The controller is bound by Pod Identity, and {} has no eks-pod-identity-agent pod",
                        node.name
                    ),
                )
                .fix("Install the agent. If it is installed, check that its tolerations and affinity admit this node.")
                .run(
                    AwsCall::new("eks", "create-addon")
                        .with("cluster-name", cx.cluster_name())
                        .with("addon-name", "eks-pod-identity-agent")
                        .in_region(cx.known_region()),
                ),
        ),
        Some(agent) if !agent.ready && !agent.is_starting(cx.now) => Some(
            Cause::confirmed(
                subject(),
                format!("The Pod Identity agent on {}, the controller's node, is not ready.", node.name),
            )
            .seen(
                Kubernetes,
                format!(
                    "Pod {} is {}",
                    agent.name,
                    agent.waiting.as_ref().map_or("not ready", |waiting| &waiting.reason)
                ),
            )
            .fix("Read its log. It needs ports 80 and 2703 on the host, and IPv6 on unless it is told otherwise.")
            .run(sh!("kubectl -n kube-system logs {}", agent.name)),
        ),
        Some(_) => may_not_call(cx, node)?,
    };
    proof.causes.extend(cause.map(|cause| cause.causing([Effect::NoCredentials])));
    Ok(())
}

fn may_not_call(cx: &Context, node: &Node) -> Known<Option<Cause>> {
    const ACTION: &str = "eks-auth:AssumeRoleForPodIdentity";
    let (role, cluster) = (cx.role_of_node(node)?, &cx.eks_cluster()?.arn);
    Ok(iam::refused(role, [Request::new(ACTION, cluster)])?.pop().map(|(request, why)| {
        let remedy = Remedy::allowing([(&request, &Grant::new(ACTION, cluster))]);
        Cause::confirmed(
            subject(),
            format!("The agent cannot fetch credentials, as the node's role {} may not call {ACTION}.", role.name),
        )
        .seen(Iam, why)
        .fix("This one action does belong on the node's role; AmazonEKSWorkerNodePolicy has it.")
        .run_if(remedy.map(|remedy| remedy.put_on(role, "pod-identity")))
    }))
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::AgentFailed).then(|| {
        Cause::likely(subject(), "The Pod Identity agent on the controller's node gives it no credentials.")
            .fix(
                "Check that the agent runs on that node, that the node's role allows \
                 eks-auth:AssumeRoleForPodIdentity, and that the node reaches eks-auth. Behind a proxy, NO_PROXY \
                 needs 169.254.170.23.",
            )
            .run(sh!("kubectl -n kube-system get pods -l app.kubernetes.io/name=eks-pod-identity-agent -o wide"))
            .causing([Effect::NoCredentials])
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.kubernetes.daemons.edit("system-0").pod_identity_agent = None;
    }

    #[test]
    fn it_explains_a_silent_crash() {
        check(|world| {
            fault(world);
            world.crash(None);
        })
        .proves(&RULE)
        .mentions(&["create-addon", "crash-looping"]);
    }

    #[test]
    fn the_node_may_not_call_eks_auth() {
        check(|world| world.rewrite_policy(SYSTEM_ROLE, "eks-auth:*", "eks:List*"))
            .proves(&RULE)
            .mentions(&["put-role-policy"]);
    }

    #[test]
    fn irsa_and_auto_mode_need_no_agent() {
        check(|world| {
            fault(world);
            world.use_irsa();
        })
        .is_quiet();
        check(|world| {
            fault(world);
            world.kubernetes.nodes.edit()[0].compute_type = Some("auto".into());
        })
        .is_quiet();
    }

    #[test]
    fn an_unread_node_role_is_unknown() {
        check_without(Source::Iam, |world| world.rewrite_policy(SYSTEM_ROLE, "eks-auth:*", "eks:List*")).is_unknown();
    }
}
