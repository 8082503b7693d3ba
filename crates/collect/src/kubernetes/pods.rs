//! Lists of pods, each folded into groups as it arrives.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex, PoisonError},
};

use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use karpenter_disruption::may_hold_its_node;
use karpenter_health_cluster::{
    Fact, Fleet, Kubernetes, LabelIndex, Pdb, Place, PodGroup, Question, Selector, SelectorIndex, TopologyTerm, labels,
    time::{GRACE, within},
};
use karpenter_health_objects::{
    fields::{quote, time},
    folding::Folder,
    pod,
};
use kube::{ResourceExt, api::ListParams};

use super::api::{Api, Collection, in_turn};

const AT_ONCE: usize = 20;
/// For more nodes than this, one list of all pods costs less than one for each node.
const LISTED_ONE_BY_ONE: usize = 200;
/// The namespaces in which a pod without an address is looked into.
const MAX_NAMESPACES: usize = 5;

fn every_pod() -> Vec<(Option<String>, ListParams)> {
    vec![(None, ListParams::default())]
}

/// Each list is of one namespace, or of all. `keep` may also add to a pod's group of one.
async fn fold(
    api: &Api<'_>,
    lists: Vec<(Option<String>, ListParams)>,
    keep: impl FnMut(&v1::Pod) -> Option<PodGroup>,
) -> Fact<Folder> {
    let state = Mutex::new((Folder::default(), keep));
    let add = |pod: v1::Pod| {
        let (folder, keep) = &mut *state.lock().unwrap_or_else(PoisonError::into_inner);
        keep(&pod).into_iter().for_each(|group| folder.add(&pod, group));
    };
    let mut scans = Vec::new();
    for (namespace, params) in lists {
        let (all, add) = (Collection::new("v1", "pods", namespace.as_deref()), &add);
        scans.push(async move { api.scan_cache(&all, params, add).await });
    }
    let scanned = in_turn(scans, AT_ONCE).await;
    let outcome = scanned.into_iter().find(|scan| scan.peek().is_none()).unwrap_or(Fact::Present(()));
    outcome.map(|()| state.into_inner().unwrap_or_else(PoisonError::into_inner).0)
}

fn has_node(pod: &v1::Pod) -> bool {
    pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some())
}

fn running(pod: &v1::Pod) -> Option<PodGroup> {
    pod::describe(pod).filter(|group| group.pods[0].node().is_some())
}

/// With, by namespace, a pod that has long had a node and no address.
pub async fn pending(api: &Api<'_>, question: &Question) -> (Fact<Folder>, BTreeMap<String, String>) {
    let (mut without_address, mut said, now) = (BTreeMap::new(), HashMap::<String, Arc<str>>::new(), Timestamp::now());
    let keep = |pod: &v1::Pod| {
        if lacks_an_address(pod, now) && without_address.len() < MAX_NAMESPACES {
            without_address.insert(pod.namespace().unwrap_or_default(), pod.name_any());
        }
        let mut group = Some(pod).filter(|pod| !has_node(pod)).and_then(pod::describe)?;
        if *question == Question::Verdict {
            return matches!(group.pods[0].place, Place::Waiting(_) | Place::NoRoom(_)).then_some(group);
        }
        let words = pod::unschedulable(pod).and_then(|given_up| given_up.message.clone());
        group.pods[0].scheduler_says =
            words.map(|words| said.entry(words).or_insert_with_key(|words| quote(Some(words)).into()).clone());
        Some(group)
    };
    (fold(api, vec![(None, ListParams::default().fields("status.phase=Pending"))], keep).await, without_address)
}

fn lacks_an_address(pod: &v1::Pod, now: Timestamp) -> bool {
    pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some() && spec.host_network != Some(true))
        && pod.status.as_ref().is_some_and(|status| status.pod_ip.is_none())
        && !within(time(pod.metadata.creation_timestamp.as_ref()), now, GRACE)
}

