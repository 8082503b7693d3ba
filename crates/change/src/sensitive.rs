//! A plan's sensitive values are judged like any others, and taken out of whatever is reported.

use std::collections::BTreeSet;

use karpenter_health_api::Finding;
use karpenter_health_diagnosis::Snapshot;
use regex::Regex;
use serde_json::Value;

use crate::Outcome;

/// A finding may name just one part of a value, such as the role in an ARN.
fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"-_.+@".contains(c))
        .map(|part| part.trim_matches('.'))
        .filter(|part| part.len() >= 4)
}

#[derive(Default)]
pub struct Sensitive {
    secret: BTreeSet<String>,
    /// What the same resources also state in the open.
    open: BTreeSet<String>,
}

impl Sensitive {
    /// `marks` is the plan's mirror of the value, with true wherever it is sensitive.
    pub fn note(&mut self, value: &Value, marks: &Value) {
        let of_part =
            |mark: Option<&Value>| if *marks == true { Value::Bool(true) } else { mark.cloned().unwrap_or_default() };
        match value {
            Value::Object(fields) => {
                fields.iter().for_each(|(name, field)| self.note(field, &of_part(marks.get(name))))
            }
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(index, item)| self.note(item, &of_part(marks.get(index))))
            }
            Value::String(text) if *marks == true => self.secret.extend(parts(text).map(String::from)),
            _ => {}
        }
    }

    pub fn note_as_open(&mut self, text: &str) {
        self.open.extend(parts(text).map(String::from));
    }

    /// Words that the cluster already shows, such as the names of IAM actions, are no secret of the plan's.
    pub fn hide_in(self, mut outcome: Outcome, before: &Snapshot) -> Outcome {
        if self.secret.is_empty() {
            return outcome;
        }
        let shown = before.to_json();
        let shown = BTreeSet::from_iter(parts(&shown));
        let is_secret = |word: &str| self.secret.contains(word) && !self.open.contains(word) && !shown.contains(word);
        let words = Regex::new(r"[\w+@-]+(?:\.+[\w+@-]+)*").expect("it is valid");
        let hide = |text: &mut String| {
            *text = words
                .replace_all(
                    text,
                    |word: &regex::Captures| {
                        if is_secret(&word[0]) { "(sensitive)".into() } else { word[0].to_owned() }
                    },
                )
                .into();
        };
        for Finding { subject, message, evidence, pools, fix, .. } in
            outcome.added.iter_mut().chain(&mut outcome.cleared)
        {
            [subject, message, fix]
                .into_iter()
                .chain(pools)
                .chain(evidence.iter_mut().map(|seen| &mut seen.detail))
                .for_each(hide);
        }
        outcome.replaced.iter_mut().flat_map(|pool| [&mut pool.why, &mut pool.pace]).for_each(hide);
        outcome.unjudged.iter_mut().flat_map(|it| [&mut it.subject, &mut it.message]).for_each(hide);
        let mut judged = Vec::from_iter(outcome.judged);
        judged.iter_mut().for_each(hide);
        Outcome { judged: judged.into_iter().collect(), ..outcome }
    }
}
