//! Folds pods into groups of replicas as they arrive, so that a list of them is never held whole.

use std::{
    collections::{HashMap, HashSet},
    mem::{Discriminant, discriminant},
    sync::Arc,
};

use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use karpenter_health_cluster::{Guards, Place, Pod, PodGroup, PodNeeds, Pods, Selector};
use kube::ResourceExt;

/// What the pods of a group have in common, apart from their labels.
#[derive(PartialEq, Eq, Hash)]
struct Kind {
    namespace: String,
    owner: String,
    /// The address of its interned needs.
    needs: usize,
    guards: Guards,
    place: Discriminant<Place>,
    is_on_karpenters_nodes: bool,
    /// Pods without a node are judged by the group, so their volumes must be the same. Ephemeral ones are alike.
    lasting_claims: Vec<String>,
}

/// The labels in which a pod differs from the first of its kind. None is one that it lacks.
type Differences = Vec<(String, Option<String>)>;

#[derive(Default)]
pub struct Folder {
    needs: HashSet<Arc<PodNeeds>>,
    /// The first pod's group, and how each pod in it differs.
    kinds: HashMap<Kind, (PodGroup, Vec<Differences>)>,
}

impl Folder {
    /// `group` is what [`crate::pod::describe`] made of the pod.
    pub fn add(&mut self, pod: &v1::Pod, mut group: PodGroup) {
        let Some(own) = group.pods.pop() else { return };
        match self.needs.get(&group.needs) {
            Some(known) => group.needs = known.clone(),
            None => drop(self.needs.insert(group.needs.clone())),
        }
        let volumes =
            pod.spec.iter().filter(|spec| spec.node_name.is_none()).flat_map(|spec| spec.volumes.iter().flatten());
        let kind = Kind {
            namespace: group.namespace.clone(),
            owner: pod
                .owner_references()
                .first()
                .map(|owner| format!("{}/{}", owner.kind, owner.name))
                .unwrap_or_default(),
            needs: Arc::as_ptr(&group.needs).addr(),
            guards: group.guards.clone(),
            place: discriminant(&own.place),
            is_on_karpenters_nodes: group.is_on_karpenters_nodes,
            lasting_claims: volumes
                .filter_map(|it| {
                    it.persistent_volume_claim
                        .as_ref()
                        .map(|it| it.claim_name.clone())
                        .or(it.ephemeral.as_ref().map(|_| String::new()))
                })
                .collect(),
        };
        let (first, differences) = self.kinds.entry(kind).or_insert((group, Vec::new()));
        let keys = first.labels.keys().chain(pod.labels().keys().filter(|key| !first.labels.contains_key(*key)));
        let differing = keys.filter(|key| first.labels.get(*key) != pod.labels().get(*key));
        differences.push(differing.map(|key| (key.clone(), pod.labels().get(key).cloned())).collect());
        first.pods.push(own);
    }

    pub fn is_empty(&self) -> bool {
        self.kinds.is_empty()
    }

    /// The keys of the labels that its pods' spreads and affinities select by.
    pub fn selected_keys(&self) -> impl Iterator<Item = &str> {
        self.needs.iter().flat_map(|needs| &needs.topology).flat_map(|term| &term.selector).flat_map(Selector::keys)
    }

