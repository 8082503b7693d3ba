//! The pods that somebody asks about, whether or not they wait for Karpenter.

use k8s_openapi::api::core::v1;
use karpenter_health_cluster::{AskedPod, Fact, PodState};
use karpenter_scheduling::PodNeeds;
use kube::{ResourceExt, api::ListParams};

use super::{
    api::{Api, Collection},
    pending, pods, quote, spreads, time,
};

/// Of pods with a node, and as many again of those without.
const MAX_PODS: usize = 5000;

/// `wanted` is `namespace/name`, or None for every pod. If it is not there, this gives its namespace's other pods.
pub async fn read(api: &Api<'_>, wanted: Option<&str>) -> (Fact<Vec<AskedPod>>, Fact<Vec<PodNeeds>>) {
    let (namespace, name) = wanted.and_then(|key| key.split_once('/')).unzip();
    let all = Collection::new("v1", "pods", namespace);
    let mut pods = list(api, &all, name.map(|name| format!("metadata.name={name}")).unwrap_or_default()).await;
    let Fact::Present(found) = &mut pods else { return (pods, Fact::NotRead) };
    if found.is_empty() && wanted.is_some() {
        return (list(api, &all, String::new()).await, Fact::NotRead);
    }
    let unscheduled = found.iter_mut().filter(|pod| !matches!(pod.state, PodState::Scheduled(_)));
    let daemon_sets =
        pending::complete(api, unscheduled.map(|pod| (pod.name.as_str(), &mut pod.needs)).collect()).await;
    (pods, daemon_sets)
}

async fn list(api: &Api<'_>, all: &Collection, fields: String) -> Fact<Vec<AskedPod>> {
    let (mut placed, mut others) = (Vec::new(), Vec::new());
    let add = |pod: v1::Pod| {
        let Some(pod) = describe(&pod) else { return };
        let kept = if matches!(pod.state, PodState::Scheduled(_)) { &mut placed } else { &mut others };
        if kept.len() < MAX_PODS {
            kept.push(pod)
        } else {
            api.reach_limit(MAX_PODS, "pods with a node, and as many without,")
        }
    };
    api.scan_cache(all, ListParams::default().fields(&fields), add).await.map(|()| [others, placed].concat())
}

fn describe(pod: &v1::Pod) -> Option<AskedPod> {
    let name = format!("{}/{}", pod.namespace()?, pod.name_any());
    if let Some(node) = &pod.spec.as_ref()?.node_name {
        return Some(AskedPod { name, state: PodState::Scheduled(node.clone()), ..AskedPod::default() });
    }
    let needs = spreads::needs_of(pod)?;
    let state = match (pending::not_for_karpenter(pod, &needs), pods::unschedulable(pod)) {
        (Some(why), _) => PodState::NotForKarpenter(why.into()),
        (_, Some(given_up)) => PodState::Unschedulable(time(given_up.last_transition_time.as_ref())),
        _ => PodState::Untried,
    };
    let scheduler_says = pods::unschedulable(pod).and_then(|given_up| given_up.message.as_ref());
    Some(AskedPod { name, state, scheduler_says: scheduler_says.map(|words| quote(Some(words))), needs })
}
