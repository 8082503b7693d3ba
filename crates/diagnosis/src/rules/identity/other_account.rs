use iam_policy::Arn;

use crate::{model::identity::Binding, rules::prelude::*};

pub const RULE: Rule = Rule {
    reason: "IrsaRoleInOtherAccount",
    area: Area::Identity,
    page: Page {
        meaning: "The annotation names a role in another account, and assuming it fails. This usually comes from \
                  values copied from another cluster. Cross-account IRSA that works is left alone.",
        proof: "The role's account differs from the cluster's, and STS refuses the token. `check` reports a move to another \
                account as `Likely`, since it cannot read whether that one trusts this cluster.",
        fix: "Annotate the ServiceAccount with this account's role.",
        example: pinned!("IrsaRoleInOtherAccount"),
    },
    needs: needs![Pods, ServiceAccounts, Cluster, Associations],
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let Binding::Irsa { role_arn, .. } = cx.binding()? else { return Ok(()) };
    let (Some(role), home) = (Arn::parse(role_arn), cx.arn_in_own_account()?) else { return Ok(()) };
    let refusal = cx.lasting_symptom(Sign::NoOidcProvider).or(cx.lasting_symptom(Sign::WebIdentityRefused));
    let failure = refusal.or(cx.silent_crash());
    if role.account == home.account || (failure.is_none() && !cx.controller()?.has_untried_account) {
        return Ok(());
    }
    let (theirs, ours) = (&role.account, &home.account);
    let cause = Cause::confirmed(
        Subject::ServiceAccount(cx.controller()?.service_account_key().to_string()),
        format!("The annotation names a role in account {theirs}, but the cluster is in {ours}."),
    )
    .likely_if(refusal.is_none() || cx.aws.cluster.peek().is_none())
    .seen(Kubernetes, format!("The controller assumes {role_arn}"))
    .seen(Eks, format!("Cluster {} is in account {ours}", cx.cluster_name()));
    proof.add(
        failure.into_iter().fold(cause, Cause::shown_by)
        .edit(format!(
            "Set eks.amazonaws.com/role-arn, in the Helm value serviceAccount.annotations, to this cluster's role in \
             {ours}, and restart."
        ))
        .run(restart(cx))
        .fix(format!("Do not add this cluster's OIDC provider to {theirs}, unless Karpenter is meant to launch there."))
        .causing([Effect::NoCredentials]),
    );
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn abroad(world: &mut Snapshot) {
        let role = "arn:aws:iam::444455556666:role/karpenter-controller";
        world.use_irsa();
        world.annotate(role);
        let gap = karpenter_health_cluster::Gap::out_of_sight(Source::Iam, "it is in another account");
        let provider = world.aws.cluster.edit().oidc_provider_for(role).unwrap();
        world.aws.oidc_providers.set(provider, Fact::Unreadable(gap.clone()));
        world.aws.roles.set(role, Fact::Unreadable(gap));
    }

    pub fn fault(world: &mut Snapshot) {
        abroad(world);
        world.crash(Some("InvalidIdentityToken: No OpenIDConnect provider found in your account"));
    }

    #[test]
    fn sts_refuses_it() {
        check(fault).proves(&RULE).mentions(&["444455556666"]);
    }

    #[test]
    fn cross_account_irsa_that_works() {
        check(abroad).is_quiet();
    }

    #[test]
    fn without_eks_the_callers_account_stands_in() {
        check_without(Source::Eks, fault).suspects(&RULE);
    }
}
