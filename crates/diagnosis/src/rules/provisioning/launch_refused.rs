use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "LaunchRefused",
    area: Area::Provisioning,
    page: Page {
        meaning: "EC2 refuses launches for a reason of its own: the Free Tier, a block device, an account under \
            verification, or throttling that lasts. From 1.5 Karpenter reports this as a lack of capacity. A \
            Warning once a later launch has succeeded.",
        proof: "EC2's error in the log, on a claim or on the pool, where it names no shortage and no other \
            reason's cause.",
        fix: "Act on EC2's words, which the finding quotes. Allowing more instance types rarely helps.",
        example: pinned!("LaunchRefused"),
    },
    needs: needs![Logs],
    prove: None,
    infer: Some(infer),
};

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let (why, fix) = match symptom.sign {
        Sign::LaunchRefused if symptom.refusal()?.starts_with("InvalidBlockDeviceMapping") => (
            symptom.refusal()?,
            "Correct spec.blockDeviceMappings in the EC2NodeClass. A volumeSize must be at least that of the image's \
             snapshot, which is 20Gi for AL2023.",
        ),
        Sign::LaunchRefused => (
            symptom.refusal()?,
            "Act on EC2's words. They are about the account, or about the EC2NodeClass and the instance types that the \
             pool allows. This is not a lack of capacity, whatever Karpenter calls it.",
        ),
        Sign::Throttled if symptom.activity.is_some_and(Activity::is_launch) => (
            "RequestLimitExceeded",
            "Find what else calls EC2 in this account and region, in CloudTrail, or ask AWS to raise the rate limit.",
        ),
        _ => return None,
    };
    Some(
        Cause::likely(Subject::AwsService("ec2".into()), format!("EC2 refuses launches: {why}."))
            .warning_if(cx.launched_since(symptom, symptom.last_seen.unwrap_or(symptom.first_seen)))
            .fix(fix)
            .causing([Effect::like(symptom), Effect::Stalls(symptom.subject.clone())])
            .causing([Effect::ShowsFor(Sign::NoCapacity, symptom.subject.clone())]),
    )
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn fleet_fails(world: &mut Snapshot, error: &str) {
        world
            .logs(&format!("launching nodeclaim, with fleet error(s), {error} (aws-error-code=UnfulfillableCapacity)"));
        world.leave_pod_pending();
    }

    pub fn fault(world: &mut Snapshot) {
        fleet_fails(world, "InvalidParameterCombination: The specified instance type is not eligible for Free Tier.");
    }

    #[test]
    fn it_is_not_a_lack_of_capacity() {
        assert_eq!(check(fault).suspects(&RULE).mentions(&["Free Tier"]).0.findings.len(), 1);
    }

    #[test]
    fn the_pool_keeps_the_reason_of_a_claim_that_is_gone() {
        let recorded = |world: &mut Snapshot| {
            world.record_on_pool("AccountPendingVerification", "The request is still being verified");
        };
        check(recorded).is_quiet();
        check(|world| {
            recorded(world);
            world.leave_pod_pending();
        })
        .suspects(&RULE);
    }

    #[test]
    fn a_real_shortage_is_not_it() {
        check(|world| fleet_fails(world, "InsufficientInstanceCapacity: There is none")).lacks(&RULE);
    }

    #[test]
    fn a_release_that_does_not_say_fleet_error_is_read_too() {
        let error = "launching nodeclaim, creating instance, creating nodeclaim, InvalidParameterCombination: Not in the Free Tier. \
            (aws-error-code=UnfulfillableCapacity, aws-operation-name=CreateFleet)";
        check(|world| world.logs(error)).suspects(&RULE).mentions(&["Free Tier"]);
    }

    #[test]
    fn a_small_volume_names_its_field() {
        check(|world| fleet_fails(world, "InvalidBlockDeviceMapping: Volume of size 2GB is smaller than snapshot"))
            .suspects(&RULE)
            .mentions(&["spec.blockDeviceMappings"]);
    }
}
