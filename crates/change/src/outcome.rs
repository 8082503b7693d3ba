//! What `check` reports.

use std::collections::BTreeSet;

use karpenter_health_api::Finding;
use serde::Serialize;

use crate::Replaced;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// The cluster that it was judged against.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_name: Option<String>,
    /// The findings that the change would bring, or make worse.
    pub added: Vec<Finding>,
    pub cleared: Vec<Finding>,
    pub replaced: Vec<Replaced>,
    pub unjudged: Vec<Unjudged>,
    /// The objects and resources of the input that bear on Karpenter.
    pub judged: BTreeSet<String>,
    /// How many others it holds.
    pub passed_over: usize,
}

/// Something that bears on Karpenter, and could not be judged.
#[derive(Debug, Serialize)]
pub struct Unjudged {
    /// An object, a resource's address, or the source that could not be read.
    pub subject: String,
    pub message: String,
}
