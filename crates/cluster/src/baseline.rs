//! What only `check` needs in order to judge a change. No verdict on the cluster as it is reads it.

use std::{collections::BTreeMap, sync::Arc};

use karpenter_scheduling::{InstanceType, PodNeeds};

use crate::{Fact, Facts, Labels, Subject, data};

data! {
    pub struct Baseline {
        /// The schema of each CRD's `spec` at its storage version, by the CRD's name.
        pub schemas: Facts<serde_json::Value>,
        /// The launched claims that are neither drifted nor being deleted.
        pub nodes: Fact<Vec<LikeNodes>>,
        pub workloads: Fact<Vec<RunningWorkload>>,
        /// By `namespace/name`.
        pub daemon_sets: Fact<BTreeMap<String, PodNeeds>>,
        /// It is left out where the snapshot's AWS half has it.
        pub catalogue: Fact<Arc<Vec<InstanceType>>>,
        /// Each ServiceAccount that has a Pod Identity association, as `namespace/name`.
        pub associated_accounts: Fact<Vec<String>>,
    }

    /// Nodes that drift alike.
    pub struct LikeNodes {
        pub pool: String,
        pub labels: Labels,
        pub image: Option<String>,
        pub count: u32,
    }

    /// The running pods of one workload that have the same needs.
    pub struct RunningWorkload {
        pub workload: Subject,
        /// One of them, as `namespace/name`.
        pub pod: String,
        pub count: u64,
        pub needs: PodNeeds,
        pub is_on_karpenters_nodes: bool,
    }
}

/// What a proposed change names, and AWS has not been asked about yet.
#[derive(Debug, Default)]
pub struct NewlyNamed {
    /// The classes whose images are to be resolved anew.
    pub classes: Vec<String>,
    /// By ARN or by name.
    pub roles: Vec<String>,
}

impl Baseline {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
