use iam_policy::Request;
use karpenter_health_cluster::{CNI_ACCOUNT, Credentials, Os, Role, image_version};
use karpenter_health_releases::cni;

use crate::{
    model::{iam, identity::Binding},
    rules::prelude::*,
};

pub const RULE: Rule = Rule {
    reason: "CniPermissionsMissing",
    area: Area::Nodes,
    page: Page {
        meaning: "The identity that `aws-node` really has cannot manage network interfaces, so nodes stay NotReady \
                  and no pod starts on them. On a managed node group this keeps Karpenter itself Pending.",
        proof: "For running nodes, the identity in the `aws-node` pod's environment; for future nodes, what a new pod \
                would get. Its policies are evaluated, whatever they are called.",
        fix: "Attach `AmazonEKS_CNI_Policy` to that role, or its IPv6 counterpart.",
        example: pinned!("CniPermissionsMissing"),
    },
    needs: needs![
        ServiceAccounts,
        Nodes,
        Daemons,
        Cni,
        Classes,
        Pools,
        Cluster,
        Associations,
        Roles,
        Profiles,
        Instances
    ],
    prove: Some(prove),
    infer: Some(infer),
};

/// The aws-node pods of some nodes, running or yet to come.
struct Pods<'a> {
    image: &'a str,
    /// Whose nodes those are.
    scope: Subject,
    /// They act as their node's role, and new ones would not.
    predate_their_role: bool,
}

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let Some(cni) = cx.k8s.cni.known()?.filter(|cni| cni.manages_interfaces && !cni.own_credentials) else {
        return Ok(());
    };
    proof.each(cx.k8s.nodes.require()?.iter().filter(|node| node.instance_id.is_some()), |node| {
        let Some(pod) = &cx.k8s.daemons.require(&node.name)?.cni else { return Ok(None) };
        let pods = Pods {
            image: &pod.image,
            scope: node.pool.clone().map_or(Subject::Unnamed, Subject::Pool),
            predate_their_role: pod.credentials == Credentials::NodeRole
                && cx.offered_to(CNI_ACCOUNT).is_ok_and(|offered| offered.is_some()),
        };
        let how =
            format!("Pod {} on {} has no identity of its own, so it acts as the node's role", pod.name, node.name);
        match &pod.credentials {
            Credentials::NodeRole => judge(cx, &pods, cx.role_of_node(node)?, how),
            Credentials::Irsa { role_arn, audience } => bound(cx, &pods, Binding::Irsa { role_arn, audience }),
            Credentials::PodIdentity => cx
                .association_of(CNI_ACCOUNT)?
                .map_or(Ok(None), |association| bound(cx, &pods, Binding::PodIdentity(association))),
            _ => Ok(None),
        }
    })?;
    let offered = cx.offered_to(CNI_ACCOUNT)?;
    // Windows nodes run no aws-node.
    proof.each(cx.classes()?.into_iter().filter(|class| class.family() != Some(Os::Windows)), |class| {
        let pods = Pods { image: &cni.image, scope: class.into(), predate_their_role: false };
        let how =
            format!("aws-node has no identity of its own, so on nodes of {} it acts as their role", class.subject());
        match offered {
            Some(binding) => bound(cx, &pods, binding),
            None => judge(cx, &pods, cx.role_of_class(class)?, how),
        }
    })
}

fn bound(cx: &Context, pods: &Pods, binding: Binding) -> Known<Option<Cause>> {
    let arn = binding.acting_role();
    let how = format!("{CNI_ACCOUNT} is bound to {arn}");
    let unusable = |name: &str, problem: &str, why: String| {
        Cause::confirmed(Subject::Role(name.into()), format!("aws-node is bound to {name}, which {problem}."))
            .seen(Kubernetes, &how)
            .seen(Iam, why)
            .fix(format!(
                "Bind {CNI_ACCOUNT} to a role that exists, trusts it and has the CNI's policy, then restart aws-node. \
                 The node's role is not used."
            ))
            .causing([Effect::NoPodNetwork(pods.scope.clone())])
    };
    let Some(role) = cx.aws.roles.known(arn)? else {
        return Ok(Some(unusable(
            arn.rsplit('/').next().unwrap_or(arn),
            "does not exist",
            "IAM has no such role".into(),
        )));
    };
    if let Binding::Irsa { audience, .. } = binding
        && let Some(why) = iam::trust_refusal(role, &[iam::irsa_request(cx, role, CNI_ACCOUNT, audience)?])?
    {
        return Ok(Some(unusable(&role.name, "does not trust it", why)));
    }
    judge(cx, pods, role, how)
}

