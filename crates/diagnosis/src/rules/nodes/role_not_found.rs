use karpenter_health_releases::behaviour;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "NodeRoleNotFound",
    area: Area::Nodes,
    page: Page {
        meaning: "The role that an EC2NodeClass names does not exist, or `spec.role` holds an ARN or path where a \
            name belongs.",
        proof: "IAM has no role of that name. From 1.4 Karpenter takes the name out of an ARN, so there it counts \
            only if the class fails.",
        fix: "Put the role's bare name in `spec.role`.",
        example: pinned!("NodeRoleNotFound"),
    },
    needs: needs![Classes, Pools, Roles],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.each(cx.classes()?, |class| {
        let (Some(given), Some(name)) = (&class.role, class.role_name()) else { return Ok(None) };
        let stalls = Effect::Stalls(class.into());
        let is_refused = || {
            Ok(!behaviour::strips_role_paths(cx.version()?)
                || cx.lasting_symptom(Sign::RoleNotFound).or(cx.lasting_symptom(Sign::ClassNotReady)).is_some())
        };
        let cause = if given != name && is_refused()? {
            Cause::confirmed(class, format!("{} has {given} in spec.role, where a name belongs.", class.subject()))
                .edit(format!("Set spec.role to {name}."))
        } else if cx.aws.roles.known(name)?.is_none() {
            Cause::confirmed(
                class,
                format!("{} names the role {name}, which does not exist.", class.subject()),
            )
            .seen(Iam, format!("IAM has no role {name}"))
            .edit("Set spec.role to the node role's name, or create that role. Terraform's module adds a suffix to it.")
        } else {
            return Ok(None);
        };
        // IAM refuses to pass a role before it says that there is none.
        let denials = ["iam:PassRole", "iam:AddRoleToInstanceProfile"].map(|action| Effect::Denies(action.into()));
        let joins = Effect::NodesCannotJoin(class.into());
        Ok(Some(
            cause
                .seen(Kubernetes, format!("spec.role is {given}"))
                .causing([Effect::Shows(Sign::RoleNotFound), stalls, joins])
                .causing(denials)
                .hiding(needs![Roles]),
        ))
    })
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::RoleNotFound).then(|| {
        let name = symptom.name().unwrap_or("of the EC2NodeClass");
        Cause::likely(
            Subject::Role(symptom.name().unwrap_or("node").to_string()),
            format!("IAM does not know the node role {name}."),
        )
        .edit("Set the EC2NodeClass's spec.role to the bare name of a role that exists, not to its ARN.")
        .causing([Effect::like(symptom), Effect::Stalls(symptom.subject.clone())])
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.class().role = Some("typo".into());
        world.aws.roles.set("typo", Fact::Absent);
        world.aws.access_entries.set("typo", Fact::Absent);
    }

    #[test]
    fn it_is_not_also_unauthorized() {
        check(fault).proves(&RULE).mentions(&["typo"]);
    }

    #[test]
    fn an_arn_works_from_1_4() {
        let by_arn = |world: &mut Snapshot| world.class().role = Some(role_arn(NODE_ROLE));
        check(by_arn).is_quiet();
        check(|world| {
            by_arn(world);
            world.run_version("1.3.0");
        })
        .proves(&RULE);
    }

    #[test]
    fn an_unread_role_is_not_absent() {
        check_without(Source::Iam, |world| world.aws.roles.set(NODE_ROLE, Fact::Absent)).is_unknown();
    }
}
