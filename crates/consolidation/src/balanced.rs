//! The policy `Balanced`, which weighs a move's share of its pool's cost against its share of the pool's disruption.

use std::collections::BTreeSet;

use karpenter_scheduling::Pool;

use crate::{Candidate, Consolidator, Lever, Obstacle, Replacement, price_test::Failure};

const LEAST_SCORE: f64 = 0.5;

impl<'a> Consolidator<'a> {
    pub(crate) fn is_balanced(&self, pool: Pool) -> bool {
        self.behaviour.weighs_savings && pool.spec.disruption.consolidation_policy == "Balanced"
    }

    /// `is_blocked` is asked only about the nodes of such pools.
    pub fn note_blocked(&mut self, is_blocked: impl Fn(&Candidate<'a>) -> bool) {
        let scored = self.pools.values().flatten().filter(|it| self.is_balanced(it.pool));
        self.blocked = scored.filter(|it| is_blocked(it)).map(|it| std::ptr::from_ref(it.node)).collect();
    }

    /// Their price and their disruption. None if a price is not known.
    fn weigh<'c>(&self, nodes: impl IntoIterator<Item = &'c Candidate<'a>>) -> Option<(f64, f64)>
    where
        'a: 'c,
    {
        nodes
            .into_iter()
            .try_fold((0.0, 0.0), |sums, it| Some((sums.0 + self.offering(it)?.price, sums.1 + self.disruption(it))))
    }

    pub(crate) fn balance_test(
        &self,
        nodes: &[Candidate<'a>],
        replacement: Option<&Replacement>,
        levers: &[Lever],
    ) -> Result<(), Failure<'a>> {
        let scored = BTreeSet::from_iter(
            nodes.iter().filter(|it| self.is_balanced(it.pool)).map(|it| it.pool.spec.name.as_str()),
        );
        for pool in scored.into_iter().filter(|it| !levers.contains(&Lever::Unbalanced(it))) {
            let unpriced =
                || Failure::Doubt(format!("what NodePool {pool} costs, by which its policy Balanced scores a move"));
            let totals = *self.totals.borrow_mut().entry(pool).or_insert_with(|| self.weigh(&self.pools[pool]));
            let (total_price, total_disruption) = totals.ok_or_else(unpriced)?;
            let (price, disruption) =
                self.weigh(nodes.iter().filter(|it| it.pool.spec.name == pool)).ok_or_else(unpriced)?;
            let (present, _) = self.weigh(nodes).ok_or_else(unpriced)?;
            let saving = (present - replacement.map_or(0.0, |it| it.cheapest().1.price)) * price / present;
            let score_among =
                |total_disruption: f64| ((saving / total_price) / (disruption / total_disruption)).max(0.0);
            if score_among(total_disruption) < LEAST_SCORE {
                return Err(Failure::Of(Obstacle::NotWorthIt { pool, score: score_among(total_disruption) }));
            }
            // Karpenter forgets a blocked node's pods whenever it reads its claim, until it next reads them.
            let is_forgettable = |it: &&Candidate| {
                self.blocked.contains(&std::ptr::from_ref(it.node))
                    && nodes.iter().all(|own| !std::ptr::eq(own.node, it.node))
            };
            let others = self.pools[pool].iter().take(if self.blocked.is_empty() { 0 } else { usize::MAX });
            let forgettable: f64 = others.filter(is_forgettable).map(|it| self.disruption(it) - 1.0).sum();
            if score_among(total_disruption - forgettable) < LEAST_SCORE {
                return Err(Failure::Doubt(format!(
                    "whether the policy Balanced of NodePool {pool} counts the pods of its blocked nodes at that moment"
                )));
            }
        }
        Ok(())
    }
}
