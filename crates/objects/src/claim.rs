//! A NodeClaim, of either API version.

use jiff::Timestamp;
use karpenter_health_cluster::{CPU, Condition, Labels, MEMORY, NodeClaim, Order, Resources, condition, labels, text};
use serde::Deserialize;

use crate::{
    fields::{Amounts, ClassReference, amounts, others_than_karpenters, parts},
    node,
};

#[derive(Deserialize)]
pub struct ClaimObject {
    metadata: Metadata,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    creation_timestamp: Timestamp,
    deletion_timestamp: Option<Timestamp>,
    #[serde(default)]
    labels: Labels,
    #[serde(default)]
    annotations: Annotations,
    #[serde(default)]
    finalizers: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "karpenter.sh/nodeclaim-termination-timestamp")]
    forced_at: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    node_class_ref: ClassReference,
    expire_after: Option<String>,
    termination_grace_period: Option<String>,
    #[serde(default)]
    requirements: Vec<Demand>,
    #[serde(default)]
    resources: Asked,
}

parts! {
    struct Demand {
        key: String,
        operator: String,
        values: Vec<DemandedValue>,
    }

    struct Asked {
        requests: Amounts,
    }
}

/// A claim lists up to 600 instance types, which are only counted.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum DemandedValue {
    Spot,
    #[serde(other)]
    Other,
}

/// None for a claim that Karpenter did not size for pods.
fn order(demands: &[Demand], asked: Asked) -> Option<Order> {
    let requests = Resources::parse(&amounts(asked.requests));
    let about = |key: &'static str| demands.iter().filter(move |demand| demand.key == key);
    let admits_spot = |demand: &Demand| demand.values.contains(&DemandedValue::Spot) == (demand.operator == "In");
    Some(Order {
        cpu: requests.find(CPU)?,
        memory: requests.get(MEMORY),
        types: about(labels::INSTANCE_TYPE).find(|demand| demand.operator == "In")?.values.len().try_into().ok()?,
        allowed_spot: about(labels::CAPACITY_TYPE).all(admits_spot),
    })
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    #[serde(rename = "providerID")]
    provider_id: String,
    #[serde(rename = "imageID")]
    image_id: Option<String>,
    node_name: Option<String>,
    last_pod_event_time: Option<Timestamp>,
    conditions: Vec<Condition>,
}

/// None for a claim of another provider. Its conditions are not redacted yet.
pub fn describe(ClaimObject { metadata, spec, status }: ClaimObject) -> Option<NodeClaim> {
    let held = |name| condition(&status.conditions, name).filter(|state| state.is_true());
    let since = |name| held(name).map(|state| state.last_transition_time);
    let claim = NodeClaim {
        name: metadata.name,
        created: metadata.creation_timestamp,
        pool: metadata.labels.get(labels::POOL).cloned().unwrap_or_default(),
        class: spec.node_class_ref.name.clone(),
        instance_id: node::instance_id(&status.provider_id),
        node: status.node_name.filter(|name| !name.is_empty()),
        labels: metadata.labels,
        image: status.image_id.filter(|id| !id.is_empty()),
        launched: since("Launched"),
        initialized: since("Initialized"),
        deleted: metadata.deletion_timestamp,
        drift: held("Drifted").map(|state| (state.reason.clone(), state.last_transition_time)),
        // In 1.2 only the message has it.
        disruption_reason: held("DisruptionReason")
            .map(|it| text::plain(if it.reason == "DisruptionReason" { &it.message } else { &it.reason }, 40)),
        forced_at: metadata.annotations.forced_at.and_then(|time| time.parse().ok()),
        has_begun_draining: condition(&status.conditions, "Drained").is_some(),
        is_consolidatable: held("Consolidatable").is_some(),
        last_pod_event: status.last_pod_event_time,
        expire_after: spec.expire_after,
        termination_grace_period: spec.termination_grace_period,
        is_drained: held("Drained").is_some(),
        has_detached_volumes: held("VolumesDetached").is_some(),
        is_instance_terminating: held("InstanceTerminating").is_some(),
        other_finalizers: others_than_karpenters(metadata.finalizers),
        conditions: status.conditions,
        order: order(&spec.requirements, spec.resources),
        ..NodeClaim::default()
    };
    (!spec.node_class_ref.is_foreign()).then_some(claim)
}
