use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "VolumeZoneUnavailable",
    area: Area::Scheduling,
    page: Page {
        meaning: "A workload's pods have a volume in a zone where no pool that matches them can launch. It is a \
            Warning.",
        proof: "The volume's node affinity, or its StorageClass's topologies, against each pool's requirements and \
            its class's subnets.",
        fix: "Give the pool a subnet in that zone, and let its requirements admit it.",
        example: pinned!("VolumeZoneUnavailable"),
    },
    needs: needs![Classes, Pools, PendingPods, Refusals],
    prove: Some(prove),
    infer: Some(infer),
};

const HEADLINE: &str = "No NodePool reaches its pods' volume.";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    super::prove_refusals(cx, proof, &RULE, HEADLINE)
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    super::from_words(symptom, Sign::PodVolumeElsewhere, HEADLINE)
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn with_volume(world: &mut Snapshot, placement: Fact<VolumePlacement>) {
        world.leave_any_pod_pending();
        world.give_volume("data", placement);
    }

    fn in_zone(zone: &str) -> Fact<VolumePlacement> {
        Fact::Present(VolumePlacement::Within(vec![vec![Requirement::one_of("topology.kubernetes.io/zone", [zone])]]))
    }

    pub fn fault(world: &mut Snapshot) {
        with_volume(world, in_zone("us-west-2c"));
    }

    #[test]
    fn only_a_zone_that_no_pool_has() {
        check(fault).warns(&RULE).mentions(&["us-west-2c"]);
        check(|world| with_volume(world, in_zone("us-west-2a"))).lacks(&RULE);
    }

    #[test]
    fn a_volume_that_was_not_read_is_unknown() {
        let checked =
            check(|world| with_volume(world, Fact::Unreadable(Gap::failed(Source::Kubernetes, "it timed out"))));
        checked.is_unknown();
        assert_eq!(checked.condition("SchedulingReady").0, "Unknown");
    }
}
