//! A pod, whether it waits, runs or is only a template.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::{
    core::v1::{self, PodCondition, PodSpec},
    policy::v1::PodDisruptionBudget,
};
use karpenter_health_cluster::{Guards, Labels, NoRoom, Pdb, Place, Pod, PodGroup, PodNeeds, Subject, Taint, text};
use kube::ResourceExt;

use crate::{
    fields::{quote, time},
    needs,
};

pub const TIED_TO_A_NODE: &str = "it belongs to one particular node";

pub fn condition<'a>(pod: &'a v1::Pod, name: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == name)
}

pub fn unschedulable(pod: &v1::Pod) -> Option<&PodCondition> {
    condition(pod, "PodScheduled").filter(|condition| condition.reason.as_deref() == Some("Unschedulable"))
}

fn is_owned_by(pod: &v1::Pod, kind: &str) -> bool {
    pod.owner_references().iter().any(|owner| owner.kind == kind)
}

/// A group of this one pod.
pub fn describe(pod: &v1::Pod) -> Option<PodGroup> {
    let (spec, namespace, status) = (pod.spec.as_ref()?, pod.namespace()?, pod.status.as_ref());
    let (needs, phase) = (needs::describe(spec, pod.labels()), status.and_then(|status| status.phase.as_deref()));
    let place = match (&spec.node_name, unschedulable(pod)) {
        (Some(node), _) if matches!(phase, Some("Succeeded" | "Failed")) => Place::Finished(node.clone()),
        (Some(node), _) => Place::On(node.clone()),
        _ if let Some(lack) = no_room(pod) => Place::NoRoom(Box::new(lack)),
        _ if let Some(why) = not_for_karpenter(pod, &needs) => Place::NotForKarpenter(why.into()),
        (_, Some(given_up)) => Place::Waiting(ungated(pod).unwrap_or(time(given_up.last_transition_time.as_ref()))),
        _ => Place::Untried,
    };
    let is_mirror = is_owned_by(pod, "Node");

    let drain = Taint { key: "karpenter.sh/disrupted".into(), value: String::new(), effect: "NoSchedule".into() };
    let annotation = |name: &str| pod.annotations().get(name);
    let guards = Guards {
        do_not_disrupt: annotation("karpenter.sh/do-not-disrupt").map(|value| text::quote(value, 64)),
        do_not_evict: annotation("karpenter.sh/do-not-evict").is_some_and(|value| value == "true"),
        grace_seconds: spec.termination_grace_period_seconds.unwrap_or(30),
        is_tied_to_its_node: is_mirror || is_owned_by(pod, "DaemonSet"),
        stays_through_a_drain: is_mirror || needs.has_toleration_of(&drain),
        priority: spec.priority.unwrap_or(0),
        deletion_cost: annotation("controller.kubernetes.io/pod-deletion-cost")
            .and_then(|cost| cost.parse().ok())
            .unwrap_or(0),
    };
    let own = Pod {
        name: format!("{namespace}/{}", pod.name_any()),
        place,
        created: time(pod.metadata.creation_timestamp.as_ref()),
        claims: claims(pod, spec),
        started: status
            .and_then(|status| status.start_time.as_ref())
            .map(|time| time.0)
            .filter(|_| guards.do_not_disrupt.is_some()),
        deleted: pod.metadata.deletion_timestamp.as_ref().map(|time| time.0),
        is_unready: condition(pod, "Ready").is_some_and(|ready| ready.status == "False"),
        is_pending: phase == Some("Pending"),
        scheduler_says: None,
        others: 0,
    };
    let (workload, labels) = (workload_of(pod, &namespace), pod.labels().clone());
    Some(PodGroup {
        namespace,
        workload,
        labels,
        needs: Arc::new(needs),
        guards,
        is_on_karpenters_nodes: false,
        pods: vec![own],
    })
}

/// A pod of this template, which is named `namespace/name` after its workload.
pub fn of_template(workload: Subject, name: &str, spec: &PodSpec, labels: Labels) -> PodGroup {
    PodGroup {
        namespace: name.split('/').next().unwrap_or_default().into(),
        workload,
        needs: Arc::new(needs::describe(spec, &labels)),
        labels,
        pods: vec![Pod { name: name.into(), place: Place::Supposed, ..Pod::default() }],
        ..PodGroup::default()
    }
}

/// None for one without a selector, which selects nothing.
pub fn budget(stated: PodDisruptionBudget) -> Option<Pdb> {
    fn count(stated: impl Into<Option<i32>>) -> u32 {
        stated.into().and_then(|count| count.try_into().ok()).unwrap_or(0)
    }
    let name = format!("{}/{}", stated.namespace().unwrap_or_default(), stated.name_any());
    let (spec, status) = (stated.spec?, stated.status.unwrap_or_default());
    Some(Pdb {
        name,
        selector: needs::selector(&spec.selector?),
        disruptions_allowed: count(status.disruptions_allowed),
        healthy: count(status.current_healthy),
        desired_healthy: count(status.desired_healthy),
        lets_unready_pods_go: spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow"),
    })
}

