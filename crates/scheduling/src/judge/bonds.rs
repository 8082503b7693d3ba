//! What a pod's spreads and affinities, and other pods' anti-affinity, demand of a new node.

use karpenter_health_cluster::{Constraints, Relation, Requirement, TopologyTerm, labels};

use super::{Judge, Opened};
use crate::{
    Applicant, Neighbours, Objection,
    applicant::Attempt,
    fit::Tally,
    topology::{Bond, Moves, Openings},
};

pub(super) struct Weighing<'w, 'a> {
    pub judge: &'w Judge<'a>,
    pub pod: &'w Applicant<'a>,
    pub attempt: &'w Attempt<'a>,
    pub node: &'w Opened<'a>,
    pub moves: &'w Moves<'a>,
    /// What is demanded of the node before the pod's volumes are.
    pub own: &'w Constraints,
}

fn within_domains(demand: &Constraints, key: &str, domains: &[String]) -> Constraints {
    demand.clone().and(&Constraints::of(&[Requirement::one_of(key, domains)]))
}

impl<'a> Weighing<'_, 'a> {
    /// Karpenter asks each bond by itself, and the node must then meet all their answers.
    pub fn narrow(&self, with_volumes: Constraints, tally: &mut Tally) -> Constraints {
        let mut asked =
            Vec::from_iter(self.attempt.bonds.iter().map(|bond| (bond, self.openings(bond, &with_volumes))));
        asked.sort_by_key(|(_, openings)| matches!(openings, Openings::OneOf(_)));
        let mut demand = with_volumes.clone();
        for (bond, openings) in asked {
            let key = &bond.term().key;
            let is_left = |domain: &&String| self.judge.offer.admits(key, domain) && demand.admits(key, domain);
            let is_launchable = |domain: &&String| {
                let mut tally = Tally::default();
                self.judge.size_up(
                    self.pod,
                    self.node,
                    &within_domains(&demand, key, std::slice::from_ref(domain)),
                    &mut tally,
                );
                tally.objections.is_empty()
            };
            match &openings {
                Openings::Anywhere => {}
                Openings::Unknown => tally.doubt(unknown(bond)),
                Openings::Among(open) if open.iter().any(|domain| is_left(&domain)) => {
                    demand = within_domains(&demand, key, open)
                }
                Openings::OneOf(tied)
                    if let Some(domain) =
                        tied.iter().filter(is_left).find(is_launchable).or(tied.iter().find(is_left)) =>
                {
                    tally.is_by_chance |= tied.len() > 1;
                    demand = within_domains(&demand, key, std::slice::from_ref(domain));
                }
                Openings::Among(open) | Openings::OneOf(open) | Openings::Closed(open) => {
                    self.object(bond, open, &with_volumes, tally)
                }
            }
        }
        demand
    }

    fn openings(&self, bond: &Bond<'a>, with_volumes: &Constraints) -> Openings {
        let behaviour = &self.judge.around.behaviour;
        let has_policy =
            matches!(bond.term().relation, Relation::Spread(it) if it.honours_taints || it.ignores_affinity);
        match bond.is_by_host().then(|| bond.admits_host(&self.node.name, true, self.moves)) {
            Some(Some(true)) => Openings::Anywhere,
            Some(Some(false)) => Openings::Closed(Vec::new()),
            Some(None) => Openings::Unknown,
            None if has_policy && !behaviour.reads_spread_policies => Openings::Unknown,
            None if self.lacks_label(&bond.term().key, with_volumes) => Openings::Closed(Vec::new()),
            None => self.among_domains(bond, behaviour.narrows_spreads_by_volume, with_volumes),
        }
    }

    fn lacks_label(&self, key: &str, demand: &Constraints) -> bool {
        key != labels::HOSTNAME
            && !labels::is_well_known(key)
            && self.judge.stated.get(key).or(demand.get(key)).is_none()
    }

    /// Karpenter picks among what the pool states, whether or not its class can launch there.
    fn among_domains(&self, bond: &Bond<'a>, counts_volumes: bool, demand: &Constraints) -> Openings {
        let key = &bond.term().key;
        let volumes = self
            .pod
            .volumes
            .iter()
            .filter(|_| counts_volumes)
            .filter_map(|(_, terms)| terms.as_ref()?.first()?.get(key));
        let wanted =
            self.attempt.required.get(key).into_iter().chain(volumes).cloned().reduce(|all, one| all.and(&one));
        let is_counted = bond.occupied(self.moves).is_some();
        let stated = if is_counted { &self.judge.stated } else { &self.judge.offer };
        bond.openings(wanted.as_ref(), &|domain| stated.admits(key, domain) && demand.admits(key, domain), self.moves)
    }

    /// `open` are the domains that the bond would have taken.
    fn object(&self, bond: &Bond<'a>, open: &[String], with_volumes: &Constraints, tally: &mut Tally) {
        let (term, key) = (bond.term(), bond.term().key.clone());
        let lacks_label = self.lacks_label(&key, with_volumes);
        let is_met = |demand| match self.among_domains(bond, false, demand) {
            Openings::Among(open) | Openings::OneOf(open) => {
                open.iter().any(|domain| self.judge.offer.admits(&key, domain))
            }
            _ => false,
        };
        let is_hidden_by_taints = term.relation == Relation::Apart
            && !bond.is_by_host()
            && !lacks_label
            && !self.judge.pool.spec.taints.is_empty()
            && !bond.lists_any(|domain| self.judge.stated.admits(&key, domain));
        let objection = match (term.relation, bond.repeller) {
            _ if is_hidden_by_taints
                && tally
                    .objections
                    .iter()
                    .any(|it| matches!(it, Objection::Taint(_) | Objection::HiddenByTaints { .. })) =>
            {
                return;
            }
            (_, owner) if is_hidden_by_taints => {
                Objection::HiddenByTaints { key, from: owner.unwrap_or(self.pod.member).subject() }
            }

            // A pod's own anti-affinity to its like is also theirs to it.
            (_, Some(_))
                if tally.objections.iter().any(|it| matches!(it, Objection::Neighbours(own) if own.key == key)) =>
            {
                return;
            }
            (_, Some(owner)) => Objection::Repelled { key, by: owner.subject() },
            (Relation::Spread(_), _) if lacks_label => Objection::Spread { key, wanted: "a value".into() },
            (Relation::Spread(_), _)
                if with_volumes != self.own
                    && is_met(self.own)
                    && matches!(self.openings(bond, with_volumes), Openings::Closed(_)) =>
            {
                Objection::VolumeAgainstSpread { is_narrowed: is_met(with_volumes), key }
            }
            (Relation::Spread(_), _) if open.is_empty() => Objection::Spread { key, wanted: "one more value".into() },
            (Relation::Spread(_), _) => Objection::Spread { key, wanted: open.join(" or ") },
            _ if lacks_label => Objection::Label { key, wanted: "a value".into(), offered: None },
            // Karpenter may place them in the same batch, and this pod beside them.
            _ if bond.has_waiting_pods && self.node.types.is_none() => return tally.doubt(unknown(bond)),
            (relation, _) => Objection::Neighbours(Box::new(Neighbours {
                key,
                is_wanted: relation == Relation::Beside,
                selector: selector_of(term),
                domains: bond.occupied(self.moves).unwrap_or_default().into_keys().collect(),
            })),
        };
        tally.objections.push(objection);
    }
}

fn selector_of(term: &TopologyTerm) -> String {
    term.selector.as_ref().map_or("no selector".into(), ToString::to_string)
}

pub(crate) fn unknown(bond: &Bond) -> String {
    match bond.term().relation {
        Relation::Spread(_) => format!("how its pods are spread over {}", bond.term().key),
        _ => format!("where the pods with {} are, or will be", selector_of(bond.term())),
    }
}
