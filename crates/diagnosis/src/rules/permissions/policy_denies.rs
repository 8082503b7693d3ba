use karpenter_health_symptoms::Blocker;

use super::refusals::{Logged, Refused};
use crate::{model::iam::RefusalKind, rules::prelude::*};

pub const RULE: Rule = Rule {
    reason: "ControllerPolicyDenies",
    area: Area::Permissions,
    page: Page {
        meaning: "An explicit Deny in the role's own policies, or the association's session policy, refuses a call. \
                  No Allow overrides it.",
        proof: "The statement that denies, by evaluation.",
        fix: "Narrow the Deny, or make Karpenter's requests meet it, as with `spec.tags` for a required tag.",
        example: pinned!("ControllerPolicyDenies"),
    },
    needs: needs![Version, Pods, Classes, Cluster, Associations, Roles],
    prove: Some(prove),
    infer: Some(infer),
};

const FIX: &str = "Narrow that statement, or widen the association's session policy. If it demands a tag, add the tag \
                   to the EC2NodeClass's spec.tags. Adding an Allow changes nothing.";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let Some(refused) = Refused::find(cx, proof, RefusalKind::Denied)? else { return Ok(()) };
    proof.add(refused.cause(cx, format!("A policy of {} denies {}.", refused.role(), refused.actions())).fix(FIX));
    Ok(())
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let logged = Logged::by(symptom, &[Blocker::OwnDeny])?;
    Some(
        logged
            .cause(cx, format!("A policy of {} denies {}.", logged.role(), logged.action))
            .fix(format!("Find the Deny that matches. {FIX}")),
    )
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        let untagged = json!({"Null": {"aws:RequestTag/team": "true"}});
        world.attach(CONTROLLER_ROLE, json!({"Sid": "NeedsTeam", "Effect": "Deny", "Action": "ec2:RunInstances", "Resource": "arn:aws:ec2:*:*:instance/*", "Condition": untagged}));
    }

    #[test]
    fn a_required_tag_is_lacking() {
        check(fault).proves(&RULE).mentions(&["NeedsTeam"]);
    }

    #[test]
    fn a_session_policy_narrows_the_role() {
        let only_reads =
            json!({"Statement": {"Effect": "Allow", "Action": "ec2:Describe*", "Resource": "*"}}).to_string();
        check(|world| world.association().session_policy = Some(only_reads))
            .proves(&RULE)
            .mentions(&["session policy"]);
    }

    #[test]
    fn one_pool_among_many_is_denied_by_name() {
        check(|world| {
            let model = world.pool().clone();
            let more = (0..20).map(|number| NodePool { name: format!("pool-{number}"), ..model.clone() });
            world.kubernetes.pools.edit().extend(more);
            let of_pool = json!({"StringEquals": {"aws:RequestTag/karpenter.sh/nodepool": "pool-17"}});
            world.attach(CONTROLLER_ROLE, json!({"Sid": "Frozen", "Effect": "Deny", "Action": "ec2:CreateFleet", "Resource": "arn:aws:ec2:*:*:fleet/*", "Condition": of_pool}));
        })
        .proves(&RULE)
        .mentions(&["Frozen"]);
    }

    #[test]
    fn a_policy_for_named_pools_fails_the_dry_run_which_names_none() {
        let with = |dry_runs| {
            check(|world| {
                let of_others = json!({"StringNotEquals": {"aws:RequestTag/karpenter.sh/nodepool": "default"}});
                world.attach(CONTROLLER_ROLE, json!({"Effect": "Deny", "Action": "ec2:CreateFleet", "Resource": "arn:aws:ec2:*:*:fleet/*", "Condition": of_others}));
                world.controller().settings.dry_runs = dry_runs;
            })
        };
        with(Some(true)).proves(&RULE).mentions(&["dry run"]);
        with(Some(false)).is_quiet();
        with(None).is_quiet();
    }

    #[test]
    fn the_class_has_the_tag() {
        check(|world| {
            fault(world);
            world.class().tags = labels([("team", "a")]);
        })
        .is_quiet();
    }
}
