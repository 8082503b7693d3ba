use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "TopologyUnsatisfiable",
    area: Area::Scheduling,
    page: Page {
        meaning: "A workload's spread, pod affinity or anti-affinity needs its next pod in a zone, or other domain, \
            that its pools lack. Karpenter spreads over the domains of every pool, even of those that the pod cannot \
            use. It is a Warning.",
        proof: "The matching pods in each domain, against the domains that the pod's pools offer. Another pod's \
            anti-affinity to this one counts too.",
        fix: "Let the pool offer that domain, limit the pod to its pool's domains with a node affinity, or make \
            the constraint a preference.",
        example: pinned!("TopologyUnsatisfiable"),
    },
    needs: needs![Classes, Pools, PendingPods, Refusals, Fleet, Neighbours],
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

    const ZONE: &str = "topology.kubernetes.io/zone";

    /// The pool has the first of two zones, where so many of the pod's replicas run.
    fn spread(world: &mut Snapshot, in_own_zone: usize) {
        world.leave_any_pod_pending();
        world.waiting_group().labels = labels([("app", "web")]);
        let (relation, selector) =
            (Relation::Spread(Spread { max_skew: 1, ..Spread::default() }), Some(Selector::default()));
        world.pending_pod().topology =
            vec![TopologyTerm { key: ZONE.into(), relation, selector, ..TopologyTerm::default() }];
        let node = |zone: &str| Node { name: zone.into(), labels: labels([(ZONE, zone)]), ..Node::default() };
        *world.kubernetes.fleet.edit() =
            Fleet { nodes: vec![node("us-west-2a"), node("us-west-2b")], has_every_node: true, ..Fleet::default() };
        let pods = vec![Pod { place: Place::On("us-west-2a".into()), ..Pod::default() }; in_own_zone];
        world.kubernetes.neighbours = Fact::Present(Pods(vec![PodGroup { pods, ..world.waiting_group().clone() }]));
    }

    #[test]
    fn another_pods_anti_affinity_is_named() {
        let repelled = |selected: &'static str| {
            check(move |world| {
                spread(world, 1);
                world.pending_pod().topology.clear();
                let selector = Some(Selector(vec![Requirement::one_of("app", [selected])]));
                let term =
                    TopologyTerm { key: ZONE.into(), relation: Relation::Apart, selector, ..TopologyTerm::default() };
                let needs = PodNeeds { topology: vec![term], ..PodNeeds::default() }.into();
                let group = PodGroup {
                    workload: Subject::Deployment("apps/db".into()),
                    needs,
                    ..world.kubernetes.neighbours.edit().0.remove(0)
                };
                world.kubernetes.repellers = Fact::Present(Pods(vec![group]));
            })
        };
        repelled("web").warns(&RULE).mentions(&["Deployment/apps/db"]);
        repelled("other").lacks(&RULE);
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
