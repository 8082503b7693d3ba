use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "PodFitsNoInstanceType",
    area: Area::Scheduling,
    page: Page {
        meaning: "A workload's pods match a pool, and none of that pool's instance types can hold one. It is a \
            Warning.",
        proof: "The pod's requests against each admitted type, after the kubelet's reserves and the DaemonSets, by \
            Karpenter's own arithmetic. Karpenter's Event or log outranks that, and is `Likely` without the \
            instance types.",
        fix: "Request less, or let the pool admit larger types.",
        example: pinned!("PodFitsNoInstanceType"),
    },
    needs: needs![Pools, PendingPods, Refusals, Catalogue],
    prove: Some(prove),
    infer: Some(infer),
};

const HEADLINE: &str = "No instance type holds its pods.";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    super::prove_refusals(cx, proof, &RULE, HEADLINE)
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    super::from_words(symptom, Sign::PodTooLarge, HEADLINE)
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    const SAID: &str = r#"could not schedule pod: did not tolerate taint (taint=gpu:NoSchedule); no instance type has enough resources, resources={"cpu":"2"}"#;

    pub fn fault(world: &mut Snapshot) {
        world.leave_any_pod_pending();
        world.pending_pod().requests = Resources::default().with("cpu", 2);
    }

    #[test]
    fn it_shows_the_arithmetic() {
        check(fault).warns(&RULE).mentions(&["m5.large", "1.93"]);
    }

    #[test]
    fn pools_with_the_same_objection_share_a_line() {
        let twins = |world: &mut Snapshot| {
            fault(world);
            let twin = NodePool { name: "twin".into(), ..world.pool().clone() };
            world.kubernetes.pools.edit().push(twin);
        };
        check(twins).warns(&RULE).mentions(&["NodePools twin, default: the pod needs 2 cpu"]);
    }

    #[test]
    fn a_pod_that_fits_is_not_too_large() {
        check(Snapshot::leave_any_pod_pending).lacks(&RULE);
    }

    #[test]
    fn without_the_instance_types_only_karpenters_words_can_tell() {
        check_without(Source::Ec2, fault).is_unknown();
        let told = check_without(Source::Ec2, |world| {
            fault(world);
            world.refuse(SAID);
        });
        told.warns(&RULE).mentions(&["Likely", "Pod/apps/web"]);
    }

    #[test]
    fn pasted_words_name_the_pool_that_got_furthest() {
        assert_eq!(paste(SAID).warns(&RULE).0.findings.len(), 1);
    }

    #[test]
    fn a_refusal_settles_memory_that_only_the_assumed_overhead_takes() {
        check(|world| {
            world.leave_any_pod_pending();
            world.pending_pod().requests = Resources::parse([(&"memory".into(), &"7Gi".into())]);
            world.refuse(r#"no instance type has enough resources, resources={"memory":"7Gi"}"#);
        })
        .warns(&RULE)
        .mentions(&["VM_MEMORY_OVERHEAD_PERCENT"]);
    }
}
