//! The pods that wait for a node, folded by workload.

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::api::{apps::v1::DaemonSet, core::v1};
use karpenter_health_diagnosis::{
    Fact,
    snapshot::PendingPod,
    time::{GRACE, within},
};
use karpenter_scheduling::{PodNeeds, Requirement};
use kube::{ResourceExt, api::ListParams};

use super::{
    api::{Api, Collection},
    pods::unschedulable,
    time, volumes,
};

const MAX_KINDS: usize = 300;

/// With what each DaemonSet needs, once a pod has waited for so long that its size matters.
pub async fn read(api: &Api<'_>) -> (Fact<Vec<PendingPod>>, Fact<Vec<PodNeeds>>) {
    let params = ListParams::default().fields("spec.nodeName=,status.phase=Pending");
    let mut workloads = Workloads::default();
    let scanned = api.scan_cache(&Collection::new("v1", "pods", None), params, |pod| workloads.add(&pod)).await;
    if workloads.has_dropped_some {
        api.reach_limit(MAX_KINDS, "kinds of pending pod, those that have waited longest,");
    }
    let mut pending = workloads.oldest_first();
    let lasting = pending.partition_point(|pod| !within(pod.since, Timestamp::now(), GRACE));
    if lasting == 0 || scanned.peek().is_none() {
        return (scanned.map(|()| pending), Fact::NotRead);
    }
    let ((), daemon_sets) = tokio::join!(volumes::place(api, &mut pending[..lasting]), daemon_sets(api));
    (Fact::Present(pending), daemon_sets)
}

async fn daemon_sets(api: &Api<'_>) -> Fact<Vec<PodNeeds>> {
    let needs = |daemons: DaemonSet| Some(PodNeeds::of(&daemons.name_any(), &daemons.spec?.template.spec?));
    api.list(&Collection::new("apps/v1", "daemonsets", None).optional(), ListParams::default().limit(50), needs).await
}

/// None for a pod that no new node would help, or that asks for a node of another kind.
fn describe(pod: &v1::Pod) -> Option<PendingPod> {
    let since = time(unschedulable(pod)?.last_transition_time.as_ref());
    let needs = PodNeeds::of(&pod.name_any(), pod.spec.as_ref()?);
    let is_for_others = |demand: &Requirement| match demand.operator.as_str() {
        "DoesNotExist" => demand.key == "karpenter.sh/nodepool",
        "In" | "Exists" => {
            ["eks.amazonaws.com/", "alpha.eksctl.io/nodegroup"].iter().any(|start| demand.key.starts_with(start))
        }
        _ => false,
    };
    let names_other_nodes = needs.selector.iter().any(is_for_others)
        || (!needs.terms.is_empty() && needs.terms.iter().all(|term| term.iter().any(is_for_others)));
    let is_preempting = pod.status.as_ref()?.nominated_node_name.as_ref().is_some_and(|node| !node.is_empty());
    let belongs_to_a_node = pod.owner_references().iter().any(|owner| ["DaemonSet", "Node"].contains(&&*owner.kind));
    if names_other_nodes || is_preempting || belongs_to_a_node || pod.metadata.deletion_timestamp.is_some() {
        return None;
    }
    let name = format!("{}/{}", pod.namespace()?, pod.name_any());
    Some(PendingPod { name, since, pool: needs.named_pool(), others: 0, needs: Some(needs) })
}

/// One pod for each owner and each set of needs.
#[derive(Default)]
struct Workloads {
    pods: HashMap<(String, Option<PodNeeds>), PendingPod>,
    has_dropped_some: bool,
}

impl Workloads {
    fn add(&mut self, pod: &v1::Pod) {
        let Some(waiting) = describe(pod) else { return };
        let owner = pod.owner_references().first().map_or("", |owner| &owner.name);
        self.merge(format!("{}/{owner}", pod.namespace().unwrap_or_default()), waiting);
        if self.pods.len() > MAX_KINDS {
            self.make_room();
        }
    }