fn judge(cx: &Context, pods: &Pods, role: &Role, how: String) -> Known<Option<Cause>> {
    let own = iam_policy::Arn::parse(&role.arn).ok_or(Unknown::Blocked)?;
    let interface = format!("arn:{}:ec2:{}:{}:network-interface/*", own.partition, cx.region(), own.account);
    let is_down = cx.lasting_symptom_of(&Effect::ShowsFor(Sign::NodeNotReady, pods.scope.clone())).is_some()
        || cx
            .symptoms
            .iter()
            .any(|symptom| symptom.denied_action() == Some(cni::TAGGING) && symptom.is(Sign::CniDenied));
    let refused = |ipv6| {
        let actions =
            cni::needed_actions(image_version(pods.image), ipv6).into_iter().chain(is_down.then_some(cni::TAGGING));
        let request = |action: &str| Request::new(action, if action.contains("Describe") { "*" } else { &interface });
        iam::refused(role, distinct(actions).into_iter().map(request))
    };
    let (refusals, ipv6) = match cx.eks_cluster() {
        Ok(cluster) => (refused(cluster.ipv6)?, cluster.ipv6),
        // Without the IP family, only a role that suits neither is at fault.
        Err(unknown) if refused(true)?.is_empty() && !refused(false)?.is_empty() => return Err(unknown),
        Err(_) => (refused(false)?, false),
    };
    if refusals.is_empty() {
        return Ok(None);
    }
    let actions = list(refusals.iter().map(|(request, _)| &request.action), 4);
    let cause = Cause::confirmed(
        Subject::Role(role.name.clone()),
        format!("aws-node acts as {}, which may not call {actions}, so nodes get no pod network.", role.name),
    )
    .seen(Kubernetes, how)
    .seen_all(Iam, refusals.iter().map(|(_, why)| why))
    .causing([Effect::NoPodNetwork(pods.scope.clone())])
    .hiding(needs![Pods]);
    Ok(Some(if pods.predate_their_role {
        cause
            .fix("aws-node has been given a role of its own since, which only new pods get:")
            .run(sh!("kubectl -n kube-system rollout restart daemonset aws-node"))
            .fix(format!("Otherwise give {} the CNI's policy, which for IPv4 is AmazonEKS_CNI_Policy.", role.name))
    } else if ipv6 {
        cause.fix("Allow it those actions, in an IPv6 CNI policy as the EKS guide gives it. AmazonEKS_CNI_Policy covers IPv4 alone.")
    } else {
        let policy = format!("arn:{}:iam::aws:policy/AmazonEKS_CNI_Policy", own.partition);
        cause
            .fix("Attach the CNI's policy:")
            .run(AwsCall::new("iam", "attach-role-policy").with("role-name", &role.name).with("policy-arn", policy))
    }))
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::CniDenied).then(|| {
        let role = symptom.denial().and_then(|denial| denial.role.as_deref()).unwrap_or("aws-node");
        Cause::likely(
            Subject::Role(role.into()),
            format!(
                "The VPC CNI is denied {}, so nodes get no pod network.",
                symptom.denied_action().unwrap_or("its EC2 calls")
            ),
        )
        .fix(
            "Attach AmazonEKS_CNI_Policy to the role that aws-node really has: its own if the pod has AWS_ROLE_ARN or \
             Pod Identity variables, else the node's.",
        )
        .causing([Effect::NoPodNetwork(Subject::Unnamed)])
        .hiding(needs![Pods])
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.rewrite_policy(SYSTEM_ROLE, "ec2:*NetworkInterface*", "ec2:Get*");
    }

    #[test]
    fn it_explains_the_pending_controller() {
        check(|world| {
            fault(world);
            let pod = world.pod();
            (pod.node, pod.ready, pod.unschedulable) =
                (None, false, Some("untolerated taint {node.kubernetes.io/not-ready: }".into()));
        })
        .proves(&RULE)
        .mentions(&[SYSTEM_ROLE, "Pending"]);
    }

    #[test]
    fn it_does_so_where_the_scheduler_names_no_taint() {
        let pending = |is_node_ready: bool| {
            check(|world| {
                fault(world);
                let pod = world.pod();
                (pod.node, pod.ready) = (None, false);
                pod.unschedulable = Some("0/2 nodes are available: 2 node(s) had untolerated taint(s).".into());
                let ready = Condition { status: "True".into(), ..Condition::default() };
                world.kubernetes.nodes.edit()[0].ready = is_node_ready.then_some(ready);
            })
        };
        pending(false).proves(&RULE).mentions(&["Pending"]);
        pending(true).mentions(&["ControllerUnschedulable"]);
    }

    #[test]
    fn future_nodes_count_too() {
        check(|world| world.rewrite_policy(NODE_ROLE, "ec2:Assign*", "ec2:Get*")).proves(&RULE).mentions(&[NODE_ROLE]);
    }

    #[test]
    fn another_cni_needs_none() {
        check(|world| {
            fault(world);
            world.kubernetes.cni = Fact::Absent;
        })
        .is_quiet();
    }

    #[test]
    fn what_it_needs_depends_on_its_release() {
        let running = |version: &'static str| {
            check(move |world| {
                world.kubernetes.cni.edit().image = format!("ecr.example/amazon-k8s-cni:{version}");
                world.attach(
                    NODE_ROLE,
                    json!({"Effect": "Deny", "Action": "ec2:DescribeSecurityGroups", "Resource": "*"}),
                );
            })
        };
        running("v1.22.1-eksbuild.1").proves(&RULE).mentions(&["ec2:DescribeSecurityGroups"]);
        running("v1.22.2").is_quiet();
    }

    #[test]
    fn windows_nodes_run_none() {
        check(|world| {
            world.use_windows();
            world.rewrite_policy(NODE_ROLE, "ec2:Assign*", "ec2:Get*");
        })
        .is_quiet();
    }

    #[test]
    fn aws_node_is_restarted_only_to_get_a_role_that_it_predates() {
        let fix = |change: fn(&mut Snapshot)| check(change).proves(&RULE).0.findings[0].fix.clone();
        assert!(!fix(fault).contains("restart"));
        let predating = fix(|world| {
            fault(world);
            let association = Association { role_arn: role_arn(NODE_ROLE), ..world.association().clone() };
            world.aws.associations.set("kube-system/aws-node", Fact::Present(association));
        });
        assert!(predating.contains("rollout restart") && !predating.contains("attach-role-policy"), "{predating}");
    }
}
