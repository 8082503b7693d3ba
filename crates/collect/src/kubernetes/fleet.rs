//! The nodes that Karpenter manages: counted for their budgets, and kept if they are in trouble or asked about.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use jiff::Timestamp;
use karpenter_health_cluster::{
    Fact, Fleet, Headcount, Kubernetes, ManagedNode, Node, NodeClaim, Question, STUCK_TIME, Trouble, labels,
    time::within,
};
use karpenter_health_objects::node;
use kube::api::ListParams;
use tokio::time::Instant;

use super::{
    api::{Api, Collection},
    remarks,
};

const EXAMPLES: usize = 3;
/// Checks can come every two seconds, so a list is used again for this long for each node that it holds.
const REUSE_PER_NODE: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct NodeMemory(Mutex<Option<(Instant, Vec<Node>)>>);

async fn list_nodes(api: &Api<'_>, keep: impl Fn(Node) -> Node) -> Fact<Vec<Node>> {
    let (all, mut nodes) = (Collection::new("v1", "nodes", None), Vec::new());
    let scanned = api.scan_cache(&all, ListParams::default(), |listed| nodes.push(keep(node::describe(listed)))).await;
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    nodes.shrink_to_fit();
    scanned.map(|()| nodes)
}

/// Only what tells whether it is in trouble.
fn slimmed(Node { name, deleted, ready, do_not_disrupt, do_not_consolidate, other_finalizers, .. }: Node) -> Node {
    Node {
        name,
        deleted,
        ready: ready.filter(|it| !it.is_true()),
        do_not_disrupt,
        do_not_consolidate,
        other_finalizers,
        ..Node::default()
    }
}

pub async fn read(api: &Api<'_>, claims: Vec<NodeClaim>, question: &Question, memory: &NodeMemory) -> Fact<Fleet> {
    let (is_whole, now) = (question.is_about_the_fleet(), Timestamp::now());
    let known = || memory.0.lock().unwrap_or_else(PoisonError::into_inner);
    let recent = known().take().filter(|(at, nodes)| !is_whole && at.elapsed() < REUSE_PER_NODE * nodes.len() as u32);
    let (mut listed_at, nodes) = recent.unwrap_or((Instant::now(), Vec::new()));
    let mut fleet = Fleet { claims, nodes, has_every_claim: is_whole, has_every_node: is_whole, ..Fleet::default() };
    // A Node that an earlier list lacks may only be new.
    let seems_lost = fleet.managed().any(|node| node.trouble(now) == Some(Trouble::LostNode));
    if is_whole || seems_lost || (fleet.nodes.is_empty() && !fleet.claims.is_empty()) {
        (listed_at, fleet.nodes) = (Instant::now(), Vec::new());
        match list_nodes(api, if is_whole { |node| node } else { slimmed }).await {
            Fact::Present(nodes) => fleet.nodes = nodes,
            unread => return unread.dependent(),
        }
    }
    fleet.headcounts = headcounts(&fleet, now);
    if !is_whole {
        let troubled = Vec::from_iter(fleet.managed().filter(|node| node.trouble(now).is_some()));
        let mut nodes = Vec::from_iter(troubled.iter().filter_map(|it| it.node.cloned()));
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        fleet.claims = troubled.into_iter().map(|it| it.claim.clone()).collect();
        *known() = Some((listed_at, std::mem::replace(&mut fleet.nodes, nodes)));
    }
    let is_examined = Vec::from_iter(fleet.managed().map(|node| is_whole || node.is_held(now)));
    remarks::add_to(
        api,
        fleet.claims.iter_mut().zip(is_examined).filter_map(|(claim, is)| is.then_some(claim)).collect(),
    )
    .await;
    Fact::Present(fleet)
}

/// A verdict needs the nodes only to count the pods in each domain, so it keeps only the labels that decide that.
pub async fn with_every_node(api: &Api<'_>, cluster: &Kubernetes, question: &Question) -> Fact<Fleet> {
    let mut keys = HashSet::new();
    for needs in cluster.pending_pods.items().chain(cluster.repellers.items()).map(|group| &group.needs) {
        keys.extend(needs.topology.iter().map(|term| term.key.as_str()));
        keys.extend(needs.selector.iter().chain(needs.terms.iter().flatten()).map(|it| labels::stable(&it.key)));
    }
    let keep = |mut node: Node| {
        if *question != Question::Verdict {
            return node;
        }
        node.labels.retain(|key, _| keys.contains(key.as_str()));
        Node { labels: std::mem::take(&mut node.labels), taints: std::mem::take(&mut node.taints), ..slimmed(node) }
    };
    list_nodes(api, keep).await.map(|nodes| Fleet {
        nodes,
        has_every_node: true,
        ..cluster.fleet.peek().cloned().unwrap_or_default()
    })
}

fn headcounts(fleet: &Fleet, now: Timestamp) -> BTreeMap<String, Headcount> {
    let disrupted_since = |node: ManagedNode| node.deleted().or(node.unready().map(|ready| ready.last_transition_time));
    let is_counted =
        |it: &ManagedNode| it.claim.initialized.is_some() && it.node.is_some() && !it.claim.is_instance_terminating;
    let mut counted = Vec::from_iter(fleet.managed().filter(is_counted));
    counted.sort_by_key(|node| disrupted_since(*node));
    let mut pools = BTreeMap::<String, Headcount>::new();
    for node in counted {
        let pool = pools.entry(node.claim.pool.clone()).or_default();
        pool.nodes += 1;
        let Some(since) = disrupted_since(node) else { continue };
        pool.disrupted += 1;
        pool.stuck += u32::from(!within(since, now, STUCK_TIME));
        pool.examples.extend((pool.examples.len() < EXAMPLES).then(|| node.name().into()));
    }
    pools
}

#[test]
fn a_budget_counts_initialized_nodes_and_those_that_use_it_up() {
    use karpenter_health_fixture::*;
    let mut world = healthy();
    world.make_unready(1);
    let on = |node: &str, world: &mut karpenter_health_cluster::Snapshot| NodeClaim {
        node: Some(node.into()),
        ..world.claim().clone()
    };
    let (ready, unready) = (on("ready", &mut world), on("worker-0", &mut world));
    let claims = vec![
        unready,
        NodeClaim { deleted: Some(ago(90)), ..ready.clone() },
        NodeClaim { deleted: Some(ago(90)), is_instance_terminating: true, ..ready.clone() },
        NodeClaim { initialized: None, ..ready.clone() },
        ready,
    ];
    let fleet = Fleet {
        claims,
        nodes: vec![Node { name: "ready".into(), ..Node::default() }, world.worker().clone()],
        ..Fleet::default()
    };
    let counted = Headcount { nodes: 3, disrupted: 2, stuck: 1, examples: vec!["ready".into(), "worker-0".into()] };
    assert_eq!(headcounts(&fleet, ago(0))["default"], counted);
}
