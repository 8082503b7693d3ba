//! Flux's `postBuild` variables.

use std::collections::BTreeMap;

use karpenter_health_change::{Fate, Manifest, Parser};
use serde_json::Value;

use crate::{
    Attempt,
    kustomization::{Kustomization, is_marked},
    objects::Objects,
    renderer::Renderer,
};

const MAX_NESTING: usize = 16;

#[derive(Default)]
pub struct Variables {
    /// An error is why the value is not known.
    values: BTreeMap<String, Attempt<String>>,
    /// Why any other variable may have a value all the same.
    doubt: Option<String>,
}

impl Variables {
    /// Each source outranks those before it, and `given` outranks them all.
    pub fn of(flux: Option<&Kustomization>, objects: Objects, given: &BTreeMap<String, String>) -> Self {
        let mut variables = Self::default();
        if let Some(flux) = flux
            && let Some(post_build) = &flux.spec.post_build
        {
            for source in &post_build.substitute_from {
                let id = source.id("v1", &flux.id.namespace);
                let hidden = format!("it may come from {id}, and no Secret is read");
                match objects.get(&id) {
                    // SOPS leaves the names in the clear.
                    Ok(Some(secret)) if id.kind == "Secret" => {
                        let names =
                            ["data", "stringData"].into_iter().filter_map(|part| secret[part].as_object()).flatten();
                        variables.values.extend(names.map(|(name, _)| (name.clone(), Err(hidden.clone()))));
                    }
                    Ok(Some(map)) => {
                        let data = map["data"].as_object().into_iter().flatten();
                        variables.set(data.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?))));
                    }
                    Ok(None) if source.optional => {}
                    Ok(None) => variables.doubt_all(format!("{id} does not exist")),
                    Err(_) if id.kind == "Secret" => variables.doubt_all(hidden),
                    Err(why) => variables.doubt_all(why),
                }
            }
            variables.set(post_build.substitute.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        }
        variables.set(given.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        variables
    }

    fn set<'v>(&mut self, values: impl Iterator<Item = (&'v str, &'v str)>) {
        self.values.extend(values.map(|(name, value)| (name.into(), Ok(value.replace('\n', "")))));
    }

    fn doubt_all(&mut self, why: String) {
        self.values.values_mut().for_each(|value| *value = Err(why.clone()));
        self.doubt = Some(why);
    }

    /// Flux substitutes nothing then, not even a default.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.doubt.is_none()
    }

    pub fn are_used_by(&self, value: &Value) -> bool {
        let in_text = |text: &str| text.split("${").skip(1).any(|rest| self.values.contains_key(name_at(rest)));
        match value {
            Value::String(text) => in_text(text),
            Value::Array(items) => items.iter().any(|item| self.are_used_by(item)),
            Value::Object(fields) => fields.iter().any(|(name, field)| in_text(name) || self.are_used_by(field)),
            _ => false,
        }
    }

    /// A variable whose value is not known stays as it is written, and marks the object.
    pub fn fill(&self, manifest: &mut Manifest, renderer: &Renderer) {
        if !self.is_empty() && !is_marked(&manifest.body, ("kustomize.toolkit.fluxcd.io/substitute", "disabled")) {
            let mut problem = None;
            self.fill_value(&mut manifest.body, &mut |text| {
                let filled = self.expand(text, 0, &|bytes| renderer.spend(bytes));
                filled.map_err(|why| problem = problem.take().or(Some(why))).ok()
            });
            manifest.fate = problem.map_or(manifest.fate.clone(), Fate::Unfilled);
        }
    }

    fn fill_value(&self, value: &mut Value, expand: &mut impl FnMut(&str) -> Option<String>) {
        match value {
            Value::String(text) if text.contains('$') => {
                if let Some(filled) = expand(text).filter(|filled| filled != text) {
                    *value = if is_written_bare(text) { read_again(filled) } else { filled.into() };
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.fill_value(item, expand)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.fill_value(field, expand));
                for name in Vec::from_iter(fields.keys().filter(|name| name.contains('$')).cloned()) {
                    if let Some(filled) = expand(&name)
                        && let Some(field) = fields.remove(&name)
                    {
                        fields.insert(filled, field);
                    }
                }
            }
            _ => {}
        }
    }

    fn expand(&self, text: &str, depth: usize, spend: &dyn Fn(usize) -> Attempt<()>) -> Attempt<String> {
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('$') {
            filled += before;
            rest = match after.strip_prefix('{') {
                Some(inner) => {
                    let end = closing_brace(inner)
                        .filter(|_| depth < MAX_NESTING)
                        .ok_or("a variable is not closed, or is nested too deep")?;
                    let value = self.evaluate(&inner[..end], &|default| self.expand(default, depth + 1, spend))?;
                    spend(value.len())?;
                    filled += &value;
                    &inner[end + 1..]
                }
                None => {
                    filled.push('$');
                    after.strip_prefix('$').unwrap_or(after)
                }
            };
        }
        Ok(filled + rest)
    }

    /// `expression` is what stands between the braces.
    fn evaluate(&self, expression: &str, expand: &dyn Fn(&str) -> Attempt<String>) -> Attempt<String> {
        let name = name_at(expression);
        let operation = &expression[name.len()..];
        let unknown = |why: &str| format!("the variable {name} has no known value: {why}; give it with --set");
        let value = match (self.values.get(name), &self.doubt) {
            _ if name.is_empty() => return Err("it has a variable of a form that is not evaluated".into()),
            (Some(Err(why)), _) | (None, Some(why)) => return Err(unknown(why)),
            (value, _) => value.and_then(|value| value.as_deref().ok()),
        };
        if let Some(default) =
            [":=", ":-", ":+", ":?", "="].iter().find_map(|operator| operation.strip_prefix(operator))
        {
            return value.filter(|value| !value.is_empty()).map_or_else(|| expand(default), |value| Ok(value.into()));
        }
        let value = value.ok_or_else(|| format!("the variable {name} has no value; give it with --set"))?;
        apply(operation, value).ok_or_else(|| format!("the variable {name} is used in a form that is not evaluated"))
    }
}

