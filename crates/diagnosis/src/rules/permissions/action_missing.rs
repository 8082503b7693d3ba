use karpenter_health_releases::defects::PANICS_WITHOUT_THE_CLUSTER;
use karpenter_health_symptoms::Blocker;

use super::refusals::{Logged, Refused};
use crate::{model::iam::RefusalKind, rules::prelude::*};

pub const RULE: Rule = Rule {
    reason: "ControllerActionMissing",
    area: Area::Permissions,
    page: Page {
        meaning: "No statement of the controller's role grants an action that this release needs in this \
                  configuration, usually because the policy was not upgraded with Karpenter. A Warning if only a side \
                  feature is lost.",
        proof: "The requests that this release makes, with the real tags and names, are evaluated against every \
                policy of the role.",
        fix: "Update the policy to this release's, or add the statements that the finding prints.",
        example: pinned!("ControllerActionMissing"),
    },
    needs: needs![Version, Pods, Classes, Pools, Cluster, Associations, Roles],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let Some(refused) = Refused::find(cx, proof, RefusalKind::Missing)? else { return Ok(()) };
    let cause = refused.cause(cx, format!("{} lacks {}.", refused.role(), refused.actions())).fix(format!(
        "Update the controller's policy to that of Karpenter {}, in Terraform or CloudFormation. This adds just what \
         is lacking:",
        cx.version()?
    ));
    proof.add(refused.granted(cx, cause));
    Ok(())
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    if symptom.is(Sign::Panic) && symptom.name() == Some(PANICS_WITHOUT_THE_CLUSTER) {
        let why = "The controller panics as it sets up zonal shift, because its call to eks:DescribeCluster fails.";
        return Some(
            Cause::likely(Subject::Role("controller".into()), why)
                .fix("Karpenter drops that call's error. Allow its role eks:DescribeCluster, and check that it reaches EKS.")
                .causing([Effect::Denies("eks:DescribeCluster".into()), Effect::CannotStart]),
        );
    }
    let logged =
        Logged::by(symptom, &[Blocker::NoAllow, Blocker::Unstated]).filter(|logged| logged.action != "iam:PassRole")?;
    Some(
        logged
            .cause(
                cx,
                format!(
                    "{} is not allowed {}: no statement grants it, or one does under a condition that does not fit.",
                    logged.role(),
                    logged.action
                ),
            )
            .fix(format!(
                "Look for {} in the role's policies. If it is absent, update the policy to this release's. If it is \
                 there, compare its resource and tag conditions with the cluster's name.",
                logged.action
            )),
    )
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.rewrite_policy(CONTROLLER_ROLE, "ssm:GetParameter", "ssm:ListTags");
    }

    #[test]
    fn it_is_behind_the_alias_message() {
        check(|world| {
            fault(world);
            world.logs("failed to discover any AMIs for alias al2023@latest");
        })
        .proves(&RULE)
        .mentions(&["ssm:GetParameter", "parameter/aws/service/*", "alias"]);
    }

    #[test]
    fn a_side_feature_is_a_warning_from_the_release_that_needs_it() {
        let stale = |world: &mut Snapshot| {
            world.run_version("1.6.8");
            world.rewrite_policy(CONTROLLER_ROLE, "iam:ListInstanceProfiles", "iam:ListRoles");
        };
        check(stale).is_quiet();
        check_upgrade("1.14", stale).warns(&RULE).mentions(&["from 1.7"]);
    }

    #[test]
    fn launches_go_on_from_what_a_class_has_resolved() {
        let resolved = |version: &'static str| {
            check(move |world| {
                fault(world);
                world.run_version(version);
                world.class().conditions.push(Condition {
                    r#type: "Ready".into(),
                    status: "True".into(),
                    ..Condition::default()
                });
            })
        };
        resolved("1.14.1").warns(&RULE).mentions(&["a new class will not become ready"]);
        resolved("0.36.2").proves(&RULE);
    }

    #[test]
    fn cleaning_up_is_no_part_of_a_launch() {
        for action in ["ec2:DeleteLaunchTemplate", "ec2:TerminateInstances"] {
            check(|world| world.rewrite_policy(CONTROLLER_ROLE, action, "ec2:GetNothing"))
                .warns(&RULE)
                .mentions(&[action]);
        }
    }

    #[test]
    fn a_policy_that_is_as_narrow_as_the_real_requests() {
        check(|world| {
            world.rewrite_policy(CONTROLLER_ROLE, "security-group/*", "volume/none");
            world.rewrite_policy(CONTROLLER_ROLE, "iam:ListInstanceProfiles", "iam:ListRoles");
            let allow = |action, resource| json!({"Effect": "Allow", "Action": action, "Resource": resource});
            let groups = allow("ec2:RunInstances", "arn:aws:ec2:*:*:security-group/*");
            let profiles = allow("iam:ListInstanceProfiles", "arn:aws:iam::*:instance-profile/karpenter/*");
            world.attach(CONTROLLER_ROLE, json!([groups, profiles]));
        })
        .is_quiet();
    }

    #[test]
    fn an_action_that_only_the_log_knows() {
        check(|world| world.logs(&denial(AS_CONTROLLER, "ec2:GetFuture", NO_ALLOW)))
            .warns(&RULE)
            .mentions(&["ec2:GetFuture"]);
    }

    #[test]
    fn a_denial_older_than_the_fix() {
        check(|world| world.logged(&denial(AS_CONTROLLER, "ec2:DescribeImages", NO_ALLOW), 8)).is_quiet();
    }

    #[test]
    fn an_unread_or_unparsed_policy_is_unknown() {
        check_without(Source::Iam, fault).is_unknown();
        check(|world| world.rewrite_policy(CONTROLLER_ROLE, "Statement\":", "Statement\"")).is_unknown();
    }

    #[test]
    fn the_queues_own_policy_can_grant_it() {
        let without_sqs = |world: &mut Snapshot| world.rewrite_policy(CONTROLLER_ROLE, "sqs:*", "sns:*");
        check(without_sqs).warns(&RULE);
        check(|world| {
            without_sqs(world);
            let principals = json!({"AWS": CONTROLLER_ROLE, "Service": "events.amazonaws.com"});
            let statement = json!({"Effect": "Allow", "Principal": principals, "Action": "sqs:*", "Resource": "*"});
            world.aws.queue.edit().policy = Some(json!({"Statement": statement}).to_string());
        })
        .is_quiet();
    }

    #[test]
    fn a_panic_goes_with_the_denial_behind_it() {
        let panic = "panic: runtime error: invalid memory address\n\ngoroutine 1 [running]:\n\
                     github.com/aws/karpenter-provider-aws/pkg/operator.ValidateZonalShiftEnablement(...)\n";
        paste(panic).suspects(&RULE).mentions(&["eks:DescribeCluster"]);
        check(|world| {
            world.rewrite_policy(CONTROLLER_ROLE, "eks:DescribeCluster", "eks:ListAddons");
            world.crash(Some(&karpenter_health_logs::read(panic.as_bytes()).unwrap()[0].text));
        })
        .proves(&RULE);
    }
}
