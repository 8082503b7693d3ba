//! Holds a pod against a pool.

mod sizing;

use std::cell::OnceCell;

use crate::{
    Domains, InstanceType, Objection, PodNeeds, Pool, VolumePlacement, labels,
    requirement::{Conflict, Constraints},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Fit {
    Fits,
    Refused(Vec<Objection>),
    /// Nothing speaks against it, and this is not known.
    CannotTell(String),
}

impl Fit {
    /// Smaller is nearer. A pool that the pod's labels and tolerations admit is nearer than any that they do not.
    pub fn distance(&self) -> (usize, usize, usize) {
        let Self::Refused(objections) = self else { return (0, 0, usize::from(*self != Self::Fits)) };
        let count = |counts: fn(&Objection) -> bool| objections.iter().filter(|objection| counts(objection)).count();
        let mismatches = count(|objection| matches!(objection, Objection::Taint(_) | Objection::Label { .. }));
        (mismatches, count(|objection| !matches!(objection, Objection::Limit { .. })), objections.len() + 1)
    }
}

/// How the controller's release and options bear on scheduling. The default is a recent release's.
#[derive(Clone, Debug, PartialEq)]
pub struct Behaviour {
    /// `VM_MEMORY_OVERHEAD_PERCENT`.
    pub memory_overhead: f64,
    /// `RESERVED_ENIS`.
    pub reserved_interfaces: u32,
    pub restricts_kubernetes_labels: bool,
    pub counts_soft_eviction: bool,
    /// A DaemonSet counts only on the instance types that it selects, rather than on all of the pool's.
    pub counts_daemons_by_type: bool,
    pub checks_daemons_host_ports: bool,
    pub reads_every_volume_term: bool,
    pub waives_min_values: bool,
    /// NodeOverlays can give instance types more resources.
    pub has_overlays: bool,
}

impl Default for Behaviour {
    fn default() -> Self {
        Self {
            memory_overhead: 0.075,
            reserved_interfaces: 0,
            restricts_kubernetes_labels: false,
            counts_soft_eviction: false,
            counts_daemons_by_type: true,
            checks_daemons_host_ports: true,
            reads_every_volume_term: true,
            waives_min_values: false,
            has_overlays: false,
        }
    }
}

/// What all pools of a cluster share. None is what could not be read.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub behaviour: &'a Behaviour,
    pub catalogue: Option<&'a [InstanceType]>,
    pub daemons: Option<&'a [PodNeeds]>,
    pub domains: &'a Domains,
}

/// One pool, ready for any number of pods.
pub struct Judge<'a> {
    pool: &'a Pool,
    around: Surroundings<'a>,
    offer: Constraints,
    /// The daemons that would run on its nodes.
    daemons: Vec<&'a PodNeeds>,
    candidates: OnceCell<Vec<sizing::Candidate<'a>>>,
}

/// What was found against one way of placing a pod.
#[derive(Default)]
struct Tally {
    objections: Vec<Objection>,
    doubt: Option<String>,
}

impl Tally {
    fn add(&mut self, fit: Fit) {
        match fit {
            Fit::Fits => {}
            Fit::Refused(objections) => self.objections.extend(objections),
            Fit::CannotTell(doubt) => self.doubt(true, &doubt),
        }
    }

    fn doubt(&mut self, is_in_doubt: bool, what: &str) {
        if is_in_doubt && self.doubt.is_none() {
            self.doubt = Some(what.into());
        }
    }

    fn distance(&self) -> (usize, usize, bool) {
        let beside_limits = self.objections.iter().filter(|objection| !matches!(objection, Objection::Limit { .. }));
        (beside_limits.count(), self.objections.len(), self.doubt.is_some())
    }
}

impl<'a> Judge<'a> {
    pub fn new(pool: &'a Pool, around: Surroundings<'a>) -> Self {
        let stated = pool.constraints();
        let would_run = |daemon: &&PodNeeds| {
            pool.taints.iter().all(|taint| daemon.tolerates(taint))
                && daemon.choices().iter().any(|choice| stated.conflicts(choice).next().is_none())
        };
        let daemons = around.daemons.into_iter().flatten().filter(would_run).collect();
        Self { pool, around, offer: stated.and(&pool.class_constraints()), daemons, candidates: OnceCell::new() }
    }

