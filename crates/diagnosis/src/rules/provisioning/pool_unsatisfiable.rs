use crate::rules::prelude::*;
use crate::snapshot::{About, NodePool};

pub const RULE: Rule = Rule {
    reason: "NodePoolUnsatisfiable",
    area: Area::Provisioning,
    page: Page {
        meaning: "A NodePool's requirements admit no instance type.",
        proof: "Its requirements contradict each other, or Karpenter says that they filter everything out while its \
                class is ready and EC2 has refused none of its launches.",
        fix: "Loosen the requirements, and check that the class has an image for the architecture and a subnet in the \
              zones.",
        example: "NodePool/default admits no instance type: no value of node.kubernetes.io/instance-type meets all \
                  its requirements.",
    },
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    for pool in cx.pools()? {
        let Some((key, values)) = contradiction(pool) else { continue };
        proof.add(
            Cause::confirmed(
                pool.subject(),
                format!("{} admits no instance type: no value of {key} meets all its requirements.", pool.subject()),
            )
            .seen(
                Kubernetes,
                format!("It asks for {key} in [{}], and its other requirements exclude each", values.join(", ")),
            )
            .fix("Remove one side of the contradiction from spec.template.spec.requirements.")
            .causing([Sign::PoolEmpty, Sign::PodsPending].map(|sign| Effect::ShowsFor(sign, pool.name.clone()))),
        );
    }
    cx.cannot_rule_out(Sign::PoolEmpty)
}

fn contradiction(pool: &NodePool) -> Option<(&str, &[String])> {
    let fits = |key: &str, value: &str| match (key, value.split_once('.')) {
        ("node.kubernetes.io/instance-type", Some((family, size))) => {
            let category = family.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
            let parts = [("family", family), ("size", size), ("category", category)];
            pool.admits(key, value)
                && parts.iter().all(|(part, value)| pool.admits(&format!("karpenter.k8s.aws/instance-{part}"), value))
        }
        _ => pool.admits(key, value),
    };
    let mut choices =
        pool.requirements.iter().filter(|requirement| requirement.operator == "In" && !requirement.values.is_empty());
    choices
        .find(|choice| !choice.values.iter().any(|value| fits(&choice.key, value)))
        .map(|choice| (choice.key.as_str(), choice.values.as_slice()))
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    // Karpenter counts only the offerings that EC2 has not refused lately, so a sold-out pool reads the same.
    let is_this_pool =
        |about: &About| !matches!(about, About::Pool(pool) if symptom.name().is_some_and(|name| name != pool));
    let refuses_offerings = |failure: &Symptom| {
        matches!(failure.clue.sign, Sign::NoCapacity | Sign::Quota | Sign::SubnetFull | Sign::SpotRoleRefused)
            && failure.about.iter().any(is_this_pool)
    };
    (symptom.is(Sign::PoolEmpty) && !cx.symptoms.iter().any(refuses_offerings)).then(|| {
        let pool = symptom.name().unwrap_or("unnamed");
        Cause::likely(format!("NodePool/{pool}"), "The pool's requirements filter out every instance type.")
            .fix(
                "Loosen spec.template.spec.requirements. Check that the types exist in this region, and that the \
                 class has an image for their architecture and a subnet in their zones.",
            )
            .causing([Sign::PoolEmpty, Sign::PodsPending].map(|sign| Effect::ShowsFor(sign, pool.into())))
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn require(world: &mut Snapshot, category: &str) {
        let one_of =
            |key: &str, value: &str| Requirement { key: key.into(), operator: "In".into(), values: vec![value.into()] };
        world.pool().requirements.extend([
            one_of("node.kubernetes.io/instance-type", "t3.large"),
            one_of("karpenter.k8s.aws/instance-category", category),
        ]);
    }

    pub fn fault(world: &mut Snapshot) {
        require(world, "m");
    }

    #[test]
    fn a_type_outside_its_category() {
        check(fault).proves(&RULE).mentions(&["t3.large"]);
    }

    #[test]
    fn karpenters_word_counts_too() {
        check(|world| world.logs("skipping, nodepool requirements filtered out all instance types (NodePool=default)"))
            .suspects(&RULE);
    }

    #[test]
    fn a_pool_whose_offerings_were_refused_reads_the_same() {
        let refused = |claim: &str| {
            check(|world| {
                world.logs("skipping, nodepool requirements filtered out all instance types (NodePool=default)");
                let (object, message) = (format!("NodeClaim/{claim}"), "InsufficientInstanceCapacity".into());
                world.kubernetes.events.edit().push(Event { object, message, last_seen: ago(1), ..Event::default() });
            })
        };
        assert!(refused("default-x7k2p").0.findings.iter().all(|finding| finding.reason != RULE.reason));
        refused("gpu-x7k2p").suspects(&RULE);
    }

    #[test]
    fn a_narrow_pool_that_fits() {
        check(|world| require(world, "t")).is_quiet();
    }

    #[test]
    fn unread_pools_are_unknown() {
        check_without(Source::Kubernetes, fault).is_unknown();
    }
}
