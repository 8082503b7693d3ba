//! Whose pods move when nodes are replaced, and what sets the pace.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use karpenter_disruption::{Budgets, Reason};
use karpenter_health_cluster::{Fact, Member, NodeClaim, NodePool, Pdb, Pods, SelectorIndex, Snapshot, text::list};

/// The pods of each node, and the PodDisruptionBudgets that guard them.
pub struct Tenancy<'a> {
    by_node: HashMap<&'a str, Vec<Member<'a>>>,
    pdbs: SelectorIndex<'a, &'a Pdb>,
}

/// The pods that leave some nodes.
#[derive(Default)]
pub struct Moving<'a> {
    pub workloads: BTreeSet<String>,
    /// Each that lets fewer pods go at a time than must, by name, with how many it lets go.
    pub pdbs: BTreeMap<&'a str, u32>,
    /// The workloads whose pods ask not to be disrupted.
    pinned: BTreeSet<String>,
    /// Every one of the nodes has a `terminationGracePeriod`.
    is_forced: bool,
}

impl<'a> Tenancy<'a> {
    /// None unless both were read.
    pub fn of(running: &'a Fact<Pods>, pdbs: &'a Fact<Vec<Pdb>>) -> Option<Self> {
        let by_node = running.peek()?.by_node();
        // Format 1 kept one pod of each workload, and not its node.
        let names_nodes = !by_node.is_empty() || running.items().next().is_none();
        (names_nodes && (by_node.is_empty() || pdbs.peek().is_some()))
            .then(|| Self { by_node, pdbs: Pdb::index(pdbs.items()) })
    }

    pub fn moving_from(&self, claims: &[&NodeClaim]) -> Moving<'a> {
        let is_forced = claims.iter().all(|claim| claim.termination_grace_period.is_some());
        let (mut moving, mut guarded) = (Moving { is_forced, ..Moving::default() }, BTreeMap::new());
        let tenants = claims.iter().filter_map(|claim| self.by_node.get(claim.node.as_deref()?)).flatten();
        for member in tenants.filter(|member| member.is_movable()) {
            let workload = member.subject().to_string();
            if member.group.guards.do_not_disrupt.as_deref() == Some("true") {
                moving.pinned.insert(workload.clone());
            }
            moving.workloads.insert(workload);
            let pdbs = self.pdbs.matching(&member.group.namespace, &member.group.labels);
            for pdb in &pdbs {
                // No pod can be evicted that two budgets select.
                let allowed = if pdbs.len() > 1 { 0 } else { pdb.disruptions_allowed };
                let pdb: &'a Pdb = pdb;
                let (least, pods) = guarded.entry(pdb.name.as_str()).or_insert((allowed, 0));
                (*least, *pods) = (allowed.min(*least), *pods + 1);
            }
        }
        let tight = guarded.into_iter().filter(|(_, (allowed, pods))| allowed < pods);
        moving.pdbs = tight.map(|(name, (allowed, _))| (name, allowed)).collect();
        moving
    }
}

/// `pool` is None if it is deleted, and `moving` if the pods were not read.
pub fn pace(snapshot: &Snapshot, pool: Option<&NodePool>, nodes: u32, moving: Option<&Moving>) -> String {
    let mut sentences = Vec::new();
    let Some(moving) = moving else {
        let unread = "Which pods move, and whether a PodDisruptionBudget holds them, was not read.";
        return format!("{} {unread}", by_budget(snapshot, pool, nodes, false));
    };
    let stopping = Vec::from_iter(moving.pdbs.iter().filter(|(_, allowed)| **allowed == 0).map(|(name, _)| name));
    let until = if moving.is_forced { "until their terminationGracePeriod ends" } else { "for as long as that lasts" };
    if !stopping.is_empty() {
        sentences.push(format!(
            "PodDisruptionBudget {} lets no pod go now, which holds those pods' nodes {until}.",
            list(&stopping, 3)
        ));
    }
    if !moving.pinned.is_empty() {
        sentences.push(format!(
            "The pods of {} ask not to be disrupted, which holds their nodes {until}.",
            list(&moving.pinned, 3)
        ));
    }
    let slowing = moving.pdbs.iter().filter(|(_, allowed)| **allowed > 0);
    if let Some((name, allowed)) = slowing.min_by_key(|(_, allowed)| **allowed) {
        sentences.push(format!("PodDisruptionBudget {name} lets {allowed} of its pods go at a time."));
    }
    let by_budget = by_budget(snapshot, pool, nodes, !sentences.is_empty());
    sentences.insert(if pool.is_none() { 0 } else { sentences.len() }, by_budget);
    sentences.join(" ")
}

fn by_budget(snapshot: &Snapshot, pool: Option<&NodePool>, drifting: u32, is_held: bool) -> String {
    let Some(pool) = pool else { return "They all go at once, whatever the budgets say.".into() };
    let headcount = snapshot.kubernetes.fleet.peek().and_then(|fleet| fleet.headcounts.get(&pool.name));
    let (policy, now) = (&pool.disruption, snapshot.taken_at);
    if policy.invalid_budget(now).is_some() {
        return "None goes, as one of its budgets is invalid.".into();
    }
    match policy.tightest(Reason::Drifted, headcount.map_or(0, |count| count.nodes).max(drifting), now) {
        Some((budget, 0)) => format!("None goes for as long as the budget ({budget}) applies."),
        Some((budget, allowed)) if allowed < drifting => {
            let waves = drifting.div_ceil(allowed);
            format!("The budget ({budget}) lets {allowed} go at a time, which makes about {waves} waves.")
        }
        _ if is_held => "The pool's own budgets hold none back.".into(),
        Some((budget, _)) => format!("The budget ({budget}) lets them all go at once."),
        None => "No budget applies now, so they may all go at once.".into(),
    }
}
