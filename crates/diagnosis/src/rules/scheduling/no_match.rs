use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "PodMatchesNoNodePool",
    area: Area::Scheduling,
    page: Page {
        meaning: "A workload's pods wait because every pool has a taint that they do not tolerate, or lacks a label \
            that they select. It is a Warning.",
        proof: "The scheduling model holds the pod against every pool, once it has waited five minutes. A pod that \
            opts out of Karpenter, is gated, or selects a node group is left alone.",
        fix: "Correct the pod's tolerations or selector, or the nearest pool's taints, labels or requirements.",
        example: pinned!("PodMatchesNoNodePool"),
    },
    needs: needs![Pools, PendingPods, Refusals],
    prove: Some(prove),
    infer: Some(infer),
};

const HEADLINE: &str = "No NodePool matches its pods.";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    super::prove_refusals(cx, proof, &RULE, HEADLINE)
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    super::from_words(symptom, Sign::PodUnmatched, HEADLINE)
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.leave_any_pod_pending();
        world.pending_pod().selector = vec![Requirement::one_of("taem", ["web"])];
        let group = world.waiting_group();
        (group.workload, group.pods[0].others) =
            (karpenter_health_cluster::Subject::Deployment("apps/web".into()), 499);
    }

    #[test]
    fn a_static_pool_is_told_to_grow_only_once_it_has_its_replicas() {
        let with = |nodes| {
            check(|world| {
                world.leave_any_pod_pending();
                world.pool().replicas = Some(2);
                world.controller().settings.feature_gates = Some("StaticCapacity=true".into());
                let headcount = Headcount { nodes, ..Headcount::default() };
                world.kubernetes.fleet.edit().headcounts.insert("default".into(), headcount);
            })
        };
        with(1).warns(&RULE).mentions(&["has 1 of its 2 replicas"]);
        with(2).warns(&RULE).mentions(&["Raise spec.replicas"]);
    }

    #[test]
    fn five_hundred_replicas_are_one_warning_that_leaves_ready_alone() {
        let checked = check(fault);
        checked.warns(&RULE).mentions(&["Deployment/apps/web", "taem", "NodePool default"]);
        assert_eq!(Vec::from_iter(checked.0.findings.iter().map(|finding| finding.count)), [Some(500)]);
        assert_eq!([checked.condition("Ready").0, checked.condition("SchedulingReady").0], ["True", "False"]);
    }

    #[test]
    fn a_young_pod_or_one_for_a_node_group_is_quiet() {
        let with = |change: fn(&mut Snapshot)| {
            check(|world| {
                fault(world);
                change(world);
            })
        };
        with(|world| world.wait_for(1)).is_quiet();
        with(|world| world.kubernetes.nodes.edit()[0].labels = labels([("taem", "web")])).is_quiet();
    }

    #[test]
    fn each_releases_words_are_known_if_pasted_and_nothing_in_a_cluster() {
        for words in [
            r#"could not schedule pod, incompatible with nodepool "gpu", daemonset overhead={"cpu":"180m"}, did not tolerate gpu=true:NoSchedule"#,
            "  Warning  FailedScheduling  4m  karpenter  Failed to schedule pod, did not tolerate taint (taint=gpu=true:NoSchedule)",
        ] {
            paste(words).warns(&RULE).mentions(&["gpu=true"]);
            check(|world| world.logs(words)).is_quiet();
        }
    }
}
