//! How the pods of a topology spread lie over its domains.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1;
use karpenter_health_cluster::Labels;
use karpenter_scheduling::{PodNeeds, Taint};
use kube::{ResourceExt, api::ListParams, core::Selector};
use serde::Deserialize;

use super::api::{Api, Collection};

pub const AT_ONCE: usize = 20;

#[derive(Deserialize)]
pub struct Node {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    taints: Vec<Taint>,
}

#[derive(Deserialize)]
pub struct Metadata {
    pub name: String,
    #[serde(default)]
    pub labels: Labels,
}

/// The pods that a selector matches.
#[derive(Default)]
pub struct Placed {
    pub by_node: BTreeMap<String, u32>,
    pub has_waiting_pods: bool,
}

pub fn nodes() -> Collection {
    Collection::new("v1", "nodes", None)
}

/// What a pod needs, with the selector of each of its spreads and terms of affinity.
pub fn needs_of(pod: &v1::Pod) -> Option<PodNeeds> {
    let spec = pod.spec.as_ref()?;
    let mut needs = PodNeeds::of(&pod.name_any(), spec);
    let stated =
        spec.topology_spread_constraints.iter().flatten().filter(|stated| stated.when_unsatisfiable == "DoNotSchedule");
    for (spread, stated) in needs.spreads.iter_mut().zip(stated) {
        let selector = stated.label_selector.clone().and_then(|selector| Selector::try_from(selector).ok());
        let own = stated
            .match_label_keys
            .iter()
            .flatten()
            .filter_map(|key| Some(format!("{key}={}", pod.labels().get(key)?)));
        spread.selector = Vec::from_iter(selector.iter().map(ToString::to_string).chain(own)).join(",");
    }
    if let Some(terms) = super::neighbours::terms_of(pod) {
        (needs.neighbours, needs.depends_on_other_pods) = (terms, false);
    }
    Some(needs)
}

/// Each pod comes with its namespace. A spread that cannot be counted stays so, and its pod is then not judged.
pub async fn count(api: &Api<'_>, pods: &mut [(String, &mut PodNeeds)]) {
    let is_countable =
        |spread: &karpenter_scheduling::Spread| spread.key != "kubernetes.io/hostname" && !spread.selector.is_empty();
    let mut wanted = Vec::new();
    for (pod, (_, needs)) in pods.iter().enumerate() {
        wanted.extend(
            (0..needs.spreads.len()).filter(|spread| is_countable(&needs.spreads[*spread])).map(|spread| (pod, spread)),
        );
    }
    let mut reads = Vec::new();
    for (pod, spread) in &wanted {
        let (namespace, needs) = &pods[*pod];
        reads.push(pods_by_node(api, Some(namespace), &needs.spreads[*spread].selector));
    }
    let by_node = stream::iter(reads).buffered(AT_ONCE).collect::<Vec<_>>().await;
    let mut counts = vec![BTreeMap::<String, u32>::new(); wanted.len()];
    let add = |Node { metadata: node, spec }| {
        for (((pod, spread), by_node), counts) in wanted.iter().zip(&by_node).zip(&mut counts) {
            let (needs, spread) = (&pods[*pod].1, &pods[*pod].1.spreads[*spread]);
            let counts_here = (spread.ignores_affinity || needs.selects(&node.labels))
                && (!spread.honours_taints || needs.tolerates_all(&spec.taints));
            if let Some(domain) = node.labels.get(&spread.key).filter(|_| counts_here) {
                *counts.entry(domain.clone()).or_default() +=
                    by_node.as_ref().and_then(|placed| placed.by_node.get(&node.name)).unwrap_or(&0);
            }
        }
    };
    if wanted.is_empty() || api.noting_gap(api.scan_cache(&nodes(), ListParams::default(), add).await).is_none() {
        return;
    }
    for (((pod, spread), by_node), counts) in wanted.into_iter().zip(by_node).zip(counts) {
        pods[pod].1.spreads[spread].counts = by_node.map(|_| counts);
    }
}

pub async fn pods_by_node(api: &Api<'_>, namespace: Option<&str>, selector: &str) -> Option<Placed> {
    let mut placed = Placed::default();
    let add = |pod: v1::Pod| match pod.spec.and_then(|spec| spec.node_name) {
        _ if pod.metadata.deletion_timestamp.is_some() => {}
        Some(node) => *placed.by_node.entry(node).or_default() += 1,
        None => placed.has_waiting_pods = true,
    };
    let params = ListParams::default().labels(selector).fields("status.phase!=Failed,status.phase!=Succeeded");
    api.noting_gap(api.scan_cache(&Collection::new("v1", "pods", namespace), params, add).await).map(|()| placed)
}
