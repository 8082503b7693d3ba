//! The changes that could free a node, and the search for the least of them.

use karpenter_health_cluster::{
    InstanceType, Member,
    labels::{self, SPOT},
    text::distinct,
};
use karpenter_scheduling::Waiver;

use crate::{Candidate, Consolidator, Move};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lever<'a> {
    /// The other nodes' `consolidateAfter` passes.
    Patience,
    /// This pool's policy is no longer `Balanced`.
    Unbalanced(&'a str),
    /// The feature gate is turned on.
    SpotToSpot,
    Waive(Waiver<'a>),
}

impl<'a> Lever<'a> {
    pub(crate) fn waiver(&self) -> Option<&Waiver<'a>> {
        if let Self::Waive(waiver) = self { Some(waiver) } else { None }
    }
}

impl<'a> Consolidator<'a> {
    /// Those that change neither what a pod must have nor what a pool may buy, the smallest first.
    pub fn gentle_levers(&self, of: &Candidate<'a>) -> Vec<Lever<'a>> {
        let minds_preferences = !self.scheduler.surroundings().behaviour.ignores_preferences;
        let prefers = |member: &Member| {
            minds_preferences
                && (!member.needs().preferences.is_empty()
                    || member.needs().topology.iter().any(|it| it.preference.is_some()))
        };
        let is_gated = !self.behaviour.replaces_spot_by_spot && of.node.label(labels::CAPACITY_TYPE) == Some(SPOT);
        let of_pods =
            self.movable(of).filter(prefers).map(|member| Lever::Waive(Waiver::Preferences(member.subject())));
        let of_pool = self.is_balanced(of.pool).then_some(Lever::Unbalanced(&of.pool.spec.name));
        distinct(of_pool.into_iter().chain(is_gated.then_some(Lever::SpotToSpot)).chain(of_pods))
    }

    /// The smallest first.
    pub fn all_levers(&self, of: &Candidate<'a>) -> Vec<Lever<'a>> {
        let (pool, name) = (of.pool.spec, of.pool.spec.name.as_str());
        let pods = Vec::from_iter(self.movable(of));
        let required = || pool.requirements.iter().map(|it| labels::stable(&it.key));
        // Another architecture needs other images, and a pod's spread would gain domains that the simulation lacks.
        let may_go = |key: &&str| {
            ![labels::ARCHITECTURE, labels::OS].contains(key)
                && pods.iter().flat_map(|it| &it.needs().topology).all(|term| term.key != *key)
        };
        let of_types = required().filter(|key| InstanceType::describes(key)).filter(may_go);
        let of_capacity =
            required().filter(|key| *key == labels::CAPACITY_TYPE && !pool.admits_capacity(SPOT)).filter(may_go);
        let terms = pods.iter().flat_map(|member| {
            let required = member.needs().topology.iter().filter(|term| term.preference.is_none());
            required.map(|term| Waiver::Term(member.subject(), term))
        });
        let selectors = pods.iter().flat_map(|member| {
            let keys = member
                .needs()
                .selector
                .iter()
                .chain(member.needs().terms.iter().flatten())
                .map(|it| labels::stable(&it.key));
            keys.filter(may_go).map(|key| Waiver::Selector(member.subject(), key))
        });
        let waivers = (!pool.limits.is_empty())
            .then_some(Waiver::Limits(name))
            .into_iter()
            .chain(pool.requirements.iter().any(|it| it.min_values.is_some()).then_some(Waiver::MinValues(name)))
            .chain(of_types.map(|key| Waiver::Requirement(name, key)))
            .chain(terms)
            .chain(selectors)
            .chain(of_capacity.map(|key| Waiver::Requirement(name, key)));
        let patience = (!self.recent.is_empty()).then_some(Lever::Patience);
        distinct(patience.into_iter().chain(self.gentle_levers(of)).chain(waivers.map(Lever::Waive)))
    }

    /// Pulls them all, and then lets go of each that the node can do without, the largest first.
    pub fn fewest_of(&self, mut levers: Vec<Lever<'a>>, node: Candidate<'a>) -> Option<(Vec<Lever<'a>>, Move<'a>)> {
        let mut found = self.decide(&[node], &levers).into_move()?;
        for place in (0..levers.len()).rev() {
            let lever = levers.remove(place);
            match self.decide(&[node], &levers).into_move() {
                Some(without) => found = without,
                None => levers.insert(place, lever),
            }
        }
        Some((levers, found))
    }

    /// For a node that Karpenter keeps. One lever can undo another, so each is also tried alone.
    pub fn least_change(&self, node: Candidate<'a>) -> Option<(Vec<Lever<'a>>, Move<'a>)> {
        let levers = self.all_levers(&node);
        let alone = |lever: &Lever<'a>| self.fewest_of(vec![lever.clone()], node);
        self.fewest_of(levers.clone(), node).or_else(|| levers.iter().find_map(alone))
    }
}