    /// Whether the pool's own requirements leave any instance type. None without the catalogue.
    pub fn admits_any_type(&self) -> Option<bool> {
        Some(!self.candidates()?.is_empty())
    }

    /// What a node of this type offers to pods and DaemonSets, in thousandths. None for a type that the pool lacks.
    pub fn allocatable(&self, instance_type: &str, resource: &str) -> Option<i64> {
        let mut sizes = self.candidates()?.iter().map(|candidate| &candidate.size);
        Some(sizes.find(|size| size.instance_type.name == instance_type)?.allocatable(resource))
    }

    /// Where a pod has several affinity terms, the answer is that of the nearest. Ask [`PodNeeds::why_ignored`] first.
    pub fn fit(&self, pod: &PodNeeds) -> Fit {
        let tallies = Vec::from_iter(pod.choices().into_iter().map(|choice| self.tally(pod, choice)));
        // Karpenter takes such a term for one that asks for no label, so it may launch for it and never try the next.
        let trap = tallies.iter().find_map(|tally| match &tally.objections[..] {
            [Objection::Contradiction { key }] if self.offer.get(key).is_none() => Some(key.clone()),
            _ => None,
        });
        match tallies.into_iter().min_by_key(Tally::distance).unwrap_or_default() {
            Tally { objections, .. } if !objections.is_empty() => Fit::Refused(objections),
            _ if let Some(key) = trap => Fit::CannotTell(format!(
                "whether Karpenter gets past the affinity term that contradicts itself on {key}"
            )),
            Tally { doubt, .. } => doubt.map_or(Fit::Fits, Fit::CannotTell),
        }
    }

    fn tally(&self, pod: &PodNeeds, demand: Constraints) -> Tally {
        let mut tally = Tally::default();
        let untolerated = self.pool.taints.iter().filter(|taint| !pod.tolerates(taint));
        tally.objections.extend(untolerated.cloned().map(Objection::Taint));
        tally.objections.extend(
            self.offer.conflicts(&demand).filter(|conflict| !conflict.wanted.is_contradiction()).map(
                |Conflict { key, wanted, offered }| Objection::Label {
                    key: key.into(),
                    wanted: wanted.to_string(),
                    offered: offered.map(ToString::to_string),
                },
            ),
        );
        tally.objections.extend(demand.contradiction().map(|key| Objection::Contradiction { key: key.into() }));
        let demand = self.with_volumes(pod, demand.without_conflicts(&self.offer), &mut tally);
        let both = self.offer.clone().and(&demand);

        let is_taken = |port: &&String| self.daemons.iter().any(|daemon| daemon.host_ports.contains(port));
        let taken = pod.host_ports.iter().filter(|_| self.around.behaviour.checks_daemons_host_ports).filter(is_taken);
        tally.objections.extend(taken.cloned().map(Objection::HostPort));
        for spread in &pod.spreads {
            tally.add(self.around.domains.fit(spread, &demand, &both));
        }
        tally.doubt(pod.depends_on_other_pods, "where the pods are that its affinity names");
        tally.doubt(pod.has_resource_claims, "which nodes can serve its resource claims");
        if let Some((key, _)) = demand.iter().find(|(key, _)| labels::is_hidden(key)) {
            tally.doubt(true, &format!("which values of {key} there are"));
        }
        self.size_up(pod, &demand, &both, &mut tally);
        tally
    }

    fn with_volumes(&self, pod: &PodNeeds, mut demand: Constraints, tally: &mut Tally) -> Constraints {
        let most_terms = if self.around.behaviour.reads_every_volume_term { usize::MAX } else { 1 };
        for volume in &pod.volumes {
            let VolumePlacement::Within(terms) = &volume.placement else {
                tally.doubt(true, &format!("where the volume of {} is", volume.claim));
                continue;
            };
            let offer = self.offer.clone().and(&demand);
            let terms: Vec<Constraints> = terms.iter().take(most_terms).map(Constraints::of).collect();
            match terms.iter().find(|term| offer.conflicts(term).next().is_none()) {
                Some(term) => demand = demand.and(term),
                None => tally.objections.extend(terms.first().and_then(|term| offer.conflicts(term).next()).map(
                    |Conflict { key, wanted, .. }| Objection::Volume {
                        claim: volume.claim.clone(),
                        key: key.into(),
                        wanted: wanted.to_string(),
                    },
                )),
            }
        }
        demand
    }
}