fn name_at(text: &str) -> &str {
    &text[..text.find(|character: char| !character.is_alphanumeric() && character != '_').unwrap_or(text.len())]
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 1;
    text.match_indices(['{', '}']).find_map(|(at, brace)| {
        open += if brace == "}" { -1 } else { i32::from(text[..at].ends_with('$')) };
        (open == 0).then_some(at)
    })
}

/// The forms that Flux documents, and the changes of case.
fn apply(operation: &str, value: &str) -> Option<String> {
    match operation {
        "" => return Some(value.into()),
        "^^" => return Some(value.to_uppercase()),
        ",," => return Some(value.to_lowercase()),
        _ if operation.contains(['$', '\\']) => return None,
        _ => {}
    }
    if let Some(range) = operation.strip_prefix(':') {
        let (start, length) = range.split_once(':').map_or((range, None), |(start, length)| (start, Some(length)));
        let length = length.map_or(Ok(usize::MAX), str::parse).ok()?;
        let start: usize = start.parse().ok()?;
        return value.get(start.min(value.len())..start.saturating_add(length).min(value.len())).map(Into::into);
    }
    let replacement = operation.strip_prefix('/')?;
    let (count, replacement) = replacement.strip_prefix('/').map_or((1, replacement), |rest| (usize::MAX, rest));
    let (from, to) = replacement
        .split_once('/')
        .filter(|(from, to)| !from.is_empty() && !from.starts_with(['#', '%']) && to.len() < 256)?;
    Some(value.replacen(from, to, count))
}

/// Flux substitutes in the YAML that Kustomize prints, which quotes a string only where it must.
fn is_written_bare(text: &str) -> bool {
    !text.starts_with(|first| "#,[]{}&*!|>'\"%@` ".contains(first))
        && !text.ends_with([':', ' '])
        && !["- ", "? ", "---", "..."].iter().any(|start| text.starts_with(start))
        && ![": ", " #", "\n", "\t"].iter().any(|part| text.contains(part))
}

/// So `"${COUNT}"` becomes a number, whatever quotes it had in Git.
fn read_again(text: String) -> Value {
    let parsed = Some(&text)
        .filter(|text| !text.contains('*'))
        .and_then(|text| Parser::default().items(&format!("value: {text}")).ok());
    parsed.and_then(|mut documents| documents.first_mut()?.get_mut("value").map(Value::take)).unwrap_or(text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(text: &str) -> Attempt<String> {
        let mut variables = Variables::default();
        variables.set([("name", "prod-eu"), ("blank", "")].into_iter());
        variables.expand(text, 0, &|_| Ok(()))
    }

    #[test]
    fn each_form_is_evaluated_as_flux_does() {
        for (text, filled) in [
            ("a-${name}-b", "a-prod-eu-b"),
            ("${other:=x} ${blank:-y} ${name:=z}", "x y prod-eu"),
            ("${other:=${name}}", "prod-eu"),
            ("${name:5} ${name:0:4} ${name:40}", "eu prod "),
            ("${name/-/_} ${name^^}", "prod_eu PROD-EU"),
            ("$${name} $name $(date) 5$", "${name} $name $(date) 5$"),
        ] {
            assert_eq!(expand(text).as_deref(), Ok(filled));
        }
    }

    #[test]
    fn what_cannot_be_evaluated_is_never_guessed() {
        for text in ["${other}", "${name", "${name%%-*}", "${#name}", "${name: -2}", &"${a:=".repeat(9999)] {
            assert!(expand(text).is_err(), "{text}");
        }
    }
}
