//! Holds a pod against a new node of one pool.

mod bonds;
mod sizing;

pub(crate) use bonds::unknown;

use std::{
    borrow::Cow,
    cell::{OnceCell, RefCell},
    collections::HashMap,
    rc::Rc,
};

use karpenter_health_cluster::{Conflict, Constraints, Lack, Member, PodNeeds, Resources, labels};

use crate::{Applicant, Fit, Objection, Pool, Surroundings, Waiver, applicant::Attempt, fit::Tally, topology::Moves};

/// One pool, ready for any number of pods.
pub struct Judge<'a> {
    pub pool: Pool<'a>,
    around: Rc<Surroundings<'a>>,
    /// What the pool states, and what its class leaves of that.
    pub(crate) stated: Constraints,
    pub(crate) offer: Constraints,
    limits: Resources,
    usage: Resources,
    /// The daemons that would run on its nodes.
    daemons: Vec<&'a PodNeeds>,
    waives_min_values: bool,
    /// By instance type, the allocatable memory that Karpenter has learnt from a node.
    learnt_memory: HashMap<&'a str, i64>,
    candidates: OnceCell<Vec<sizing::Candidate<'a>>>,
    /// By what pods demand of an instance type.
    shelves: RefCell<HashMap<Constraints, Rc<sizing::Shelves>>>,
}

/// A new node, with what the pods on it so far have made of it.
#[derive(Clone, Default)]
pub(crate) struct Opened<'a> {
    pub name: String,
    pub demand: Constraints,
    pub requests: Resources,
    pub pods: Vec<Member<'a>>,
    /// The places of the types that it could be when it was opened. None is any that the pool's limits allow.
    pub types: Option<Vec<usize>>,
}

impl<'a> Judge<'a> {
    pub fn new(pool: Pool<'a>, around: &Rc<Surroundings<'a>>) -> Self {
        Self::waiving(pool, around, &[], HashMap::new())
    }

    /// The waivers are this pool's.
    pub(crate) fn waiving(
        pool: Pool<'a>,
        around: &Rc<Surroundings<'a>>,
        waivers: &[Waiver],
        learnt_memory: HashMap<&'a str, i64>,
    ) -> Self {
        let mut stated = pool.spec.constraints();
        for waiver in waivers {
            if let Waiver::Requirement(_, key) = waiver {
                stated.remove(key);
            }
        }
        let has_limits = !waivers.contains(&Waiver::Limits(&pool.spec.name));
        let would_run = |daemon: &&PodNeeds| {
            daemon.tolerates_all(&pool.spec.taints)
                && daemon.choices().iter().any(|choice| stated.conflicts(choice).next().is_none())
        };
        Self {
            pool,
            around: around.clone(),
            offer: pool.offer(&stated),
            limits: Resources::parse(pool.spec.limits.iter().filter(|_| has_limits)),
            waives_min_values: around.behaviour.waives_min_values
                || waivers.contains(&Waiver::MinValues(&pool.spec.name)),
            learnt_memory,
            usage: Resources::parse(&pool.spec.usage),
            daemons: around.daemons.into_iter().flatten().map(|group| &*group.needs).filter(would_run).collect(),
            stated,
            candidates: OnceCell::new(),
            shelves: RefCell::default(),
        }
    }

    /// How many taints and labels stand between the pod and the pool. It costs far less than [`Self::fit`].
    pub fn mismatches(&self, pod: &Applicant) -> usize {
        let needs = pod.member.needs();
        let of_term = |attempt: &Attempt| {
            self.offer.conflicts(&attempt.required).filter(|it| !it.wanted.is_contradiction()).count()
        };
        let untolerated = self
            .pool
            .spec
            .taints
            .iter()
            .filter(|taint| needs.lacks != Some(Lack::AllButItsPool) && !needs.tolerates(taint))
            .count();
        untolerated + pod.attempts.iter().map(of_term).min().unwrap_or(0)
    }

