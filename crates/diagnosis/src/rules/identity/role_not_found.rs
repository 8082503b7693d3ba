use crate::model::identity::Binding;
use crate::rules::prelude::*;
use iam_policy::Arn;

pub const RULE: Rule = Rule {
    reason: "ControllerRoleNotFound",
    area: Area::Identity,
    page: Page {
        meaning: "The role that the controller is bound to does not exist, as after Terraform recreated it with a new \
                  suffix.",
        proof: "IAM has no role of that name, or the annotation is not a role's ARN.",
        fix: "Point the annotation or association at the role that exists, and restart.",
        example: pinned!("ControllerRoleNotFound"),
    },
    needs: needs![Pods, Cluster, Associations, Roles],
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let binding = cx.binding()?;
    let (source, place) = match binding {
        Binding::PodIdentity(association) => (Eks, format!("association {}", association.id)),
        Binding::Irsa { .. } => (Kubernetes, "eks.amazonaws.com/role-arn annotation".into()),
    };
    proof.each(distinct([binding.first_role(), binding.acting_role(), cx.acting_role()?]), |arn| {
        let parsed = Arn::parse(arn);
        let name = parsed.as_ref().and_then(Arn::role_name);
        let subject = Subject::Role(name.unwrap_or(arn).to_string());
        let cause = match name {
            None => Cause::confirmed(subject, format!("The controller is bound to {arn}, which is not a role's ARN.")),
            Some(name) => match cx.aws.roles.known(arn)? {
                None => Cause::confirmed(subject, format!("The controller is bound to {name}, which does not exist."))
                    .seen(Iam, format!("IAM has no role {name}")),
                // Whether STS minds a wrong path is not documented, so it takes a refusal too.
                Some(role)
                    if !role.arn.eq_ignore_ascii_case(arn)
                        && cx.lasting_symptom(Sign::WebIdentityRefused).is_some() =>
                {
                    Cause::likely(
                        subject,
                        format!("The controller is bound to {arn}, but the role's ARN is {}.", role.arn),
                    )
                    .seen(Iam, format!("The role is {}", role.arn))
                }
                Some(_) => return Ok(None),
            },
        };
        Ok(Some(
            cause
                .seen(source, format!("The {place} names {arn}"))
                .fix(format!(
                    "Put the present role's whole ARN in the {place}, and restart. Take it from an output rather than \
                     typing it: a generated suffix changes when the role is recreated."
                ))
                .run(sh!("aws iam list-roles --query {}", "Roles[?contains(RoleName, `arpenter`)].Arn"))
                .run(restart(cx))
                .causing([Effect::NoCredentials])
                .hiding(needs![Roles]),
        ))
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.aws.roles.set(CONTROLLER_ROLE, Fact::Absent);
    }

    #[test]
    fn it_explains_the_refusal() {
        check(|world| {
            world.use_irsa();
            fault(world);
            world.crash(Some("Not authorized to perform sts:AssumeRoleWithWebIdentity"));
        })
        .proves(&RULE)
        .mentions(&["karpenter-controller"]);
    }

    #[test]
    fn an_unexpanded_variable() {
        check(|world| {
            world.use_irsa();
            world.annotate("${KARPENTER_IAM_ROLE_ARN}");
        })
        .proves(&RULE);
    }

    #[test]
    fn a_role_with_a_path() {
        check(|world| world.aws.roles.edit(CONTROLLER_ROLE).arn = role_arn("team/karpenter-controller")).is_quiet();
    }
}
