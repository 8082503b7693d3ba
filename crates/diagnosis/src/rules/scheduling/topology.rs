use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "TopologyUnsatisfiable",
    area: Area::Scheduling,
    page: Page {
        meaning: "A workload's spread, pod affinity or anti-affinity needs its next pod in a zone, or other domain, \
            that its pools lack. Karpenter spreads over the domains of every pool, even of those that the pod cannot \
            use. It is a Warning.",
        proof: "The matching pods in each domain, against the domains that the pod's pools offer. Another pod's \
            anti-affinity to this one is known from Karpenter's own refusal.",
        fix: "Let the pool offer that domain, limit the pod to its pool's domains with a node affinity, or make \
            the constraint a preference.",
        example: pinned!("TopologyUnsatisfiable"),
    },
    needs: needs![Classes, Pools, PendingPods, Refusals],
    prove: Some(prove),
    infer: Some(infer),
};

const HEADLINE: &str = "Its pods cannot be placed as their spread or affinity demands.";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    super::prove_refusals(cx, proof, &RULE, HEADLINE)
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    super::from_words(symptom, Sign::PodCannotSpread, HEADLINE)
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn spread(world: &mut Snapshot, in_own_zone: u32) {
        world.leave_any_pod_pending();
        let counts = Some([("us-west-2a".into(), in_own_zone), ("us-west-2b".into(), 0)].into());
        world.pending_pod().spreads =
            vec![Spread { key: "topology.kubernetes.io/zone".into(), max_skew: 1, counts, ..Spread::default() }];
    }

    pub fn fault(world: &mut Snapshot) {
        spread(world, 1);
    }

    #[test]
    fn only_if_the_pools_own_domains_are_full() {
        check(fault).warns(&RULE).mentions(&["us-west-2b"]);
        check(|world| spread(world, 0)).lacks(&RULE);
        paste("could not schedule pod, unsatisfiable topology constraint for topology spread, key=zone (counts = map[a:1]").warns(&RULE);
    }
}
