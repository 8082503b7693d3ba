use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "PodFitsNoInstanceType",
    area: Area::Scheduling,
    page: Page {
        meaning: "A workload's pods match a pool, and none of that pool's instance types can hold one. It is a \
            Warning.",
        proof: "The pod's requests against each admitted type, after the kubelet's reserves and the DaemonSets, by \
            Karpenter's own arithmetic. Without the instance types it is `Likely`, from Karpenter's Event or log.",
        fix: "Request less, or let the pool admit larger types.",
        example: pinned!("PodFitsNoInstanceType"),
    },
    needs: needs![Pools, PendingPods, Catalogue],
    prove: Some(prove),
    infer: Some(infer),
};

const HEADLINE: &str = "No instance type holds its pods.";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    super::prove_refusals(cx, proof, &RULE, HEADLINE)
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    super::from_words(
        cx,
        symptom,
        Sign::PodTooLarge,
        HEADLINE,
        "Request less, or admit larger types. Karpenter's figure includes DaemonSets, and a pool near its limits drops its large types.",
    )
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
    fn a_pod_that_fits_is_not_too_large() {
        check(Snapshot::leave_any_pod_pending).lacks(&RULE);
    }

    #[test]
    fn without_the_instance_types_only_karpenters_words_can_tell() {
        let blind = |world: &mut Snapshot| {
            fault(world);
            world.aws.catalogue = Fact::Unreadable(crate::Gap::out_of_sight(Source::Ec2, "it was denied"));
        };
        let checked = check(blind);
        checked.is_quiet();
        assert_eq!(checked.condition("SchedulingReady").0, "Unknown");
        let told = check(|world| {
            blind(world);
            world.logs(SAID);
            world.logs.edit("karpenter-0")[0].last_seen_about = vec![(crate::Subject::Pod("apps/web".into()), ago(0))];
        });
        told.warns(&RULE).mentions(&["Likely", "Pod/apps/web"]);
    }

    #[test]
    fn karpenters_event_tells_too() {
        let told = check(|world| {
            fault(world);
            world.aws.catalogue = Fact::Unreadable(crate::Gap::out_of_sight(Source::Ec2, "it was denied"));
            world.refuse_by_event("apps/web", SAID);
        });
        told.warns(&RULE).mentions(&["Likely", "Event FailedScheduling"]);
    }

    #[test]
    fn pasted_words_name_the_pool_that_got_furthest() {
        assert_eq!(paste(SAID).warns(&RULE).0.findings.len(), 1);
    }
}
