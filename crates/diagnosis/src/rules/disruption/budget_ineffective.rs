use karpenter_disruption::{Budgets, Reason};

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "DisruptionBudgetIneffective",
    area: Area::Disruption,
    page: Page {
        meaning: "A pool has a window in which some nodes may go, and no budget outside it. A budget only limits, and \
            never permits, so outside the window every node may go at once. It is a Warning.",
        proof: "For some reason of disruption, a budget with a schedule allows more than `0`, and a moment comes at \
            which no budget applies. A window of `0` alone is left alone.",
        fix: "Add a budget of `0` for the hours in which nothing may go, and one without a schedule for the others.",
        example: pinned!("DisruptionBudgetIneffective"),
    },
    needs: needs![Pools],
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.each(cx.pools()?, |pool| {
        let unconfined = |reason| Some((format!("{reason:?}"), pool.disruption.unconfined(reason, cx.now)?.0));
        let (reasons, windows): (Vec<_>, Vec<_>) = Reason::ALL.into_iter().filter_map(unconfined).unzip();
        let message = format!("Outside its windows, no budget of NodePool {} limits {} nodes, so they may all go at once.", pool.name, list(&reasons, 3));
        Ok(windows.first().map(|window| {
            super::of_pool(&pool.name, message)
                .seen(Kubernetes, format!("The budget ({window}) applies only in its window, and replaces the default of 10%"))
                .edit("Add a budget of 0 whose schedule and duration cover the hours in which nothing may go. Take the schedule off the other, so that it always applies.")
        }))
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn window(nodes: &str, schedule: &str, duration: &str) -> Budget {
        Budget { nodes: nodes.into(), schedule: Some(schedule.into()), duration: Some(duration.into()), reasons: None }
    }

    pub fn fault(world: &mut Snapshot) {
        let of_empty = Budget { nodes: "35%".into(), reasons: Some(vec!["Empty".into()]), ..Budget::default() };
        world.pool().disruption.budgets = Some(vec![window("35%", "0 1 * * sun", "4h"), of_empty]);
    }

    #[test]
    fn only_a_window_that_allows_and_leaves_other_hours_unlimited() {
        check(fault).warns(&RULE).mentions(&["limits Underutilized and Drifted nodes"]);
        let at_night = window("35%", "0 1 * * *", "4h");
        for budgets in [
            vec![window("0", "0 9 * * mon-fri", "8h")],
            vec![at_night.clone(), window("0", "0 5 * * *", "20h")],
            vec![at_night, Budget { nodes: "1".into(), ..Budget::default() }],
        ] {
            check(|world| world.pool().disruption.budgets = Some(budgets)).is_quiet();
        }
    }
}
