//! What the API server would make of a `spec`, by the CRD's own schema.

use karpenter_health_objects::fields::items;
use kube_cel::{ErrorKind, Validator};
use regex::Regex;
use serde_json::Value;

pub struct Admission {
    /// With the schema's defaults.
    pub spec: Value,
    /// Each names a field that would be refused or pruned.
    pub objections: Vec<String>,
    /// The fields whose rules could not be evaluated.
    pub doubts: Vec<String>,
}

/// `old` is what the rules that forbid a transition compare with.
pub fn admit(schema: &Value, spec: &Value, old: impl FnOnce(&Value) -> Option<Value>) -> Admission {
    let spec = kube_cel::apply_defaults(schema, &without_nulls(spec));
    let mut admission = Admission { spec, objections: Vec::new(), doubts: Vec::new() };
    validate("spec", schema, &admission.spec, &mut admission.objections);
    if !admission.objections.is_empty() {
        return admission;
    }
    let errors = Validator::new().validate(schema, &admission.spec, old(&admission.spec).as_ref()).err();
    for error in errors.into_iter().flat_map(|errors| errors.into_vec()) {
        let path = format!("spec.{}", error.field_path).trim_end_matches('.').to_owned();
        match error.kind {
            ErrorKind::ValidationFailure => admission.objections.push(format!("{path}: {}", error.message)),
            _ => admission.doubts.push(path),
        }
    }
    admission
}

/// A subdomain, as RFC 1123 has it.
pub fn is_a_valid_name(name: &str) -> bool {
    let is_a_label = |label: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        !label.is_empty() && label.trim_matches('-') == label && label.bytes().all(is_allowed)
    };
    name.len() <= 253 && name.split('.').all(is_a_label)
}

/// The API server drops a field that is null, as a template leaves one that has no value.
pub fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name.clone(), without_nulls(value)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}

/// No value is quoted, since user data is among them.
fn validate(path: &str, schema: &Value, value: &Value, objections: &mut Vec<String>) {
    if let Some(wanted) = wanted_type(schema, value) {
        return objections.push(format!("{path} must be {wanted}"));
    }
    objections.extend(broken_bound(schema, value).map(|bound| format!("{path} {bound}")));
    for (index, item) in items(value).enumerate() {
        validate(&format!("{path}[{index}]"), &schema["items"], item, objections);
    }
    let Some(fields) = value.as_object() else { return };
    for (name, field) in fields {
        let shown = if is_a_name(name) { name } else { "(a line that may have lost its indent)" };
        match schema["properties"].get(name).or(schema.get("additionalProperties")) {
            Some(of_field) => validate(&format!("{path}.{shown}"), of_field, field, objections),
            None if schema["x-kubernetes-preserve-unknown-fields"] == true || schema.is_null() => {}
            None => objections.push(format!(
                "{path}.{shown} is not in the CRD, and would be refused or dropped{}",
                suggestion(schema, name)
            )),
        }
    }
    let missing = items(&schema["required"]).filter_map(Value::as_str).filter(|name| !fields.contains_key(*name));
    objections.extend(missing.map(|name| format!("{path}.{name} is required")));
}

/// A line of user data that has lost its indent becomes a key, up to its first colon.
fn is_a_name(key: &str) -> bool {
    key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte))
}

/// What the value should have been, if it is not that.
fn wanted_type(schema: &Value, value: &Value) -> Option<&'static str> {
    let (fits, wanted) = match schema["type"].as_str() {
        _ if schema["x-kubernetes-int-or-string"] == true => {
            (value.is_i64() || value.is_string(), "an integer or a string")
        }
        Some("object") => (value.is_object(), "a map"),
        Some("array") => (value.is_array(), "a list"),
        Some("string") => (value.is_string(), "a string, in quotes if it looks like anything else"),
        Some("integer") => (value.as_f64().is_some_and(|number| number.fract() == 0.0), "an integer"),
        Some("number") => (value.is_number(), "a number"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        _ => return None,
    };
    (!fits).then_some(wanted)
}

fn broken_bound(schema: &Value, value: &Value) -> Option<String> {
    if schema["enum"].as_array().is_some_and(|allowed| !allowed.contains(value)) {
        return Some(format!("must be one of {}", schema["enum"]));
    }
    if let Some((pattern, text)) = schema["pattern"].as_str().zip(value.as_str())
        && Regex::new(pattern).is_ok_and(|pattern| !pattern.is_match(text))
    {
        return Some(format!("must match {pattern}"));
    }
    let (size, [least, most], unit) = match value {
        Value::Number(number) => (number.as_f64()?, ["minimum", "maximum"], ""),
        Value::String(text) => (text.chars().count() as f64, ["minLength", "maxLength"], " characters long"),
        Value::Array(items) => (items.len() as f64, ["minItems", "maxItems"], " items long"),
        Value::Object(fields) => (fields.len() as f64, ["minProperties", "maxProperties"], " entries long"),
        _ => return None,
    };
    let too_small =
        schema[least].as_f64().filter(|least| size < *least).map(|least| format!("must be at least {least}{unit}"));
    too_small.or_else(|| {
        schema[most].as_f64().filter(|most| size > *most).map(|most| format!("must be at most {most}{unit}"))
    })
}

fn suggestion(schema: &Value, name: &str) -> String {
    let known = schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(known, _)| (strsim::levenshtein(known, name), known));
    known
        .min()
        .filter(|(distance, _)| *distance <= 3)
        .map(|(_, known)| format!("; the nearest field is {known}"))
        .unwrap_or_default()
}
