//! The pods that wait for a node, folded by workload.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use karpenter_health_api::Source;
use karpenter_health_cluster::{
    CrowdedDaemon, Fact, Gap, MAX_PENDING_PODS, PendingPod, Subject,
    time::{GRACE, within},
};
use karpenter_scheduling::PodNeeds;
use kube::{ResourceExt, api::ListParams};

use super::{
    api::{Api, Collection},
    daemons, neighbours,
    pods::unschedulable,
    spreads, time, volumes,
};

/// So many workloads are told apart. As many further kinds of pod are each kept under one workload's name.
const MAX_WORKLOADS: usize = MAX_PENDING_PODS / 2;

/// The namespaces in which a pod without an address is looked into.
const MAX_NAMESPACES: usize = 5;

pub struct Read {
    pub pods: Fact<Vec<PendingPod>>,
    /// They are read once a pod has waited for so long that its size matters.
    pub daemon_sets: Fact<Vec<PodNeeds>>,
    /// By namespace, a pod that has long had a node and no address.
    pub without_address: BTreeMap<String, String>,
    /// On any node, whether or not it is Karpenter's.
    pub crowded_daemons: Vec<CrowdedDaemon>,
}

pub async fn read(api: &Api<'_>) -> Read {
    let (mut workloads, mut without_address, now) = (Workloads::default(), BTreeMap::new(), Timestamp::now());
    let mut crowded_daemons = Vec::new();
    let add = |pod: v1::Pod| {
        workloads.add(&pod);
        crowded_daemons.extend(daemons::crowded_out(&pod));
        if lacks_an_address(&pod, now) && without_address.len() < MAX_NAMESPACES {
            without_address.insert(pod.namespace().unwrap_or_default(), pod.name_any());
        }
    };
    let params = ListParams::default().fields("status.phase=Pending");
    let scanned = api.scan_cache(&Collection::new("v1", "pods", None), params, add).await;
    if workloads.has_dropped_some {
        let message = format!("Only {MAX_PENDING_PODS} kinds of pending pod were examined");
        api.leave_out(Gap::failed(Source::Kubernetes, message));
    }
    let mut pending = workloads.oldest_first();
    let lasting = pending.iter_mut().filter(|pod| scanned.peek().is_some() && !within(pod.since, now, GRACE));
    let daemon_sets =
        complete(api, lasting.filter_map(|pod| Some((pod.name.as_str(), pod.needs.as_mut()?))).collect()).await;
    Read { pods: scanned.map(|()| pending), daemon_sets, without_address, crowded_daemons }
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
        neighbours::locate(api, &mut pods).await;
    };
    tokio::join!(of_pods, daemons::needs(api)).1
}

fn lacks_an_address(pod: &v1::Pod, now: Timestamp) -> bool {
    pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some() && spec.host_network != Some(true))
        && pod.status.as_ref().is_some_and(|status| status.pod_ip.is_none())
        && !within(time(pod.metadata.creation_timestamp.as_ref()), now, GRACE)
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
        // Whether a pool carries a node group's label is for the model to say.
        (needs.asks_for_other_nodes(|_| true), "it asks for a node without a NodePool"),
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
        is_supposed: false,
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
        let mut kind = waiting.needs.clone();
        // Each replica's ephemeral volumes are named after it, and are alike all the same.
        let own = format!("{}-", pod.name_any());
        let volumes = kind.iter_mut().flat_map(|needs| &mut needs.volumes);
        volumes.filter(|volume| volume.claim.starts_with(&own)).for_each(|volume| volume.claim.clear());
        let mut key = (format!("{}/{owner}", pod.namespace().unwrap_or_default()), kind);
        // Pods with equal needs get equal answers, so they are merged across workloads before any is dropped.
        if self.pods.len() >= MAX_WORKLOADS && !self.pods.contains_key(&key) {
            key.0.clear();
        }
        let has_room = self.pods.len() < MAX_PENDING_PODS;
        match self.pods.get_mut(&key) {
            Some(known) if (waiting.since, &waiting.name) < (known.since, &known.name) => {
                *known = PendingPod { others: known.others + 1, ..waiting };
            }
            Some(known) => known.others += 1,
            None if has_room => drop(self.pods.insert(key, waiting)),
            None => self.has_dropped_some = true,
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
    use karpenter_health_fixture::ago;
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
        let alike = (0..MAX_PENDING_PODS).map(|number| pod(&format!("job{number}"), 60, json!({})));
        let other = pod("train", 6, json!({"nodeSelector": {"karpenter.sh/nodepool": "gpu"}}));
        let workloads = fold(alike.chain([other]));
        assert!(!workloads.has_dropped_some);
        assert_eq!(workloads.oldest_first().pop().unwrap().pool.unwrap(), "gpu");
    }

    #[test]
    fn past_the_limit_a_kind_is_left_out_and_that_is_said() {
        let unlike = (0..=MAX_PENDING_PODS as i64)
            .map(|age| pod("job", age, json!({"nodeSelector": {"rack": age.to_string()}})));
        let workloads = fold(unlike);
        assert!(workloads.has_dropped_some);
        assert_eq!(workloads.pods.len(), MAX_PENDING_PODS);
    }

    #[test]
    fn a_pod_is_for_other_nodes_only_if_every_term_is() {
        let term = |operator| json!({"matchExpressions": [{"key": "karpenter.sh/nodepool", "operator": operator}]});
        let waits = |terms: Value| {
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
            describe(&pod("web", 1, json!({"affinity": {"nodeAffinity": required}}))).is_some()
        };
        assert!(!waits(json!([term("DoesNotExist")])));
        assert!(waits(json!([term("DoesNotExist"), term("Exists")])));
    }

    #[test]
    fn replicas_with_an_ephemeral_volume_are_one_kind() {
        let scratch = json!({"volumes": [{"name": "scratch", "ephemeral": {}}]});
        assert_eq!(fold([7, 8].map(|minutes| pod("ci", minutes, scratch.clone()))).pods.len(), 1);
    }
}
