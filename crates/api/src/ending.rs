//! How a node ended, and the resource in which the operator keeps that.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Confidence;

/// The end of one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ending {
    pub cause: EndingCause,
    /// When its deletion began.
    pub at: Time,
    /// `Confirmed` if Karpenter stated the cause, and `Likely` if it was inferred.
    pub confidence: Confidence,
    pub message: String,
    /// Karpenter's name for the kind of drift, such as `AMIDrift`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drift: Option<String>,
    pub node: EndedNode,
    pub pool: String,
    /// Each as `Kind/namespace/name`, without DaemonSets.
    #[serde(default)]
    pub workloads: Vec<String>,
    /// Their pods, each as `namespace/name`.
    #[serde(default)]
    pub pods: Vec<String>,
}

/// What is known of a node that has ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct EndedNode {
    /// A claim that never registered has no Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub age_seconds: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum EndingCause {
    Empty,
    Underutilized,
    Drifted,
    Expired,
    SpotInterrupted,
    /// A health event, a status check or node repair.
    Unhealthy,
    InstanceLost,
    NeverRegistered,
    PoolDeleted,
    ScaledDown,
    /// By somebody other than Karpenter.
    Deleted,
    Unknown,
}

impl EndedNode {
    /// That of its Node, or else of its claim.
    pub fn shown_name(&self) -> &str {
        self.name.as_deref().or(self.claim.as_deref()).unwrap_or_default()
    }

    pub fn is_named(&self, name: &str) -> bool {
        [&self.name, &self.claim].into_iter().flatten().any(|own| own == name)
    }
}

/// One page of the operator's record. Only the operator writes it, and `karpenter-health history` reads it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "karpenterhealth.io",
    version = "v1alpha1",
    kind = "KarpenterHistory",
    plural = "karpenterhistories",
    doc = "KarpenterHistory holds part of the record of how Karpenter's nodes ended. `karpenter-health history` reads it."
)]
#[serde(default)]
pub struct KarpenterHistorySpec {
    /// The version of the content's format.
    pub format: i32,
    /// JSON text. It is not part of the schema, so that a CRD which was not upgraded drops nothing of it.
    pub content: String,
    /// The SHA-256 of the content, by which an edit is told.
    pub digest: String,
}
