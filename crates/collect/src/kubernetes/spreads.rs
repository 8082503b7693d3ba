//! How the pods of a topology spread lie over its domains.

use std::collections::BTreeMap;

use futures::future::join_all;
use k8s_openapi::api::core::v1;
use karpenter_health_diagnosis::snapshot::Labels;
use karpenter_scheduling::PodNeeds;
use kube::{ResourceExt, api::ListParams, core::Selector};
use serde::Deserialize;

use super::api::{Api, Collection};

const MAX_SPREADS: usize = 20;

#[derive(Deserialize)]
struct Node {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    #[serde(default)]
    labels: Labels,
}

/// What a pod needs, with the selector of each of its spreads.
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
    wanted.truncate(MAX_SPREADS);
    let mut reads = Vec::new();
    for (pod, spread) in &wanted {
        let (namespace, needs) = &pods[*pod];
        reads.push(pods_by_node(api, namespace, &needs.spreads[*spread].selector));
    }
    let by_node = join_all(reads).await;
    let mut counts = vec![BTreeMap::<String, u32>::new(); wanted.len()];
    let add = |Node { metadata: node }| {
        for (((pod, spread), by_node), counts) in wanted.iter().zip(&by_node).zip(&mut counts) {
            let needs = &pods[*pod].1;
            if let Some(domain) = node.labels.get(&needs.spreads[*spread].key).filter(|_| needs.selects(&node.labels)) {
                *counts.entry(domain.clone()).or_default() +=
                    by_node.as_ref().and_then(|counts| counts.get(&node.name)).unwrap_or(&0);
            }
        }
    };
    if wanted.is_empty()
        || api.scan_cache(&Collection::new("v1", "nodes", None), ListParams::default(), add).await.peek().is_none()
    {
        return;
    }
    for (((pod, spread), by_node), counts) in wanted.into_iter().zip(by_node).zip(counts) {
        pods[pod].1.spreads[spread].counts = by_node.map(|_| counts);
    }
}

async fn pods_by_node(api: &Api<'_>, namespace: &str, selector: &str) -> Option<BTreeMap<String, u32>> {
    let mut counts = BTreeMap::<String, u32>::new();
    let add = |pod: v1::Pod| {
        if let Some(node) =
            pod.spec.and_then(|spec| spec.node_name).filter(|_| pod.metadata.deletion_timestamp.is_none())
        {
            *counts.entry(node).or_default() += 1;
        }
    };
    let params = ListParams::default().labels(selector).fields("status.phase!=Failed,status.phase!=Succeeded");
    api.scan_cache(&Collection::new("v1", "pods", Some(namespace)), params, add).await.peek().map(|()| counts)
}
