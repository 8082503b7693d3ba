//! Whether some instance type of the pool holds the pod, within the pool's limits.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    rc::Rc,
};

use karpenter_health_cluster::{CPU, Constraints, InstanceType, MEMORY, NODES, Node, ONE, PODS, Resources, labels};

use super::{Judge, Opened};
use crate::{
    Applicant, Objection, Shortfall,
    fit::{LEARNT_MEMORY, Tally},
    node_size::{COMMON, NodeSize, Sizer},
};

/// Karpenter takes these from tables of its own.
const UNLISTED_RESOURCES: [&str; 2] = ["vpc.amazonaws.com/pod-eni", "vpc.amazonaws.com/PrivateIPv4Address"];

/// An instance type that the pool admits.
pub struct Candidate<'a> {
    size: NodeSize<'a>,
    for_daemons: Rc<Resources>,
    /// What is left of each of [`COMMON`]. Every pod is held against every candidate, so it is worked out once.
    free: [i64; 4],
}

/// Some of a pool's candidates, by their places.
#[derive(Default)]
struct Shelf {
    all: Vec<usize>,
    /// Those that no other beats in every one of [`COMMON`]. If none of these holds a pod, none at all does.
    best: Vec<usize>,
}

/// The candidates that meet one demand, and those of them that the pool's limits allow.
pub struct Shelves {
    selected: Shelf,
    launchable: Shelf,
}

impl Shelf {
    fn of(all: Vec<usize>, candidates: &[Candidate]) -> Self {
        let (mut by_size, mut best) = (all.clone(), Vec::<usize>::new());
        by_size.sort_by_key(|place| Reverse((candidates[*place].free, *place)));
        for place in by_size {
            let beats = |other: &usize| {
                candidates[*other].free.iter().zip(candidates[place].free).all(|(its, own)| *its >= own)
            };
            best.extend((!best.iter().any(beats)).then_some(place));
        }
        best.sort_unstable();
        Self { all, best }
    }

