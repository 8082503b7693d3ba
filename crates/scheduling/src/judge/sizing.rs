//! Whether some instance type of the pool holds the pod, within the pool's limits.

use std::collections::BTreeSet;

use super::{Judge, Tally};
use crate::{
    InstanceType, Objection, PodNeeds, Resources, Shortfall,
    node_size::{COMMON, NodeSize, Sizer},
    requirement::Constraints,
    resources::{CPU, MEMORY, NODES, ONE, PODS},
};

/// Karpenter takes these from tables of its own.
const UNLISTED_RESOURCES: [&str; 2] = ["vpc.amazonaws.com/pod-eni", "vpc.amazonaws.com/PrivateIPv4Address"];

/// An instance type that the pool admits.
pub struct Candidate<'a> {
    pub(super) size: NodeSize<'a>,
    for_daemons: Resources,
    /// What is left of each of [`COMMON`]. Every pod is held against every candidate, so it is worked out once.
    free: [i64; 4],
}

/// An amount that a pod asks for, with the place of its resource in [`COMMON`].
struct Request<'r> {
    resource: &'r str,
    place: Option<usize>,
    asked: i64,
}

impl<'r> Request<'r> {
    fn of((resource, asked): (&'r str, i64)) -> Self {
        Self { resource, place: COMMON.iter().position(|common| *common == resource), asked }
    }
}

impl Candidate<'_> {
    fn free(&self, request: &Request) -> i64 {
        let of_device =
            || self.size.allocatable(request.resource).saturating_sub(self.for_daemons.get(request.resource));
        request.place.map_or_else(of_device, |place| self.free[place])
    }

    /// The resource of which it has the least share of what is asked, and that share.
    fn scarcest<'r>(&self, requests: &[Request<'r>]) -> (&'r str, f64) {
        let shares =
            requests.iter().map(|request| (request.resource, self.free(request) as f64 / request.asked as f64));
        shares.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or((PODS, 1.0))
    }

    fn holds(&self, requests: &[Request], more_memory: i64) -> bool {
        let extra = |request: &Request| if more_memory != 0 && request.resource == MEMORY { more_memory } else { 0 };
        requests.iter().all(|request| request.asked <= self.free(request).saturating_add(extra(request)))
    }
}

impl<'a> Judge<'a> {
    pub(super) fn candidates(&self) -> Option<&[Candidate<'a>]> {
        let catalogue = self.around.catalogue?;
        Some(self.candidates.get_or_init(|| {
            let sizer = Sizer::new(&self.pool.node, self.around.behaviour);
            let daemons: Vec<_> = self.daemons.iter().map(|daemon| (daemon, daemon.choices())).collect();
            let candidate = |instance_type| {
                let mut for_daemons = Resources::default();
                for (daemon, choices) in &daemons {
                    let is_selected = || choices.iter().any(|choice| self.meets(instance_type, choice));
                    if !self.around.behaviour.counts_daemons_by_type || is_selected() {
                        for_daemons.add(&daemon.requests);
                    }
                }
                let size = sizer.size(instance_type);
                let free = COMMON.map(|resource| size.allocatable(resource).saturating_sub(for_daemons.get(resource)));
                Candidate { size, for_daemons, free }
            };
            catalogue.iter().filter(|instance_type| self.meets(instance_type, &self.offer)).map(candidate).collect()
        }))
    }

    /// Those of the instance types that the pool admits. None without the catalogue.
    pub fn architectures(&self) -> Option<BTreeSet<String>> {
        let found =
            BTreeSet::from_iter(self.candidates()?.iter().map(|candidate| &candidate.size.instance_type.architecture));
        Some(found.into_iter().cloned().collect())
    }

    /// What it has against even the smallest pod, apart from its limits. None if it admits no type at all.
    pub fn objection_to_every_pod(&self) -> Option<Objection> {
        let is_known = self.around.daemons.is_some() && !self.pool.node.is_incomplete;
        let candidates = self.candidates().filter(|all| is_known && !all.is_empty())?;
        let smallest = Resources::smallest_pod();
        let requests = Vec::from_iter(smallest.iter().map(Request::of));
        let holding = Vec::from_iter(candidates.iter().filter(|candidate| candidate.holds(&requests, 0)));
        let mut tally = Tally::default();
        if holding.is_empty() {
            refuse_for_size(&smallest, &requests, candidates.iter(), &mut tally);
        }
        tally.objections.pop().or_else(|| self.unmet_min_values(holding.into_iter()).next())
    }

