//! Where the pods are that a pod's required affinity and anti-affinity name.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1;
use karpenter_scheduling::{Neighbours, PodNeeds};
use kube::{
    ResourceExt,
    api::ListParams,
    core::{Selector, SelectorExt},
};

use super::{
    api::Api,
    spreads::{AT_ONCE, Node, Placed, nodes, pods_by_node},
};

const HOSTNAME: &str = "kubernetes.io/hostname";

/// None if a term picks namespaces by their labels, or has no selector.
pub fn terms_of(pod: &v1::Pod) -> Option<Vec<Neighbours>> {
    let affinity = pod.spec.as_ref()?.affinity.clone().unwrap_or_default();
    let beside = affinity.pod_affinity.and_then(|of| of.required_during_scheduling_ignored_during_execution);
    let apart = affinity.pod_anti_affinity.and_then(|of| of.required_during_scheduling_ignored_during_execution);
    // A new node has no pod to keep away from.
    let apart = apart.into_iter().flatten().filter(|term| term.topology_key != HOSTNAME).map(|term| (term, false));
    let own = pod.namespace().unwrap_or_default();
    let convert = |(term, is_wanted): (v1::PodAffinityTerm, bool)| {
        let selector = Selector::try_from(term.label_selector?).ok()?;
        let namespaces = match (term.namespace_selector, term.namespaces.filter(|names| !names.is_empty())) {
            (Some(by_label), _) => Selector::try_from(by_label).ok()?.selects_all().then_some(None)?,
            (None, Some(names)) => Some(BTreeSet::from_iter(names)),
            (None, None) => Some([own.clone()].into()),
        };
        Some(Neighbours {
            key: term.topology_key,
            is_wanted,
            selects_itself: selector.matches(pod.labels()) && namespaces.as_ref().is_none_or(|it| it.contains(&own)),
            selector: selector.to_string(),
            namespaces,
            ..Neighbours::default()
        })
    };
    beside.into_iter().flatten().map(|term| (term, true)).chain(apart).map(convert).collect()
}

/// A term whose pods cannot be read stays so, and its pod is then not judged.
pub async fn locate(api: &Api<'_>, pods: &mut [(String, &mut PodNeeds)]) {
    let mut terms = Vec::from_iter(pods.iter_mut().flat_map(|(_, needs)| &mut needs.neighbours));
    let lists = BTreeSet::from_iter(terms.iter().flat_map(|term| lists_of(term)));
    let mut reads = Vec::new();
    for (namespace, selector) in &lists {
        reads.push(pods_by_node(api, namespace.as_deref(), selector));
    }
    let placed = stream::iter(reads).buffered(AT_ONCE).collect::<Vec<_>>().await;
    let placed = BTreeMap::from_iter(lists.into_iter().zip(placed));

    let keys = BTreeSet::from_iter(terms.iter().map(|term| term.key.clone()));
    let mut labels_by_node = BTreeMap::new();
    let add = |Node { metadata: mut node, .. }| {
        node.labels.entry(HOSTNAME.into()).or_insert_with(|| node.name.clone());
        node.labels.retain(|key, _| keys.contains(key));
        labels_by_node.insert(node.name, node.labels);
    };
    if terms.is_empty() || api.noting_gap(api.scan_cache(&nodes(), ListParams::default(), add).await).is_none() {
        return;
    }
    for term in &mut terms {
        let found: Option<Vec<&Placed>> = lists_of(term).iter().map(|list| placed[list].as_ref()).collect();
        let Some(found) = found else { continue };
        let their_nodes = found.iter().flat_map(|placed| placed.by_node.keys());
        term.domains = Some(their_nodes.filter_map(|node| labels_by_node.get(node)?.get(&term.key)).cloned().collect());
        term.has_waiting_pods = found.iter().any(|placed| placed.has_waiting_pods);
    }
}

/// The namespace and selector of each request that finds its pods.
fn lists_of(term: &Neighbours) -> Vec<(Option<String>, String)> {
    match &term.namespaces {
        Some(names) => names.iter().map(|name| (Some(name.clone()), term.selector.clone())).collect(),
        None => vec![(None, term.selector.clone())],
    }
}
