//! A Node. Only these parts are parsed, as most of one is the list of its images.

use jiff::Timestamp;
use karpenter_health_cluster::{Condition, Labels, Node, Taint, labels, text};
use serde::Deserialize;

use crate::fields::others_than_karpenters;

#[derive(Deserialize)]
pub struct NodeObject {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Metadata {
    name: String,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    labels: Labels,
    annotations: Labels,
    finalizers: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "providerID")]
    provider_id: String,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: Labels,
    conditions: Vec<ReadCondition>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ReadCondition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    last_transition_time: Option<Timestamp>,
}

pub fn instance_id(provider_id: &str) -> Option<String> {
    provider_id.rsplit('/').next().filter(|id| id.starts_with("i-")).map(Into::into)
}

pub fn describe(NodeObject { metadata, spec, status }: NodeObject) -> Node {
    let label = |key: &str| metadata.labels.get(key).cloned();
    let has = |annotation: &str| metadata.annotations.get(annotation).is_some_and(|value| value == "true");
    let compute_type = label("eks.amazonaws.com/compute-type");
    let ready = status.conditions.into_iter().find(|condition| condition.r#type == "Ready").map(|ready| {
        // The words of a node that is ready are the same on every one.
        let words = |said: &str| if ready.status == "True" { String::new() } else { text::quote(said, 1500) };
        let (reason, message) = (words(&ready.reason), words(&ready.message));
        Condition {
            r#type: ready.r#type,
            status: ready.status,
            reason,
            message,
            last_transition_time: ready.last_transition_time.unwrap_or_default(),
        }
    });
    Node {
        created: metadata.creation_timestamp.unwrap_or_default(),
        deleted: metadata.deletion_timestamp,
        // Auto Mode's instances are AWS's own, and may be hidden from the account.
        instance_id: instance_id(&spec.provider_id).filter(|_| compute_type.as_deref() != Some("auto")),
        region: label(labels::REGION),
        compute_type,
        pool: label(labels::POOL),
        ready,
        taints: spec.taints,
        allocatable: status.allocatable,
        do_not_disrupt: has("karpenter.sh/do-not-disrupt"),
        do_not_consolidate: has("karpenter.sh/do-not-consolidate"),
        other_finalizers: others_than_karpenters(metadata.finalizers),
        labels: metadata.labels,
        name: metadata.name,
    }
}
