use karpenter_disruption::{Blocker, Reason};

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "DisruptionBudgetExhausted",
    area: Area::Disruption,
    page: Page {
        meaning: "Nodes that are stuck deleting or NotReady use up their pool's disruption budget, so no other node is \
            replaced or consolidated. Karpenter shows nothing of this. It is a Warning.",
        proof: "The budget, recomputed from the pool's nodes, is used up by those alone that have been so for 35 \
            minutes. A budget of `0` is left alone.",
        fix: "Repair or remove those nodes, or raise the budget.",
        example: pinned!("DisruptionBudgetExhausted"),
    },
    needs: needs![Pods, Pools, Fleet],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let fleet = cx.fleet()?;
    proof.each(cx.pools()?, |pool| {
        // With no other node in the pool, the budget holds nothing back.
        let Some(counted) = fleet.headcounts.get(&pool.name).filter(|counted| counted.disrupted < counted.nodes) else {
            return Ok(None);
        };
        for reason in [Reason::Drifted, Reason::Underutilized, Reason::Empty] {
            if let Some(blocker @ Blocker::Budget { allowed, .. }) = cx.budget_blocker(pool, reason)?
                && (1..=counted.stuck).contains(&allowed)
            {
                cx.needs_a_working_controller()?;
                let cause = super::of_pool(
                    &pool.name,
                    format!("Stuck nodes use up the disruption budget of NodePool {}.", pool.name),
                )
                .counting(counted.stuck)
                .seen(Kubernetes, format!("For {reason:?} nodes, {blocker}"))
                .fix("Repair or remove those nodes, or raise the budget. This shows what holds one:");
                return Ok(Some(cause.run_if(counted.examples.first().map(|name| super::why_node(name)))));
            }
        }
        Ok(None)
    })
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    super::from_words(
        symptom,
        Sign::BudgetSpent,
        "A pool's budget allows no disruption, which may be a window that somebody set.",
    )
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn count(world: &mut Snapshot, nodes: u32, stuck: u32) {
        let headcount = Headcount { nodes, disrupted: 1, stuck, examples: vec!["worker-0".into()] };
        world.kubernetes.fleet.edit().headcounts.insert("default".into(), headcount);
    }

    pub fn fault(world: &mut Snapshot) {
        count(world, 10, 1);
    }

    #[test]
    fn one_stuck_node_freezes_a_default_pool_of_up_to_ten() {
        check(fault).warns(&RULE).mentions(&["10%", "worker-0"]);
        check(|world| count(world, 11, 1)).is_quiet();
    }

    #[test]
    fn a_recent_deletion_and_a_budget_of_zero_are_quiet() {
        check(|world| count(world, 10, 0)).is_quiet();
        check(|world| {
            fault(world);
            world.pool().disruption.budgets = Some(vec![Budget { nodes: "0".into(), ..Budget::default() }]);
        })
        .is_quiet();
    }
}
