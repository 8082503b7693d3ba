//! A NodePool as the rules see it.

use jiff::Timestamp;
use karpenter_health_diagnosis::snapshot::NodePool;
use serde_json::Value;

use super::resources::{ClassReference, amounts, field, name, redacted};

pub fn describe(pool: Value) -> Option<NodePool> {
    let (metadata, spec, template) = (&pool["metadata"], &pool["spec"], &pool["spec"]["template"]);
    let class = field::<Option<ClassReference>>(&template["spec"]["nodeClassRef"])?;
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
        replicas: spec["replicas"].as_u64(),
        configures_kubelet: template["spec"]["kubelet"].is_object(),
        edited: last_edit(metadata),
        disruption: field(&spec["disruption"]),
        deleted: field(&metadata["deletionTimestamp"]),
        conditions: redacted(field(&pool["status"]["conditions"])),
    })
}

/// Kubernetes records when each manager last changed its fields, and counts changes to the spec as generations.
fn last_edit(metadata: &Value) -> Option<Timestamp> {
    let managers = metadata["managedFields"].as_array().filter(|_| metadata["generation"].as_u64() > Some(1))?;
    let of_spec = managers.iter().filter(|manager| manager["fieldsV1"]["f:spec"].is_object());
    of_spec.filter_map(|manager| field::<Option<Timestamp>>(&manager["time"])).max()
}

#[test]
fn only_a_change_to_the_spec_is_an_edit() {
    use karpenter_health_diagnosis::fixture::ago;
    use serde_json::json;
    let managers =
        json!([{"time": ago(30), "fieldsV1": {"f:spec": {}}}, {"time": ago(1), "fieldsV1": {"f:status": {}}}]);
    let at = |generation| last_edit(&json!({"generation": generation, "managedFields": managers}));
    assert_eq!([at(1), at(2)], [None, Some(ago(30))]);
}
