//! The order in which Karpenter tries nodes, and its search for several that can go at once.

use std::collections::HashMap;

use karpenter_disruption::{Budgets, Reason, duration, eviction_cost};

use crate::{Candidate, Consolidator, Lever, Move};

const MOST_AT_ONCE: usize = 100;

pub(crate) fn lowest_first(mut ranked: Vec<(f64, Candidate)>) -> Vec<Candidate> {
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    ranked.into_iter().map(|(_, it)| it).collect()
}

impl<'a> Consolidator<'a> {
    /// Karpenter tries the node with the lowest first.
    pub(crate) fn rank(&self, of: &Candidate<'a>) -> f64 {
        if self.behaviour.weighs_savings {
            return -self.offering(of).map_or(0.0, |it| it.price) / self.disruption(of);
        }
        let life_left = of.claim.and_then(|claim| {
            let life = claim.expire_after.as_deref().and_then(duration)?;
            Some((1.0 - self.now.duration_since(claim.created).div_duration_f64(life)).clamp(0.0, 1.0))
        });
        let pods = self.scheduler.pods_on(&of.node.name).iter();
        pods.map(|member| eviction_cost(&member.group.guards)).sum::<f64>() * life_left.unwrap_or(1.0)
    }

    pub fn in_order(&self, nodes: impl IntoIterator<Item = Candidate<'a>>) -> Vec<Candidate<'a>> {
        lowest_first(nodes.into_iter().map(|it| (self.rank(&it), it)).collect())
    }

    /// The longest start of the order that can go at once. Karpenter tries no other set.
    pub fn together(
        &self,
        in_order: impl IntoIterator<Item = Candidate<'a>>,
        levers: &[Lever<'a>],
    ) -> Option<Move<'a>> {
        let mut allowed = HashMap::new();
        let is_within_budget = |it: &Candidate<'a>| {
            let left = allowed.entry(&it.pool.spec.name).or_insert_with(|| self.allowed_at_once(it));
            left.checked_sub(1).map(|fewer| *left = fewer).is_some()
        };
        let nodes = in_order.into_iter().filter(|it| !self.is_empty(it)).filter(is_within_budget);
        let nodes = Vec::from_iter(nodes.take(MOST_AT_ONCE + 1));
        let (mut least, mut most, mut best) = (1, nodes.len().checked_sub(1)?, None);
        while least <= most {
            let middle = (least + most) / 2;
            match self.decide(&nodes[..=middle], levers).into_move() {
                Some(found) => (least, best) = (middle + 1, Some(found)),
                None => most = middle - 1,
            }
        }
        best
    }

    /// What the pool's budgets allow when they next allow any. One that never does counts as lifted.
    fn allowed_at_once(&self, of: &Candidate) -> u32 {
        let (policy, nodes) = (&of.pool.spec.disruption, self.pools[of.pool.spec.name.as_str()].len());
        let opening = policy.next_opening(Reason::Underutilized, self.now);
        let tightest = opening.and_then(|time| policy.tightest(Reason::Underutilized, nodes.try_into().ok()?, time));
        tightest.map_or(u32::MAX, |(_, allowed)| allowed)
    }
}
