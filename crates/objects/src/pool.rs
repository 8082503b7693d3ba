//! A NodePool as the rules see it.

use karpenter_health_cluster::NodePool;
use serde_json::Value;

use crate::{
    fields::{ClassReference, amounts, field, name, redacted},
    fingerprint, writer,
};

pub fn describe(pool: Value) -> Option<NodePool> {
    let (metadata, spec, template) = (&pool["metadata"], &pool["spec"], &pool["spec"]["template"]);
    let class = field::<Option<ClassReference>>(&template["spec"]["nodeClassRef"])?;
    let typed = field(metadata);
    Some(NodePool {
        name: name(&metadata["name"])?,
        created: field(&metadata["creationTimestamp"]),
        foreign: class.is_foreign(),
        class: class.name,
        requirements: field(&template["spec"]["requirements"]),
        labels: field(&template["metadata"]["labels"]),
        limits: amounts(&spec["limits"]),
        usage: amounts(&pool["status"]["resources"]),
        taints: field(&template["spec"]["taints"]),
        weight: field(&spec["weight"]),
        replicas: spec["replicas"].as_u64(),
        configures_kubelet: template["spec"]["kubelet"].is_object(),
        edited: writer::last_edit(&typed),
        written: writer::last_write(&typed),
        owner: writer::owner(&typed),
        fingerprints: Some(fingerprint::of_pool(template)),
        disruption: field(&spec["disruption"]),
        deleted: field(&metadata["deletionTimestamp"]),
        conditions: redacted(field(&pool["status"]["conditions"])),
    })
}
