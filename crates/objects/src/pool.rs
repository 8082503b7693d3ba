//! A NodePool as the rules see it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use karpenter_health_cluster::{Condition, NodePool, Policy, Requirement, Taint};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::{
    fields::{Amounts, ClassReference, Malformed, amounts, parse, parts, redacted, time},
    fingerprint, writer,
};

parts! {
    struct Object {
        metadata: ObjectMeta,
        spec: Spec,
        status: Status,
    }

    struct Spec {
        template: Template,
        limits: Amounts,
        weight: u32,
        replicas: Option<u64>,
        disruption: Policy,
    }

    struct Template {
        metadata: ObjectMeta,
        spec: NodeSpec,
    }

    struct NodeSpec {
        node_class_ref: Option<ClassReference>,
        requirements: Vec<Requirement>,
        taints: Vec<Taint>,
        kubelet: Option<IgnoredAny>,
    }

    struct Status {
        resources: Amounts,
        conditions: Vec<Condition>,
    }
}

pub fn describe(pool: &Value) -> Result<NodePool, Malformed> {
    let Object { metadata, spec, status } = parse(pool)?;
    let node = spec.template.spec;
    let class = node.node_class_ref.ok_or_else(|| Malformed("spec.template.spec.nodeClassRef".into()))?;
    Ok(NodePool {
        created: time(metadata.creation_timestamp.as_ref()),
        foreign: class.is_foreign(),
        class: class.name,
        requirements: node.requirements,
        labels: spec.template.metadata.labels.unwrap_or_default(),
        limits: amounts(spec.limits),
        usage: amounts(status.resources),
        taints: node.taints,
        weight: spec.weight,
        replicas: spec.replicas,
        configures_kubelet: node.kubelet.is_some(),
        edited: writer::last_edit(&metadata),
        written: writer::last_write(&metadata),
        owner: writer::owner(&metadata),
        fingerprints: Some(fingerprint::of_pool(&pool["spec"]["template"])),
        disruption: spec.disruption,
        deleted: metadata.deletion_timestamp.map(|time| time.0),
        conditions: redacted(status.conditions),
        name: metadata.name.unwrap_or_default(),
    })
}

#[test]
fn a_malformed_field_is_named_and_never_a_default() {
    let pool = serde_json::json!({"spec": {"template": {"spec": {"nodeClassRef": {"name": "a"}, "taints": "gpu"}}}});
    assert_eq!(describe(&pool).unwrap_err().0, "spec.template.spec.taints");
}