pub async fn placed(api: &Api<'_>, cluster: &Kubernetes) -> Fact<Folder> {
    let fleet = cluster.fleet.peek();
    let karpenters = HashSet::<_>::from_iter(
        fleet.into_iter().flat_map(|fleet| &fleet.claims).filter_map(|claim| claim.node.as_deref()),
    );
    let keep = |pod: &v1::Pod| {
        let group = Some(pod).filter(|pod| has_node(pod)).and_then(pod::describe)?;
        Some(PodGroup {
            is_on_karpenters_nodes: group.pods[0].node().is_some_and(|node| karpenters.contains(node)),
            ..group
        })
    };
    fold(api, every_pod(), keep).await
}

/// If the pod is not there, this gives the others of its namespace, so that a name can be suggested.
pub async fn asked(api: &Api<'_>, key: &str) -> Fact<Folder> {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    let list = |fields: &str| vec![(Some(namespace.to_owned()), ListParams::default().fields(fields))];
    match fold(api, list(&format!("metadata.name={name}")), pod::describe).await {
        Fact::Present(found) if found.is_empty() => fold(api, list(""), pod::describe).await,
        found => found,
    }
}

pub async fn tenants(api: &Api<'_>, cluster: &Kubernetes, now: Timestamp) -> Fact<Folder> {
    let held = cluster.fleet.peek().into_iter().flat_map(Fleet::managed).filter(|node| node.is_held(now));
    let is_deleted: HashMap<&str, bool> = held.map(|node| (node.name(), node.deleted().is_some())).collect();
    let on_node = |name| (None, ListParams::default().fields(&format!("spec.nodeName={name}")));
    let lists =
        if is_deleted.len() > LISTED_ONE_BY_ONE { every_pod() } else { is_deleted.keys().map(on_node).collect() };
    let pdbs = Pdb::index(cluster.pdbs.items());
    let keep = |pod: &v1::Pod| {
        let is_drained = *is_deleted.get(pod.spec.as_ref()?.node_name.as_deref()?)?;
        running(pod).filter(|it| {
            (is_drained && !it.guards.stays_through_a_drain)
                || may_hold_its_node(&it.guards, &pdbs.matching(&it.namespace, &it.labels))
        })
    };
    fold(api, lists, keep).await
}

pub async fn neighbours(api: &Api<'_>, cluster: &Kubernetes) -> Fact<Folder> {
    let mut wanted = HashMap::<Option<&str>, HashSet<&Selector>>::new();
    for group in cluster.pending_pods.items() {
        for term in &group.needs.topology {
            let namespaces = term
                .listed_namespaces(&group.namespace)
                .map_or(vec![None], |listed| listed.into_iter().map(Some).collect());
            namespaces.into_iter().for_each(|namespace| wanted.entry(namespace).or_default().extend(&term.selector));
        }
    }
    let index = SelectorIndex::of(
        wanted.iter().flat_map(|(namespace, all)| all.iter().map(|selector| (*namespace, *selector, ()))),
    );
    let list = |(namespace, selectors): (&Option<&str>, &HashSet<&Selector>)| {
        let only = selectors.iter().next().filter(|_| selectors.len() == 1);
        (namespace.map(String::from), ListParams::default().labels(&only.map(ToString::to_string).unwrap_or_default()))
    };
    let lists =
        if wanted.len() > 1 && wanted.contains_key(&None) { every_pod() } else { wanted.iter().map(list).collect() };
    fold(api, lists, |pod| index.matching(&pod.namespace()?, pod.labels()).first().and_then(|()| running(pod))).await
}

/// Anti-affinity by host cannot keep a pod from a new node, and is left out.
pub async fn repellers(api: &Api<'_>, cluster: &Kubernetes) -> Fact<Folder> {
    let pending =
        LabelIndex::of(cluster.pending_pods.items().map(|group| (group.namespace.as_str(), &group.labels, ())));
    let repels = |term: &TopologyTerm| {
        term.key != labels::HOSTNAME && term.selector.as_ref().is_some_and(|it| !pending.selected(None, it).is_empty())
    };
    let keep = |pod: &v1::Pod| {
        pod.spec.as_ref()?.affinity.as_ref()?.pod_anti_affinity.as_ref()?;
        running(pod).filter(|group| group.needs.repulsions().any(repels))
    };
    fold(api, every_pod(), keep).await
}
