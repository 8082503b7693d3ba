//! A digest of each field that Karpenter hashes to detect drift. Two specs drift apart exactly if a digest differs.
//! The values are not kept, since user data is among them.

use karpenter_health_cluster::{Labels, Resources};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

/// Karpenter compares these with what each node really has, or not at all.
const UNHASHED_IN_A_CLASS: [&str; 5] = [
    "amiSelectorTerms",
    "capacityReservationSelectorTerms",
    "ipPrefixCount",
    "securityGroupSelectorTerms",
    "subnetSelectorTerms",
];

/// It stands in place of `kubelet`, since only some releases tell such a block from none.
pub const EMPTY_KUBELET: &str = "an empty kubelet block";

pub fn of_pool(template: &Value) -> Labels {
    let mut fields = members(&template["spec"]);
    fields.remove("requirements");
    fields.entry("expireAfter").or_insert("720h".into());
    fields.extend(
        members(&template["metadata"]).into_iter().filter(|(name, _)| name == "labels" || name == "annotations"),
    );
    digests(fields)
}

/// The family is hashed as Karpenter resolves it, so stating what an alias implies is no change.
pub fn of_class(spec: &Value, family: Option<&str>) -> Labels {
    let mut fields = members(spec);
    fields.retain(|name, _| !UNHASHED_IN_A_CLASS.contains(&name.as_str()));
    if fields.get("kubelet") == Some(&json!({})) {
        fields.remove("kubelet");
        fields.insert(EMPTY_KUBELET.into(), Value::Null);
    }
    fields.insert("amiFamily".into(), json!(family.map(str::to_lowercase)));
    let usual = json!({"httpEndpoint": "enabled", "httpProtocolIPv6": "disabled", "httpPutResponseHopLimit": 1, "httpTokens": "required"});
    let options = members(&usual).into_iter().chain(members(&spec["metadataOptions"]));
    fields.insert("metadataOptions".into(), options.collect());
    digests(fields)
}

fn members(object: &Value) -> Map<String, Value> {
    let mut members = object.as_object().cloned().unwrap_or_default();
    members.retain(|_, value| !value.is_null());
    members
}

fn digests(fields: Map<String, Value>) -> Labels {
    fields.iter().map(|(name, value)| (name.clone(), of_text(&canonical(name, value)))).collect()
}

pub fn of_text(text: &str) -> String {
    Sha256::digest(text)[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Karpenter hashes parsed values, takes lists for sets, and passes over a plain field that has its zero value.
fn canonical(name: &str, value: &Value) -> String {
    let is_free_form = ["labels", "annotations", "tags"].contains(&name);
    let sorted = |mut parts: Vec<String>| {
        parts.sort();
        format!("{parts:?}")
    };
    match (name, value) {
        (_, Value::Array(items)) => sorted(items.iter().map(|item| canonical("", item)).collect()),
        (_, Value::Object(fields)) if is_free_form => sorted(fields.iter().map(|entry| format!("{entry:?}")).collect()),
        (_, Value::Object(fields)) => {
            let is_zero = |name: &str, value: &Value| {
                value.is_null() || (name == "value" && value == "") || (name == "rootVolume" && value == false)
            };
            let stated = fields.iter().filter(|(name, value)| !is_zero(name, value));
            sorted(stated.map(|(name, value)| format!("{name}={}", canonical(name, value))).collect())
        }
        ("expireAfter" | "terminationGracePeriod", Value::String(text)) => {
            text.parse::<jiff::SignedDuration>().map_or(text.clone(), |span| span.as_millis().to_string())
        }
        ("volumeSize", Value::String(text)) => format!("{:?}", Resources::parse([(&name.to_owned(), text)])),
        _ => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_spelling_and_defaults_are_no_change() {
        let taint = |key| json!({"key": key, "effect": "NoSchedule"});
        let blank = json!({"key": "a", "value": "", "effect": "NoSchedule"});
        let before = of_pool(&json!({"spec": {"taints": [taint("a"), taint("b")], "requirements": [1]}}));
        assert_eq!(
            before,
            of_pool(&json!({"metadata": {}, "spec": {"taints": [taint("b"), blank], "expireAfter": "43200m"}}))
        );
        assert_ne!(before, of_pool(&json!({"spec": {"taints": [taint("a"), taint("c")]}})));
    }

    #[test]
    fn a_class_changes_with_its_user_data_and_not_with_its_selectors() {
        let of = |spec| of_class(&spec, Some("al2023"));
        let before = of(json!({"userData": "secret"}));
        assert_eq!(
            before,
            of(
                json!({"userData": "secret", "subnetSelectorTerms": [1], "metadataOptions": {"httpTokens": "required"}})
            )
        );
        assert_ne!(before["userData"], of(json!({"userData": "secret\n"}))["userData"]);
    }
}
