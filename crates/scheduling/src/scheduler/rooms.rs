//! The room that is left on the nodes that exist.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    rc::Rc,
};

use karpenter_health_cluster::{
    CPU, Constraints, Fleet, MEMORY, ManagedNode, Member, Node, PodNeeds, Resources, Subject, Taint,
};

use crate::{
    Applicant, Surroundings,
    applicant::Attempt,
    fit::Tally,
    tolerance::Tolerance,
    topology::{Bond, Moves, Openings},
};

/// Karpenter expects these to go from a node that is still starting.
const PASSING_TAINTS: [&str; 4] = [
    "karpenter.sh/unregistered",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
];

#[derive(Clone)]
pub(super) struct Room<'a> {
    pub node: &'a Node,
    pub is_initialized: bool,
    waits_for_readiness_rules: bool,
    free: Resources,
    with_host_ports: Vec<&'a PodNeeds>,
    /// The driver and the `namespace/name` of each claim.
    volumes: BTreeSet<(&'a str, String)>,
}

/// Which taints a pod tolerates, and which labels it demands.
type Selection<'a> = (Tolerance<'a>, Constraints);

pub(super) struct Rooms<'a> {
    /// In the order in which Karpenter tries them.
    pub all: Vec<Room<'a>>,
    /// The free CPU and memory of each. Most nodes are full, so this is what a search mostly reads.
    pub cpu_and_memory: Vec<[i64; 2]>,
    selected: RefCell<HashMap<Selection<'a>, Rc<[usize]>>>,
}

impl<'a> Rooms<'a> {
    /// `pods` are by node.
    pub fn of(fleet: &'a Fleet, pods: &HashMap<&str, Vec<Member<'a>>>, around: &Surroundings<'a>) -> Self {
        let claims: HashMap<&str, ManagedNode> = fleet.managed().map(|managed| (managed.name(), managed)).collect();
        let daemons =
            Vec::from_iter(around.daemons.into_iter().flatten().map(|group| (&*group.needs, group.needs.choices())));
        let room = |node: &'a Node| {
            let claim = claims.get(node.name.as_str());
            let is_initialized = claim.is_none_or(|it| it.claim.initialized.is_some());
            let mut room = Room {
                node,
                is_initialized,
                waits_for_readiness_rules: around.behaviour.waits_for_readiness_rules,
                free: Resources::parse(&node.allocatable),
                with_host_ports: Vec::new(),
                volumes: BTreeSet::new(),
            };
            let mut yet_to_come = Resources::default();
            for (daemon, choices) in &daemons {
                if room.taints().all(|taint| daemon.has_toleration_of(taint)) && choices[0].hold_for(&node.labels) {
                    yet_to_come.add(&daemon.requests);
                }
            }
            for member in pods.get(node.name.as_str()).into_iter().flatten() {
                room.take(*member, &member.needs().requests, around);
                if matches!(member.group.workload, Subject::DaemonSet(_)) {
                    yet_to_come.subtract(&member.needs().requests);
                }
            }
            room.free.subtract(&yet_to_come.iter().filter(|(_, amount)| *amount > 0).collect());
            claim.map_or(node.deleted, |it| it.deleted()).is_none().then_some(room)
        };
        let mut all = Vec::from_iter(fleet.nodes.iter().filter_map(room));
        all.sort_by_key(|room| !room.is_initialized);
        let cpu_and_memory = all.iter().map(|room| [CPU, MEMORY].map(|resource| room.free.get(resource))).collect();
        Self { all, cpu_and_memory, selected: RefCell::default() }
    }

    /// The places of those whose taints and labels admit the pod.
    pub fn admitting(&self, pod: &Applicant<'a>, attempt: &Attempt) -> Rc<[usize]> {
        let tolerance = pod.tolerance(attempt);
        let admits = |room: &Room| {
            room.taints().all(|taint| tolerance.passes(taint)) && attempt.demand.hold_for(&room.node.labels)
        };
        let gather = || (0..self.all.len()).filter(|place| admits(&self.all[*place])).collect();
        self.selected.borrow_mut().entry((tolerance, attempt.demand.clone())).or_insert_with(gather).clone()
    }
}

fn volumes_of<'a>(member: Member<'a>, around: &Surroundings<'a>) -> impl Iterator<Item = (&'a str, String)> {
    let volumes = &around.cluster.volumes;
    member.claims().filter_map(|(_, key)| Some((volumes.peek(&key)?.driver.as_deref()?, key)))
}

impl<'a> Room<'a> {
    fn taints(&self) -> impl Iterator<Item = &'a Taint> {
        let passes = |key: &str| {
            PASSING_TAINTS.contains(&key) || (self.waits_for_readiness_rules && key.starts_with("readiness.k8s.io/"))
        };
        self.node.taints.iter().filter(move |taint| self.is_initialized || !passes(&taint.key))
    }

    pub fn take(&mut self, member: Member<'a>, requests: &Resources, around: &Surroundings<'a>) {
        self.free.subtract(requests);
        self.with_host_ports.extend(Some(member.needs()).filter(|needs| !needs.host_ports.is_empty()));
        self.volumes.extend(volumes_of(member, around));
    }

    /// Whether it has room for a pod that it admits. What is not known counts for the pod, and is noted.
    pub fn holds(
        &self,
        pod: &Applicant<'a>,
        attempt: &Attempt<'a>,
        moves: &Moves<'a>,
        around: &Surroundings<'a>,
        tally: &mut Tally,
    ) -> bool {
        let is_taken = |port: &String| self.with_host_ports.iter().any(|other| other.holds_host_port(port));
        let is_here =
            |terms: &Vec<Constraints>| terms.is_empty() || terms.iter().any(|term| term.hold_for(&self.node.labels));
        pod.requests.iter().all(|(resource, asked)| asked <= self.free.get(resource).max(0))
            && !pod.member.needs().host_ports.iter().any(is_taken)
            && pod.volumes.iter().flat_map(|(_, terms)| terms).all(is_here)
            && self.can_attach(pod, around, tally)
            && attempt.bonds.iter().all(|bond| {
                self.meets(bond, attempt, moves).unwrap_or_else(|| {
                    tally.doubt(crate::judge::unknown(bond));
                    true
                })
            })
    }

    fn can_attach(&self, pod: &Applicant<'a>, around: &Surroundings<'a>, tally: &mut Tally) -> bool {
        let added = BTreeSet::from_iter(volumes_of(pod.member, around));
        let all_limits = around.cluster.volume_limits.peek();
        tally.doubt_if(!added.is_empty() && all_limits.is_none(), "how many volumes each node can have");
        let mut limits =
            all_limits.filter(|_| !added.is_empty()).and_then(|all| all.get(&self.node.name)).into_iter().flatten();
        limits
            .all(|(driver, most)| self.volumes.union(&added).filter(|(own, _)| own == driver).count() <= *most as usize)
    }

    fn meets(&self, bond: &Bond<'a>, attempt: &Attempt, moves: &Moves<'a>) -> Option<bool> {
        let key = &bond.term().key;
        let Some(own) = self.node.label(key) else { return Some(false) };
        if bond.is_by_host() {
            return bond.admits_host(own, false, moves);
        }
        match bond.openings(attempt.required.get(key), &|domain| domain == own, moves) {
            Openings::Unknown => None,
            openings => Some(!matches!(openings, Openings::Closed(_))),
        }
    }
}