    /// Every pool's answer, the nearest first, and among those that fit the one that Karpenter would take.
    pub fn fits_of_all(pod: &Applicant<'a>, around: &Rc<Surroundings<'a>>) -> Vec<(Pool<'a>, Fit)> {
        let mut judged =
            Vec::from_iter(around.pools.iter().map(|pool| (*pool, Self::new(*pool, around).fit_after_relaxing(pod))));
        let in_vain = judged.iter().filter(|(pool, (fit, _))| pool.is_ready && *fit != Fit::Fits);
        let trapped_at = in_vain.map(|(_, (_, stage))| *stage).min().unwrap_or(usize::MAX);
        for (_, (fit, _)) in judged.iter_mut().filter(|(_, (fit, stage))| *fit == Fit::Fits && *stage > trapped_at) {
            *fit = Fit::CannotTell("whether Karpenter gets past an affinity term that contradicts itself".into());
        }
        judged.sort_by_key(|(pool, (fit, stage))| (fit.distance(), !pool.is_ready, *stage));
        judged.into_iter().map(|(pool, (fit, _))| (pool, fit)).collect()
    }

    /// Where a pod has several affinity terms, the answer is that of the nearest. Ask [`Ignored::of`] first.
    ///
    /// [`Ignored::of`]: crate::Ignored::of
    pub fn fit(&self, pod: &Applicant<'a>) -> Fit {
        self.fit_after_relaxing(pod).0
    }

    /// With how many of its terms and preferences the pod gives up first. Karpenter takes a pool that asks the fewest.
    /// A pool that does not fit has them all, unless Karpenter would stop early to launch a node that the pod never gets.
    fn fit_after_relaxing(&self, pod: &Applicant<'a>) -> (Fit, usize) {
        let (empty, moves) = (Opened::default(), Moves::default());
        let (mut kept, mut trap) = (Vec::new(), None);
        for (stage, attempt) in pod.attempts.iter().enumerate() {
            let (mut tally, _) = self.tally(pod, attempt, &empty, &moves);
            match &tally.objections[..] {
                [] if let Some((key, _)) = &trap => tally
                    .doubt(format!("whether Karpenter gets past the affinity term that contradicts itself on {key}")),
                [] if tally.doubt.is_none() => return (Fit::Fits, stage),
                // Karpenter takes such a term for one that asks for no label, so it may launch for it and never try the next.
                [Objection::Contradiction { key }] if self.offer.get(key).is_none() => {
                    trap.get_or_insert((key.clone(), stage));
                }
                _ => {}
            }
            kept.extend((tally.objections.is_empty() || !attempt.has_preferences).then_some(tally));
        }
        let untried = pod.untried.iter().map(|attempt| match self.tally(pod, attempt, &empty, &moves).0 {
            tally if tally.objections.is_empty() => {
                Tally { objections: vec![Objection::TermGivenUp], ..Tally::default() }
            }
            tally => tally,
        });
        let mut nearest = untried.chain(kept).min_by_key(Tally::distance).unwrap_or_default();
        let Some((key, stage)) = trap else { return (nearest.into(), pod.attempts.len()) };
        let contradiction = Objection::Contradiction { key };
        if !nearest.objections.is_empty() && !nearest.objections.contains(&contradiction) {
            nearest.objections.push(contradiction);
        }
        (nearest.into(), stage)
    }

