use karpenter_health_cluster::NodePool;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "InsufficientCapacity",
    area: Area::Provisioning,
    page: Page {
        meaning: "EC2 has none of the instance types that a pool allows. A Warning, unless pods wait and the pools that it stops \
                  hold at least half of the judged pools' nodes, or are all of them.",
        proof: "Fleet errors recur, and name no quota, full subnet, other VPC or missing Spot role.",
        fix: "Allow more instance types and zones, and on-demand beside Spot.",
        example: pinned!("InsufficientCapacity"),
    },
    needs: needs![Logs],
    prove: None,
    infer: Some(infer),
};

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let (subject, is_awaited) = (&symptom.subject, cx.has_pods_waiting_for(&symptom.subject));
    // Karpenter counts only the offerings that EC2 has not refused lately, so a sold-out pool seems to admit no type.
    let has_types = |pool: &&NodePool| cx.admits_any_type(pool) == Some(true);
    let is_sold_out = symptom.is(Sign::PoolEmpty) && is_awaited && cx.pools_behind(subject).iter().all(has_types);
    (symptom.is(Sign::NoCapacity) || is_sold_out).then(|| {
        Cause::likely(
            Subject::AwsService("ec2".into()),
            "EC2 has no capacity for the instance types that the pool allows.",
        )
        .warning_if(!is_awaited)
        .fix("Allow more instance families, sizes and zones in the NodePool, and on-demand beside Spot.")
        .causing([Sign::NoCapacity, Sign::LaunchFailing].map(|sign| Effect::ShowsFor(sign, subject.clone())))
        .causing(is_awaited.then(|| Effect::Stalls(subject.clone())))
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.logs("creating instance, insufficient capacity, with fleet error(s), InsufficientInstanceCapacity");
    }

    #[test]
    fn it_is_an_outage_only_while_pods_wait() {
        check(fault).warns(&RULE);
        check(|world| {
            fault(world);
            world.leave_pod_pending();
        })
        .suspects(&RULE);
    }

    #[test]
    fn one_shortage_is_routine() {
        check(|world| {
            fault(world);
            world.logs.edit("karpenter-0")[0].count = 1;
        })
        .is_quiet();
    }

    #[test]
    fn a_pod_that_the_pool_could_not_take_does_not_wait_for_it() {
        check(|world| {
            fault(world);
            world.leave_any_pod_pending();
            let placement = VolumePlacement::Unusable("does not exist".into());
            world.give_volume("data", Fact::Present(placement));
        })
        .warns(&RULE);
    }
}
