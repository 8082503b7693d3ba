//! What `check` reports.

use std::collections::BTreeSet;

use karpenter_health_api::Finding;
use karpenter_health_cluster::text;
use schemars::JsonSchema;
use serde::Serialize;

use crate::Replaced;

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// The cluster that it was judged against.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_name: Option<String>,
    /// The findings that the change would bring, or make worse.
    pub added: Vec<Finding>,
    pub cleared: Vec<Finding>,
    pub replaced: Vec<Replaced>,
    pub consolidation: Vec<karpenter_health_diagnosis::savings::Shift>,
    /// Why the change's effect on consolidation is not known. That leaves the verdict as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consolidation_unknown: Option<String>,
    pub unjudged: Vec<Unjudged>,
    /// The objects and resources of the input that bear on Karpenter.
    pub judged: BTreeSet<String>,
    /// How many others it holds.
    pub passed_over: usize,
}

/// Something that bears on Karpenter, and could not be judged.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Unjudged {
    /// An object, a resource's address, or the source that could not be read.
    pub subject: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub enum Verdict {
    Refused,
    Unknown,
    Passed,
}

impl Outcome {
    pub fn verdict(&self) -> Verdict {
        match (self.added.is_empty(), self.unjudged.is_empty()) {
            (false, _) => Verdict::Refused,
            (true, false) => Verdict::Unknown,
            (true, true) => Verdict::Passed,
        }
    }

    pub fn count_as_judged(&mut self, subject: impl ToString) {
        self.judged.insert(text::plain(&subject.to_string(), 400));
    }

    pub fn leave_unjudged(&mut self, subject: impl ToString, why: &str) {
        let unjudged = Unjudged { subject: text::plain(&subject.to_string(), 400), message: text::quote(why, 700) };
        if !self.unjudged.contains(&unjudged) {
            self.unjudged.push(unjudged);
        }
    }
}
