//! Single fields of an object, read leniently.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use karpenter_health_cluster::{Condition, Labels, text};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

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

pub fn time(time: Option<&Time>) -> Timestamp {
    time.map(|time| time.0).unwrap_or_default()
}

/// Free text from an object, which may hold anything.
pub fn quote(text: Option<&String>) -> String {
    text::quote(text.map_or("", String::as_str), 1500)
}

/// A name, which is used as it is and so must not be redacted.
pub fn plain(name: Option<&String>) -> String {
    text::plain(name.map_or("", String::as_str), 1500)
}

pub fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