    fn unmet_min_values<'c>(
        &'c self,
        candidates: impl Iterator<Item = &'c Candidate<'a>> + Clone,
    ) -> impl Iterator<Item = Objection> {
        let counted = self.pool.requirements.iter().filter(|_| !self.around.behaviour.waives_min_values);
        counted.filter_map(move |requirement| {
            let wanted = requirement.min_values?;
            let values =
                candidates.clone().filter_map(|candidate| candidate.size.instance_type.label(&requirement.key));
            // A label with several values for one type, such as the zone, has none here and is not counted.
            let found = BTreeSet::from_iter(values).len();
            (1..wanted).contains(&found).then(|| Objection::MinValues { key: requirement.key.clone(), wanted, found })
        })
    }

    fn meets(&self, instance_type: &InstanceType, constraints: &Constraints) -> bool {
        constraints.iter().all(|(key, allowed)| instance_type.meets(key, allowed, self.pool))
    }

    /// `both` is what the pod's `demand` leaves of the pool's offer.
    pub(super) fn size_up(&self, pod: &PodNeeds, demand: &Constraints, both: &Constraints, tally: &mut Tally) {
        let is_known = |resource: &str| {
            COMMON.contains(&resource)
                || !(self.around.behaviour.has_overlays || UNLISTED_RESOURCES.contains(&resource))
        };
        let (requests, unknown): (Vec<_>, Vec<_>) =
            pod.requests.iter().filter(|(_, asked)| *asked > 0).partition(|(resource, _)| is_known(resource));
        let requests = Vec::from_iter(requests.into_iter().map(Request::of));
        if let Some((resource, _)) = unknown.first() {
            tally.doubt(true, &format!("which instance types have {resource}"));
        }
        tally.doubt(self.pool.node.is_incomplete, "what the kubelet's settings leave of a node");
        tally.doubt(self.around.daemons.is_none(), "what DaemonSets take of a node");
        let Some(candidates) = self.candidates() else {
            tally.doubt(true, "which instance types there are");
            return tally.objections.extend(self.limit_below(|resource| match resource {
                NODES => ONE,
                CPU | MEMORY => pod.requests.get(resource).max(1),
                _ => pod.requests.get(resource),
            }));
        };

        let narrowed: Vec<_> = both.iter().filter(|(key, _)| demand.get(key).is_some()).collect();
        let is_selected = |candidate: &&Candidate| {
            let instance_type = candidate.size.instance_type;
            narrowed.iter().all(|(key, allowed)| instance_type.meets(key, allowed, self.pool))
        };
        let selected = || candidates.iter().filter(is_selected);
        let holding = || selected().filter(|candidate| candidate.holds(&requests, 0));
        let limit_on = |candidate: &Candidate| self.limit_below(|resource| candidate.size.capacity(resource));
        let Some(first) = holding().next() else {
            return refuse_for_size(&pod.requests, &requests, selected(), tally);
        };
        let launchable = || holding().filter(|candidate| limit_on(candidate).is_none());
        if launchable().next().is_none() {
            return tally.objections.extend(limit_on(first));
        }
        tally.objections.extend(self.unmet_min_values(launchable()));
    }

    /// The first limit that leaves less than a node would take.
    fn limit_below(&self, taken: impl Fn(&str) -> i64) -> Option<Objection> {
        let counts = |(resource, _): &(&str, i64)| *resource != NODES || self.around.behaviour.stops_at_node_limit;
        let (resource, _) =
            self.pool.remaining().filter(counts).find(|(resource, remaining)| taken(resource) > *remaining)?;
        let (limit, used) = (self.pool.limits.get(resource), self.pool.usage.get(resource));
        Some(Objection::Limit { resource: resource.into(), limit, used })
    }
}

fn refuse_for_size<'c>(
    asked: &Resources,
    requests: &[Request],
    selected: impl Iterator<Item = &'c Candidate<'c>>,
    tally: &mut Tally,
) {
    let scored = selected.map(|candidate| (candidate, candidate.scarcest(requests)));
    match scored.max_by(|(_, (_, a)), (_, (_, b))| a.total_cmp(b)) {
        None => tally.objections.push(Objection::NoInstanceType),
        Some((nearest, _)) if nearest.holds(requests, nearest.size.guessed_memory()) => {
            tally.doubt(true, super::LEARNT_MEMORY);
        }
        Some((nearest, (resource, _))) => tally.objections.push(Objection::TooLarge(Shortfall {
            instance_type: nearest.size.instance_type.name.clone(),
            resource: resource.into(),
            requested: asked.get(resource),
            allocatable: nearest.size.allocatable(resource),
            for_daemons: nearest.for_daemons.get(resource),
        })),
    }
}
