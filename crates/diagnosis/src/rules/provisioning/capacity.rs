use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "InsufficientCapacity",
    area: Area::Provisioning,
    page: Page {
        meaning: "EC2 has none of the instance types that a pool allows. A Warning unless pods stay Pending.",
        proof: "Fleet errors recur, and name no quota, full subnet, other VPC or missing Spot role.",
        fix: "Allow more instance types and zones, and on-demand beside Spot.",
        example: "EC2 has no capacity for the instance types that the pool allows.",
    },
    prove: None,
    infer: Some(infer),
};

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::NoCapacity).then(|| {
        Cause::likely("AwsService/ec2", "EC2 has no capacity for the instance types that the pool allows.")
            .warning_if(!cx.pods_are_waiting())
            .fix("Allow more instance families, sizes and zones in the NodePool, and on-demand beside Spot.")
            .causing([Effect::Shows(Sign::NoCapacity), Effect::Shows(Sign::LaunchFailing), Effect::Stalls(None)])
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
    fn an_unread_log_is_unknown() {
        check_without(Source::Logs, fault).is_unknown();
    }
}