    fn merge(&mut self, workload: String, pod: PendingPod) {
        let key = (workload, pod.needs.clone());
        let merged = match self.pods.remove(&key) {
            Some(known) => {
                let others = known.others + pod.others + 1;
                PendingPod { others, ..if pod.since < known.since { pod } else { known } }
            }
            None => pod,
        };
        self.pods.insert(key, merged);
    }

    /// Pods with equal needs get equal answers, so they are merged across workloads before any is dropped.
    fn make_room(&mut self) {
        let apart: Vec<_> = self.pods.extract_if(|(workload, _), _| !workload.is_empty()).collect();
        apart.into_iter().for_each(|(_, pod)| self.merge(String::new(), pod));
        if self.pods.len() > MAX_KINDS {
            let youngest = self.pods.iter().max_by_key(|(_, pod)| (pod.since, &pod.name)).map(|(key, _)| key.clone());
            self.has_dropped_some |= youngest.and_then(|key| self.pods.remove(&key)).is_some();
        }
    }

    fn oldest_first(self) -> Vec<PendingPod> {
        let mut pods: Vec<PendingPod> = self.pods.into_values().collect();
        pods.sort_by(|a, b| (a.since, &a.name).cmp(&(b.since, &b.name)));
        pods
    }
}

#[cfg(test)]
mod tests {
    use karpenter_health_diagnosis::fixture::ago;
    use serde_json::{Value, json};

    use super::*;

    fn pod(owner: &str, minutes: i64, mut spec: Value) -> v1::Pod {
        spec["containers"] = json!([{"name": "main"}]);
        let owner_reference = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": owner});
        let waits = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": ago(minutes)});
        let metadata =
            json!({"name": format!("{owner}-{minutes}"), "namespace": "shop", "ownerReferences": [owner_reference]});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": {"conditions": [waits]}})).unwrap()
    }

    fn fold(pods: impl IntoIterator<Item = v1::Pod>) -> Workloads {
        let mut workloads = Workloads::default();
        pods.into_iter().for_each(|pod| workloads.add(&pod));
        workloads
    }

    #[test]
    fn replicas_are_one_entry_named_after_the_oldest() {
        let pods = fold([3, 9, 1].map(|minutes| pod("web", minutes, json!({})))).oldest_first();
        assert_eq!(pods.iter().map(|pod| (&*pod.name, pod.others)).collect::<Vec<_>>(), [("shop/web-9", 2)]);
    }

    #[test]
    fn many_older_workloads_of_one_kind_hide_no_other_kind() {
        let alike = (0..2 * MAX_KINDS).map(|number| pod(&format!("job{number}"), 60, json!({})));
        let other = pod("train", 6, json!({"nodeSelector": {"karpenter.sh/nodepool": "gpu"}}));
        let workloads = fold([other].into_iter().chain(alike));
        assert!(!workloads.has_dropped_some);
        assert_eq!(workloads.oldest_first().pop().unwrap().pool.unwrap(), "gpu");
    }

    #[test]
    fn past_the_limit_the_youngest_kind_goes_and_that_is_said() {
        let unlike =
            (0..=MAX_KINDS as i64).map(|age| pod("job", age, json!({"nodeSelector": {"rack": age.to_string()}})));
        let workloads = fold(unlike);
        assert!(workloads.has_dropped_some);
        assert_eq!(workloads.oldest_first().pop().unwrap().name, "shop/job-1");
    }

    #[test]
    fn a_pod_is_for_other_nodes_only_if_every_term_is() {
        let term = |key| json!({"matchExpressions": [{"key": key, "operator": "Exists"}]});
        let waits = |terms: Value| {
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
            describe(&pod("web", 1, json!({"affinity": {"nodeAffinity": required}}))).is_some()
        };
        assert!(!waits(json!([term("eks.amazonaws.com/nodegroup")])));
        assert!(waits(json!([term("eks.amazonaws.com/nodegroup"), term("karpenter.sh/nodepool")])));
    }
}
