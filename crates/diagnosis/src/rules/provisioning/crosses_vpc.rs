use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "SelectorCrossesVpc",
    area: Area::Provisioning,
    page: Page {
        meaning: "A class selects subnets or security groups of more than one VPC, as Karpenter applies no VPC \
            filter. Launches fail, and can look like a lack of capacity.",
        proof: "The terms are evaluated against the whole region.",
        fix: "Remove the tag from the other VPC's resources, or select by something unique.",
        example: "EC2NodeClass/default also selects subnet-9, outside the cluster's vpc-1.",
    },
    prove: Some(prove),
    infer: Some(infer),
};

const FIX: &str =
    "Remove the selected tag from the other VPC's resources, or select by a tag or id that only this cluster's have.";

fn crossing(cause: Cause, class: Option<String>) -> Cause {
    cause.fix(FIX).causing([Effect::Shows(Sign::CrossVpc), Effect::Shows(Sign::NoCapacity), Effect::Stalls(class)])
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
        let message = format!(
            "{} also selects {}, outside the cluster's {ours}.",
            class.subject(),
            list(foreign.iter().map(|(id, _)| id), 4)
        );
        let cause = Cause::confirmed(class.subject(), message)
            .seen_all(Ec2, foreign.iter().map(|(id, vpc)| format!("{id} is in {vpc}")));
        Ok(Some(crossing(cause, Some(class.name.clone()))))
    })
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    let subject = format!("EC2NodeClass/{}", symptom.class.as_deref().unwrap_or("unnamed"));
    symptom.is(Sign::CrossVpc).then(|| {
        crossing(Cause::likely(subject, "The class selects subnets and security groups of different VPCs."), None)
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
    fn unread_subnets_are_unknown() {
        check_without(Source::Ec2, fault).is_unknown();
    }
}
