//! An upgrade that is asked about, and the steps that lead there.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Step, Version};

/// At least one of the two is set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Upgrade {
    pub karpenter: Option<Version>,
    pub kubernetes: Option<Version>,
}

impl Upgrade {
    /// The reason of `UpgradeReady` when a version cannot be what was meant.
    pub const INVALID_TARGET: &str = "InvalidTarget";

    /// The `targetVersion` of the findings that each of the two brings.
    pub fn labels(self) -> [Option<String>; 2] {
        [self.karpenter.map(String::from), self.kubernetes.map(|version| format!("Kubernetes {version}"))]
    }
}

/// One step of an upgrade.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct UpgradeStep {
    /// What to do.
    pub title: String,
    /// How to do it. Lines indented by two spaces are commands to paste.
    pub fix: String,
    /// The same as data, in the form of a finding's steps.
    #[schemars(schema_with = "crate::status::open_objects")]
    pub steps: Vec<Step>,
    /// How many nodes it replaces. It is left out where that is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced_nodes: Option<i32>,
    /// For the pools whose nodes it replaces, what sets the pace or holds them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pace: Vec<String>,
}
