//! Answers for one pod or one node, from the same models as the rules.

mod node;
mod obstacles;
mod pod;
#[cfg(test)]
mod tests;

use karpenter_health_cluster::{Subject, Unknown, text};
pub use node::why_node;
pub use pod::{allocatable, why_pod};
use serde::Serialize;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub subject: String,
    pub verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
    /// It is `Likely` for an answer that was inferred, and left out otherwise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<karpenter_health_api::Confidence>,
    pub message: String,
    /// Lines that are indented by two spaces are commands.
    pub fix: String,
    /// For a pod: Karpenter's last refusal of it, whether or not that still holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub karpenter_says: Option<Said>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduler_says: Option<String>,
    /// For a pod: every pool, the nearest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pools: Option<Vec<PoolAnswer>>,
    /// For a node, as are the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blockers: Option<Vec<BlockerAnswer>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wants: Option<String>,
    /// Karpenter's reason for the drift.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drifted: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<jiff::Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub enum Verdict {
    Scheduled,
    Launching,
    Fits,
    Unschedulable,
    Ignored,
    Blocked,
    Waiting,
    Leaving,
    Stays,
    Unmanaged,
    #[default]
    Unknown,
}

#[derive(Debug, Serialize)]
pub struct Said {
    pub message: String,
    pub time: jiff::Timestamp,
}

#[derive(Debug, Serialize)]
pub struct PoolAnswer {
    pub name: String,
    /// Null if the model cannot tell, and then `doubt` says why.
    pub fits: Option<bool>,
    pub objections: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct BlockerAnswer {
    pub subject: String,
    pub message: String,
}

impl Answer {
    fn new(subject: &Subject, verdict: Verdict, message: impl AsRef<str>) -> Self {
        Self {
            subject: text::plain(&subject.to_string(), 400),
            verdict,
            message: shown(message.as_ref()),
            ..Self::default()
        }
    }

    fn unknown(subject: &Subject, unknown: Unknown) -> Self {
        let why = match unknown {
            Unknown::Gap(gap) => gap.message,
            _ => "Karpenter or its resources were not found".into(),
        };
        Self::new(subject, Verdict::Unknown, format!("{why}."))
            .fixed_by("`karpenter-health diagnose` lists what could not be read.")
    }

    fn fixed_by(self, advice: impl AsRef<str>) -> Self {
        Self { fix: shown(advice.as_ref()), ..self }
    }
}

fn shown(words: impl ToString) -> String {
    text::quote(&words.to_string(), 1500)
}
