use crate::rules::prelude::*;
use crate::{model::identity::Binding, snapshot::Credentials};

pub const RULE: Rule = Rule {
    reason: "PodIdentityOnFargate",
    area: Area::Identity,
    page: Page {
        meaning: "The controller runs on Fargate and is bound by Pod Identity, which needs an agent that Fargate \
                  cannot run.",
        proof: "Its node is a Fargate node, and it has an association and no IRSA variables.",
        fix: "Use IRSA, and delete the association: where both exist, EKS injects only Pod Identity.",
        example: pinned!("PodIdentityOnFargate"),
    },
    needs: needs![Pods, Nodes],
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let pod = cx.principal_pod()?;
    if !cx.node_of(pod)?.is("fargate") {
        return Ok(());
    }
    let association = match cx.binding() {
        Ok(Binding::PodIdentity(association)) => Some(association),
        _ if pod.credentials == Credentials::PodIdentity => None,
        other => return other.map(drop),
    };
    let role = association.map_or("<role ARN>", |association| &association.role_arn);
    let mut cause = Cause::confirmed(
        cx.deployment_subject(),
        "The controller runs on Fargate, where Pod Identity does not work.",
    )
    .seen(Kubernetes, format!("Pod {} is on the Fargate node {}", pod.name, pod.node.as_deref().unwrap_or_default()))
    .fix(format!(
        "Use IRSA: let the role trust the cluster's OIDC provider, and add eks.amazonaws.com/role-arn: {role} to \
             the Helm value serviceAccount.annotations."
    ))
    .causing([Effect::NoCredentials]);
    if let Some(association) = association {
        cause = cause
            .seen(Eks, format!("Association {} binds {} to {role}", association.id, association.service_account_key()))
            .fix("Delete the association, as it wins over the annotation, and restart:")
            .run(regional!(
                cx,
                "aws eks delete-pod-identity-association --cluster-name {} --association-id {}",
                cx.cluster_name(),
                association.id
            ))
            .run(restart(cx));
    }
    proof.add(cause);
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        let node = &mut world.kubernetes.nodes.edit()[0];
        (node.compute_type, node.instance_id) = (Some("fargate".into()), None);
        *world.kubernetes.daemons.edit("system-0") = Daemons::default();
    }

    #[test]
    fn it_explains_a_silent_crash() {
        check(|world| {
            fault(world);
            world.crash(None);
        })
        .proves(&RULE)
        .mentions(&["IRSA"]);
    }

    #[test]
    fn irsa_works_there() {
        check(|world| {
            fault(world);
            world.use_irsa();
        })
        .is_quiet();
    }

    #[test]
    fn an_unread_association_is_unknown() {
        check_without(Source::Eks, |world| {
            fault(world);
            world.pod().credentials = Credentials::NodeRole;
        })
        .is_unknown();
    }
}