    fn worth_trying(&self, requests: &[Request]) -> &[usize] {
        if requests.iter().all(|request| request.place.is_some()) { &self.best } else { &self.all }
    }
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
    fn candidates(&self) -> Option<&[Candidate<'a>]> {
        let (catalogue, behaviour) = (self.around.catalogue?, &self.around.behaviour);
        Some(self.candidates.get_or_init(|| {
            let sizer = Sizer::new(self.pool.settings(), behaviour);
            let by_type = |choices: &[Constraints]| {
                behaviour.counts_daemons_by_type && !choices.iter().any(|it| about_types(it).is_empty())
            };
            let daemons = Vec::from_iter(
                self.daemons.iter().map(|daemon| (daemon, Some(daemon.choices()).filter(|it| by_type(it)))),
            );
            let mut sums = HashMap::<Vec<bool>, Rc<Resources>>::new();
            let candidate = |instance_type: &'a InstanceType| {
                let runs = |choices: &Option<Vec<Constraints>>| {
                    choices.as_ref().is_none_or(|all| all.iter().any(|it| self.meets(instance_type, it)))
                };
                let for_daemons = sums
                    .entry(daemons.iter().map(|(_, choices)| runs(choices)).collect())
                    .or_insert_with_key(|running| {
                        let mut sum = Resources::default();
                        daemons
                            .iter()
                            .zip(running)
                            .filter(|(_, runs)| **runs)
                            .for_each(|((daemon, _), _)| sum.add(&daemon.requests));
                        Rc::new(sum)
                    });
                let size = sizer
                    .size(instance_type)
                    .having_learnt(self.learnt_memory.get(instance_type.name.as_str()).copied());
                let free = COMMON.map(|resource| size.allocatable(resource).saturating_sub(for_daemons.get(resource)));
                Candidate { size, for_daemons: for_daemons.clone(), free }
            };
            let (offer, suits) =
                (about_types(&self.offer), |it| !behaviour.narrows_types_by_class || self.pool.suits_its_class(it));
            catalogue.iter().filter(|it| self.meets(it, &offer) && suits(it)).map(candidate).collect()
        }))
    }

    /// What a node of this type offers to pods and DaemonSets, in thousandths. None for a type that the pool lacks.
    pub fn allocatable(&self, instance_type: &str, resource: &str) -> Option<i64> {
        let mut sizes = self.candidates()?.iter().map(|candidate| &candidate.size);
        Some(sizes.find(|size| size.instance_type.name == instance_type)?.allocatable(resource))
    }

    /// Those of the instance types that the pool admits. None without the catalogue.
    pub fn architectures(&self) -> Option<BTreeSet<String>> {
        let found =
            BTreeSet::from_iter(self.candidates()?.iter().map(|candidate| &candidate.size.instance_type.architecture));
        Some(found.into_iter().cloned().collect())
    }

    /// The node that one of its types would be. None for a type that the pool lacks.
    pub(crate) fn node_of_type(&self, instance_type: &InstanceType) -> Option<Node> {
        let size = &self.candidates()?.iter().find(|it| std::ptr::eq(it.size.instance_type, instance_type))?.size;
        let resources = COMMON.into_iter().chain(instance_type.devices.iter().map(|(device, _)| device));
        let amount =
            |resource: &str| (resource.to_owned(), (size.allocatable(resource) as f64 / ONE as f64).to_string());
        Some(Node {
            pool: Some(self.pool.spec.name.clone()),
            taints: self.pool.spec.taints.clone(),
            allocatable: resources.map(amount).collect(),
            labels: labels::of_types()
                .filter_map(|key| Some((key.clone(), instance_type.label(&key)?.into_owned())))
                .collect(),
            ..Node::default()
        })
    }

    /// What it has against even the smallest pod, apart from its limits. None if it admits no type at all.
    pub fn objection_to_every_pod(&self) -> Option<Objection> {
        let is_known = self.around.daemons.is_some() && !self.is_incomplete();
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

    fn unmet_min_values<'c, 't: 'c>(
        &'c self,
        candidates: impl Iterator<Item = &'c Candidate<'t>> + Clone,
    ) -> impl Iterator<Item = Objection> {
        let counted = self
            .pool
            .spec
            .requirements
            .iter()
            .filter(|it| !self.waives_min_values && self.stated.get(labels::stable(&it.key)).is_some());
        counted.filter_map(move |requirement| {
            let wanted = requirement.min_values?;
            let values =
                candidates.clone().filter_map(|candidate| candidate.size.instance_type.label(&requirement.key));
            // A label with several values for one type, such as the zone, has none here and is not counted.
            let mut found = BTreeSet::new();
            for value in values {
                if found.insert(value) && found.len() >= wanted {
                    return None;
                }
            }
            let found = found.len();
            (1..wanted).contains(&found).then(|| Objection::MinValues { key: requirement.key.clone(), wanted, found })
        })
    }

    fn meets(&self, instance_type: &InstanceType, constraints: &Constraints) -> bool {
        constraints.iter().all(|(key, allowed)| instance_type.meets(key, allowed))
            && self.pool.has_offering(instance_type, constraints)
    }

    fn is_incomplete(&self) -> bool {
        self.pool.settings().is_incomplete || self.pool.spec.configures_kubelet
    }

    fn shelves(&self, demand: &Constraints, candidates: &[Candidate<'a>]) -> Rc<Shelves> {
        let gather = |demand: &Constraints| {
            let both = about_types(&self.offer).and(demand);
            let mut selected = Vec::from_iter(0..candidates.len());
            selected.retain(|place| demand.is_empty() || self.meets(candidates[*place].size.instance_type, &both));
            let is_allowed =
                |place: &usize| self.limit_below(&self.usage, |it| candidates[*place].size.capacity(it)).is_none();
            let launchable = Shelf::of(selected.iter().copied().filter(is_allowed).collect(), candidates);
            Rc::new(Shelves { selected: Shelf::of(selected, candidates), launchable })
        };
        self.shelves.borrow_mut().entry(about_types(demand)).or_insert_with_key(gather).clone()
    }

    /// The amounts that the node must have room for, and a resource of which only Karpenter knows.
    fn requests<'r>(&self, asked: &'r Resources) -> (Vec<Request<'r>>, Option<&'r str>) {
        let is_known = |resource: &str| {
            COMMON.contains(&resource)
                || !(self.around.behaviour.has_overlays || UNLISTED_RESOURCES.contains(&resource))
        };
        let wanted = || asked.iter().filter(|(_, asked)| *asked > 0);
        let known = wanted().filter(|(resource, _)| is_known(resource)).map(Request::of).collect();
        (known, wanted().map(|(resource, _)| resource).find(|resource| !is_known(resource)))
    }

    pub(super) fn size_up(&self, pod: &Applicant, node: &Opened, demand: &Constraints, tally: &mut Tally) {
        let mut asked = Cow::Borrowed(pod.requests);
        if !node.pods.is_empty() {
            asked.to_mut().add(&node.requests);
        }
        let (requests, unknown) = self.requests(&asked);
        unknown.into_iter().for_each(|resource| tally.doubt(format!("which instance types have {resource}")));
        tally.doubt_if(self.is_incomplete(), "what the kubelet's settings leave of a node");
        tally.doubt_if(self.around.daemons.is_none(), "what DaemonSets take of a node");
        let Some(candidates) = self.candidates() else {
            tally.doubt("which instance types there are");
            return tally.objections.extend(self.limit_below(&self.usage, |resource| match resource {
                NODES => ONE,
                CPU | MEMORY => asked.get(resource).max(1),
                _ => asked.get(resource),
            }));
        };
        let (shelves, at) = (self.shelves(demand, candidates), |place: &usize| &candidates[*place]);
        let holds = |candidate: &&Candidate| candidate.holds(&requests, 0);
        let selected = shelves.selected.worth_trying(&requests).iter().map(at);
        if !selected.clone().any(|it| holds(&it)) {
            return refuse_for_size(&asked, &requests, selected, tally);
        }
        let is_left = |place: &&usize| node.types.as_ref().is_none_or(|types| types.binary_search(place).is_ok());
        let shelf = if node.types.is_some() { &shelves.selected } else { &shelves.launchable };
        let launchable = shelf.all.iter().filter(|place| holds(&at(place))).filter(is_left).map(at);
        let is_any_best = shelf.worth_trying(&requests).iter().filter(is_left).any(|place| holds(&at(place)));
        if !is_any_best && (node.types.is_none() || launchable.clone().next().is_none()) {
            let first = shelves.selected.all.iter().map(at).find(holds);
            let limit = first.and_then(|first| self.limit_below(&self.usage, |resource| first.size.capacity(resource)));
            return tally.objections.push(limit.unwrap_or(Objection::NoInstanceType));
        }

        // A cluster placement group takes no burstable type, and the group's strategy is not read.
        let may_not_cluster =
            |it: &Candidate| it.size.instance_type.label("category").is_some_and(|it| it == "t" || it == "mac");
        let is_grouped = self.pool.class.is_some_and(|class| class.uses_placement_group);
        tally.doubt_if(
            is_grouped && launchable.clone().all(may_not_cluster),
            "whether its placement group takes these types",
        );
        tally.objections.extend(self.unmet_min_values(launchable));
    }

    /// The places of the types that a node may be while the pool uses this much more. None without the catalogue.
    pub(crate) fn types_within_limits(&self, more: &Resources) -> Option<Vec<usize>> {
        let mut usage = self.usage.clone();
        usage.add(more);
        let is_allowed = |it: &Candidate| self.limit_below(&usage, |resource| it.size.capacity(resource)).is_none();
        Some(self.candidates()?.iter().enumerate().filter(|(_, it)| is_allowed(it)).map(|(place, _)| place).collect())
    }

    /// Leaves the node only the types that meet its demand and hold its pods.
    pub(crate) fn narrow_types(&self, node: &mut Opened) {
        let Some((candidates, types)) = self.candidates().zip(node.types.as_mut()) else { return };
        let (shelves, (requests, _)) = (self.shelves(&node.demand, candidates), self.requests(&node.requests));
        types.retain(|place| {
            candidates[*place].holds(&requests, 0) && shelves.selected.all.binary_search(place).is_ok()
        });
    }

    pub(crate) fn sizes_of(&self, node: &Opened) -> impl Iterator<Item = &NodeSize<'a>> {
        let candidates = self.candidates().unwrap_or_default();
        node.types.iter().flatten().map(|place| &candidates[*place].size)
    }

    /// What a node takes of each limited resource, given its capacity.
    pub(crate) fn share_of_limits(&self, capacity: impl Fn(&str) -> i64) -> Resources {
        self.limits.iter().map(|(resource, _)| (resource, capacity(resource))).collect()
    }

    /// The capacity of a node of the pool, which is 0 if its type is not known.
    pub(crate) fn capacity_of(&self, node: &Node, resource: &str) -> i64 {
        let name = node.label(labels::INSTANCE_TYPE);
        let instance_type = self.around.catalogue.into_iter().flatten().find(|it| Some(it.name.as_str()) == name);
        instance_type
            .map_or(0, |it| Sizer::new(self.pool.settings(), &self.around.behaviour).size(it).capacity(resource))
    }

    /// The first limit that leaves less than a node would take.
    fn limit_below(&self, usage: &Resources, taken: impl Fn(&str) -> i64) -> Option<Objection> {
        let counts = |(resource, _): &(&str, i64)| *resource != NODES || self.around.behaviour.stops_at_node_limit;
        let is_passed = |(resource, limit): &(&str, i64)| taken(resource) > limit.saturating_sub(usage.get(resource));
        let (resource, limit) = self.limits.iter().filter(counts).find(is_passed)?;
        Some(Objection::Limit { resource: resource.into(), limit, used: usage.get(resource) })
    }
}

/// The constraints by which one instance type can differ from another.
fn about_types(all: &Constraints) -> Constraints {
    let mut some = Constraints::default();
    let is_about =
        |key| InstanceType::describes(key) || [labels::ZONE, labels::ZONE_ID, labels::CAPACITY_TYPE].contains(&key);
    all.iter().filter(|(key, _)| is_about(key)).for_each(|(key, allowed)| some.narrow(key, allowed));
    some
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
            tally.doubt(LEARNT_MEMORY);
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
