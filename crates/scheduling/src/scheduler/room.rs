//! The room that is left on one node.

use std::collections::BTreeSet;

use karpenter_health_cluster::{CPU, Constraints, MEMORY, Member, Node, PODS, PodNeeds, Resources, Subject, Taint};

use crate::{
    Applicant, Hindrance, Surroundings,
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
    allocatable: [i64; 3],
    free: Resources,
    with_host_ports: Vec<&'a PodNeeds>,
    /// The driver and the `namespace/name` of each claim.
    volumes: BTreeSet<(&'a str, String)>,
}

/// A DaemonSet's next pod, and the first term of its node affinity.
pub(super) type Daemon<'a> = (&'a PodNeeds, Constraints);

/// The amounts by which most nodes are found to be full.
pub(super) fn outline(amounts: &Resources) -> [i64; 3] {
    [CPU, MEMORY, PODS].map(|resource| amounts.get(resource).max(0))
}

fn volumes_of<'a>(member: Member<'a>, around: &Surroundings<'a>) -> impl Iterator<Item = (&'a str, String)> {
    let volumes = &around.cluster.volumes;
    member.claims().filter_map(|(_, key)| Some((volumes.peek(&key)?.driver.as_deref()?, key)))
}

impl<'a> Room<'a> {
    pub fn of(
        node: &'a Node,
        is_initialized: bool,
        pods: &[Member<'a>],
        daemons: &[Daemon],
        around: &Surroundings<'a>,
    ) -> Self {
        let free = Resources::parse(&node.allocatable);
        let mut room = Self {
            node,
            is_initialized,
            waits_for_readiness_rules: around.behaviour.waits_for_readiness_rules,
            allocatable: outline(&free),
            free,
            with_host_ports: Vec::new(),
            volumes: BTreeSet::new(),
        };
        let mut yet_to_come = Resources::default();
        for (daemon, wanted) in daemons {
            if room.taints().all(|taint| daemon.has_toleration_of(taint)) && wanted.hold_for(&node.labels) {
                yet_to_come.add(&daemon.requests);
            }
        }
        for member in pods {
            room.take(*member, &member.needs().requests, around);
            if matches!(member.group.workload, Subject::DaemonSet(_)) {
                yet_to_come.subtract(&member.needs().requests);
            }
        }
        room.free.subtract(&yet_to_come.iter().filter(|(_, amount)| *amount > 0).collect());
        room
    }

    pub fn outline(&self) -> [i64; 3] {
        outline(&self.free)
    }

    /// What kube-scheduler's two scores of resources would add up to, with so much left free.
    pub fn appeal(&self, left: [i64; 3]) -> f64 {
        let [cpu, memory] = [0, 1].map(|at| left[at] as f64 / self.allocatable[at].max(1) as f64);
        let (emptiness, balance) = ((cpu + memory) / 2.0, 1.0 - (cpu - memory).abs() / 2.0);
        emptiness + balance
    }

    pub fn is_tolerated(&self, tolerance: Tolerance) -> bool {
        self.taints().all(|taint| tolerance.passes(taint))
    }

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

    /// What it has against a pod that its taints and labels admit. What is not known counts for the pod, and is noted.
    pub fn hindrance(
        &self,
        pod: &Applicant<'a>,
        attempt: &Attempt<'a>,
        moves: &Moves<'a>,
        around: &Surroundings<'a>,
        tally: &mut Tally,
    ) -> Option<Hindrance<'a>> {
        let is_taken = |port: &String| self.with_host_ports.iter().any(|other| other.holds_host_port(port));
        let is_here =
            |terms: &Vec<Constraints>| terms.is_empty() || terms.iter().any(|term| term.hold_for(&self.node.labels));
        let shortfalls = pod.requests.iter().filter(|(resource, asked)| *asked > self.free.get(resource).max(0));
        let shortfalls =
            shortfalls.map(|(resource, asked)| Hindrance::Room { resource, asked, free: self.free.get(resource) });
        if let Some(worst) = shortfalls.min_by_key(Hindrance::nearness) {
            return Some(worst);
        }
        if pod.member.needs().host_ports.iter().any(is_taken) {
            return Some(Hindrance::HostPort);
        }
        if !pod.volumes.iter().flat_map(|(_, terms)| terms).all(is_here) {
            return Some(Hindrance::VolumeElsewhere);
        }
        if !self.can_attach(pod, around, tally) {
            return Some(Hindrance::VolumeLimit);
        }
        let unmet = attempt.bonds.iter().find(|bond| {
            !self.meets(bond, attempt, moves).unwrap_or_else(|| {
                tally.doubt(crate::judge::unknown(bond));
                true
            })
        })?;
        Some(Hindrance::Term { term: unmet.term(), repeller: unmet.repeller })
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