    /// With all that would be demanded of the node once the pod is on it.
    pub(crate) fn tally(
        &self,
        pod: &Applicant<'a>,
        attempt: &Attempt<'a>,
        node: &Opened<'a>,
        moves: &Moves<'a>,
    ) -> (Tally, Constraints) {
        let (mut tally, mut demand, needs) = (Tally::default(), attempt.demand.clone(), pod.member.needs());
        let offer = if node.demand.is_empty() {
            Cow::Borrowed(&self.offer)
        } else {
            Cow::Owned(self.offer.clone().and(&node.demand))
        };
        if self.around.behaviour.sets_gpu_present
            && offer.get(labels::GPU_PRESENT).is_none()
            && demand.remove(labels::GPU_PRESENT)
        {
            tally.doubt(format!("which instance types get {}", labels::GPU_PRESENT));
        }
        tally.objections.extend(self.pool.is_static.then_some(Objection::Static));
        tally.objections.extend(conflicts(&offer, &demand));
        if needs.lacks == Some(Lack::AllButItsPool) {
            tally.doubt("what it needs, which is not in this snapshot");
            return (tally, demand);
        }
        let untolerated = self.pool.spec.taints.iter().filter(|taint| !pod.tolerance(attempt).passes(taint));
        let after_static = usize::from(self.pool.is_static);
        tally.objections.splice(after_static..after_static, untolerated.cloned().map(Objection::Taint));

        let own = demand.without_conflicts(&offer).and(&node.demand);
        let demand = self.with_volumes(pod, own.clone(), &mut tally);
        let daemons = self.daemons.iter().copied().filter(|_| self.around.behaviour.checks_daemons_host_ports);
        let on_the_node = daemons.chain(node.pods.iter().map(|member| member.needs()));
        let taken = needs.host_ports.iter().filter(|port| on_the_node.clone().any(|other| other.holds_host_port(port)));
        tally.objections.extend(taken.cloned().map(Objection::HostPort));
        let demand = bonds::Weighing { judge: self, pod, attempt, node, moves, own: &own }.narrow(demand, &mut tally);
        self.doubt_what_is_hidden(needs, &demand, &mut tally);
        self.size_up(pod, node, &demand, &mut tally);
        (tally, demand)
    }

    fn doubt_what_is_hidden(&self, needs: &PodNeeds, demand: &Constraints, tally: &mut Tally) {
        tally.doubt_if(needs.lacks == Some(Lack::PodAffinity), "where the pods are that its affinity names");
        tally.doubt_if(needs.has_resource_claims, "which nodes can serve its resource claims");
        // A pool's zone ids have become zones already.
        let of_pool =
            self.pool.spec.requirements.iter().map(|it| it.key.as_str()).filter(|key| *key != labels::ZONE_ID);
        let of_pod =
            demand.iter().map(|(key, _)| key).filter(|key| *key != labels::ZONE_ID || !self.pool.knows_zone_ids());
        if let Some(key) = of_pod.chain(of_pool).find(|key| labels::is_hidden(key)) {
            tally.doubt(format!("which values of {key} there are"));
        }
        let is_allowed = |kind: &&str| [&self.offer, demand].iter().all(|it| it.admits(labels::CAPACITY_TYPE, kind));
        let has_reservations = self.pool.class.is_some_and(|class| class.resolved.reservations.is_some());
        tally.doubt_if(
            has_reservations && !["on-demand", "spot"].iter().any(is_allowed),
            "whether a capacity reservation has room",
        );
    }

    fn with_volumes(&self, pod: &Applicant, mut demand: Constraints, tally: &mut Tally) -> Constraints {
        for (claim, terms) in &pod.volumes {
            let Some(terms) = terms else {
                tally.doubt(format!("where the volume of {claim} is"));
                continue;
            };
            let offer = self.offer.clone().and(&demand);
            match terms.iter().find(|term| offer.conflicts(term).next().is_none()) {
                Some(term) => demand = demand.and(term),
                None => tally.objections.extend(terms.first().and_then(|term| offer.conflicts(term).next()).map(
                    |Conflict { key, wanted, .. }| Objection::Volume {
                        claim: (*claim).into(),
                        key: key.into(),
                        wanted: wanted.to_string(),
                    },
                )),
            }
        }
        demand
    }
}

fn conflicts<'c>(offer: &'c Constraints, demand: &'c Constraints) -> impl Iterator<Item = Objection> {
    let of_label = |Conflict { key, wanted, offered }| Objection::Label {
        key: key.into(),
        wanted: wanted.to_string(),
        offered: offered.map(ToString::to_string),
    };
    let unmet = offer.conflicts(demand).filter(|conflict| !conflict.wanted.is_contradiction()).map(of_label);
    unmet.chain(demand.contradiction().map(|key| Objection::Contradiction { key: key.into() }))
}
