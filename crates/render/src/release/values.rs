//! A release's values, merged as Helm merges them.

use karpenter_health_change::Parser;
use serde_json::{Map, Value};

use crate::Attempt;

const MAX_STEPS: usize = 30;
const MAX_INDEX: usize = 1000;

/// A null stays, since it tells Helm to drop the chart's own value.
pub fn merge(values: &mut Value, more: &Value) {
    match (values, more) {
        (Value::Object(values), Value::Object(more)) => {
            more.iter().for_each(|(name, more)| merge(values.entry(name).or_insert(Value::Null), more));
        }
        (values, more) => *values = more.clone(),
    }
}

/// `documents` is a parsed file of values.
pub fn merge_file(values: &mut Value, documents: Vec<Value>) -> Attempt<()> {
    match documents.first() {
        Some(more) if more.is_object() => merge(values, more),
        Some(_) => return Err("its values are not a map".into()),
        None => {}
    }
    Ok(())
}

pub fn merge_text(values: &mut Value, text: &str) -> Attempt<()> {
    merge_file(
        values,
        Parser::default().items(text).map_err(|error| format!("in its values, {}", error.without_advice()))?,
    )
}

/// A value as `--set` reads it.
pub fn typed(text: &str) -> Value {
    if let Some(list) = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
        return list.split(',').map(typed).collect();
    }
    match text.to_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        digits => digits
            .parse::<i64>()
            .ok()
            .filter(|_| digits == "0" || !digits.starts_with('0'))
            .map_or(text.into(), Value::from),
    }
}

/// The value of `--set`, where a bare comma would begin another setting.
pub fn unescaped(text: &str) -> Attempt<String> {
    if !text.starts_with('{') && text.replace("\\,", "").contains(',') {
        return Err("one of its values has a comma, which Helm takes for the start of another".into());
    }
    Ok(split(text, None).concat())
}

/// `path` is as `--set` has it, such as `tolerations[0].key` or `annotations.example\.com/a`.
pub fn set(values: &mut Value, path: &str, value: Value) -> Attempt<()> {
    let unusable = || "one of its values has a path that is not understood".to_owned();
    let (mut place, steps) = (values, split(path, Some('.')));
    if steps.len() > MAX_STEPS || path.matches('[').count() > MAX_STEPS {
        return Err(unusable());
    }
    for step in steps {
        let mut parts = step.split('[');
        if !place.is_object() {
            *place = Map::new().into();
        }
        place = &mut place[parts.next().unwrap_or_default()];
        for index in parts {
            let index = index.strip_suffix(']').and_then(|index| index.parse().ok()).filter(|index| *index < MAX_INDEX);
            let index: usize = index.ok_or_else(unusable)?;
            let mut list = if let Value::Array(list) = place.take() { list } else { Vec::new() };
            list.resize(list.len().max(index + 1), Value::Null);
            *place = list.into();
            place = &mut place[index];
        }
    }
    *place = value;
    Ok(())
}

/// Whether the path's first index is that of an item which is there.
pub fn leads_into_a_list(values: &Value, path: &str) -> bool {
    let Some((list, rest)) = path.split_once('[') else { return false };
    let list = split(list, Some('.')).iter().fold(values, |place, step| &place[step]);
    rest.split(']').next().and_then(|index| list.get(index.parse::<usize>().ok()?)).is_some()
}

/// A backslash makes the next character plain.
fn split(text: &str, separator: Option<char>) -> Vec<String> {
    let (mut parts, mut part, mut characters) = (Vec::new(), String::new(), text.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => part.extend(characters.next()),
            _ if Some(character) == separator => parts.push(std::mem::take(&mut part)),
            _ => part.push(character),
        }
    }
    parts.push(part);
    parts
}

#[test]
fn a_path_and_its_value_are_read_as_helm_reads_them() {
    let mut values = serde_json::json!({"a": {"kept": 1}, "list": "scalar"});
    for (path, text) in [("a.eks\\.io/arn", "007"), ("list[1].on", "True"), ("count", "12"), ("zones", "{x,1}")] {
        set(&mut values, path, typed(text)).unwrap();
    }
    let wanted = serde_json::json!({"a": {"kept": 1, "eks.io/arn": "007"}, "list": [null, {"on": true}], "count": 12, "zones": ["x", 1]});
    assert_eq!(values, wanted);
    assert!(set(&mut values, "list[99999999]", Value::Null).is_err() && unescaped("a,b=c").is_err());
}
