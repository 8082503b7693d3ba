use super::selectors::{self, Candidate};
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "SecurityGroupSelectorMatchesNothing",
    area: Area::Provisioning,
    page: Page {
        meaning: "An EC2NodeClass's `securityGroupSelectorTerms` select no security group.",
        proof: "The terms are evaluated against EC2, and near misses are shown.",
        fix: "Tag the group, or correct the terms.",
        example: pinned!("SecurityGroupSelectorMatchesNothing"),
    },
    needs: needs![Classes, Pools, SecurityGroups],
    prove: Some(prove),
    infer: Some(infer),
};

const FIELD: &str = "securityGroupSelectorTerms";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.each(cx.classes()?, |class| {
        if class.security_group_terms.is_empty() || !cx.groups_of(class)?.is_empty() {
            return Ok(None);
        }
        let groups = cx.aws.security_groups.require()?.iter();
        let candidates: Vec<_> =
            groups.map(|group| Candidate { id: &group.id, name: &group.name, tags: &group.tags }).collect();
        let cause = selectors::matches_nothing(cx, class, FIELD, &class.security_group_terms, &candidates);
        Ok(Some(cause.causing([Effect::ShowsFor(Sign::NoSecurityGroups, class.into())])))
    })
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::NoSecurityGroups).then(|| selectors::reported(cx, symptom, FIELD))
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn by_name(name: &str) -> Term {
        Term { name: Some(name.into()), ..Term::default() }
    }

    pub fn fault(world: &mut Snapshot) {
        world.class().security_group_terms = vec![by_name("Cluster")];
    }

    #[test]
    fn case_matters() {
        check(fault).proves(&RULE).mentions(&["sg-1 has the name cluster"]);
    }

    #[test]
    fn one_matching_term_is_enough() {
        check(|world| world.class().security_group_terms.push(by_name("gone"))).is_quiet();
    }
}
