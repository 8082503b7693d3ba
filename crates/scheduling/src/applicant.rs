//! A pod, ready for any number of pools and nodes: what it asks for, and what Karpenter gives up of that in turn.

use std::cmp::Reverse;

use karpenter_health_cluster::{
    Constraints, Member, PodNeeds, Relation, Requirement, Resources, TopologyTerm, VolumePlacement,
};

use crate::{Surroundings, Waiver, tolerance::Tolerance, topology::Bond};

pub struct Applicant<'a> {
    pub member: Member<'a>,
    pub(crate) requests: &'a Resources,
    /// Each claim's name, and the terms of which one must hold. None if its volume was not read.
    pub(crate) volumes: Vec<(&'a str, Option<Vec<Constraints>>)>,
    /// In Karpenter's order.
    pub(crate) attempts: Vec<Attempt<'a>>,
    /// Each term but the last without any preference, which Karpenter never tries.
    pub(crate) untried: Vec<Attempt<'a>>,
}

/// One stage of a pod's relaxation.
pub(crate) struct Attempt<'a> {
    /// Its selector with one term of its node affinity.
    pub required: Constraints,
    /// The same with its heaviest remaining preference.
    pub demand: Constraints,
    pub bonds: Vec<Bond<'a>>,
    pub has_preferences: bool,
    /// It has come to tolerate the taints that only prefer.
    has_given_in: bool,
}

/// The preferences that a pod still has.
#[derive(Clone, Default)]
struct Wishes<'a> {
    among_pods: Vec<&'a TopologyTerm>,
    of_nodes: &'a [Vec<Requirement>],
    spreads: Vec<&'a TopologyTerm>,
    /// Karpenter lets a pod give in only where some pool has a taint that only prefers.
    may_give_in: bool,
    has_given_in: bool,
}

impl<'a> Wishes<'a> {
    fn of(needs: &'a PodNeeds, around: &Surroundings, is_waived: bool) -> Self {
        let may_give_in = around.has_taints_that_prefer;
        if around.behaviour.ignores_preferences || is_waived {
            return Self { may_give_in, ..Self::default() };
        }
        let preferred = needs.topology.iter().filter(|term| term.preference.is_some());
        let (spreads, mut among_pods): (Vec<_>, Vec<_>) =
            preferred.partition(|term| matches!(term.relation, Relation::Spread(_)));
        among_pods.sort_by_key(|term| (term.relation == Relation::Apart, Reverse(term.preference)));
        Self { among_pods, of_nodes: &needs.preferences, spreads, may_give_in, has_given_in: false }
    }

    /// None if there was nothing left to give up.
    fn relaxed(&self) -> Option<Self> {
        let mut next = self.clone();
        if !next.among_pods.is_empty() {
            next.among_pods.remove(0);
        } else if let [_, rest @ ..] = next.of_nodes {
            next.of_nodes = rest;
        } else if !next.spreads.is_empty() {
            next.spreads.swap_remove(0);
        } else if std::mem::take(&mut next.may_give_in) {
            next.has_given_in = true;
        } else {
            return None;
        }
        Some(next)
    }
}

impl<'a> Applicant<'a> {
    pub fn new(member: Member<'a>, around: &Surroundings<'a>) -> Self {
        Self::waiving(member, around, &[])
    }

    pub(crate) fn waiving(member: Member<'a>, around: &Surroundings<'a>, waivers: &[Waiver]) -> Self {
        let (needs, behaviour) = (member.needs(), &around.behaviour);
        let most_terms = if behaviour.reads_every_volume_term { usize::MAX } else { 1 };
        let terms_of = |key: &str| match &around.cluster.volumes.peek(key)?.placement {
            VolumePlacement::Within(terms) => Some(terms.iter().take(most_terms).map(Constraints::of).collect()),
            VolumePlacement::Unusable(_) => None,
        };
        let (mut choices, mut has_no_wishes) = (needs.choices(), false);
        for waiver in waivers.iter().filter(|waiver| waiver.is_for(member)) {
            has_no_wishes |= matches!(waiver, Waiver::Preferences(_));
            if let Waiver::Selector(_, key) = waiver {
                for choice in &mut choices {
                    choice.remove(key);
                }
            }
        }
        let all_wishes = Wishes::of(needs, around, has_no_wishes);
        let repelled = around.topology.repulsions_of(member, waivers);
        let attempt = |term: usize, wishes: &Wishes<'a>| {
            let required = needs
                .topology
                .iter()
                .filter(|term| term.preference.is_none() && !waivers.iter().any(|it| it.drops(member, term)));
            let terms = required.chain(wishes.among_pods.iter().chain(&wishes.spreads).copied());
            let own = terms.map(|stated| around.topology.bond(member, stated, &choices[term..], wishes.has_given_in));
            Attempt {
                required: choices[term].clone(),
                demand: choices[term].clone().and(&Constraints::of(wishes.of_nodes.iter().take(1).flatten())),
                bonds: own.chain(repelled.iter().cloned()).collect(),
                has_preferences: wishes.relaxed().is_some(),
                has_given_in: wishes.has_given_in,
            }
        };
        // Karpenter gives up every term but the last before it gives up any preference.
        let last = choices.len() - 1;
        let relaxing =
            std::iter::successors(Some(all_wishes.clone()), Wishes::relaxed).map(|wishes| attempt(last, &wishes));
        Self {
            member,
            requests: needs
                .requests_of_containers
                .as_ref()
                .filter(|_| !behaviour.counts_pod_level_requests)
                .unwrap_or(&needs.requests),
            volumes: member.claims().map(|(claim, key)| (claim, terms_of(&key))).collect(),
            attempts: (0..last).map(|term| attempt(term, &all_wishes)).chain(relaxing).collect(),
            untried: (0..last)
                .filter(|_| all_wishes.relaxed().is_some())
                .map(|term| attempt(term, &Wishes { has_given_in: all_wishes.may_give_in, ..Wishes::default() }))
                .collect(),
        }
    }

    pub(crate) fn tolerance(&self, attempt: &Attempt) -> Tolerance<'a> {
        Tolerance { tolerations: &self.member.needs().tolerations, has_given_in: attempt.has_given_in }
    }
}
