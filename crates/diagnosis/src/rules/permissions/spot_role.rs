use iam_policy::{Decision, Request};
use karpenter_health_cluster::NodePool;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "SpotServiceLinkedRoleMissing",
    area: Area::Permissions,
    page: Page {
        meaning: "A NodePool uses Spot, and the account lacks `AWSServiceRoleForEC2Spot`, which Karpenter may not \
            create. From 1.5 this looks like a lack of capacity. A Warning while on-demand can stand in.",
        proof: "A pool admits Spot, and IAM has no such role.",
        fix: "Create the role, once for the account.",
        example: pinned!("SpotServiceLinkedRoleMissing"),
    },
    needs: needs![Pools, SpotRole],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let pools: Vec<_> = cx.pools()?.into_iter().filter(|pool| pool.admits_capacity("spot")).collect();
    if pools.is_empty() && cx.lasting_symptom(Sign::SpotRoleRefused).is_none() || cx.aws.spot_role.known()?.is_some() {
        return Ok(());
    }
    let request = Request::new(
        "iam:CreateServiceLinkedRole",
        format!(
            "arn:{}:iam::{}:role/aws-service-role/spot.amazonaws.com/AWSServiceRoleForEC2Spot",
            cx.arn_in_own_account()?.partition,
            cx.arn_in_own_account()?.account
        ),
    )
    .with("iam:AWSServiceName", "spot.amazonaws.com");
    let creates_it =
        cx.audit().is_ok_and(|audit| matches!(audit.permissions.evaluate(&request).1, Decision::Allowed(_)));
    if !creates_it || cx.lasting_symptom(Sign::SpotRoleRefused).is_some() {
        let users = pools.iter().map(|pool| format!("{} admits Spot", pool.subject()));
        proof.add(missing(cx).seen(Iam, "IAM has no role AWSServiceRoleForEC2Spot").seen_all(Kubernetes, users));
    }
    Ok(())
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::SpotRoleRefused).then(|| missing(cx).likely_if(true))
}

fn missing(cx: &Context) -> Cause {
    let only_spot = |pool: &&NodePool| pool.admits_capacity("spot") && !pool.admits_capacity("on-demand");
    let stalled: Vec<Subject> = match cx.pools() {
        Ok(pools) => pools.into_iter().filter(only_spot).map(Subject::from).collect(),
        Err(_) => vec![Subject::Unnamed],
    };
    Cause::confirmed(
        Subject::Role("AWSServiceRoleForEC2Spot".into()),
        "Spot is used, and the account lacks the Spot service-linked role.",
    )
    .warning_if(stalled.is_empty())
    .fix("Create it, once for the account:")
    .run(AwsCall::new("iam", "create-service-linked-role").with("aws-service-name", "spot.amazonaws.com"))
    .causing([Effect::Shows(Sign::SpotRoleRefused), Effect::Shows(Sign::NoCapacity)])
    .causing(stalled.into_iter().map(Effect::Stalls))
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.use_spot(&["spot"]);
        world.aws.spot_role = Fact::Absent;
    }

    #[test]
    fn it_is_an_outage_only_without_on_demand() {
        check(fault).proves(&RULE);
        check(|world| {
            fault(world);
            world.use_spot(&["spot", "on-demand"]);
        })
        .warns(&RULE);
    }

    #[test]
    fn on_demand_needs_none() {
        check(|world| world.aws.spot_role = Fact::Absent).is_quiet();
    }
}
