//! Where a PersistentVolumeClaim can be attached.

use serde::{Deserialize, Serialize};

use crate::{Requirement, data};

data! {
    pub struct Volume {
        pub placement: VolumePlacement,
        /// The claim names a volume, and is lost or has not finished binding.
        pub is_half_bound: bool,
        pub is_being_deleted: bool,
        /// The CSI driver, which may limit how many volumes a node has.
        pub driver: Option<String>,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum VolumePlacement {
    /// One of these terms must hold. Without any, it can be anywhere.
    Within(Vec<Vec<Requirement>>),
    /// Karpenter ignores the pod, for this reason.
    Unusable(String),
}

impl Default for VolumePlacement {
    fn default() -> Self {
        Self::Within(Vec::new())
    }
}
