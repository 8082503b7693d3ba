use crate::model::{iam, identity::Binding};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "IrsaTrustMismatch",
    area: Area::Identity,
    page: Page {
        meaning: "The role's trust policy does not admit this ServiceAccount's token: its issuer, `sub` or `aud` \
                  differs.",
        proof: "The trust policy is evaluated for `sts:AssumeRoleWithWebIdentity`, with this cluster's issuer and the \
                pod's namespace, name and audience.",
        fix: "Correct the trust policy. Do not drop its `sub` condition, which would let every pod assume the role.",
        example: pinned!("IrsaTrustMismatch"),
    },
    needs: needs![Pods, ServiceAccounts, Cluster, Associations, Roles],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let Binding::Irsa { role_arn, audience } = cx.binding()? else { return Ok(()) };
    let (role, account) = (cx.aws.roles.require(role_arn)?, cx.controller()?.service_account_key());
    let requests = [iam::irsa_request(cx, role, &account, audience)?];
    let Some(why) = iam::trust_refusal(role, &requests)? else { return Ok(()) };
    let (issuer, subject) = (cx.eks_cluster()?.issuer.as_deref().unwrap_or_default(), iam::token_subject(&account));
    proof.add(
        Cause::confirmed(
            Subject::Role(role.name.to_string()),
            format!("The trust policy of {} does not admit {account}.", role.name),
        )
        .seen(Iam, why)
        .seen(Kubernetes, format!("The pod's token is from {issuer}, with sub {subject} and aud {audience}"))
        .fix("Let it trust that token. This keeps its other statements; remove those that are outdated:")
        .run_if(iam::irsa_remedy(cx, role, &account, audience).map(|remedy| remedy.trusted_by(role)))
        .fix("Do not drop the sub condition: every pod in the cluster could then assume the role.")
        .causing([Effect::NoCredentials]),
    );
    Ok(())
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::WebIdentityRefused).then(|| {
        Cause::likely(
            super::role_subject(cx),
            "STS refuses the controller's token: the role's trust policy does not fit, or the role is gone.",
        )
        .fix(
            "Check that the annotated role exists in this account, and that its trust policy names this cluster's \
             issuer and system:serviceaccount:<namespace>:<name> of the pods.",
        )
        .causing([Effect::NoCredentials])
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn trust(world: &mut Snapshot, from: &str, to: &str) {
        let role = world.aws.roles.edit(CONTROLLER_ROLE);
        role.trust = role.trust.replace(from, to);
    }

    pub fn fault(world: &mut Snapshot) {
        world.use_irsa();
        trust(world, "kube-system:karpenter", "karpenter:karpenter");
    }

    #[test]
    fn the_namespace_differs() {
        check(fault).proves(&RULE).mentions(&["karpenter:karpenter", "kube-system:karpenter"]);
    }

    #[test]
    fn a_wildcard_works_only_under_string_like() {
        let wildcard = |world: &mut Snapshot| {
            world.use_irsa();
            trust(world, "kube-system:karpenter", "*:karpenter");
        };
        check(wildcard).proves(&RULE);
        check(|world| {
            wildcard(world);
            trust(world, "StringEquals", "StringLike");
        })
        .is_quiet();
    }
}
