use karpenter_health_api::Source::Ssm;
use karpenter_health_cluster::{NodeClass, Os};
use karpenter_health_releases::ami;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "AmiNotFound",
    area: Area::Provisioning,
    page: Page {
        meaning: "No image matches a class's `amiSelectorTerms`. Karpenter says the same when SSM is denied or \
                  unreachable; those are other findings.",
        proof: "For an alias, AWS publishes no such SSM parameter. For other terms, EC2 has no such image.",
        fix: "Choose a version that exists for this Kubernetes version and region. AL2 ends with Kubernetes 1.32.",
        example: pinned!("AmiNotFound"),
    },
    needs: needs![Version, Classes, Pools, Parameters],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.each(cx.classes()?, |class| {
        let cause = if class.alias().is_some() { of_alias(cx, class)? } else { of_terms(cx, class)? };
        let signs = [Sign::NoImages, Sign::AliasUnresolved].map(|sign| Effect::ShowsFor(sign, class.into()));
        Ok(cause.map(|cause| cause.causing(signs).causing([Effect::Stalls(class.into())])))
    })
}

fn of_alias(cx: &Context, class: &NodeClass) -> Known<Option<Cause>> {
    let (Some((family, release)), kubernetes) = (class.alias(), cx.kubernetes_version()?) else {
        return Ok(None);
    };
    let absent =
        Cause::confirmed(class, format!("AWS publishes no {family}@{release} image for Kubernetes {kubernetes}."));
    if Os::of_family(family).is_some_and(|os| ami::is_discontinued(os, kubernetes)) {
        return Ok(Some(
            absent
                .seen(Kubernetes, format!("{} uses {family}, which ends with Kubernetes 1.32", class.subject()))
                .fix("Move the class to al2023 or bottlerocket. Their user data has another format."),
        ));
    }
    let paths = ami::parameters(class, kubernetes);
    if cx.kubernetes_target.is_some() {
        if !ami::is_pinned(class) {
            return Ok(None);
        }
        if paths.iter().any(|path| !cx.aws.parameters.0.contains_key(path)) {
            let why = format!(
                "The images for Kubernetes {kubernetes} are not in this snapshot; take it with --upgrade-kubernetes-to"
            );
            return Err(Unknown::Gap(karpenter_health_cluster::Gap::skipped(Ssm, why)));
        }
    }
    if paths.is_empty() || paths.iter().any(|path| cx.aws.parameters.peek(path).is_some()) {
        return Ok(None);
    }
    paths.iter().try_for_each(|path| cx.aws.parameters.known(path).map(drop))?;
    Ok(Some(absent.seen_all(Ssm, paths.iter().map(|path| format!("{path} does not exist in {}", cx.region()))).fix(
        format!(
            "Pin a release that exists for Kubernetes {kubernetes}. {family}@latest shows one in the class's status."
        ),
    )))
}

fn of_terms(cx: &Context, class: &NodeClass) -> Known<Option<Cause>> {
    if cx.kubernetes_target.is_some() || class.ami_terms.is_empty() || !class.resolved.images.is_empty() {
        return Ok(None);
    }
    // A parameter of the account's own is not read.
    if class.ami_terms.iter().any(|term| term.ssm_parameter.is_some()) {
        return Err(Unknown::Undecidable);
    }
    let asked = list(&class.ami_terms, 4);
    Ok(cx.aws.image_matches.require(&class.name)?.is_empty().then(|| {
        Cause::confirmed(class, format!("No image matches the amiSelectorTerms of {}: {asked}.", class.subject()))
            .seen(Ec2, format!("EC2 shows this account no such image in {}", cx.region()))
            .fix(
                "Correct the terms. Image ids differ by region; a name without an owner is sought only in this account \
             and Amazon's; and tags are not shared between accounts.",
            )
    }))
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let has_resolved_terms = |class: &&NodeClass| class.alias().is_none() && !class.resolved.images.is_empty();
    let others_ruled_out = || {
        let reaches = cx
            .survey()
            .paths
            .iter()
            .any(|path| path.need.service == "ssm" && matches!(path.reach, crate::model::network::Reach::Open(_)));
        reaches && cx.audit().is_ok_and(|audit| audit.allows("ssm:GetParameter"))
    };
    (symptom.is(Sign::NoImages) || (symptom.is(Sign::AliasUnresolved) && others_ruled_out())).then(|| {
        Cause::likely(
            cx.class_subject(symptom),
            "Karpenter finds no image for the class.",
        )
        // An image may be deregistered after it was resolved.
        .beyond_state_if(symptom.is(Sign::NoImages) && cx.k8s.classes_in_use().iter().any(has_resolved_terms))
        .edit("Check that spec.amiSelectorTerms name an image that exists in this region, for this Kubernetes version.")
        .causing([
            Effect::ShowsFor(Sign::NoImages, symptom.subject.clone()),
            Effect::ShowsFor(Sign::AliasUnresolved, symptom.subject.clone()),
            Effect::Stalls(symptom.subject.clone()),
        ])
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.aws.parameters.0.values_mut().for_each(|parameter| *parameter = Fact::Absent);
    }

    #[test]
    fn the_alias_has_no_parameter() {
        check(|world| {
            fault(world);
            world.logs("failed to discover any AMIs for alias");
        })
        .proves(&RULE)
        .mentions(&["/aws/service/eks/optimized-ami/1.30"]);
    }

    #[test]
    fn no_image_has_the_name() {
        check(|world| {
            (world.class().ami_terms, world.class().resolved.images) =
                (vec![Term { name: Some("golden-*".into()), ..Term::default() }], Vec::new());
            world.aws.image_matches.set("default", Fact::Present(Vec::new()));
        })
        .proves(&RULE)
        .mentions(&["golden-*"]);
    }

    #[test]
    fn one_architecture_is_enough() {
        check(|world| *world.aws.parameters.0.values_mut().next().unwrap() = Fact::Absent).is_quiet();
    }
}
