//! Holds a pod against a pool.

mod sizing;

use std::cell::OnceCell;

use crate::{
    Domains, InstanceType, Objection, PodNeeds, Pool, Spread, VolumePlacement, labels,
    requirement::{Conflict, Constraints},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Fit {
    Fits,
    Refused(Vec<Objection>),
    /// Nothing speaks against it, and this is not known.
    CannotTell(String),
}

const LEARNT_MEMORY: &str = "how much memory Karpenter has seen on real nodes";

impl Fit {
    pub fn turns_on_learnt_memory(&self) -> bool {
        matches!(self, Self::CannotTell(what) if what == LEARNT_MEMORY)
    }

    /// Smaller is nearer. A pool that the pod's labels and tolerations admit is nearer than any that they do not.
    pub fn distance(&self) -> (usize, usize, usize) {
        let Self::Refused(objections) = self else { return (0, 0, usize::from(*self != Self::Fits)) };
        let count = |counts: fn(&Objection) -> bool| objections.iter().filter(|objection| counts(objection)).count();
        let mismatches = count(|objection| matches!(objection, Objection::Taint(_) | Objection::Label { .. }));
        // Of two pools with one objection each, the one that grows by itself is the nearer.
        let weight = objections.len() + count(|objection| *objection == Objection::Static) + 1;
        (mismatches, count(|objection| !matches!(objection, Objection::Limit { .. })), weight)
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
    /// A restricted label or `matchFields` in a mere preference makes it ignore the pod.
    pub validates_preferences: bool,
    /// Labels that only a later release knows. This one refuses them as restricted.
    pub later_labels: Vec<&'static str>,
    pub sets_gpu_present: bool,
    /// A volume's zone narrows the domains of a spread, and not only the node.
    pub narrows_spreads_by_volume: bool,
    pub reads_spread_policies: bool,
    pub counts_pod_level_requests: bool,
    pub stops_at_node_limit: bool,
    pub counts_soft_eviction: bool,
    /// A DaemonSet counts only on the instance types that it selects, rather than on all of the pool's.
    pub counts_daemons_by_type: bool,
    pub checks_daemons_host_ports: bool,
    pub reads_every_volume_term: bool,
    pub ignores_half_bound_claims: bool,
    pub ignores_deleted_volumes: bool,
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
            validates_preferences: false,
            later_labels: Vec::new(),
            sets_gpu_present: false,
            narrows_spreads_by_volume: false,
            reads_spread_policies: true,
            counts_pod_level_requests: true,
            stops_at_node_limit: true,
            counts_soft_eviction: false,
            counts_daemons_by_type: true,
            checks_daemons_host_ports: true,
            reads_every_volume_term: true,
            ignores_half_bound_claims: true,
            ignores_deleted_volumes: true,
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
    pub domains: &'a Domains<'a>,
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

/// A pod's selector and affinity, ready for any number of pools.
pub struct Selection<'p> {
    pod: &'p PodNeeds,
    choices: Vec<Constraints>,
}

impl<'p> Selection<'p> {
    pub fn of(pod: &'p PodNeeds) -> Self {
        Self { pod, choices: pod.choices() }
    }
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

    /// How many taints and labels stand between the pod and the pool. It costs far less than [`Self::fit`].
    pub fn mismatches(&self, Selection { pod, choices }: &Selection) -> usize {
        let of_choice = |choice| self.offer.conflicts(choice).filter(|it| !it.wanted.is_contradiction()).count();
        let untolerated = self.pool.taints.iter().filter(|taint| !pod.tolerates(taint)).count();
        untolerated + choices.iter().map(of_choice).min().unwrap_or(0)
    }

    /// Where a pod has several affinity terms, the answer is that of the nearest. Ask [`PodNeeds::why_ignored`] first.
    pub fn fit(&self, pod: &PodNeeds) -> Fit {
        if let Some(requests) =
            pod.requests_of_containers.clone().filter(|_| !self.around.behaviour.counts_pod_level_requests)
        {
            return self.fit(&PodNeeds { requests, requests_of_containers: None, ..pod.clone() });
        }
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

    fn tally(&self, pod: &PodNeeds, mut demand: Constraints) -> Tally {
        let mut tally = Tally::default();
        if self.around.behaviour.sets_gpu_present && self.offer.get(labels::GPU_PRESENT).is_none() {
            tally.doubt(
                demand.remove(labels::GPU_PRESENT),
                &format!("which instance types get {}", labels::GPU_PRESENT),
            );
        }
        tally.objections.extend(self.pool.is_static.then_some(Objection::Static));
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
        let own = demand.without_conflicts(&self.offer);
        let demand = self.with_volumes(pod, own.clone(), &mut tally);

        let is_taken = |port: &&String| self.daemons.iter().any(|daemon| daemon.holds_host_port(port));
        let taken = pod.host_ports.iter().filter(|_| self.around.behaviour.checks_daemons_host_ports).filter(is_taken);
        tally.objections.extend(taken.cloned().map(Objection::HostPort));
        for spread in &pod.spreads {
            tally.add(self.spread_fit(pod, spread, &own, &demand));
        }
        let demand = self.with_neighbours(pod, &own, demand, &mut tally);
        let both = self.offer.clone().and(&demand);
        tally.doubt(pod.depends_on_other_pods, "where the pods are that its affinity names");
        tally.doubt(pod.has_resource_claims, "which nodes can serve its resource claims");
        // A pool's zone ids have become zones already.
        let of_pool = self.pool.requirements.iter().map(|it| it.key.as_str()).filter(|key| *key != labels::ZONE_ID);
        if let Some(key) = demand.iter().map(|(key, _)| key).chain(of_pool).find(|key| labels::is_hidden(key)) {
            tally.doubt(true, &format!("which values of {key} there are"));
        }
        let needs_a_reservation = ["on-demand", "spot"].iter().all(|kind| !both.admits(labels::CAPACITY_TYPE, kind));
        tally.doubt(needs_a_reservation && self.pool.reservations.is_some(), "whether a capacity reservation has room");
        self.size_up(pod, &demand, &both, &mut tally);
        tally
    }

    /// `own` is what the pod itself demands, and `with_volumes` what its volumes leave of that.
    fn spread_fit(&self, pod: &PodNeeds, spread: &Spread, own: &Constraints, with_volumes: &Constraints) -> Fit {
        let behaviour = self.around.behaviour;
        if (spread.honours_taints || spread.ignores_affinity) && !behaviour.reads_spread_policies {
            return Fit::CannotTell(format!("how this release, which reads no policy, spreads it over {}", spread.key));
        }
        let fit = |domains: &Constraints, node: &Constraints| {
            self.around.domains.fit(spread, pod, domains, &self.offer.clone().and(node))
        };
        let is_refused = |fit: &Fit| matches!(fit, Fit::Refused(_));
        let whole = fit(if behaviour.narrows_spreads_by_volume { with_volumes } else { own }, with_volumes);
        if pod.volumes.is_empty() || !is_refused(&whole) || is_refused(&fit(own, own)) {
            return whole;
        }
        let is_narrowed = behaviour.narrows_spreads_by_volume && !is_refused(&fit(own, with_volumes));
        Fit::Refused(vec![Objection::VolumeAgainstSpread { key: spread.key.clone(), is_narrowed }])
    }

    fn with_neighbours(
        &self,
        pod: &PodNeeds,
        own: &Constraints,
        mut demand: Constraints,
        tally: &mut Tally,
    ) -> Constraints {
        for term in &pod.neighbours {
            match term.demand(own, &self.offer.clone().and(&demand)) {
                Ok(narrowed) => demand = demand.and(&Constraints::of(&narrowed)),
                Err(fit) => tally.add(fit),
            }
            // A spread picks one domain, without regard to the affinity.
            let is_also_spread =
                term.key != labels::HOSTNAME && pod.spreads.iter().any(|spread| spread.key == term.key);
            tally.doubt(is_also_spread, &format!("whether its spread and its affinity agree on {}", term.key));
        }
        demand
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
