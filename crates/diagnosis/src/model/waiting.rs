//! Which pools each waiting pod waits for, by the scheduling model.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use karpenter_health_cluster::{
    Fact, Gap, NodePool, PendingPod, Subject,
    time::{GRACE, minutes, within},
};
use karpenter_health_releases::behaviour::{self, NEWEST};
use karpenter_health_symptoms::Sign;
use karpenter_scheduling::{
    Behaviour, Domains, Fit, Ignored, Judge, Objection, PodNeeds, Pool, Resources, Selection, Surroundings,
};

use super::{Context, Overruling};

/// Pools that a pod's taints or labels rule out are judged in full only as far as a finding shows them.
const SHOWN_POOLS: usize = 10;
const STALL_TIME: SignedDuration = minutes(10);

pub struct WaitingPod<'a> {
    pub pod: &'a PendingPod,
    /// The answers of the pools whose taints and labels admit it, and of the nearest others.
    pub fits: Vec<(&'a NodePool, Fit)>,
    /// Those that could take it if they worked and had room. Karpenter passes over an unready pool for a ready one.
    pub pools: Vec<&'a NodePool>,
    pub overruling: Option<Overruling<'a>>,
}

#[derive(Default)]
pub struct Demand<'a> {
    pods: Vec<WaitingPod<'a>>,
    /// The place of each among those, by `namespace/name`.
    places: HashMap<&'a str, usize>,
    /// By pool, those of the catalogue's types that it admits.
    architectures: BTreeMap<&'a str, BTreeSet<String>>,
    /// By pool, what it has against even the smallest pod.
    blanket_objections: BTreeMap<&'a str, Objection>,
}

impl WaitingPod<'_> {
    pub fn waits_for(&self, pool: &NodePool) -> bool {
        self.pools.iter().any(|own| own.name == pool.name)
    }

    pub fn fit(&self, pool: &NodePool) -> Option<&Fit> {
        self.fits.iter().find(|(judged, _)| judged.name == pool.name).map(|(_, fit)| fit)
    }

    pub fn is_lasting(&self, now: Timestamp) -> bool {
        !within(self.pod.since, now, GRACE)
    }
}

impl<'a> Context<'a> {
    pub fn waiting_pods(&self) -> &[WaitingPod<'a>] {
        &self.demand().pods
    }

