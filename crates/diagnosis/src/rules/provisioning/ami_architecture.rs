use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "AmiArchitectureMissing",
    area: Area::Provisioning,
    page: Page {
        meaning: "A pool's class has no image for any architecture that the pool allows. Karpenter's scheduler does \
            not notice, so it makes claims that cannot launch.",
        proof: "The architectures in the class's `status.amis`, against the pool's requirements and, where they are \
            read, its instance types. Karpenter's own error makes it `Likely` for a pool that allows several.",
        fix: "Select an image for that architecture too, or use an alias, which has one for each.",
        example: pinned!("AmiArchitectureMissing"),
    },
    needs: needs![Classes, Pools],
    prove: Some(prove),
    infer: Some(infer),
};

const FIX: &str = "Add an image for that architecture to the class's spec.amiSelectorTerms, or use an alias, which has \
    one for each. Or require kubernetes.io/arch in the pool to be one that the class has.";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    cx.classes()?;
    for pool in cx.pools()? {
        let Some(class) = cx.k8s.class_named(&pool.class) else { continue };
        let (offered, allowed) = (&class.resolved.architectures, cx.architectures_of(pool));
        if offered.is_empty()
            || allowed.is_empty()
            || allowed.iter().any(|one| offered.iter().any(|other| other == one))
        {
            continue;
        }
        let (offered, allowed) = (list(offered, 2), list(allowed, 2));
        proof.add(
            Cause::confirmed(
                pool,
                format!(
                    "{} launches only {allowed}, and {} has images only for {offered}.",
                    pool.subject(),
                    class.subject()
                ),
            )
            .seen(
                Kubernetes,
                format!("The images of {} are {}, for {offered}", class.subject(), list(&class.resolved.images, 3)),
            )
            .fix(FIX)
            .causing([Effect::Stalls(pool.into()), Effect::ShowsFor(Sign::NoImageFits, pool.into())])
            .causing([Effect::ShowsFor(Sign::NoImageFits, class.into())]),
        );
    }
    Ok(())
}

/// A pod can narrow a pool down to an architecture that its class lacks.
fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::NoImageFits).then(|| {
        Cause::likely(cx.class_subject(symptom), "The class has no image for the instance types that a claim asks for.")
            .beyond_state_if(symptom.last_seen.is_none() || symptom.is_ongoing(cx.now))
            .warning_if(cx.launched_since(symptom, symptom.first_seen))
            .fix(FIX)
            .causing([Effect::like(symptom), Effect::Stalls(symptom.subject.clone())])
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn allow(world: &mut Snapshot, requirement: Requirement) {
        world.class().resolved.architectures = vec!["amd64".into()];
        world.pool().requirements.push(requirement);
    }

    pub fn fault(world: &mut Snapshot) {
        allow(world, Requirement::one_of("kubernetes.io/arch", ["arm64"]));
    }

    #[test]
    fn one_architecture_in_common_is_enough() {
        check(fault).proves(&RULE).mentions(&["only arm64", "only for amd64"]);
        check(|world| allow(world, Requirement::one_of("kubernetes.io/arch", ["arm64", "amd64"]))).is_quiet();
    }

    #[test]
    fn the_pools_instance_types_can_imply_its_architecture() {
        check(|world| {
            world.leave_pod_pending();
            world.class().resolved.architectures = vec!["arm64".into()];
        })
        .proves(&RULE);
    }

    #[test]
    fn karpenters_error_tells_where_only_a_pod_narrows_it() {
        check(|world| world.logs("launching nodeclaim, no instance types satisfy requirements of amis [ami-1]"))
            .suspects(&RULE);
    }
}
