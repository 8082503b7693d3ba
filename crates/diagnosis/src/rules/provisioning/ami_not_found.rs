use crate::rules::prelude::*;
use crate::{
    karpenter::ami,
    snapshot::{NodeClass, Os},
};
use karpenter_health_api::Source::Ssm;

pub const RULE: Rule = Rule {
    reason: "AmiNotFound",
    area: Area::Provisioning,
    page: Page {
        meaning: "No image matches a class's `amiSelectorTerms`. Karpenter says the same when SSM is denied or \
                  unreachable; those are other findings.",
        proof: "For an alias, AWS publishes no such SSM parameter. For other terms, EC2 has no such image.",
        fix: "Choose a version that exists for this Kubernetes version and region. AL2 ends with Kubernetes 1.32.",
        example: "AWS publishes no al2023@v20200101 image for Kubernetes 1.34.",
    },
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.each(cx.classes()?, |class| {
        let cause = if class.alias().is_some() { of_alias(cx, class)? } else { of_terms(cx, class)? };
        let signs = [Sign::NoImages, Sign::AliasUnresolved].map(|sign| Effect::ShowsFor(sign, class.name.clone()));
        Ok(cause.map(|cause| cause.causing(signs).causing([Effect::Stalls(Some(class.name.clone()))])))
    })
}

fn of_alias(cx: &Context, class: &NodeClass) -> Known<Option<Cause>> {
    let (Some((family, release)), kubernetes) = (class.alias(), cx.k8s.version.require()?.without_patch()) else {
        return Ok(None);
    };
    let absent = Cause::confirmed(
        class.subject(),
        format!("AWS publishes no {family}@{release} image for Kubernetes {kubernetes}."),
    );
    if Os::of_family(family).is_some_and(|os| ami::is_discontinued(os, kubernetes)) {
        return Ok(Some(
            absent
                .seen(Kubernetes, format!("{} uses {family}, which ends with Kubernetes 1.32", class.subject()))
                .fix("Move the class to al2023 or bottlerocket. Their user data has another format."),
        ));
    }
    let paths = ami::parameters(class, kubernetes);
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
    if class.ami_terms.is_empty() || !class.resolved.images.is_empty() {
        // An image may be deregistered after it was resolved.
        return cx.cannot_rule_out(Sign::NoImages).map(|()| None);
    }
    // A parameter of the account's own is not read.
    if class.ami_terms.iter().any(|term| term.ssm_parameter.is_some()) {
        return Err(Unknown::Undecidable);
    }
    let asked = list(&class.ami_terms, 4);
    Ok(cx.aws.image_matches.require(&class.name)?.is_empty().then(|| {
        Cause::confirmed(
            class.subject(),
            format!("No image matches the amiSelectorTerms of {}: {asked}.", class.subject()),
        )
        .seen(Ec2, format!("EC2 shows this account no such image in {}", cx.region()))
        .fix(
            "Correct the terms. Image ids differ by region; a name without an owner is sought only in this account \
             and Amazon's; and tags are not shared between accounts.",
        )
    }))
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let others_ruled_out = || {
        let mut proof = Proof::default();
        let reaches = cx
            .paths(&mut proof)
            .iter()
            .any(|path| path.need.service == "ssm" && matches!(path.reach, crate::model::network::Reach::Open(_)));
        reaches && cx.audit().is_ok_and(|audit| audit.allows("ssm:GetParameter"))
    };
    (symptom.is(Sign::NoImages) || (symptom.is(Sign::AliasUnresolved) && others_ruled_out())).then(|| {
        Cause::likely(
            format!("EC2NodeClass/{}", symptom.class.as_deref().unwrap_or("unnamed")),
            "Karpenter finds no image for the class.",
        )
        .fix("Check that spec.amiSelectorTerms name an image that exists in this region, for this Kubernetes version.")
        .causing([
            Effect::Shows(Sign::NoImages),
            Effect::Shows(Sign::AliasUnresolved),
            Effect::Stalls(symptom.class.clone()),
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

    #[test]
    fn an_unread_parameter_is_not_absent() {
        check_without(Source::Ssm, fault).is_unknown();
    }
}
