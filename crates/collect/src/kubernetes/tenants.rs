//! What may hold a node: its pods, their PodDisruptionBudgets, its volumes, and what Karpenter has said of it.

use std::collections::{BTreeMap, HashMap};

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::{core::v1, policy::v1::PodDisruptionBudget, storage::v1::VolumeAttachment};
use karpenter_disruption::{Attachment, Hold, ManagedNode, Pdb, Tenant};
use karpenter_health_cluster::{
    Fact,
    time::{GRACE, minutes, within},
};
use kube::{
    ResourceExt,
    api::ListParams,
    core::{Selector, SelectorExt},
};

use super::{
    api::{Api, Collection},
    quote, time,
};

/// For more nodes than this, one list of all pods costs less than one for each node.
const LISTED_ONE_BY_ONE: usize = 200;

/// By namespace.
type Budgets = BTreeMap<String, Vec<(Selector, Pdb)>>;

/// When and what Karpenter last said, by claim and reason.
type Remarks = HashMap<(String, String), (Timestamp, String)>;

/// Fills the nodes in, and returns whether their pods could be read, with the budgets and attachments that concern them.
pub async fn examine(api: &Api<'_>, nodes: Vec<&mut ManagedNode>) -> (Fact<()>, Fact<Vec<Pdb>>, Fact<Vec<Attachment>>) {
    let mut nodes: HashMap<String, &mut ManagedNode> =
        nodes.into_iter().filter_map(|node| Some((node.name.clone()?, node))).collect();
    if nodes.is_empty() {
        return (Fact::Present(()), Fact::NotRead, Fact::NotRead);
    }
    let (budgets, attachments, remarks) = tokio::join!(budgets(api), attachments(api, &nodes), remarks(api, &nodes));
    let selectors = match nodes.len() {
        ..=LISTED_ONE_BY_ONE => Vec::from_iter(nodes.keys().map(|name| format!("spec.nodeName={name}"))),
        _ => vec![String::new()],
    };
    for node in nodes.values_mut() {
        let said = |reason: &str| remarks.get(&(node.claim.clone(), reason.to_owned())).map(|(_, words)| words.clone());
        node.unplaceable =
            said("DisruptionBlocked").filter(|words| words.to_lowercase().contains("not all pods would schedule"));
        node.unconsolidatable = said("Unconsolidatable");
        node.hold = hold_on(node, &remarks);
    }
    let (all, nodes) = (Collection::new("v1", "pods", None), std::sync::Mutex::new(nodes));
    let add = |pod: v1::Pod| {
        let mut nodes = nodes.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        if let Some(node) = pod.spec.as_ref().and_then(|spec| nodes.get_mut(spec.node_name.as_ref()?)) {
            move_in(node, &pod, budgets.peek());
        }
    };
    let mut scanned = Vec::new();
    for some in selectors.chunks(20) {
        scanned.extend(
            join_all(some.iter().map(|fields| api.scan_cache(&all, ListParams::default().fields(fields), &add))).await,
        );
    }
    let nodes = nodes.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner);
    let named: std::collections::HashSet<&String> =
        nodes.values().flat_map(|node| &node.tenants).flat_map(|pod| &pod.pdbs).collect();
    let pdbs = budgets.map(|budgets| {
        budgets.into_values().flatten().map(|(_, pdb)| pdb).filter(|pdb| named.contains(&pdb.name)).collect()
    });
    (scanned.into_iter().find(|read| read.peek().is_none()).unwrap_or(Fact::Present(())), pdbs, attachments)
}

fn hold_on(node: &ManagedNode, remarks: &Remarks) -> Option<Hold> {
    // Karpenter repeats this Event every two minutes for as long as it holds.
    let blocked = remarks.get(&(node.claim.clone(), "DisruptionBlocked".to_owned()));
    match blocked.filter(|(seen, _)| within(*seen, Timestamp::now(), GRACE)).map(|(_, words)| words.to_lowercase()) {
        Some(words) if words.contains("nominated for a pending pod") => Some(Hold::Nominated),
        Some(words) if words.contains("nodepool") && words.contains("not found") && node.unplaceable.is_none() => {
            Some(Hold::PoolNotFound)
        }
        _ => node.unconsolidatable.as_ref().filter(|words| words.contains("has buffer pods")).map(|_| Hold::Buffer),
    }
}