fn claims(pod: &v1::Pod, spec: &PodSpec) -> Vec<String> {
    let named = spec.volumes.iter().flatten().filter_map(|volume| match &volume.persistent_volume_claim {
        Some(source) => Some(source.claim_name.clone()),
        None => volume.ephemeral.as_ref().map(|_| format!("{}-{}", pod.name_any(), volume.name)),
    });
    named.collect()
}

/// A Deployment names its ReplicaSets after itself and the hash of their template.
fn workload_of(pod: &v1::Pod, namespace: &str) -> Subject {
    let Some(owner) = pod.owner_references().first() else { return Subject::Unnamed };
    let key = |name: &str| format!("{namespace}/{name}");
    let deployment =
        pod.labels().get("pod-template-hash").and_then(|hash| owner.name.strip_suffix(&format!("-{hash}")));
    match owner.kind.as_str() {
        "ReplicaSet" => deployment.map_or(Subject::ReplicaSet(key(&owner.name)), |name| Subject::Deployment(key(name))),
        "StatefulSet" => Subject::StatefulSet(key(&owner.name)),
        "DaemonSet" => Subject::DaemonSet(key(&owner.name)),
        "Job" => Subject::Job(key(&owner.name)),
        _ => Subject::Unnamed,
    }
}

/// When kube-scheduler last wrote the condition of a pod that had been gated. The API server makes such a pod's
/// condition, so kube-scheduler never owns its time, which stays that of the gating.
fn ungated(pod: &v1::Pod) -> Option<Timestamp> {
    let entry = pod.managed_fields().iter().find(|entry| entry.manager.as_deref() == Some("kube-scheduler"))?;
    let owned = &entry.fields_v1.as_ref()?.0["f:status"]["f:conditions"][r#"k:{"type":"PodScheduled"}"#];
    entry
        .time
        .as_ref()
        .map(|time| time.0)
        .filter(|_| owned["f:reason"].is_object() && owned["f:lastTransitionTime"].is_null())
}

/// Why no new node of Karpenter's would help this pod, if none would.
fn not_for_karpenter(pod: &v1::Pod, needs: &PodNeeds) -> Option<&'static str> {
    let nominated = pod.status.as_ref().and_then(|status| status.nominated_node_name.as_ref());
    let gates = pod.spec.as_ref().and_then(|spec| spec.scheduling_gates.as_ref());
    let reasons = [
        (pod.metadata.deletion_timestamp.is_some(), "it is being deleted"),
        (pod.owner_references().iter().any(|owner| ["DaemonSet", "Node"].contains(&&*owner.kind)), TIED_TO_A_NODE),
        (gates.is_some_and(|gates| !gates.is_empty()), "it has a scheduling gate"),
        (nominated.is_some_and(|node| !node.is_empty()), "the scheduler is making room for it on a node"),
        // Whether a pool carries a node group's label is for the model to say.
        (needs.asks_for_other_nodes(|_| true), "it asks for a node without a NodePool"),
    ];
    reasons.into_iter().find_map(|(applies, why)| applies.then_some(why))
}

fn no_room(pod: &v1::Pod) -> Option<NoRoom> {
    let given_up =
        unschedulable(pod).filter(|_| is_owned_by(pod, "DaemonSet") && pod.metadata.deletion_timestamp.is_none())?;
    let lacks = Vec::from_iter(lacks_in(given_up.message.as_ref()?)).join(", ");
    let affinity = pod.spec.as_ref()?.affinity.as_ref()?.node_affinity.as_ref()?;
    let term = affinity.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms.first()?;
    let node = term.match_fields.as_ref()?.first()?.values.as_ref()?.first()?.clone();
    (!lacks.is_empty()).then(|| NoRoom { node, since: time(given_up.last_transition_time.as_ref()), lacks })
}

/// The scheduler's words without their counts of nodes, which change from one check to the next.
fn lacks_in(words: &str) -> impl Iterator<Item = String> {
    let clauses =
        words.split([':', ',']).map(|clause| clause.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()));
    let lacks = clauses.filter(|clause| clause.starts_with("Insufficient") || clause.starts_with("Too many pods"));
    lacks.map(|clause| quote(Some(&clause.split(". ").next().unwrap_or(clause).trim_end_matches('.').to_owned())))
}

#[test]
fn only_what_the_node_lacks_is_kept_of_the_schedulers_words() {
    let words =
        "0/3 nodes are available: 1 Insufficient cpu, 1 Too many pods. preemption: 0/3 nodes are available: 2 x.";
    assert_eq!(Vec::from_iter(lacks_in(words)), ["Insufficient cpu", "Too many pods"]);
}
