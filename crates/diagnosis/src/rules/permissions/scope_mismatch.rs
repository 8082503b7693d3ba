use karpenter_health_symptoms::Blocker;

use super::refusals::{Logged, Refused};
use crate::{model::iam::RefusalKind, rules::prelude::*};

pub const RULE: Rule = Rule {
    reason: "ControllerPolicyScopeMismatch",
    area: Area::Permissions,
    page: Page {
        meaning: "The action is granted, but under a resource or condition that does not fit this cluster: another \
                  cluster's name in a tag, another queue, another region. AWS words this exactly like a missing \
                  action.",
        proof: "The statement that comes closest, with the key, the value that it wants and the value that Karpenter \
                sends.",
        fix: "Regenerate the policy for this cluster and release. Do not remove the conditions: they keep Karpenter \
              off instances that are not its own.",
        example: pinned!("ControllerPolicyScopeMismatch"),
    },
    needs: needs![Version, Pods, Classes, Cluster, Associations, Roles],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let Some(refused) = Refused::find(cx, proof, RefusalKind::OutOfScope)? else { return Ok(()) };
    let first = refused
        .refusals
        .iter()
        .find_map(|refusal| refusal.mismatches.first())
        .map(|mismatch| format!(": {mismatch}"))
        .unwrap_or_default();
    let (role, actions) = (refused.role(), refused.actions());
    let keys = refused.refusals.iter().flat_map(|refusal| &refusal.mismatches).map(ToString::to_string);
    let message = match keys.filter_map(|mismatch| cluster_named_in(&mismatch)).find(|name| name != cx.cluster_name()) {
        Some(other) => format!(
            "The policy of {role} was written for the cluster {other}, so it does not grant {actions} for {}.",
            cx.cluster_name()
        ),
        None => format!("{role} is granted {actions}, but not for this cluster's requests{first}."),
    };
    let cause = refused.cause(cx, message).fix(format!(
        "Regenerate the policy for cluster {} and Karpenter {}; do not just remove its conditions. This adds \
             statements that fit:",
        cx.cluster_name(),
        cx.version()?
    ));
    proof.add(refused.granted(cx, cause));
    Ok(())
}

fn cluster_named_in(mismatch: &str) -> Option<String> {
    let (_, rest) = mismatch.split_once("kubernetes.io/cluster/")?;
    rest.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c))
        .next()
        .filter(|name| !name.is_empty())
        .map(Into::into)
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let logged = Logged::by(symptom, &[Blocker::NoAllow]).filter(|logged| logged.action != "iam:PassRole")?;
    // Unless the role is known to have a statement for it, the action is more likely missing.
    cx.audit().ok()?.in_doubt.iter().find(|action| action.eq_ignore_ascii_case(logged.action))?;
    Some(
        logged
            .cause(
                cx,
                format!(
                    "{} is granted {} under a condition that AWS says does not hold.",
                    logged.role(),
                    logged.action
                ),
            )
            .fix("Compare the conditions of the statements that name this action with the denied call in CloudTrail."),
    )
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.rewrite_policy(CONTROLLER_ROLE, "cluster/demo", "cluster/prod");
    }

    #[test]
    fn a_policy_of_another_cluster() {
        check(|world| {
            fault(world);
            world.class_fails("ValidationSucceeded", "CreateFleetAuthCheckFailed");
        })
        .proves(&RULE)
        .mentions(&["cluster/prod", "cluster/demo", "dry run"]);
    }

    #[test]
    fn a_condition_that_cannot_be_told() {
        check(|world| {
            world.rewrite_policy(CONTROLLER_ROLE, "aws:RequestTag/kubernetes.io/cluster/demo", "aws:SourceVpce")
        })
        .is_quiet();
    }

    #[test]
    fn zonal_shift_under_a_key_that_is_never_sent() {
        let under = |key: &'static str| {
            check(move |world| {
                world.controller().settings.zonal_shift = true;
                let condition = json!({"StringEquals": {key: world.aws.cluster.edit().arn}});
                let action = "arc-zonal-shift:GetManagedResource";
                world.attach(
                    CONTROLLER_ROLE,
                    json!({"Effect": "Allow", "Action": action, "Resource": "*", "Condition": condition}),
                );
            })
        };
        under("aws:ResourceIdentifier")
            .proves(&RULE)
            .mentions(&["aws:ResourceIdentifier", "arc-zonal-shift:ResourceIdentifier"]);
        under("arc-zonal-shift:ResourceIdentifier").is_quiet();
    }
}