/// A pod that could not hold the node is only counted.
fn move_in(node: &mut ManagedNode, pod: &v1::Pod, budgets: Option<&Budgets>) {
    let (Some(spec), status) = (&pod.spec, pod.status.clone().unwrap_or_default()) else { return };
    if matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) {
        return;
    }
    let is_owned_by = |kind: &str| pod.owner_references().iter().any(|owner| owner.kind == kind);
    let deleted = pod.metadata.deletion_timestamp.as_ref().map(|time| time.0);
    let moves = (deleted.is_none() || is_owned_by("StatefulSet")) && !is_owned_by("DaemonSet") && !is_owned_by("Node");
    node.movable_pods += u32::from(moves);
    let tolerates_a_drain = spec.tolerations.iter().flatten().any(|toleration| {
        let fits = |stated: &Option<String>, value: &str| {
            stated.as_deref().is_none_or(|stated| stated.is_empty() || stated == value)
        };
        fits(&toleration.key, "karpenter.sh/disrupted")
            && fits(&toleration.effect, "NoSchedule")
            && fits(&toleration.value, "")
    });
    let namespace = pod.namespace().unwrap_or_default();
    let of_namespace = budgets.and_then(|budgets| budgets.get(&namespace)).into_iter().flatten();
    let selecting =
        Vec::from_iter(of_namespace.filter(|(selector, _)| selector.matches(pod.labels())).map(|(_, pdb)| pdb));
    let tenant = Tenant {
        name: format!("{namespace}/{}", pod.name_any()),
        do_not_disrupt: pod.annotations().get("karpenter.sh/do-not-disrupt").cloned(),
        do_not_evict: pod.annotations().get("karpenter.sh/do-not-evict").is_some_and(|value| value == "true"),
        is_pending: status.phase.as_deref() == Some("Pending"),
        started: status.start_time.map(|time| time.0),
        deleted,
        grace_seconds: spec.termination_grace_period_seconds.unwrap_or(30),
        is_unready: status.conditions.iter().flatten().any(|state| state.type_ == "Ready" && state.status == "False"),
        stays_through_a_drain: tolerates_a_drain || is_owned_by("Node"),
        pdbs: selecting.iter().map(|pdb| pdb.name.clone()).collect(),
    };
    let is_guarded = selecting.len() > 1 || selecting.iter().any(|pdb| pdb.disruptions_allowed == 0);
    let is_pinned = tenant.do_not_disrupt.is_some() || tenant.do_not_evict;
    if is_guarded || is_pinned || (node.deleted.is_some() && !tenant.stays_through_a_drain) {
        node.tenants.push(tenant);
    }
}

async fn budgets(api: &Api<'_>) -> Fact<Budgets> {
    let mut budgets = Budgets::new();
    let add = |stated: PodDisruptionBudget| {
        let (namespace, name) = (stated.namespace().unwrap_or_default(), stated.name_any());
        let (spec, status) = (stated.spec.unwrap_or_default(), stated.status.unwrap_or_default());
        // One without a selector selects nothing.
        let Some(selector) = spec.selector.and_then(|selector| selector.try_into().ok()) else { return };
        let pdb = Pdb {
            name: format!("{namespace}/{name}"),
            disruptions_allowed: count(status.disruptions_allowed),
            healthy: count(status.current_healthy),
            desired_healthy: count(status.desired_healthy),
            lets_unready_pods_go: spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow"),
        };
        budgets.entry(namespace).or_default().push((selector, pdb));
    };
    let all = Collection::new("policy/v1", "poddisruptionbudgets", None);
    api.scan_cache(&all, ListParams::default(), add).await.map(|()| budgets)
}

fn count(stated: impl Into<Option<i32>>) -> u32 {
    stated.into().and_then(|count| count.try_into().ok()).unwrap_or(0)
}

async fn attachments(api: &Api<'_>, nodes: &HashMap<String, &mut ManagedNode>) -> Fact<Vec<Attachment>> {
    if nodes.values().all(|node| node.deleted.is_none()) {
        return Fact::NotRead;
    }
    let mut kept = Vec::new();
    let add = |attachment: VolumeAttachment| {
        if nodes.get(&attachment.spec.node_name).is_some_and(|node| node.deleted.is_some()) {
            let name = attachment.name_any();
            let volume = attachment.spec.source.persistent_volume_name;
            kept.extend(volume.map(|volume| Attachment { name, node: attachment.spec.node_name, volume }));
        }
    };
    let all = Collection::new("storage.k8s.io/v1", "volumeattachments", None);
    api.scan_cache(&all, ListParams::default(), add).await.map(|()| kept)
}

/// The latest Event of each claim and reason. Events only add to what objects show, so a failed read is no gap.
async fn remarks(api: &Api<'_>, nodes: &HashMap<String, &mut ManagedNode>) -> Remarks {
    let claims: std::collections::HashSet<&String> = nodes.values().map(|node| &node.claim).collect();
    let only = claims.iter().next().filter(|_| claims.len() == 1).map(|claim| format!(",involvedObject.name={claim}"));
    let fields = format!("type=Normal,involvedObject.kind=NodeClaim{}", only.unwrap_or_default());
    let mut latest = HashMap::<_, (Timestamp, String)>::new();
    let add = |event: v1::Event| {
        let (claim, seen) = (event.involved_object.name.unwrap_or_default(), time(event.last_timestamp.as_ref()));
        if claims.contains(&claim) && within(seen, Timestamp::now(), minutes(20)) {
            let known = latest.entry((claim, event.reason.unwrap_or_default())).or_default();
            if seen >= known.0 {
                *known = (seen, quote(event.message.as_ref()));
            }
        }
    };
    api.scan(&Collection::new("v1", "events", Some("default")), ListParams::default().fields(&fields).limit(250), add)
        .await;
    latest
}
