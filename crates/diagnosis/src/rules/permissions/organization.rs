use karpenter_health_symptoms::Blocker;

use super::refusals::Logged;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "OrganizationPolicyDenies",
    area: Area::Permissions,
    page: Page {
        meaning: "A service control policy or resource control policy of the AWS organization refuses a call. A \
                  Warning while other launches succeed.",
        proof: "These policies cannot be read from a member account. AWS's denial names one, or keeps coming for a \
                call that every visible policy allows.",
        fix: "Ask the organization's administrators which condition fails. Often a tag, an encrypted volume or IMDSv2 \
              on the EC2NodeClass meets it.",
        example: pinned!("OrganizationPolicyDenies"),
    },
    needs: needs![Logs],
    prove: None,
    infer: Some(infer),
};

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let logged = Logged::by(symptom, &[Blocker::Organization]).or_else(|| unexplained(cx, symptom))?;
    let message = match logged.denial.blocker {
        Blocker::Organization => format!("An organization policy denies {} to {}.", logged.action, logged.role()),
        _ => format!(
            "{} is denied although the role's policies allow it, which points to an organization or endpoint policy.",
            logged.action
        ),
    };
    Some(revalidate(
        cx,
        logged.cause(cx, message).warning_if(cx.launched_since(symptom, symptom.first_seen) && !symptom.fatal).fix(
            "Changing the role will not help. Ask the organization's administrators which service control policy \
                 matches; a required tag, volume encryption, region or instance type can be met in the EC2NodeClass \
                 or NodePool.",
        ),
    ))
}

fn unexplained<'a>(cx: &Context, symptom: &'a Symptom) -> Option<Logged<'a>> {
    let (logged, audit) = (Logged::by(symptom, &[Blocker::Unstated])?, cx.audit().ok()?);
    let mut changes = audit.role.policies.peek()?.iter().filter_map(|policy| policy.changed);
    let predates_a_fix = changes.any(|changed| Some(changed) > symptom.last_seen);
    (audit.allows(logged.action) && symptom.is_ongoing(cx.now) && !predates_a_fix).then_some(logged)
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    const BY_SCP: &str = "with an explicit deny in a service control policy";

    pub fn fault(world: &mut Snapshot) {
        world.logs(&denial(AS_CONTROLLER, "ec2:RunInstances", BY_SCP));
    }

    #[test]
    fn the_denial_names_it() {
        check(fault).suspects(&RULE).mentions(&["ec2:RunInstances"]);
    }

    #[test]
    fn beside_successful_launches_it_is_partial() {
        check(|world| {
            fault(world);
            world.kubernetes.claims.edit().last_launch = Some(ago(1));
        })
        .warns(&RULE);
    }

    #[test]
    fn an_old_denial_has_expired() {
        check(|world| world.logged(&denial(AS_CONTROLLER, "ec2:RunInstances", BY_SCP), 20)).is_quiet();
    }

    #[test]
    fn a_claims_condition_tells_it_from_a_boundary() {
        let refused = |policy: &'static str| {
            check_without(Source::Iam, move |world| {
                world.stick_claim("Launched", "Unauthorized", 1);
                world.kubernetes.claims.edit().unfinished[0].conditions[0].message =
                    format!("User is not authorized to perform this operation due to a {policy}");
            })
        };
        refused("service control policy").suspects(&RULE);
        refused("permission boundary").suspects(&crate::rules::permissions::boundary::RULE);
    }
}
