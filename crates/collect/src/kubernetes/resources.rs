//! What is common to reading Karpenter's resources, of either API version.

use karpenter_health_diagnosis::{
    Fact, Facts,
    snapshot::{Condition, Crd, Labels},
    text,
};
use kube::api::ListParams;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::api::{Api, Collection};

/// At the storage version, which needs no conversion webhook.
pub fn collection<T>(crds: &Facts<Crd>, name: &str) -> Result<Collection, Fact<T>> {
    let (resource, group) = name.split_once('.').unwrap_or_default();
    match crds.0.get(name) {
        Some(Fact::Present(crd)) => {
            let version =
                crd.served.iter().find(|served| **served == crd.storage).or(crd.served.first()).ok_or(Fact::Absent)?;
            Ok(Collection::new(&format!("{group}/{version}"), resource, None))
        }
        Some(Fact::Unreadable(gap)) => Err(Fact::Unreadable(gap.clone())),
        _ => Err(Fact::Absent),
    }
}

/// A malformed field is read as an absent one.
pub fn field<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

pub fn each(list: &Value, key: &str) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(|item| item.pointer(key)?.as_str().map(Into::into)).collect()
}

pub fn name(value: &Value) -> Option<String> {
    value.as_str().filter(|name| !name.is_empty()).map(Into::into)
}

pub fn redacted(conditions: Vec<Condition>) -> Vec<Condition> {
    let redact = |condition: Condition| Condition {
        message: text::quote(&condition.message, 1500),
        reason: text::quote(&condition.reason, 200),
        ..condition
    };
    conditions.into_iter().take(20).map(redact).collect()
}

pub async fn list<T>(api: &Api<'_>, crds: &Facts<Crd>, crd: &str, describe: fn(Value) -> Option<T>) -> Fact<Vec<T>> {
    match collection(crds, crd) {
        Ok(all) => api.list(&all, ListParams::default().limit(50), describe).await,
        Err(fact) => fact,
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClassReference {
    pub name: String,
    kind: Option<String>,
}

impl ClassReference {
    /// Auto Mode's kind is `NodeClass`. In v1beta1 the kind may be left out.
    pub fn is_foreign(&self) -> bool {
        self.kind.as_ref().is_some_and(|kind| kind != "EC2NodeClass")
    }
}

/// A map of quantities, each of which may be written as a number.
pub fn amounts(of: &Value) -> Labels {
    let amount = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    of.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), amount(value))).collect()
}
