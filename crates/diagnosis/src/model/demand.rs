//! Holds every waiting pod against every pool, once for all the rules.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use karpenter_health_cluster::{Member, NodePool, Place};
use karpenter_health_symptoms::Sign;
use karpenter_scheduling::{Applicant, Distance, Fit, Ignored, Judge, Objection, Pool};

use crate::model::{Context, Overruling, WaitingPod};

/// Pools that refuse a pod are kept only as far as a finding shows them.
const SHOWN_POOLS: usize = 10;

#[derive(Default)]
pub struct Demand<'a> {
    pub(super) pods: Vec<WaitingPod<'a>>,
    /// The place of each among those, by `namespace/name`.
    pub(super) places: HashMap<&'a str, usize>,
    /// The pools that some pod waits for.
    pub(super) awaited: HashSet<&'a str>,
    /// By pool, those of the catalogue's types that it admits.
    pub(super) architectures: BTreeMap<&'a str, BTreeSet<String>>,
    /// By pool, what it has against even the smallest pod.
    pub(super) blanket_objections: BTreeMap<&'a str, Objection>,
}

/// One pod, with the answers so far. A pool is named by its rank in Karpenter's order.
struct Judged<'a> {
    applicant: Applicant<'a>,
    /// The pools that could take it if they worked and had room.
    awaited: Vec<(usize, Fit)>,
    /// The nearest first, each with its distance and its rank.
    refusals: Vec<((Distance, usize), Fit)>,
    /// How many taints and labels stand between it and each of the nearest pools that were not asked.
    nearest: Vec<(usize, usize)>,
    /// It is only supposed to wait, and one pool that takes it is enough.
    is_settled: bool,
}

/// Keeps the list in order, and no longer than what is shown.
fn keep_if_near<K: Ord, T>(nearest: &mut Vec<(K, T)>, distance: K, item: T) {
    let place = nearest.partition_point(|(known, _)| *known <= distance);
    if place < SHOWN_POOLS {
        nearest.truncate(SHOWN_POOLS - 1);
        nearest.insert(place, (distance, item));
    }
}

impl<'a> Judged<'a> {
    fn of(applicant: Applicant<'a>) -> Self {
        Self { applicant, awaited: Vec::new(), refusals: Vec::new(), nearest: Vec::new(), is_settled: false }
    }

    fn ask(&mut self, rank: usize, judge: &Judge<'a>, demand: &Demand) {
        let (fit, name) = (judge.fit(&self.applicant), judge.pool.spec.name.as_str());
        let is_the_pools_fault = |objection: &Objection| match objection {
            Objection::NoInstanceType => demand.architectures.get(name).is_some_and(BTreeSet::is_empty),
            Objection::TooLarge(_) | Objection::MinValues { .. } => demand.blanket_objections.contains_key(name),
            other => matches!(other, Objection::Limit { .. }),
        };
        if matches!(&fit, Fit::Refused(objections) if !objections.iter().all(is_the_pools_fault)) {
            keep_if_near(&mut self.refusals, (fit.distance(), rank), fit);
        } else {
            self.is_settled =
                fit == Fit::Fits && judge.pool.is_ready && self.applicant.member.pod.place == Place::Supposed;
            self.awaited.push((rank, fit));
        }
    }

    fn into_waiting(self, pools: &[Pool<'a>]) -> WaitingPod<'a> {
        let awaited = self.awaited.iter().map(|(rank, _)| pools[*rank].spec).collect();
        let refusals = self.refusals.into_iter().map(|((_, rank), fit)| (rank, fit));
        let mut fits = Vec::from_iter(self.awaited.into_iter().chain(refusals));
        fits.sort_by_key(|(rank, _)| *rank);
        let fits = fits.into_iter().map(|(rank, fit)| (pools[rank].spec, fit)).collect();
        WaitingPod { first: self.applicant.member, fits, pools: awaited, overruling: None }
    }
}

impl<'a> Context<'a> {
    /// One pool's judge is held at a time, as each has the sizes of a thousand types.
    pub(super) fn judge_waiting_pods(&self) -> Demand<'a> {
        let around = self.surroundings();
        let is_judged = |first: &Member| {
            Ignored::of(*first, &self.k8s.volumes, &around.behaviour).is_none()
                && !self.k8s.leaves_to_other_nodes(first.needs())
        };
        let mut judged = Vec::from_iter(
            self.k8s.waiting_pods().filter(is_judged).map(|first| Judged::of(Applicant::new(first, &around))),
        );
        let mut demand = Demand::default();
        for (rank, pool) in around.pools.iter().enumerate() {
            let (judge, name) = (Judge::new(*pool, &around), pool.spec.name.as_str());
            demand.architectures.extend(judge.architectures().map(|found| (name, found)));
            demand.blanket_objections.extend(judge.objection_to_every_pod().map(|objection| (name, objection)));
            for pod in judged.iter_mut().filter(|pod| !pod.is_settled) {
                match judge.mismatches(&pod.applicant) {
                    0 => pod.ask(rank, &judge, &demand),
                    count => keep_if_near(&mut pod.nearest, count, rank),
                }
            }
        }
        let mut unserved = BTreeMap::<usize, Vec<usize>>::new();
        for (place, pod) in judged.iter().enumerate().filter(|(_, pod)| pod.awaited.is_empty()) {
            pod.nearest.iter().for_each(|(_, rank)| unserved.entry(*rank).or_default().push(place));
        }
        for (rank, places) in unserved {
            let judge = Judge::new(around.pools[rank], &around);
            places.into_iter().for_each(|place| judged[place].ask(rank, &judge, &demand));
        }
        for pod in judged {
            let mut waiting = pod.into_waiting(&around.pools);
            let (name, since) = (&waiting.first.pod.name, waiting.first.pod.waiting_since());
            match since
                .filter(|_| waiting.is_lasting(self.now))
                .and_then(|since| self.overruling(name, since, &waiting.fits))
            {
                Some(overruling) => self.defer_to(overruling, &mut waiting),
                None => self.prefer_ready_pools(&mut waiting),
            }
            demand.awaited.extend(waiting.pools.iter().map(|pool| pool.name.as_str()));
            demand.places.insert(name, demand.pods.len());
            demand.pods.push(waiting);
        }
        demand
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
}
