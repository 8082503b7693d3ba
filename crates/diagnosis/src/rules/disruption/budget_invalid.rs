use crate::rules::prelude::*;
use karpenter_disruption::Budgets;

pub const RULE: Rule = Rule {
    reason: "DisruptionBudgetInvalid",
    area: Area::Disruption,
    page: Page {
        meaning: "One of a pool's budgets has a schedule that does not parse. The API server accepts it, and Karpenter \
            then allows no disruption in the whole pool. It is a Warning.",
        proof: "The schedule is not five cron fields, or a macro, as Karpenter's library reads them.",
        fix: "Correct the schedule.",
        example: pinned!("DisruptionBudgetInvalid"),
    },
    needs: needs![Pools],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.each(cx.pools()?, |pool| {
        Ok(pool.disruption.invalid_budget(cx.now).map(|(budget, why)| {
            super::of_pool(
                &pool.name,
                format!("A budget's schedule does not parse, which freezes NodePool {}: {why}.", pool.name),
            )
            .seen(Kubernetes, format!("The budget is {budget}"))
            .fix("Correct it. A schedule is minute, hour, day of the month, month and day of the week, in UTC.")
        }))
    })
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    super::from_words(symptom, Sign::BudgetInvalid, "A budget's schedule does not parse, which freezes its pool.")
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn schedule(world: &mut Snapshot, schedule: &str) {
        let budget =
            Budget { nodes: "0".into(), schedule: Some(schedule.into()), duration: Some("8h".into()), reasons: None };
        world.pool().disruption.budgets = Some(vec![budget]);
    }

    pub fn fault(world: &mut Snapshot) {
        schedule(world, "0 9 * * 1-7");
    }

    #[test]
    fn only_a_schedule_that_karpenter_cannot_read() {
        check(fault).warns(&RULE).mentions(&["0 to 6"]);
        check(|world| schedule(world, "0 9 * * mon-fri")).is_quiet();
    }
}
