use karpenter_health_cluster::Credentials;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "ControllerIdentityMissing",
    area: Area::Identity,
    page: Page {
        meaning: "The controller has no AWS identity, so it acts as its node's role or has no credentials at all. A \
                  Warning while the node's role happens to allow everything.",
        proof: "Its ServiceAccount has no association and no annotation, and no association is meant for it. Without \
                AWS access, a denial whose session name is an instance id makes it likely.",
        fix: "Bind the ServiceAccount to the controller's role. Do not add the denied action to the node's role.",
        example: pinned!("ControllerIdentityMissing"),
    },
    needs: needs![Pods, ServiceAccounts, Cluster, Associations, OtherAssociations],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let (controller, pod) = (cx.controller()?, cx.principal_pod()?);
    let account = controller.service_account_key();
    let on_fargate = cx.node_of(pod).is_ok_and(|node| node.is("fargate"));
    let is_unbound =
        pod.credentials == Credentials::NodeRole || (pod.credentials == Credentials::PodIdentity && !on_fargate);
    if !is_unbound || cx.offered_to(&account)?.is_some() || cx.stray_association()?.is_some() {
        return Ok(());
    }
    let annotate = "add eks.amazonaws.com/role-arn to the Helm value serviceAccount.annotations";
    let cause = Cause::confirmed(
        Subject::ServiceAccount(account.clone()),
        format!("{account} has no Pod Identity association and no IRSA annotation."),
    )
    .seen(Eks, format!("No association of {} names {account}", cx.cluster_name()));
    let cause = if on_fargate {
        cause.fix(format!("On Fargate use IRSA: {annotate}. Then:"))
    } else {
        cause
            .fix(format!("Bind it to the controller's role and restart. For IRSA, {annotate}; for Pod Identity:"))
            .run(super::associate(cx, controller, "<role ARN>"))
    };
    proof.add(super::without_identity(cx, pod, cause.run(restart(cx))));
    Ok(())
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let credentials = cx.principal_pod().ok().map(|pod| &pod.credentials);
    let fell_back = credentials.is_none_or(|credentials| *credentials == Credentials::NodeRole);
    let node_role = symptom
        .denial()
        .filter(|denial| symptom.is(Sign::Denied) && denial.is_node_role())
        .and_then(|denial| denial.role.as_deref());
    let message = match (node_role, symptom.sign) {
        (Some(role), _) if fell_back => {
            format!("The controller acts as its node's role {role}: it was given no identity of its own.")
        }
        (_, Sign::NoCredentials | Sign::NoRegion) if fell_back => {
            "The controller seems to have been given no AWS identity.".into()
        }
        (_, Sign::NoAssociation) => "The controller's Pod Identity association is gone.".into(),
        _ => return None,
    };
    let subject = cx.controller().map_or(Subject::ServiceAccount("karpenter".into()), |controller| {
        Subject::ServiceAccount(controller.service_account_key().to_string())
    });
    Some(
        Cause::likely(subject, message)
            .fix(
                "Check that an association or an eks.amazonaws.com/role-arn annotation names the pods' exact \
                 namespace and ServiceAccount, which Helm derives from the release name. Then recreate the pods.",
            )
            .run(regional!(cx, "aws eks list-pod-identity-associations --cluster-name {}", cx.cluster_name()))
            .fix(keep_node_role_narrow(node_role.unwrap_or("instead")))
            .causing([Effect::ActsAsNode]),
    )
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.pod().credentials = Credentials::NodeRole;
        world.aws.associations.set("kube-system/karpenter", Fact::Absent);
    }

    #[test]
    fn nothing_binds_the_account() {
        check(fault).proves(&RULE).mentions(&["create-pod-identity-association", SYSTEM_ROLE]);
    }

    #[test]
    fn a_wide_node_role_is_out_of_reach_at_hop_limit_one() {
        check(|world| {
            fault(world);
            world.attach(SYSTEM_ROLE, json!({"Effect": "Allow", "Action": "*", "Resource": "*"}));
            world.aws.instances.edit("i-0a1").pods_reach_metadata = false;
        })
        .proves(&RULE);
    }

    #[test]
    fn static_keys_are_an_identity() {
        check(|world| {
            fault(world);
            world.pod().credentials = Credentials::StaticKeys;
        })
        .is_quiet();
    }

    #[test]
    fn without_eks_the_caller_tells() {
        check_without(Source::Eks, fault).is_unknown();
        check_without(Source::Eks, |world| {
            fault(world);
            world.logs(&denial(AS_NODE, "ec2:DescribeImages", NO_ALLOW));
        })
        .suspects(&RULE);
    }
}
