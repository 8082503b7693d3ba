use iam_policy::Principal;
use karpenter_health_cluster::{Association, Role};

use crate::{
    model::{iam, identity::Binding},
    rules::prelude::*,
};

pub const RULE: Rule = Rule {
    reason: "PodIdentityTrustInvalid",
    area: Area::Identity,
    page: Page {
        meaning: "EKS may not assume the associated role, or that role may not assume the association's target role.",
        proof: "The trust policy is evaluated for `sts:AssumeRole` and `sts:TagSession`, with the session tags that \
                EKS sends.",
        fix: "Let the role trust `pods.eks.amazonaws.com` for both actions, limited to the cluster and the \
              ServiceAccount by the session tags.",
        example: pinned!("PodIdentityTrustInvalid"),
    },
    needs: needs![Pods, Cluster, Associations, Roles],
    prove: Some(prove),
    infer: Some(infer),
};

const SERVICE: &str = "pods.eks.amazonaws.com";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let Binding::PodIdentity(association) = cx.binding()? else { return Ok(()) };
    // On Fargate the association has to go, and two fixes must not each replace the trust policy.
    if cx.principal_pod().and_then(|pod| cx.node_of(pod)).is_ok_and(|node| node.is("fargate")) {
        return Ok(());
    }
    let role = cx.aws.roles.require(&association.role_arn)?;
    proof.causes.extend(distrusts(cx, association, role, Principal::Service(SERVICE.into()))?);
    let Some(target) = &association.target_role_arn else { return Ok(()) };

    let caller = Principal::Role(role.arn.clone());
    // Within an account, a trust policy that names the role is enough by itself.
    let is_named = cx.aws.roles.peek(target).is_some_and(|target| target.trust.contains(&role.arn));
    let refusals = if is_named {
        Vec::new()
    } else {
        iam::refused(role, iam::pod_identity_requests(cx, association, &caller, target))?
    };
    if !refusals.is_empty() {
        let grants: Vec<_> = refusals.iter().map(|(request, _)| iam::Grant::new(&request.action, target)).collect();
        let remedy = iam::Remedy::allowing(refusals.iter().map(|(request, _)| request).zip(&grants));
        proof.add(
            Cause::confirmed(
                Subject::Role(role.name.to_string()),
                format!("{} may not assume the association's target role {target}.", role.name),
            )
            .seen_all(Iam, refusals.iter().map(|(_, why)| why))
            .fix("Allow it both actions on the target:")
            .run_if(remedy.map(|remedy| remedy.put_on(role, "target-role")))
            .causing([Effect::NoCredentials]),
        );
    }
    proof.causes.extend(distrusts(cx, association, cx.aws.roles.require(target)?, caller)?);
    Ok(())
}

fn distrusts(cx: &Context, association: &Association, role: &Role, caller: Principal) -> Known<Option<Cause>> {
    let requests = iam::pod_identity_requests(cx, association, &caller, &role.arn);
    Ok(iam::trust_refusal(role, &requests)?.map(|why| {
        let statement = iam::pod_identity_statement(cx, association, &caller);
        let remedy = statement.and_then(|statement| iam::trust_remedy(role, statement, &requests));
        let how = match (&remedy, association.session_tags_disabled) {
            (Some(_), _) => " This keeps its other statements:",
            (None, true) => " Turn the association's session tags on first, as only they can limit that trust.",
            (None, false) => "",
        };
        Cause::confirmed(
            Subject::Role(role.name.to_string()),
            format!("The trust policy of {} does not let {} assume it.", role.name, caller.name()),
        )
        .seen(Iam, why)
        .seen(Eks, format!("Association {} binds {} to it", association.id, association.service_account_key()))
        .fix(format!(
            "Let it trust {} for sts:AssumeRole and sts:TagSession, for this cluster and ServiceAccount alone, and \
             remove any Deny that matches.{how}",
            caller.name()
        ))
        .run_if(remedy.map(|remedy| remedy.trusted_by(role)))
        .causing([Effect::NoCredentials])
    }))
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::PodIdentityRefused).then(|| {
        Cause::likely(super::role_subject(cx), "EKS may not assume the controller's associated role.")
            .fix(format!(
                "Check that the role exists, and that its trust policy allows {SERVICE} both sts:AssumeRole and \
                 sts:TagSession."
            ))
            .causing([Effect::NoCredentials])
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        let role = world.aws.roles.edit(CONTROLLER_ROLE);
        role.trust = role.trust.replace(r#","sts:TagSession""#, "");
    }

    #[test]
    fn tag_session_is_lacking() {
        check(fault).proves(&RULE).mentions(&["sts:TagSession", "update-assume-role-policy"]);
    }

    #[test]
    fn the_first_role_may_not_reach_the_target() {
        check(|world| {
            let target = Role {
                name: "target".into(),
                arn: role_arn("target"),
                ..world.aws.roles.edit(CONTROLLER_ROLE).clone()
            };
            world.association().target_role_arn = Some(target.arn.clone());
            world.aws.roles.set(target.arn.clone(), Fact::Present(target));
        })
        .proves(&RULE)
        .mentions(&["may not assume", "trust policy of target"]);
    }

    #[test]
    fn it_is_not_needed_without_session_tags() {
        check(|world| {
            fault(world);
            world.association().session_tags_disabled = true;
        })
        .is_quiet();
    }

    #[test]
    fn the_trust_that_it_prints_admits_only_this_cluster_and_account() {
        let keys = ["eks-cluster-arn", "kubernetes-namespace", "kubernetes-service-account"];
        check(fault).mentions(&keys);
        let untagged = check(|world| {
            world.association().session_tags_disabled = true;
            let role = world.aws.roles.edit(CONTROLLER_ROLE);
            role.trust = role.trust.replace("pods.eks", "ec2");
        });
        assert!(!untagged.proves(&RULE).0.findings[0].fix.contains("update-assume-role-policy"));
    }
}
