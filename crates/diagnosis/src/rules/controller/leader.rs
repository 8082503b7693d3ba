use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "LeaderNotElected",
    area: Area::Controller,
    page: Page {
        meaning: "The controller's pods run, and none of them leads, so nothing is reconciled. The pods still pass \
            their probes.",
        proof: "Karpenter's Lease is absent or expired two minutes ago, and is not renewed while it is watched. \
            An install with leader election off is left alone.",
        fix: "Restart the controller. If that does not help, check that its pods reach the API server and may \
            update the Lease.",
        example: pinned!("LeaderNotElected"),
    },
    needs: needs![Pods, Lease],
    prove: None,
    infer: Some(infer),
};

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::NoLeader).then(|| {
        Cause::confirmed(cx.deployment_subject(), "The controller's pods run, and none of them leads.")
            .fix("Restart the controller:")
            .run(restart(cx))
            .fix("If no pod leads after that, its log says why the Lease cannot be updated:")
            .run(show_logs(cx))
            .causing([Effect::ControllerDown])
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.kubernetes.lease.edit().renewed = ago(60);
    }

    #[test]
    fn the_lease_has_expired_or_is_absent() {
        check(|world| {
            fault(world);
            world.leave_pod_pending();
        })
        .proves(&RULE)
        .mentions(&["karpenter-0", "pods wait"]);
        check(|world| world.kubernetes.lease = Fact::Absent).proves(&RULE);
    }

    #[test]
    fn a_handover_a_slow_clock_and_no_election_are_fine() {
        check(|world| world.kubernetes.lease.edit().renewed = ago(1)).is_quiet();
        check(|world| {
            fault(world);
            world.kubernetes.lease.edit().clock_lag_seconds = Some(3600);
        })
        .is_quiet();
        check(|world| {
            world.kubernetes.lease = Fact::Absent;
            world.controller().settings.leader_election_disabled = true;
        })
        .is_quiet();
    }

    #[test]
    fn a_snapshot_without_the_lease_is_partly_checked() {
        let checked = check(|world| world.kubernetes.lease = Fact::NotRead);
        checked.is_quiet();
        assert_eq!(checked.condition("ControllerReady"), ("True", "PartiallyChecked"));
    }
}
