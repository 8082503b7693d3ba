use karpenter_health_api::Target;
use karpenter_health_cluster::{Association, Credentials};
use serde_json::json;

use crate::{
    model::{
        iam,
        identity::{Binding, DEFAULT_AUDIENCE},
    },
    rules::prelude::*,
};

const ANNOTATION: &str = "eks.amazonaws.com/role-arn";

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
    let role = association.map_or("<role ARN>", |association| association.acting_role());
    let cause = Cause::confirmed(
        cx.deployment_subject(),
        "The controller runs on Fargate, where Pod Identity does not work.",
    )
    .seen(Kubernetes, format!("Pod {} is on the Fargate node {}", pod.name, pod.node.as_deref().unwrap_or_default()))
    .edit(format!(
        "Use IRSA: let the role trust the cluster's OIDC provider, which must exist in IAM, and add {ANNOTATION}: \
         {role} to the Helm value serviceAccount.annotations."
    ))
    .causing([Effect::NoCredentials]);
    proof.add(association.into_iter().fold(cause, |cause, association| move_to_irsa(cx, cause, association)));
    Ok(())
}

fn move_to_irsa(cx: &Context, cause: Cause, association: &Association) -> Cause {
    let (account, arn) = (association.service_account_key(), association.acting_role());
    let cause = cause.seen(Eks, format!("Association {} binds {account} to {arn}", association.id));
    if association.session_policy.is_some() {
        return cause.fix(
            "IRSA has no session policy, so first narrow the role itself as the association does. Then delete the \
             association, as it wins over the annotation, and restart.",
        );
    }
    let trust = cx.aws.roles.peek(arn).and_then(|role| {
        let request = iam::irsa_request(cx, role, &account, DEFAULT_AUDIENCE).ok()?;
        iam::trust_refusal(role, &[request]).ok().flatten()?;
        Some(iam::irsa_remedy(cx, role, &account, DEFAULT_AUDIENCE)?.trusted_by(role))
    });
    cause
        .run_if(trust)
        .run(
            sh!(
                "kubectl -n {} annotate serviceaccount {} --overwrite {}",
                association.namespace,
                association.service_account,
                format!("{ANNOTATION}={arn}")
            )
            .declared_as(Target::HelmValues, json!({"serviceAccount": {"annotations": {ANNOTATION: arn}}})),
        )
        .fix("Delete the association, as it wins over the annotation, and restart:")
        .run(
            AwsCall::new("eks", "delete-pod-identity-association")
                .with("cluster-name", cx.cluster_name())
                .with("association-id", &association.id)
                .in_region(cx.known_region()),
        )
        .run(restart(cx))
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

    #[test]
    fn a_role_that_trusts_only_irsa_gets_one_fix_which_leaves_its_trust_alone() {
        let checked = check(|world| {
            fault(world);
            let trust = {
                let mut on_irsa = world.clone();
                on_irsa.use_irsa();
                on_irsa.aws.roles.edit(CONTROLLER_ROLE).trust.clone()
            };
            world.aws.roles.edit(CONTROLLER_ROLE).trust = trust;
        });
        checked.proves(&RULE).mentions(&["annotate serviceaccount"]);
        assert!(!checked.0.findings[0].fix.contains("update-assume-role-policy"));
    }

    #[test]
    fn no_command_drops_a_session_policy() {
        let checked = check(|world| {
            fault(world);
            let anything = json!({"Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]});
            world.association().session_policy = Some(anything.to_string());
        });
        checked.proves(&RULE).mentions(&["session policy"]);
        assert!(!checked.0.findings[0].fix.contains("\n  "));
    }
}