    pub fn waiting_pod(&self, name: &str) -> Option<&WaitingPod<'a>> {
        self.waiting_pods().get(*self.demand().places.get(name)?)
    }

    /// None without the catalogue.
    pub fn admits_any_type(&self, pool: &NodePool) -> Option<bool> {
        self.aws
            .catalogue
            .peek()
            .map(|_| self.demand().architectures.get(pool.name.as_str()).is_none_or(|found| !found.is_empty()))
    }

    pub fn objection_to_every_pod(&self, pool: &NodePool) -> Option<&Objection> {
        self.demand().blanket_objections.get(pool.name.as_str())
    }

    /// Those that its requirements allow and, if the catalogue was read, that its instance types have.
    pub fn architectures_of(&self, pool: &NodePool) -> Vec<&'a str> {
        let stated = ["amd64", "arm64"].into_iter().filter(|name| pool.admits("kubernetes.io/arch", name));
        let of_types = self.demand().architectures.get(pool.name.as_str());
        stated.filter(|name| of_types.is_none_or(|found| found.contains(*name))).collect()
    }

    /// Whether a pod has waited past the grace period for a pool of this subject.
    pub fn has_pods_waiting_for(&self, subject: &Subject) -> bool {
        let pools = self.pools_behind(subject);
        let is_for_it =
            |pod: &WaitingPod| self.k8s.pools.peek().is_none() || pools.iter().any(|pool| pod.waits_for(pool));
        self.waiting_pods().iter().any(|pod| pod.is_lasting(self.now) && is_for_it(pod))
    }

    /// The ready pools that have had time to serve this pod, with their answers. None if a node is on its way or came,
    /// or if Karpenter has refused the pod.
    pub fn idle_pools_of(&self, waiting: &WaitingPod<'a>) -> Vec<(&'a NodePool, Fit)> {
        let is_recent = |time: Timestamp| within(time, self.now, STALL_TIME);
        let has_acted = |pool: &&NodePool| {
            let launches = self.k8s.claims.peek().and_then(|claims| claims.launches.get(&pool.name));
            let mut claims = self.k8s.unfinished_claims().filter(|claim| claim.pool == pool.name);
            launches.and_then(|launches| launches.last).is_some_and(is_recent)
                || claims.any(|claim| claim.is("Launched") || within(claim.created, self.now, GRACE))
        };
        let has_had_time = |pool: &NodePool| self.can_launch(pool) && !is_recent(self.last_change_of(pool));
        let leads_since = self.k8s.lease.peek().map(|lease| lease.acquired);
        let is_new_leader = [leads_since, self.principal_pod().ok().and_then(|pod| pod.running_since)]
            .into_iter()
            .flatten()
            .any(|since| within(since, self.now, GRACE));
        let is_refused = waiting.overruling.is_some()
            || self.place_refused_by_the_scheduler(&waiting.pod.name, waiting.pod.since).is_some();
        if is_refused || is_recent(waiting.pod.since) || is_new_leader || waiting.pools.iter().any(has_acted) {
            return Vec::new();
        }
        waiting
            .fits
            .iter()
            .filter(|(pool, fit)| has_had_time(pool) && !matches!(fit, Fit::Refused(_)))
            .cloned()
            .collect()
    }

    fn demand(&self) -> &Demand<'a> {
        self.demand.get_or_init(|| {
            let pending = self.k8s.pending_pods.peek().map_or(&[][..], Vec::as_slice);
            if pending.is_empty() && self.aws.catalogue.peek().is_none() {
                Demand::default()
            } else {
                self.judge(pending)
            }
        })
    }

    fn behaviour(&self) -> Behaviour {
        let settings = self.controller().map(|controller| controller.settings.clone()).unwrap_or_default();
        behaviour::scheduling_behaviour(self.version().unwrap_or(NEWEST), &settings)
    }

    /// A failed read that would have helped to judge this pod.
    pub fn gap_in_judging(&self, pod: &str) -> Option<&'a Gap> {
        let refusal = self.k8s.refusals.0.get(pod).and_then(Fact::gap);
        self.aws.catalogue.gap().or(self.k8s.daemon_sets.gap()).or(refusal)
    }

    pub fn why_ignored(&self, needs: &PodNeeds) -> Option<Ignored> {
        needs.why_ignored(&self.behaviour())
    }

    /// Gives one pool's judge at a time, as each holds the sizes of a thousand types. The order is Karpenter's own.
    pub fn each_judge(&self, mut each: impl FnMut(&'a NodePool, &Judge)) {
        let mut pools: Vec<_> = self.k8s.own_pools().map(|pool| (pool, self.modelled(pool))).collect();
        pools.sort_by_key(|(pool, _)| std::cmp::Reverse((pool.weight, &pool.name)));
        let around = Surroundings {
            behaviour: &self.behaviour(),
            catalogue: self.aws.catalogue.peek().map(|types| types.as_slice()),
            daemons: self.k8s.daemon_sets.peek().map(Vec::as_slice),
            domains: &Domains::of(pools.iter().filter(|(pool, _)| self.can_launch(pool)).map(|(_, modelled)| modelled)),
        };
        pools.iter().for_each(|(pool, modelled)| each(pool, &Judge::new(modelled, around)));
    }

    /// Whether a node outside Karpenter has labels that the pod asks for, and that no pool offers.
    pub fn is_for_a_node_group(&self, needs: &PodNeeds, nearest: &Fit) -> bool {
        let Fit::Refused(objections) = nearest else { return false };
        let names_a_group = objections.iter().any(|objection| {
            matches!(objection, Objection::Label { key, .. } if !key.contains("kubernetes.io/") || key.starts_with("node-role"))
        });
        let mut others = self.k8s.nodes.peek().into_iter().flatten().filter(|node| node.pool.is_none());
        names_a_group && others.any(|node| !node.labels.is_empty() && needs.selects(&node.labels))
    }

    fn judge(&self, pending: &'a [PendingPod]) -> Demand<'a> {
        let behaviour = self.behaviour();
        let is_passed_over =
            |needs: &PodNeeds| needs.why_ignored(&behaviour).is_some() || self.k8s.leaves_to_other_nodes(needs);
        let considered = pending.iter().filter(|pod| !pod.needs.as_ref().is_some_and(is_passed_over));
        let pods = Vec::from_iter(considered.map(|pod| WaitingPod {
            pod,
            fits: Vec::new(),
            pools: Vec::new(),
            overruling: None,
        }));
        let places = pods.iter().enumerate().map(|(place, waiting)| (waiting.pod.name.as_str(), place)).collect();
        let mut by_pool = self.worth_judging(&pods).into_iter();
        let mut demand = Demand { pods, places, ..Demand::default() };
        self.each_judge(|pool, judge| {
            let is_empty = judge.admits_any_type() == Some(false);
            demand.architectures.extend(judge.architectures().map(|found| (pool.name.as_str(), found)));
            let blanket = judge.objection_to_every_pod();
            let takes_no_pod = blanket.is_some();
            demand.blanket_objections.extend(blanket.map(|objection| (pool.name.as_str(), objection)));
            let mut known = HashMap::new();
            for place in by_pool.next().unwrap_or_default() {
                let waiting = &mut demand.pods[place];
                let fit = match (&waiting.pod.needs, &waiting.pod.pool) {
                    (Some(needs), _) => known.entry(needs).or_insert_with(|| judge.fit(needs)).clone(),
                    (None, _) if self.is_static(pool) => continue,
                    (None, Some(named)) if *named != pool.name => continue,
                    (None, _) => Fit::CannotTell("what it needs, which is not in this snapshot".into()),
                };
                let is_the_pools_fault = |objection: &Objection| match objection {
                    Objection::NoInstanceType => is_empty,
                    Objection::TooLarge(_) | Objection::MinValues { .. } => takes_no_pod,
                    other => matches!(other, Objection::Limit { .. }),
                };
                if !matches!(&fit, Fit::Refused(objections) if !objections.iter().all(is_the_pools_fault)) {
                    waiting.pools.push(pool);
                }
                waiting.fits.push((pool, fit));
            }
        });
        for waiting in &mut demand.pods {
            let (pod, is_lasting) = (waiting.pod, waiting.is_lasting(self.now));
            match self.overruling(&pod.name, pod.since, &waiting.fits).filter(|_| is_lasting) {
                Some(overruling) => self.defer_to(overruling, waiting),
                None => self.prefer_ready_pools(waiting),
            }
        }
        demand
    }

    /// For each pool in turn, the places of the pods that it admits by its taints and labels, or nearly does.
    fn worth_judging(&self, pods: &[WaitingPod]) -> Vec<Vec<usize>> {
        let selections = Vec::from_iter(pods.iter().map(|waiting| waiting.pod.needs.as_ref().map(Selection::of)));
        let (mut nearest, mut by_pool) = (vec![Vec::new(); pods.len()], Vec::new());
        self.each_judge(|_, judge| {
            let mut admitted = Vec::new();
            for (place, selection) in selections.iter().enumerate() {
                match selection.as_ref().map_or(0, |selection| judge.mismatches(selection)) {
                    0 => admitted.push(place),
                    count => {
                        let others: &mut Vec<(usize, usize)> = &mut nearest[place];
                        others.insert(others.partition_point(|(known, _)| *known <= count), (count, by_pool.len()));
                        others.truncate(SHOWN_POOLS);
                    }
                }
            }
            by_pool.push(admitted);
        });
        for (place, others) in nearest.into_iter().enumerate() {
            others.into_iter().for_each(|(_, pool)| by_pool[pool].push(place));
        }
        by_pool
    }

    /// The pod then waits only for pools that would take it once they are repaired or have room.
    fn defer_to(&self, overruling: Overruling<'a>, waiting: &mut WaitingPod<'a>) {
        // Another pool would meet the same neighbours.
        let holds_for_all = matches!(overruling.sign, Sign::PodCannotSpread | Sign::PodIgnored);
        let is_hampered =
            |pool: &NodePool| !self.can_launch(pool) || matches!(waiting.fit(pool), Some(Fit::Refused(_)));
        let hampered = waiting.pools.iter().filter(|pool| !holds_for_all && is_hampered(pool));
        waiting.pools = hampered.chain(&overruling.full).chain(&overruling.faulty).copied().collect();
        waiting.overruling = Some(overruling);
    }

    /// A young pod's size is not judged yet, so for it a ready pool that may fit is enough.
    fn prefer_ready_pools(&self, waiting: &mut WaitingPod<'a>) {
        let serves =
            |fit: &Fit| *fit == Fit::Fits || (!waiting.is_lasting(self.now) && matches!(fit, Fit::CannotTell(_)));
        if waiting.fits.iter().any(|(pool, fit)| self.can_launch(pool) && serves(fit)) {
            let serving =
                waiting.fits.iter().filter(|(pool, fit)| self.can_launch(pool) && !matches!(fit, Fit::Refused(_)));
            waiting.pools = serving.map(|(pool, _)| *pool).collect();
        }
    }

    fn modelled(&self, pool: &NodePool) -> Pool {
        let class = self.k8s.class_named(&pool.class);
        let mut node = class.map(|class| class.node.clone()).unwrap_or_default();
        node.is_incomplete |= pool.configures_kubelet;
        Pool {
            name: pool.name.clone(),
            class: pool.class.clone(),
            requirements: pool.requirements.clone(),
            labels: pool.labels.clone(),
            taints: pool.taints.clone(),
            limits: Resources::parse(&pool.limits),
            usage: Resources::parse(&pool.usage),
            zones: class.map(|class| class.resolved.zones.clone()).filter(|zones| !zones.is_empty()),
            zone_ids: class.map(|class| class.resolved.zone_ids.clone()).unwrap_or_default(),
            reservations: class.and_then(|class| class.resolved.reservations.clone()),
            is_static: self.is_static(pool)
                && self.controller().is_ok_and(|it| it.settings.gate("StaticCapacity") == Some(true)),
            uses_reservations: class.is_some_and(|class| class.uses_reservations),
            node,
        }
    }
}
