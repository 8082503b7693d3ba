use karpenter_health_cluster::NodeClass;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "NodeClassInvalid",
    area: Area::Provisioning,
    page: Page {
        meaning: "Karpenter's own validation refuses an EC2NodeClass: a restricted tag, user data that is too \
            large, a placement group that is not there, or kubelet settings that it cannot use. Or the class names the \
            controller's role as its nodes'.",
        proof: "The class's condition, or the same error in the log or on a claim, which the finding quotes.",
        fix: "Correct the field that the error names.",
        example: pinned!("NodeClassInvalid"),
    },
    needs: needs![Classes, Pools],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.causes.extend(cx.classes()?.into_iter().filter_map(|class| names_the_controllers_role(cx, class)));
    // Karpenter's verdict on the spec needs no grace period.
    let of_classes = cx.symptoms.iter().filter(|symptom| symptom.last_seen.is_none());
    for symptom in of_classes.filter(|symptom| matches!(symptom.subject, Subject::Class(_))) {
        proof.causes.extend(invalid(cx, symptom).map(|cause| cause.shown_by(symptom)));
    }
    Ok(())
}

fn names_the_controllers_role(cx: &Context, class: &NodeClass) -> Option<Cause> {
    let (role, scope) = (&cx.controllers_role_in(class)?.name, Subject::from(class));
    let denied =
        ["iam:PassRole", "iam:AddRoleToInstanceProfile"].map(|action| Effect::DeniesFor(action.into(), scope.clone()));
    Some(
        Cause::confirmed(
            class,
            format!("{scope} has the controller's role {role} in spec.role, where the nodes' role belongs."),
        )
        .seen(Kubernetes, format!("The controller acts as {role}"))
        .seen(Iam, format!("{role} does not trust EC2"))
        .edit("Set spec.role to the nodes' role. Do not make this one fit: every node would get Karpenter's rights.")
        .causing(denied)
        .causing([Effect::Stalls(scope.clone()), Effect::NodesCannotJoin(scope)])
        .hiding(needs![Roles]),
    )
}

/// With dry runs off, a class is refused only at its launch and stays ready.
fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let is_of_a_launch = symptom.activity.is_some_and(Activity::is_launch);
    invalid(cx, symptom)
        .map(|cause| cause.likely_if(true).beyond_state_if(is_of_a_launch))
        .or_else(|| super::refused_on_apply(cx, symptom, Sign::ClassRefused, Subject::Class("unnamed".into())))
}

fn invalid(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let (why, class) = (symptom.refusal().filter(|_| symptom.is(Sign::ClassInvalid))?, cx.class_subject(symptom));
    Some(
        Cause::confirmed(class.clone(), format!("Karpenter refuses {class}: {why}."))
            .edit("Correct that in the class's spec.")
            .causing([Effect::like(symptom), Effect::Stalls(symptom.subject.clone())])
            .causing([Effect::ShowsFor(Sign::AuthCheckFailed, symptom.subject.clone())]),
    )
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.class_fails("ValidationSucceeded", "UserDataSizeLimitExceeded");
        world.class().conditions[0].message = "Rendered user data exceeds the EC2 user data size limit".into();
    }

    #[test]
    fn its_condition_is_quoted() {
        check(fault).proves(&RULE).mentions(&["exceeds the EC2 user data size limit"]);
    }

    #[test]
    fn a_refusal_that_the_class_no_longer_has_is_over() {
        check(|world| world.logged("[nodeclass] validating tags, tag contains a restricted tag", 8)).is_quiet();
    }

    #[test]
    fn the_controllers_role_in_a_class_is_one_finding_and_no_command() {
        let naming_it = |world: &mut Snapshot| {
            let role = world.aws.roles.edit(CONTROLLER_ROLE).clone();
            world.class().role = Some(role.name.clone());
            world.aws.access_entries.set(&role.name, Fact::Absent);
            world.aws.roles.set(role.name.clone(), Fact::Present(role));
        };
        let checked = check(naming_it);
        let [finding] = &checked.proves(&RULE).0.findings[..] else { panic!("{:#?}", checked.0.findings) };
        assert!(finding.fix.contains("spec.role") && !finding.fix.contains("aws "), "{finding:#?}");
        check(|world| {
            world.aws.roles.edit(CONTROLLER_ROLE).trust = world.aws.roles.edit(NODE_ROLE).trust.clone();
            naming_it(world);
        })
        .lacks(&RULE);
    }
}
