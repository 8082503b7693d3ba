use crate::rules::prelude::*;
use crate::{
    model::{iam, identity::Binding},
    snapshot::{CNI_ACCOUNT, Credentials, Role},
};
use iam_policy::Request;

pub const RULE: Rule = Rule {
    reason: "CniPermissionsMissing",
    area: Area::Nodes,
    page: Page {
        meaning: "The identity that `aws-node` really has cannot manage network interfaces, so nodes stay NotReady \
                  and no pod starts on them. On a managed node group this keeps Karpenter itself Pending.",
        proof: "For running nodes, the identity in the `aws-node` pod's environment; for future nodes, what a new pod \
                would get. Its policies are evaluated, whatever they are called.",
        fix: "Attach `AmazonEKS_CNI_Policy` to that role, or its IPv6 counterpart.",
        example: "aws-node acts as system-nodes, which may not call ec2:CreateNetworkInterface.",
    },
    prove: Some(prove),
    infer: Some(infer),
};

const IPV4: &[&str] = &[
    "ec2:DescribeNetworkInterfaces",
    "ec2:CreateNetworkInterface",
    "ec2:AttachNetworkInterface",
    "ec2:AssignPrivateIpAddresses",
];
const IPV6: &[&str] = &["ec2:DescribeNetworkInterfaces", "ec2:AssignIpv6Addresses"];

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    if !cx.k8s.cni.known()?.is_some_and(|cni| cni.manages_interfaces && !cni.own_credentials) {
        return Ok(());
    }
    proof.each(cx.k8s.nodes.require()?.iter().filter(|node| node.instance_id.is_some()), |node| {
        let Some(pod) = &cx.k8s.daemons.require(&node.name)?.cni else { return Ok(None) };
        let place = format!("Pod {} on {}", pod.name, node.name);
        match &pod.credentials {
            Credentials::NodeRole => judge(
                cx,
                cx.role_of_node(node)?,
                format!("{place} has no identity of its own, so it acts as the node's role"),
            ),
            Credentials::Irsa { role_arn, audience } => bound(cx, Binding::Irsa { role_arn, audience }),
            Credentials::PodIdentity => cx
                .association_of(CNI_ACCOUNT)?
                .map_or(Ok(None), |association| bound(cx, Binding::PodIdentity(association))),
            _ => Ok(None),
        }
    })?;
    let offered = cx.offered_to(CNI_ACCOUNT)?;
    proof.each(cx.classes()?, |class| match offered {
        Some(binding) => bound(cx, binding),
        None => judge(
            cx,
            cx.role_of_class(class)?,
            format!("aws-node has no identity of its own, so on nodes of {} it acts as their role", class.subject()),
        ),
    })
}

fn bound(cx: &Context, binding: Binding) -> Known<Option<Cause>> {
    let arn = binding.acting_role();
    let how = format!("{CNI_ACCOUNT} is bound to {arn}");
    let unusable = |name: &str, problem: &str, why: String| {
        Cause::confirmed(format!("IamRole/{name}"), format!("aws-node is bound to {name}, which {problem}."))
            .seen(Kubernetes, &how)
            .seen(Iam, why)
            .fix(format!(
                "Bind {CNI_ACCOUNT} to a role that exists, trusts it and has the CNI's policy, then restart aws-node. \
                 The node's role is not used."
            ))
            .causing([Effect::NoPodNetwork])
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
    judge(cx, role, how)
}

fn judge(cx: &Context, role: &Role, how: String) -> Known<Option<Cause>> {
    let home = iam_policy::Arn::parse(&role.arn).ok_or(Unknown::Blocked)?;
    let interface = format!("arn:{}:ec2:{}:{}:network-interface/*", home.partition, cx.region(), home.account);
    let refused = |actions: &[&str]| {
        iam::refused(
            role,
            actions
                .iter()
                .map(|action| Request::new(*action, if action.contains("Describe") { "*" } else { &interface })),
        )
    };
    let (refusals, ipv6) = match cx.eks_cluster() {
        Ok(cluster) => (refused(if cluster.ipv6 { IPV6 } else { IPV4 })?, cluster.ipv6),
        // Without the IP family, only a role that suits neither is at fault.
        Err(unknown) if refused(IPV6)?.is_empty() && !refused(IPV4)?.is_empty() => return Err(unknown),
        Err(_) => (refused(IPV4)?, false),
    };
    if refusals.is_empty() {
        return Ok(None);
    }
    let actions = list(refusals.iter().map(|(request, _)| &request.action), 4);
    let cause = Cause::confirmed(
        format!("IamRole/{}", role.name),
        format!("aws-node acts as {}, which may not call {actions}, so nodes get no pod network.", role.name),
    )
    .seen(Kubernetes, how)
    .seen_all(Iam, refusals.iter().map(|(_, why)| why))
    .causing([Effect::NoPodNetwork]);
    let cause = if ipv6 {
        cause.fix("Attach an IPv6 CNI policy, as the EKS guide gives it. AmazonEKS_CNI_Policy covers IPv4 alone.")
    } else {
        let policy = format!("arn:{}:iam::aws:policy/AmazonEKS_CNI_Policy", home.partition);
        cause.fix("Attach the CNI's policy:").run(sh!(
            "aws iam attach-role-policy --role-name {} --policy-arn {}",
            role.name,
            policy
        ))
    };
    Ok(Some(cause.fix(
        "If aws-node is meant to have a role of its own, its pods must be recreated to get it: kubectl -n kube-system \
         rollout restart daemonset aws-node",
    )))
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::CniDenied).then(|| {
        let role = symptom.denial().and_then(|denial| denial.role.as_deref()).unwrap_or("aws-node");
        Cause::likely(
            format!("IamRole/{role}"),
            format!(
                "The VPC CNI is denied {}, so nodes get no pod network.",
                symptom.name().unwrap_or("its EC2 calls")
            ),
        )
        .fix(
            "Attach AmazonEKS_CNI_Policy to the role that aws-node really has: its own if the pod has AWS_ROLE_ARN or \
             Pod Identity variables, else the node's.",
        )
        .causing([Effect::NoPodNetwork])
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
                world.kubernetes.nodes.edit()[0].ready.take_if(|_| !is_node_ready);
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
    fn an_unread_role_is_unknown() {
        check_without(Source::Iam, fault).is_unknown();
    }
}
