//! The pods that wait for a node, folded by workload.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use k8s_openapi::api::{apps::v1::DaemonSet, core::v1};
use karpenter_health_diagnosis::{
    Fact, Subject,
    snapshot::PendingPod,
    time::{GRACE, within},
};
use karpenter_scheduling::PodNeeds;
use kube::{ResourceExt, api::ListParams};

use super::{
    api::{Api, Collection},
    pods::unschedulable,
    spreads, time, volumes,
};

const MAX_KINDS: usize = 300;

/// The namespaces in which a pod without an address is looked into.
const MAX_NAMESPACES: usize = 5;

pub struct Read {
    pub pods: Fact<Vec<PendingPod>>,
    /// They are read once a pod has waited for so long that its size matters.
    pub daemon_sets: Fact<Vec<PodNeeds>>,
    /// By namespace, a pod that has long had a node and no address.
    pub without_address: BTreeMap<String, String>,
}

pub async fn read(api: &Api<'_>) -> Read {
    let (mut workloads, mut without_address, now) = (Workloads::default(), BTreeMap::new(), Timestamp::now());
    let add = |pod: v1::Pod| {
        workloads.add(&pod);
        if lacks_an_address(&pod, now) && without_address.len() < MAX_NAMESPACES {
            without_address.insert(pod.namespace().unwrap_or_default(), pod.name_any());
        }
    };
    let params = ListParams::default().fields("status.phase=Pending");
    let scanned = api.scan_cache(&Collection::new("v1", "pods", None), params, add).await;
    if workloads.has_dropped_some {
        api.reach_limit(MAX_KINDS, "kinds of pending pod, those that have waited longest,");
    }
    let mut pending = workloads.oldest_first();
    let lasting = pending.iter_mut().filter(|pod| scanned.peek().is_some() && !within(pod.since, now, GRACE));
    let daemon_sets =
        complete(api, lasting.filter_map(|pod| Some((pod.name.as_str(), pod.needs.as_mut()?))).collect()).await;
    Read { pods: scanned.map(|()| pending), daemon_sets, without_address }
}

/// Adds what these pods' specs do not hold, and returns what each DaemonSet needs. Each is named `namespace/name`.
pub async fn complete(api: &Api<'_>, pods: Vec<(&str, &mut PodNeeds)>) -> Fact<Vec<PodNeeds>> {
    let in_namespace = |(name, needs): (&str, _)| (name.split('/').next().unwrap_or_default().to_owned(), needs);
    let mut pods = Vec::from_iter(pods.into_iter().map(in_namespace));
    if pods.is_empty() {
        return Fact::NotRead;
    }
    let of_pods = async {
        volumes::place(api, &mut pods).await;
        spreads::count(api, &mut pods).await;
    };
    tokio::join!(of_pods, daemon_sets(api)).1
}

fn lacks_an_address(pod: &v1::Pod, now: Timestamp) -> bool {
    pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some() && spec.host_network != Some(true))
        && pod.status.as_ref().is_some_and(|status| status.pod_ip.is_none())
        && !within(time(pod.metadata.creation_timestamp.as_ref()), now, GRACE)
}

async fn daemon_sets(api: &Api<'_>) -> Fact<Vec<PodNeeds>> {
    let needs = |daemons: DaemonSet| Some(PodNeeds::of(&daemons.name_any(), &daemons.spec?.template.spec?));
    api.list(&Collection::new("apps/v1", "daemonsets", None).optional(), ListParams::default().limit(50), needs).await
}

/// Why no new node of Karpenter's would help this pod, if none would.
pub fn not_for_karpenter(pod: &v1::Pod, needs: &PodNeeds) -> Option<&'static str> {
    let nominated = pod.status.as_ref().and_then(|status| status.nominated_node_name.as_ref());
    let gates = pod.spec.as_ref().and_then(|spec| spec.scheduling_gates.as_ref());
    let reasons = [
        (pod.metadata.deletion_timestamp.is_some(), "it is being deleted"),
        (
            pod.owner_references().iter().any(|owner| ["DaemonSet", "Node"].contains(&&*owner.kind)),
            "it belongs to one particular node",
        ),
        (gates.is_some_and(|gates| !gates.is_empty()), "it has a scheduling gate"),
        (nominated.is_some_and(|node| !node.is_empty()), "the scheduler is making room for it on a node"),
        (needs.asks_for_other_nodes(), "it asks for a node group, or for a node without a NodePool"),
    ];
    reasons.into_iter().find_map(|(applies, why)| applies.then_some(why))
}

/// None for a pod that does not wait for Karpenter.
fn describe(pod: &v1::Pod) -> Option<PendingPod> {
    let since = time(
        unschedulable(pod)
            .filter(|_| pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_none()))?
            .last_transition_time
            .as_ref(),
    );
    let needs = spreads::needs_of(pod).filter(|needs| not_for_karpenter(pod, needs).is_none())?;
    let name = format!("{}/{}", pod.namespace()?, pod.name_any());
    Some(PendingPod {
        name,
        since,
        pool: needs.named_pool(),
        others: 0,
        workload: workload_of(pod),
        needs: Some(needs),
    })
}

/// A Deployment names its ReplicaSets after itself and the hash of their template.
pub fn workload_of(pod: &v1::Pod) -> Subject {
    let Some(owner) = pod.owner_references().first() else { return Subject::Unnamed };
    let key = |name: &str| format!("{}/{name}", pod.namespace().unwrap_or_default());
    let deployment =
        pod.labels().get("pod-template-hash").and_then(|hash| owner.name.strip_suffix(&format!("-{hash}")));
    match owner.kind.as_str() {
        "ReplicaSet" => deployment.map_or(Subject::ReplicaSet(key(&owner.name)), |name| Subject::Deployment(key(name))),
        "StatefulSet" => Subject::StatefulSet(key(&owner.name)),
        "Job" => Subject::Job(key(&owner.name)),
        _ => Subject::Unnamed,
    }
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
