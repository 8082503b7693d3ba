use karpenter_health_cluster::{Credentials, SystemPod};

use crate::{model::identity::Binding, rules::prelude::*};

pub const RULE: Rule = Rule {
    reason: "PodPredatesIdentity",
    area: Area::Identity,
    page: Page {
        meaning: "The association or annotation is right, but the running pod did not get it, or holds an older one. \
            EKS injects an identity once, when a pod is created; a container restart changes nothing.",
        proof: "The pod's environment differs from what a new pod would be given.",
        fix: "Recreate the pods.",
        example: pinned!("PodPredatesIdentity"),
    },
    needs: needs![Pods, Cluster, Associations],
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let (controller, pod) = (cx.controller()?, cx.principal_pod()?);
    let account = controller.service_account_key();
    if controller.own_credentials || controller.rolling_out {
        return Ok(());
    }
    let cause = match &pod.credentials {
        Credentials::NodeRole => not_injected(cx, pod, &account)?,
        Credentials::Irsa { role_arn, .. } => outdated(cx, pod, &account, role_arn)?,
        Credentials::PodIdentity if cx.association_of(&account)?.is_none() => cx.annotation_of(&account)?.map(|role| {
            recreate(
                cx,
                &account,
                format!(
                    "{account} now uses IRSA, but the running pod still has Pod Identity, whose association is gone."
                ),
            )
            .seen(Kubernetes, format!("The ServiceAccount is annotated with {role}"))
            .causing([Effect::NoCredentials])
        }),
        _ => None,
    };
    proof.causes.extend(cause);
    Ok(())
}

fn recreate(cx: &Context, account: &str, message: String) -> Cause {
    Cause::confirmed(Subject::ServiceAccount(account.into()), message)
        .fix("An identity is injected only when a pod is created, so recreate the pods:")
        .run(restart(cx))
}

fn not_injected(cx: &Context, pod: &SystemPod, account: &str) -> Known<Option<Cause>> {
    // An annotation proves it even while EKS cannot be read.
    let annotated = cx.annotation_of(account).ok().flatten();
    let (source, offer) = match (cx.offered_to(account), annotated) {
        (Ok(Some(Binding::PodIdentity(_))), _) if cx.node_of(pod).is_ok_and(|node| node.is("fargate")) => {
            return Ok(None);
        }
        (Ok(Some(Binding::PodIdentity(association))), _) => {
            let order = if association.created > pod.created {
                "after the pod"
            } else {
                "before the pod, so the injecting webhook missed it"
            };
            (
                Eks,
                format!("Association {} binds it to {}, and was created {order}", association.id, association.role_arn),
            )
        }
        (_, Some(role)) => (Kubernetes, format!("The ServiceAccount is annotated with {role}")),
        (offered, None) => return offered.map(|_| None),
    };
    let cause =
        recreate(cx, account, format!("{account} is bound to a role, but the running pod was given no identity."))
            .seen(source, offer);
    Ok(Some(super::without_identity(cx, pod, cause)))
}

fn outdated(cx: &Context, pod: &SystemPod, account: &str, held: &str) -> Known<Option<Cause>> {
    let wanted = match cx.annotation_of(account)?.filter(|role| *role != held) {
        Some(role) => role,
        // An older association beside IRSA variables means that they were set on purpose.
        None => match cx.association_of(account)?.filter(|association| association.created > pod.created) {
            Some(association) => &association.role_arn,
            None => return Ok(None),
        },
    };
    let effects = [Effect::NoCredentials, Effect::ActsAs(held.rsplit('/').next().unwrap_or_default().into())];
    let refused = |symptom: &Symptom| {
        symptom.lasting && (symptom.sign.is_about_credentials() || effects[1].explains(cx, symptom))
    };
    Ok(Some(
        recreate(
            cx,
            account,
            format!("{account} is now bound to {wanted}, but the running pod still has IRSA for {held}."),
        )
        .warning_if(cx.has_ready_pod() && !cx.symptoms.iter().any(refused))
        .seen(Kubernetes, format!("Pod {} has AWS_ROLE_ARN={held}", pod.name))
        .causing(effects),
    ))
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.pod().credentials = Credentials::NodeRole;
        world.association().created = ago(30);
    }

    #[test]
    fn the_association_came_later() {
        check(fault).proves(&RULE).mentions(&["after the pod", "rollout restart"]);
    }

    #[test]
    fn the_annotation_changed() {
        check(|world| {
            world.use_irsa();
            world.pod().credentials =
                Credentials::Irsa { role_arn: role_arn("old"), audience: "sts.amazonaws.com".into() };
            world.crash(Some("AccessDenied: Not authorized to perform sts:AssumeRoleWithWebIdentity"));
        })
        .proves(&RULE)
        .mentions(&["role/old"]);
    }

    #[test]
    fn an_annotation_that_pod_identity_overrides() {
        check(|world| {
            world.kubernetes.service_accounts.edit("kube-system/karpenter").role_arn = Some(role_arn("unused"))
        })
        .is_quiet();
    }
}