    /// Pods that differ in a label of `selected` are kept apart. The same pods give the same groups in any order.
    pub fn groups(&self, selected: &HashSet<&str>) -> Pods {
        let mut groups = Vec::with_capacity(self.kinds.len());
        for (first, differences) in self.kinds.values() {
            let varying: HashSet<&String> = differences.iter().flatten().map(|(key, _)| key).collect();
            let is_kept =
                |key: &String| selected.contains(key.as_str()) || !(varying.contains(key) || may_be_secret(key));
            let mut by_difference = HashMap::<_, Vec<Pod>>::new();
            for (pod, differences) in first.pods.iter().zip(differences) {
                by_difference
                    .entry(Vec::from_iter(differences.iter().filter(|(key, _)| is_kept(key))))
                    .or_default()
                    .push(pod.clone());
            }
            for (differences, mut pods) in by_difference {
                let mut labels = first.labels.clone();
                labels.retain(|key, _| is_kept(key) && differences.iter().all(|(other, _)| other != key));
                labels.extend(differences.into_iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
                pods.sort_by(|a, b| order(a).cmp(&order(b)));
                pods.shrink_to_fit();
                let PodGroup { namespace, workload, needs, guards, is_on_karpenters_nodes, .. } = first;
                groups.push(PodGroup {
                    namespace: namespace.clone(),
                    workload: workload.clone(),
                    labels,
                    needs: needs.clone(),
                    guards: guards.clone(),
                    is_on_karpenters_nodes: *is_on_karpenters_nodes,
                    pods,
                });
            }
        }
        groups.sort_by(|a, b| order(&a.pods[0]).cmp(&order(&b.pods[0])));
        Pods(groups)
    }
}

fn order(pod: &Pod) -> (Option<Timestamp>, &str) {
    (pod.waiting_since(), &pod.name)
}

fn may_be_secret(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    ["credential", "key", "passw", "secret", "token"].iter().any(|word| key.contains(word))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(name: &str, minute: u32, labels: Value, volumes: Value) -> v1::Pod {
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1"});
        let since = format!("2026-01-01T00:{minute:02}:00Z");
        let waits =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": since});
        let metadata = json!({"name": name, "namespace": "shop", "labels": labels, "ownerReferences": [owner]});
        serde_json::from_value(json!({"metadata": metadata, "spec": {"containers": [], "volumes": volumes}, "status": {"conditions": [waits]}})).unwrap()
    }

    fn fold<'p>(pods: impl IntoIterator<Item = &'p v1::Pod>, selected: &[&str]) -> Pods {
        let mut folder = Folder::default();
        pods.into_iter().for_each(|pod| folder.add(pod, crate::pod::describe(pod).unwrap()));
        folder.groups(&selected.iter().copied().collect())
    }

    #[test]
    fn replicas_are_one_group_that_begins_with_the_oldest_and_keeps_what_they_share() {
        let pods = [("a", 9), ("b", 3)]
            .map(|(name, minute)| pod(name, minute, json!({"app": "web", "index": name, "api-key": "x"}), json!([])));
        let Pods(groups) = fold(&pods, &[]);
        assert_eq!((groups.len(), groups[0].pods[0].name.as_str(), groups[0].count()), (1, "shop/b", 2));
        assert_eq!(json!(groups[0].labels), json!({"app": "web"}));
    }

    #[test]
    fn a_label_that_a_selector_names_keeps_pods_apart_in_any_order() {
        let pods = [("a", json!({"role": "leader"})), ("b", json!({})), ("c", json!({}))]
            .map(|(name, labels)| pod(name, 1, labels, json!([])));
        let folded = fold(&pods, &["role"]);
        assert_eq!(Vec::from_iter(folded.0.iter().map(|group| (group.labels.len(), group.count()))), [(1, 1), (0, 2)]);
        assert_eq!(fold(pods.iter().rev(), &["role"]), folded);
    }

    #[test]
    fn an_ephemeral_volume_keeps_no_replica_apart_and_a_claim_named_like_one_does() {
        let groups = |volume: fn(&str) -> Value| {
            fold(&["a", "b"].map(|name| pod(name, 1, json!({}), json!([volume(name)]))), &[]).0.len()
        };
        assert_eq!(groups(|_| json!({"name": "data", "ephemeral": {}})), 1);
        assert_eq!(
            groups(|name| json!({"name": "data", "persistentVolumeClaim": {"claimName": format!("{name}-data")}})),
            2
        );
    }

    #[test]
    fn a_gated_pod_waits_from_when_the_scheduler_saw_it() {
        let since = |owned: Value| {
            let fields = json!({"f:status": {"f:conditions": {r#"k:{"type":"PodScheduled"}"#: owned}}});
            let entry = json!({"manager": "kube-scheduler", "time": "2026-01-01T00:30:00Z", "fieldsV1": fields});
            let mut pod = pod("a", 1, json!({}), json!([]));
            pod.metadata.managed_fields = serde_json::from_value(json!([entry])).unwrap();
            fold([&pod], &[]).0[0].pods[0].waiting_since().unwrap().to_string()
        };
        assert_eq!(since(json!({"f:reason": {}})), "2026-01-01T00:30:00Z");
        assert_eq!(since(json!({"f:reason": {}, "f:lastTransitionTime": {}})), "2026-01-01T00:01:00Z");
    }
}
