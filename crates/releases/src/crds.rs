//! Which CRDs a release needs, and the fields that date them: they state no version of their own.

use std::collections::BTreeSet;

use karpenter_health_api::Version;
use karpenter_health_cluster::Settings;
use serde_json::Value;

use crate::since;

pub const NODE_POOLS: &str = "nodepools.karpenter.sh";
pub const NODE_CLAIMS: &str = "nodeclaims.karpenter.sh";
pub const NODE_CLASSES: &str = "ec2nodeclasses.karpenter.k8s.aws";
/// The fields of a v1beta1 NodePool that v1 has moved or dropped. A manifest with one is out of date, and not the CRD.
pub const GONE_IN_V1: [&str; 3] =
    ["spec.template.spec.kubelet", "spec.disruption.expireAfter", "spec.template.spec.nodeClassRef.apiVersion"];

pub const MAIN: [&str; 3] = [NODE_POOLS, NODE_CLAIMS, NODE_CLASSES];
/// Present where EKS Auto Mode is on.
pub const AUTO_MODE: &str = "nodeclasses.eks.amazonaws.com";

/// The CRD, the feature gate that needs it, and the release that brought both.
const GATED: &[(&str, &str, Version)] = &[
    ("nodeoverlays.karpenter.sh", "NodeOverlay", since(1, 7)),
    ("capacitybuffers.autoscaling.x-k8s.io", "CapacityBuffer", since(1, 14)),
];

/// The CRD, a field's path through objects and lists, and the release that added it.
pub const DATING_FIELDS: &[(&str, &str, Version)] = &[
    (NODE_CLASSES, "status.conditions", since(0, 37)),
    (NODE_CLASSES, "status.amis.deprecated", Version::new(1, 1, 1)),
    (NODE_CLASSES, "spec.capacityReservationSelectorTerms", since(1, 3)),
    (NODE_CLASSES, "spec.amiSelectorTerms.ssmParameter", since(1, 4)),
    (NODE_CLASSES, "status.capacityReservations.state", since(1, 6)),
    (NODE_CLASSES, "spec.ipPrefixCount", since(1, 8)),
    (NODE_CLASSES, "status.capacityReservations.interruptible", since(1, 10)),
    (NODE_CLASSES, "spec.placementGroupSelector", since(1, 11)),
    (NODE_CLASSES, "spec.cpuOptions", since(1, 13)),
    (NODE_POOLS, "status.nodeClassObservedGeneration", since(1, 4)),
    (NODE_POOLS, "spec.replicas", since(1, 8)),
];

/// Without this dating field a class never becomes ready.
pub const VITAL_FIELD: &str = "status.conditions";

/// Claims require this label from that release on, and most NodeClaim CRDs of 1.0 refuse it as restricted.
pub const CLASS_LABEL: (&str, Version) = ("karpenter.k8s.aws/ec2nodeclass", since(1, 1));

/// Every CRD that a check looks up.
pub fn of_interest() -> impl Iterator<Item = &'static str> {
    MAIN.into_iter().chain(GATED.iter().map(|(name, ..)| *name)).chain([AUTO_MODE])
}

/// With the feature gate that calls for it, if one does.
pub fn needed(version: Version, settings: &Settings) -> Vec<(&'static str, Option<&'static str>)> {
    let gated = GATED.iter().filter(|(_, gate, from)| version >= *from && settings.gate(gate) == Some(true));
    MAIN.map(|name| (name, None)).into_iter().chain(gated.map(|(name, gate, _)| (*name, Some(*gate)))).collect()
}

pub fn api_version(version: Version) -> &'static str {
    if version >= since(1, 0) { "v1" } else { "v1beta1" }
}

/// The dating fields that this CRD's OpenAPI schema would drop, and the class's label if it would refuse that.
pub fn lacking_fields(crd: &str, schema: &Value) -> BTreeSet<String> {
    let dating = DATING_FIELDS.iter().filter(|(of, ..)| *of == crd).map(|(_, field, _)| *field);
    let refused = (crd == NODE_CLAIMS && restricts(schema, CLASS_LABEL.0)).then_some(CLASS_LABEL.0);
    dating.filter(|field| !keeps(schema, field)).chain(refused).map(Into::into).collect()
}

/// Whether a validation rule admits only listed keys of the label's domain as requirements, and not this one.
fn restricts(schema: &Value, label: &str) -> bool {
    let key = &schema["properties"]["spec"]["properties"]["requirements"]["items"]["properties"]["key"];
    let mut rules =
        key["x-kubernetes-validations"].as_array().into_iter().flatten().filter_map(|each| each["rule"].as_str());
    let domain = label.split('/').next().unwrap_or_default();
    rules.any(|rule| rule.contains(&format!("\"{domain}/")) && !rule.contains(label))
}

fn keeps(mut schema: &Value, path: &str) -> bool {
    for field in path.split('.') {
        schema = schema.get("items").unwrap_or(schema);
        match schema["properties"].get(field) {
            Some(inner) => schema = inner,
            None => return schema["x-kubernetes-preserve-unknown-fields"] == true,
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_is_kept_by_name_through_lists_or_by_an_open_schema() {
        let amis = json!({"items": {"properties": {"id": {}}}});
        let schema = json!({"properties": {"spec": {"x-kubernetes-preserve-unknown-fields": true}, "status": {"properties": {"amis": amis}}}});
        let kept = ["spec.replicas", "status.amis.id", "status.amis.deprecated"].map(|path| keeps(&schema, path));
        assert_eq!(kept, [true, true, false]);
    }
}
