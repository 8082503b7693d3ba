//! What only the commands need. No verdict on the cluster as it is reads it.

use std::sync::Arc;

use crate::{Fact, Facts, InstanceType, Overlay, Pods, Prices, Reservation, data};

data! {
    pub struct Baseline {
        /// The schema of each CRD's `spec` at its storage version, by the CRD's name.
        pub schemas: Facts<serde_json::Value>,
        /// One running pod of each workload, which format 1 kept in place of them all.
        pub workloads: Fact<Pods>,
        /// This and the next are left out where a waiting pod had them read already.
        pub daemon_sets: Fact<Pods>,
        pub catalogue: Fact<Arc<Vec<InstanceType>>>,
        /// Each ServiceAccount that has a Pod Identity association, as `namespace/name`.
        pub associated_accounts: Fact<Vec<String>>,
        #[serde(skip_serializing_if = "Fact::is_unread")]
        pub prices: Fact<Arc<Prices>>,
        /// They are read only if their feature gate is on.
        #[serde(skip_serializing_if = "Fact::is_unread")]
        pub overlays: Fact<Vec<Overlay>>,
        /// The account's active ones for Linux.
        #[serde(skip_serializing_if = "Fact::is_unread")]
        pub reservations: Fact<Vec<Reservation>>,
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
