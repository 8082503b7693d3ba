//! What `why` says.

use karpenter_health_api::Step;
use karpenter_health_cluster::{Subject, Unknown, text};
use karpenter_health_fixes::Reader;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Debug, Default, Serialize, JsonSchema)]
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
    /// The same fix as data.
    pub steps: Vec<Step>,
    /// For a node that is gone or leaving, and for its pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ending: Option<karpenter_health_api::Ending>,
    #[serde(flatten)]
    pub details: Option<Details>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Details {
    Pod(PodDetails),
    Node(Box<NodeDetails>),
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodDetails {
    /// Karpenter's last refusal of it, whether or not that still holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub karpenter_says: Option<Said>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduler_says: Option<String>,
    /// Every pool, the nearest first.
    pub pools: Vec<PoolAnswer>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeDetails {
    pub blockers: Vec<BlockerAnswer>,
    pub wants: String,
    /// Karpenter's reason for the drift.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drifted: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<jiff::Timestamp>,
    /// It is left out for a node that is being deleted or has not started, and in a static pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consolidation: Option<super::Consolidation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<super::Launch>,
    pub windows: Vec<super::Window>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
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
    Gone,
    Evicted,
    #[default]
    Unknown,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Said {
    pub message: String,
    pub time: jiff::Timestamp,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PoolAnswer {
    pub name: String,
    /// Null if the model cannot tell, and then `doubt` says why.
    pub fits: Option<bool>,
    pub objections: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct BlockerAnswer {
    pub subject: String,
    pub message: String,
}

impl Answer {
    pub(super) fn new(subject: &Subject, verdict: Verdict, message: impl AsRef<str>) -> Self {
        Self {
            subject: text::plain(&subject.to_string(), 400),
            verdict,
            message: shown(message.as_ref()),
            ..Self::default()
        }
    }

    pub(super) fn unknown(subject: &Subject, unknown: Unknown) -> Self {
        Self::new(subject, Verdict::Unknown, unknown.sentence())
            .fixed_by("`karpenter-health diagnose` lists what could not be read.")
    }

    pub(super) fn fixed_by(self, advice: impl AsRef<str>) -> Self {
        self.fixed_in(vec![Step::say(shown(advice.as_ref()))])
    }

    pub(super) fn fixed_in(self, steps: Vec<Step>) -> Self {
        Self { fix: Reader::default().text(&steps), steps, ..self }
    }

    pub fn of_pod(&self) -> Option<&PodDetails> {
        if let Some(Details::Pod(details)) = &self.details { Some(details) } else { None }
    }

    pub fn of_node(&self) -> Option<&NodeDetails> {
        if let Some(Details::Node(details)) = &self.details { Some(details) } else { None }
    }
}

pub(crate) fn shown(words: impl ToString) -> String {
    text::quote(&words.to_string(), 1500)
}
