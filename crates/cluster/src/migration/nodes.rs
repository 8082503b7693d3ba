//! Format 1 held a claim, its Node and its pods as one, and only counted the nodes that drift alike.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::de::Error;

use crate::{
    Condition, Fact, Fleet, Guards, Headcount, Kubernetes, Labels, Node, NodeClaim, Place, Pod, PodGroup, Pods,
    Requirement, Selector, data,
};

const MAX_COUNTED_NODES: u64 = 100_000;

data! {
    pub struct OldFleet {
        nodes: Vec<Managed>,
        headcounts: BTreeMap<String, Headcount>,
        unmanaged: Vec<String>,
    }

    pub struct Managed {
        claim: String,
        name: Option<String>,
        state: Option<NodeState>,
        tenants: Vec<Tenant>,
        movable_pods: u32,
        #[serde(flatten)]
        kept: NodeClaim,
    }

    pub struct NodeState {
        unready: Option<(Timestamp, String)>,
        do_not_disrupt: bool,
    }

    pub struct Tenant {
        pdbs: Vec<String>,
        #[serde(flatten)]
        guards: Guards,
        #[serde(flatten)]
        pod: Pod,
    }

    pub struct LikeNodes {
        pool: String,
        labels: Labels,
        image: Option<String>,
        count: u32,
    }
}

pub fn restore(cluster: &mut Kubernetes, old: Fact<OldFleet>, alike: Fact<Vec<LikeNodes>>) -> serde_json::Result<()> {
    if alike.items().map(|nodes| u64::from(nodes.count)).sum::<u64>() > MAX_COUNTED_NODES {
        return Err(Error::custom(format!("it counts more than {MAX_COUNTED_NODES} nodes")));
    }
    // A pod named its budgets, so each budget's name serves as the label that it selects.
    if let Fact::Present(pdbs) = &mut cluster.pdbs {
        pdbs.iter_mut().for_each(|pdb| pdb.selector = Selector(vec![Requirement::one_of(&pdb.name, [""])]));
    }
    let mut tenants = Vec::new();
    cluster.fleet = old.map(|OldFleet { nodes, headcounts, unmanaged }| {
        let unmanaged = unmanaged.into_iter().map(|name| Node { name, ..Node::default() }).collect();
        let mut fleet =
            Fleet { headcounts, nodes: unmanaged, has_every_claim: alike.peek().is_some(), ..Fleet::default() };
        nodes.into_iter().for_each(|managed| split(managed, &mut fleet, &mut tenants));
        fleet.nodes.sort_by(|a, b| a.name.cmp(&b.name));
        fleet.claims.extend(alike.items().flat_map(nameless_claims));
        fleet
    });
    cluster.tenants = if cluster.fleet.peek().is_some() { Fact::Present(Pods(tenants)) } else { Fact::NotRead };
    Ok(())
}

fn split(
    Managed { claim, name, state, tenants, movable_pods, kept }: Managed,
    fleet: &mut Fleet,
    groups: &mut Vec<PodGroup>,
) {
    let node = name.clone().unwrap_or_default();
    fleet.claims.push(NodeClaim { name: claim, node: name, ..kept });
    fleet.nodes.extend(state.map(|NodeState { unready, do_not_disrupt }| {
        let ready = unready.map(|(last_transition_time, message)| Condition {
            r#type: "Ready".into(),
            status: "False".into(),
            reason: String::new(),
            message,
            last_transition_time,
        });
        Node { name: node.clone(), ready, do_not_disrupt, ..Node::default() }
    }));
    groups.extend(tenants.into_iter().map(|Tenant { pdbs, guards, pod }| PodGroup {
        namespace: pod.name.split('/').next().unwrap_or_default().into(),
        labels: pdbs.into_iter().map(|name| (name, String::new())).collect(),
        // Which of them could move was not kept, so the group below counts those.
        guards: Guards { is_tied_to_its_node: true, ..guards },
        pods: vec![Pod { place: Place::On(node.clone()), ..pod }],
        ..PodGroup::default()
    }));
    groups.extend(movable_pods.checked_sub(1).map(|others| PodGroup {
        guards: Guards { stays_through_a_drain: true, ..Guards::default() },
        pods: vec![Pod { place: Place::On(node), others, ..Pod::default() }],
        ..PodGroup::default()
    }));
}

/// Which claim had which labels was not kept.
fn nameless_claims(LikeNodes { pool, labels, image, count }: &LikeNodes) -> impl Iterator<Item = NodeClaim> {
    let claim = NodeClaim {
        pool: pool.clone(),
        labels: labels.clone(),
        image: image.clone(),
        launched: Some(Timestamp::UNIX_EPOCH),
        ..NodeClaim::default()
    };
    std::iter::repeat_n(claim, *count as usize)
}
