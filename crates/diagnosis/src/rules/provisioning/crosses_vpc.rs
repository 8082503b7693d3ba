use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "SelectorCrossesVpc",
    area: Area::Provisioning,
    page: Page {
        meaning: "A class selects subnets or security groups of more than one VPC, as Karpenter applies no VPC \
            filter. Launches fail, and can look like a lack of capacity.",
        proof: "The terms are evaluated against the whole region.",
        fix: "Remove the tag from the other VPC's resources, or select by something unique.",
        example: pinned!("SelectorCrossesVpc"),
    },
    needs: needs![Classes, Pools, Subnets, SecurityGroups],
    prove: Some(prove),
    infer: Some(infer),
};

const FIX: &str =
    "Remove the selected tag from the other VPC's resources, or select by a tag or id that only this cluster's have.";

fn effects(scope: Subject) -> [Effect; 3] {
    [
        Effect::ShowsFor(Sign::CrossVpc, scope.clone()),
        Effect::ShowsFor(Sign::NoCapacity, scope.clone()),
        Effect::Stalls(scope),
    ]
}

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.each(cx.classes()?, |class| {
        let subnets = cx.subnets_of(class)?.into_iter().map(|subnet| (&subnet.id, &subnet.vpc));
        let selected: Vec<_> =
            subnets.chain(cx.groups_of(class)?.into_iter().map(|group| (&group.id, &group.vpc))).collect();
        // Nodes that live wholly in a peered VPC can work.
        if distinct(selected.iter().map(|(_, vpc)| vpc)).len() < 2 {
            return Ok(None);
        }
        let ours = cx.vpc()?;
        let foreign: Vec<_> = selected.iter().filter(|(_, vpc)| *vpc != ours).collect();
        // A security group can be associated with other VPCs than its own, so a class that launches may well be right.
        let has_only_foreign_groups = cx.subnets_of(class)?.iter().all(|subnet| subnet.vpc == ours);
        let has_claims = cx.k8s.claims.peek().is_some_and(|claims| claims.by_class.contains_key(&class.name));
        let fails = effects(class.into()).iter().any(|effect| cx.lasting_symptom_of(effect).is_some());
        if has_only_foreign_groups && has_claims && !fails {
            let groups = list(foreign.iter().map(|(id, _)| id), 4);
            return Err(Unknown::out_of_sight(Ec2, format!("whether {groups} is associated with {ours}")));
        }
        let message = format!(
            "{} also selects {}, outside the cluster's {ours}.",
            class.subject(),
            list(foreign.iter().map(|(id, _)| id), 4)
        );
        let cause = Cause::confirmed(class, message)
            .likely_if(has_only_foreign_groups && cx.lasting_symptom(Sign::CrossVpc).is_none())
            .seen_all(Ec2, foreign.iter().map(|(id, vpc)| format!("{id} is in {vpc}")));
        Ok(Some(cause.fix(FIX).causing(effects(class.into()))))
    })
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let subject = cx.class_subject(symptom);
    symptom.is(Sign::CrossVpc).then(|| {
        Cause::likely(subject, "The class selects subnets and security groups of different VPCs.")
            .fix(FIX)
            .causing(effects(symptom.subject.clone()))
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        let other = Subnet { id: "subnet-9".into(), vpc: "vpc-9".into(), ..world.aws.subnets.edit()[0].clone() };
        world.aws.subnets.edit().push(other);
    }

    #[test]
    fn it_is_behind_a_lack_of_capacity() {
        check(|world| {
            fault(world);
            world.logs("UnfulfillableCapacity");
        })
        .proves(&RULE)
        .mentions(&["subnet-9", "vpc-9", "no capacity"]);
    }

    #[test]
    fn another_vpc_with_another_tag() {
        check(|world| {
            fault(world);
            world.aws.subnets.edit()[1].tags = labels([("karpenter.sh/discovery", "prod")]);
        })
        .is_quiet();
    }

    #[test]
    fn a_group_of_another_vpc_may_be_associated_with_this_one() {
        let shared = |world: &mut Snapshot| {
            let group =
                SecurityGroup { id: "sg-9".into(), vpc: "vpc-9".into(), ..world.aws.security_groups.edit()[0].clone() };
            world.aws.security_groups.edit().push(group);
        };
        check(shared).is_partly_checked("ProvisioningReady");
        check(|world| {
            shared(world);
            world.logs("Security group sg-9 and subnet subnet-1 belong to different networks");
        })
        .proves(&RULE);
    }
}
