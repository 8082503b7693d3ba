//! The nodes that Karpenter manages: counted for their budgets, and examined if they are in trouble or asked about.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures::future::join_all;
use jiff::Timestamp;
use karpenter_disruption::{Attachment, Headcount, ManagedNode, NodeState, Pdb};
use karpenter_health_cluster::{Condition, Fact, Fleet, Labels, STUCK_TIME, Trouble, condition, time::within};
use kube::api::ListParams;
use serde::Deserialize;
use tokio::time::Instant;

use super::{
    Focus,
    api::{Api, Collection},
    claims::others_than_karpenters,
    quote, tenants,
};

/// Lost nodes that are looked up by name.
const MAX_CONFIRMED: usize = 20;
const MAX_EXAMINED: usize = 200;
const EXAMPLES: usize = 3;
/// Checks can come every two seconds, so a list is used again for this long for each node that it holds.
const REUSE_PER_NODE: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Read {
    pub fleet: Fact<Fleet>,
    pub pdbs: Fact<Vec<Pdb>>,
    pub attachments: Fact<Vec<Attachment>>,
}

/// Only what is needed of a Node, as most of one is the list of its images.
#[derive(Deserialize)]
struct Node {
    metadata: Metadata,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Metadata {
    name: String,
    annotations: Labels,
    finalizers: Vec<String>,
    deletion_timestamp: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

struct Described {
    state: NodeState,
    deleted: Option<Timestamp>,
    other_finalizers: Vec<String>,
}

type Nodes = HashMap<String, Described>;

#[derive(Default)]
pub struct NodeMemory(Mutex<Option<(Instant, Arc<Nodes>)>>);

fn describe(Node { metadata, status }: Node) -> (String, Described) {
    let unready = condition(&status.conditions, "Ready").filter(|ready| !ready.is_true());
    let has = |annotation: &str| metadata.annotations.get(annotation).is_some_and(|value| value == "true");
    let state = NodeState {
        unready: unready.map(|ready| (ready.last_transition_time, quote(Some(&ready.message)))),
        do_not_disrupt: has("karpenter.sh/do-not-disrupt"),
        do_not_consolidate: has("karpenter.sh/do-not-consolidate"),
    };
    let other_finalizers = others_than_karpenters(&metadata.finalizers).collect();
    (metadata.name, Described { state, deleted: metadata.deletion_timestamp, other_finalizers })
}

fn join(node: &mut ManagedNode, described: &Described) {
    node.state = Some(described.state.clone());
    node.deleted = node.deleted.or(described.deleted);
    node.other_finalizers.extend(described.other_finalizers.iter().cloned());
}

async fn list_nodes(api: &Api<'_>, selector: &str) -> Fact<Arc<Nodes>> {
    let (mut nodes, params) = (Nodes::new(), ListParams::default().labels(selector));
    let scanned =
        api.scan_cache(&Collection::new("v1", "nodes", None), params, |node| nodes.extend([describe(node)])).await;
    scanned.map(|()| Arc::new(nodes))
}

impl NodeMemory {
    async fn list(&self, api: &Api<'_>) -> Fact<Arc<Nodes>> {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let recent = known().take().filter(|(at, nodes)| at.elapsed() < REUSE_PER_NODE * nodes.len() as u32);
        let (at, nodes) = match recent {
            Some((at, nodes)) => (at, Fact::Present(nodes)),
            None => (Instant::now(), list_nodes(api, "karpenter.sh/nodepool").await),
        };
        *known() = nodes.peek().map(|nodes| (at, nodes.clone()));
        nodes
    }
}

pub async fn read(api: &Api<'_>, mut managed: Vec<ManagedNode>, focus: &Focus, memory: &NodeMemory) -> Read {
    let is_asked = |node: &ManagedNode| matches!(focus, Focus::Node(name) if node.claim == *name || node.name.as_ref() == Some(name));
    let asked_pool = managed.iter().find(|node| is_asked(node)).map(|node| node.pool.clone());
    managed.retain(|node| asked_pool.as_ref().is_none_or(|pool| node.pool == *pool));
    let listed = match (focus, &asked_pool) {
        (_, Some(pool)) => list_nodes(api, &format!("karpenter.sh/nodepool={pool}")).await,
        (Focus::Trouble, _) if managed.is_empty() => Fact::Present(Arc::default()),
        (Focus::Trouble, _) => memory.list(api).await,
        _ => list_nodes(api, "").await,
    };
    let Fact::Present(nodes) = listed else { return Read { fleet: listed.dependent(), ..Read::default() } };
    for node in &mut managed {
        if let Some(described) = node.name.as_ref().and_then(|name| nodes.get(name)) {
            join(node, described);
        }
    }
    let now = Timestamp::now();
    if let Some(unread) = confirm_lost_nodes(api, &mut managed, now).await {
        return Read { fleet: unread, ..Read::default() };
    }
    let mut fleet = Fleet { headcounts: headcounts(&managed, now), ..Fleet::default() };
    if *focus != Focus::Trouble && asked_pool.is_none() {
        let claimed: std::collections::HashSet<&String> =
            managed.iter().filter_map(|node| node.name.as_ref()).collect();
        fleet.unmanaged = nodes.keys().filter(|name| !claimed.contains(name)).cloned().collect();
        fleet.unmanaged.sort();
    }
    match focus {
        Focus::Trouble => keep_troubled(api, &mut fleet, managed, now),
        // Without the node that was asked for, the others serve only to suggest a name.
        Focus::Node(_) if asked_pool.is_none() => {
            return Read { fleet: Fact::Present(Fleet { nodes: managed, ..fleet }), ..Read::default() };
        }
        Focus::Node(_) => fleet.nodes = managed.into_iter().filter(is_asked).collect(),
        _ => fleet.nodes = managed,
    }
    let is_held = |node: &&mut ManagedNode| {
        *focus != Focus::Trouble || matches!(Trouble::of(node, now), Some(Trouble::LongDeleting | Trouble::LongDrifted))
    };
    let (examined, pdbs, attachments) = tenants::examine(api, fleet.nodes.iter_mut().filter(is_held).collect()).await;
    Read { fleet: examined.map(|()| fleet), pdbs, attachments }
}

/// A Node that has only lost its pool's label is missing from the list too. This returns a read that failed.
async fn confirm_lost_nodes(api: &Api<'_>, managed: &mut [ManagedNode], now: Timestamp) -> Option<Fact<Fleet>> {
    let all = Collection::new("v1", "nodes", None);
    let mut lost = Vec::from_iter(managed.iter_mut().filter(|node| Trouble::of(node, now) == Some(Trouble::LostNode)));
    lost.truncate(MAX_CONFIRMED);
    let names = Vec::from_iter(lost.iter().map(|node| node.name.clone().unwrap_or_default()));
    let reads = join_all(names.iter().map(|name| api.get::<Node>(&all, name))).await;
    for (node, read) in lost.into_iter().zip(reads) {
        match read {
            Fact::Present(found) => join(node, &describe(found).1),
            Fact::Unreadable(gap) => return Some(Fact::Unreadable(gap)),
            _ => {}
        }
    }
    None
}

fn headcounts(managed: &[ManagedNode], now: Timestamp) -> BTreeMap<String, Headcount> {
    let disrupted_since =
        |node: &ManagedNode| node.deleted.or(node.state.as_ref()?.unready.as_ref().map(|(since, _)| *since));
    let is_counted =
        |node: &&ManagedNode| node.initialized.is_some() && node.state.is_some() && !node.is_instance_terminating;
    let mut counted = Vec::from_iter(managed.iter().filter(is_counted));
    counted.sort_by_key(|node| disrupted_since(node));
    let mut pools = BTreeMap::<String, Headcount>::new();
    for node in counted {
        let pool = pools.entry(node.pool.clone()).or_default();
        pool.nodes += 1;
        let Some(since) = disrupted_since(node) else { continue };
        pool.disrupted += 1;
        pool.stuck += u32::from(!within(since, now, STUCK_TIME));
        pool.examples.extend(node.name.clone().filter(|_| pool.examples.len() < EXAMPLES));
    }
    pools
}

/// Each pool's oldest node in each kind of trouble goes first, then its next, so that no pool crowds out another.
fn keep_troubled(api: &Api<'_>, fleet: &mut Fleet, mut managed: Vec<ManagedNode>, now: Timestamp) {
    managed.sort_by_key(|node| node.created);
    let with_rank = |node: ManagedNode| {
        let trouble = Trouble::of(&node, now)?;
        let count = fleet.troubled.entry(node.pool.clone()).or_default().entry(trouble).or_default();
        *count += 1;
        Some((*count, node))
    };
    let mut kept = Vec::from_iter(managed.into_iter().filter_map(with_rank));
    kept.sort_by_key(|(rank, _)| *rank);
    // Each drifted node has blockers of its own. For the other kinds of trouble one node stands for the rest.
    let says_more =
        |(rank, node): &(u32, ManagedNode)| *rank == 1 || Trouble::of(node, now) == Some(Trouble::LongDrifted);
    if kept.iter().skip(MAX_EXAMINED).any(says_more) {
        api.reach_limit(MAX_EXAMINED, "of the nodes that do not leave");
    }
    fleet.nodes = kept.into_iter().take(MAX_EXAMINED).map(|(_, node)| node).collect();
}

#[test]
fn a_budget_counts_initialized_nodes_and_those_that_use_it_up() {
    use karpenter_health_fixture::*;
    let node = healthy().managed_node().clone();
    let unready = Some(NodeState { unready: Some((ago(1), String::new())), ..NodeState::default() });
    let managed = [
        ManagedNode { state: unready, name: Some("unready".into()), ..node.clone() },
        ManagedNode { deleted: Some(ago(90)), name: Some("stuck".into()), ..node.clone() },
        ManagedNode { deleted: Some(ago(90)), is_instance_terminating: true, ..node.clone() },
        ManagedNode { initialized: None, ..node.clone() },
        node,
    ];
    let counted = Headcount { nodes: 3, disrupted: 2, stuck: 1, examples: vec!["stuck".into(), "unready".into()] };
    assert_eq!(headcounts(&managed, ago(0))["default"], counted);
}
