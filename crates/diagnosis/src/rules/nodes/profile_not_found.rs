use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "InstanceProfileNotFound",
    area: Area::Nodes,
    page: Page {
        meaning: "The instance profile that an EC2NodeClass names does not exist, holds no role, or is given as an \
                  ARN. Karpenter marks it ready without asking IAM.",
        proof: "IAM's answer for that name.",
        fix: "Put the name of a profile that holds the node role in `spec.instanceProfile`.",
        example: pinned!("InstanceProfileNotFound"),
    },
    needs: needs![Classes, Pools, Profiles],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.each(cx.classes()?, |class| {
        let Some(given) = &class.instance_profile else { return Ok(None) };
        let (source, problem, fix) = match given.rsplit_once('/') {
            Some((_, name)) => {
                (Kubernetes, "is an ARN or path where a name belongs", format!("Set spec.instanceProfile to {name}."))
            }
            None => match cx.aws.instance_profiles.known(given)? {
                None => (
                    Iam,
                    "does not exist",
                    "Name a profile that exists. A role is not a profile, though the console creates one of the same \
                     name."
                        .into(),
                ),
                Some(None) => (
                    Iam,
                    "holds no role",
                    "Add the node role to it with `aws iam add-role-to-instance-profile`.".into(),
                ),
                Some(Some(_)) => return Ok(None),
            },
        };
        Ok(Some(
            Cause::confirmed(
                class,
                format!("{} names the instance profile {given}, which {problem}.", class.subject()),
            )
            .seen(source, format!("{given} {problem}"))
            .fix(fix)
            .causing([
                Effect::Shows(Sign::ProfileInvalid),
                Effect::Stalls(class.into()),
                Effect::NodesCannotJoin(class.into()),
            ])
            .hiding(needs![Profiles, Roles]),
        ))
    })
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::ProfileInvalid).then(|| {
        Cause::likely(
            Subject::Profile(symptom.name().unwrap_or("node").to_string()),
            "EC2 refuses the instance profile: it does not exist, or is given as an ARN.",
        )
        .edit(
            "Check spec.instanceProfile with `aws iam get-instance-profile`. For a profile that was just created, \
             this passes by itself.",
        )
        .causing([Effect::like(symptom), Effect::Stalls(symptom.subject.clone())])
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn name(world: &mut Snapshot, profile: &str) {
        (world.class().role, world.class().instance_profile) = (None, Some(profile.into()));
    }

    pub fn fault(world: &mut Snapshot) {
        name(world, "gone");
        world.aws.instance_profiles.set("gone", Fact::Absent);
    }

    #[test]
    fn it_is_absent_or_an_arn() {
        check(fault).proves(&RULE).mentions(&["gone"]);
        check(|world| name(world, "arn:aws:iam::1:instance-profile/nodes"))
            .proves(&RULE)
            .mentions(&["spec.instanceProfile to nodes"]);
    }

    #[test]
    fn a_refusal_just_after_creation_has_passed() {
        check(|world| {
            name(world, NODE_ROLE);
            world.logged("Value (x) for parameter iamInstanceProfile.name is invalid", 6);
        })
        .is_quiet();
    }
}
