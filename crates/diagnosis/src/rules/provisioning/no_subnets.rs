use super::selectors::{self, Candidate};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "SubnetSelectorMatchesNothing",
    area: Area::Provisioning,
    page: Page {
        meaning: "An EC2NodeClass's `subnetSelectorTerms` select no subnet.",
        proof: "The terms are evaluated against EC2, and near misses are shown. Karpenter's `no subnets found` \
            proves nothing, as it also follows other faults.",
        fix: "Tag the subnets, or correct the terms.",
        example: pinned!("SubnetSelectorMatchesNothing"),
    },
    needs: needs![Classes, Pools, Subnets],
    prove: Some(prove),
    infer: Some(infer),
};

const FIELD: &str = "subnetSelectorTerms";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.each(cx.classes()?, |class| {
        if class.subnet_terms.is_empty() || !cx.subnets_of(class)?.is_empty() {
            return Ok(None);
        }
        let candidates: Vec<_> = cx
            .aws
            .subnets
            .require()?
            .iter()
            .map(|subnet| Candidate { id: &subnet.id, name: "", tags: &subnet.tags })
            .collect();
        let cause = selectors::matches_nothing(cx, class, FIELD, &class.subnet_terms, &candidates);
        Ok(Some(cause.causing([Effect::ShowsFor(Sign::NoSubnets, class.into())])))
    })
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::NoSubnets).then(|| selectors::reported(cx, symptom, FIELD))
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.aws.subnets.edit()[0].tags = labels([("karpenter.sh/discovery", "Demo")]);
        world.class_fails("SubnetsReady", "SubnetsNotFound");
    }

    #[test]
    fn the_near_miss_is_shown() {
        check(fault).proves(&RULE).mentions(&["subnet-1 has karpenter.sh/discovery=Demo"]);
    }

    #[test]
    fn a_wildcard_matches_and_the_condition_is_stale() {
        check(|world| {
            fault(world);
            world.class().subnet_terms[0].tags = labels([("karpenter.sh/discovery", "?emo")]);
        })
        .is_quiet();
    }

    #[test]
    fn without_ec2_the_condition_tells() {
        check_without(Source::Ec2, fault).suspects(&RULE);
    }

    #[test]
    fn the_key_of_a_tag_with_any_value_may_have_wildcards() {
        check(|world| world.class().subnet_terms[0].tags = labels([("karpenter.sh/*", "*")])).is_quiet();
    }
}
