//! The public shape of a report, declared apart from the product's own types so that a change shows.

use std::fmt;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

/// A `KarpenterHealth`'s status, which is also what `diagnose -o json` prints.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub last_check_time: Option<Timestamp>,
    pub conditions: Vec<Condition>,
    pub findings: Vec<Finding>,
    /// All of it, for the other fields.
    #[serde(skip)]
    pub json: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Finding {
    pub reason: String,
    pub severity: String,
    pub confidence: String,
    pub subject: String,
    pub message: String,
    pub evidence: Vec<Value>,
    pub explains: Vec<String>,
    pub fix: String,
    pub since: Option<Timestamp>,
    pub ignored: bool,
    pub stale: bool,
    pub target_version: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    /// `Normal` or `Warning`.
    #[serde(rename = "type")]
    pub kind: String,
    pub reason: String,
    pub message: String,
    pub event_time: Option<Timestamp>,
    /// Present once the same Event was sent again.
    pub series: Option<Value>,
}

impl Status {
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_json(serde_json::from_str(text)?)
    }

    pub fn from_json(json: Value) -> Result<Self> {
        let status = Self::deserialize(&json).with_context(|| format!("not a status: {json}"))?;
        Ok(Self { json, ..status })
    }

    /// The condition of this type; one with empty fields if there is none.
    pub fn condition(&self, kind: &str) -> Condition {
        self.conditions.iter().find(|condition| condition.kind == kind).cloned().unwrap_or_default()
    }

    /// The first finding with this reason.
    pub fn finding(&self, reason: &str) -> Result<&Finding> {
        self.findings
            .iter()
            .find(|finding| finding.reason == reason)
            .with_context(|| format!("no {reason} in {self:?}"))
    }

    /// The reason of each Error, sorted.
    pub fn errors(&self) -> Vec<&str> {
        self.reasons("Error")
    }

    /// The reason of each Warning, sorted.
    pub fn warnings(&self) -> Vec<&str> {
        self.reasons("Warning")
    }

    /// The source of each entry in `unchecked`.
    pub fn unchecked(&self) -> Vec<&str> {
        self.json["unchecked"].as_array().into_iter().flatten().filter_map(|entry| entry["source"].as_str()).collect()
    }

    fn reasons(&self, severity: &str) -> Vec<&str> {
        let findings = self.findings.iter().filter(|finding| finding.severity == severity);
        let mut reasons: Vec<_> = findings.map(|finding| finding.reason.as_str()).collect();
        reasons.sort_unstable();
        reasons
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:#}", self.json)
    }
}

impl Finding {
    /// Whether `words` occur anywhere in what it says.
    pub fn mentions(&self, words: &str) -> bool {
        let prose = [&self.subject, &self.message, &self.fix].into_iter().chain(&self.explains).map(String::as_str);
        prose.chain(self.evidence.iter().filter_map(|each| each["detail"].as_str())).any(|text| text.contains(words))
    }
}
