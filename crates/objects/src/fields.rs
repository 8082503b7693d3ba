//! Single fields of an object.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use karpenter_health_cluster::{Condition, Labels, text};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

/// The path of a field that is not of its type. Its value is not kept, as it may be a secret.
#[derive(Debug)]
pub struct Malformed(pub String);

pub fn parse<T: DeserializeOwned>(object: &Value) -> Result<T, Malformed> {
    serde_path_to_error::deserialize(object).map_err(|error| Malformed(text::plain(&error.path().to_string(), 200)))
}

/// A quantity, which may be written as a number.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Amount {
    Text(String),
    Number(serde_json::Number),
}

pub type Amounts = BTreeMap<String, Amount>;

impl From<Amount> for String {
    fn from(amount: Amount) -> Self {
        match amount {
            Amount::Text(text) => text,
            Amount::Number(number) => number.to_string(),
        }
    }
}

pub fn amounts(stated: Amounts) -> Labels {
    stated.into_iter().map(|(name, amount)| (name, amount.into())).collect()
}

pub fn others_than_karpenters(mut finalizers: Vec<String>) -> Vec<String> {
    finalizers.retain(|name| name != "karpenter.sh/termination");
    finalizers.shrink_to_fit();
    finalizers
}

/// Declares parts of an object. A field that is left out has its default, and one of another type is an error.
macro_rules! parts {
    ($(struct $name:ident { $($fields:tt)* })*) => {$(
        #[derive(Default, serde::Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        struct $name { $($fields)* }
    )*};
}
pub(crate) use parts;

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
