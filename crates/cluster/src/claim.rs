//! NodeClaims.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Condition, Labels, condition, data};

data! {
    pub struct NodeClaim {
        pub name: String,
        pub created: Timestamp,
        pub pool: String,
        pub class: String,
        pub instance_id: Option<String>,
        /// The name of its Node, once one has registered.
        pub node: Option<String>,
        /// They are kept until it has initialized.
        pub conditions: Vec<Condition>,
        /// They are kept for the commands, and not for a verdict.
        pub labels: Labels,
        pub image: Option<String>,
        pub launched: Option<Timestamp>,
        pub initialized: Option<Timestamp>,
        pub deleted: Option<Timestamp>,
        /// It is remembered from an earlier check, and was deleted without ever registering.
        pub vanished: Option<Timestamp>,
        /// Karpenter's reason, and since when.
        pub drift: Option<(String, Timestamp)>,
        /// Why Karpenter has chosen to disrupt it. Releases before 1.2 do not say.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub disruption_reason: Option<String>,
        /// When its drain is to be forced.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub forced_at: Option<Timestamp>,
        /// Its drain has begun. Releases before 1.6 do not say.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        pub has_begun_draining: bool,
        pub is_consolidatable: bool,
        pub last_pod_event: Option<Timestamp>,
        pub expire_after: Option<String>,
        pub termination_grace_period: Option<String>,
        /// These two stages of termination are over. Releases before 1.6 do not say.
        pub is_drained: bool,
        pub has_detached_volumes: bool,
        /// EC2 has accepted the instance's termination.
        pub is_instance_terminating: bool,
        /// Those that are not Karpenter's.
        pub other_finalizers: Vec<String>,
        /// What Karpenter's latest Event says against a replacement: that its pods would not all schedule.
        pub unplaceable: Option<String>,
        /// What its latest Event says against consolidating it.
        pub unconsolidatable: Option<String>,
 #[serde(skip_serializing_if = "Option::is_none")]
 pub unconsolidatable_at: Option<Timestamp>,
        pub hold: Option<Hold>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub order: Option<Order>,
    }

    /// What Karpenter asked of EC2 for a claim.
    pub struct Order {
        /// These two are what its first pods and DaemonSets requested, in thousandths.
        pub cpu: i64,
        pub memory: i64,
        /// How many instance types it offered.
        pub types: u32,
        pub allowed_spot: bool,
    }

    pub struct Claims {
        pub total: u64,
        /// Of those not yet initialized, the oldest of each pool at each stage. The oldest come first.
        pub unfinished: Vec<NodeClaim>,
        pub last_launch: Option<Timestamp>,
        /// By NodePool.
        pub last_registration: BTreeMap<String, Timestamp>,
        /// By NodePool. A snapshot of 0.1 has none.
        pub launches: BTreeMap<String, Launches>,
        /// A snapshot of 0.1 does not say.
        pub by_pool: Option<BTreeMap<String, ClaimCount>>,
        pub by_class: BTreeMap<String, ClaimCount>,
        /// When each claim initialized, for those that did in the last quarter of an hour.
        pub lately_initialized: BTreeMap<String, Timestamp>,
    }

    pub struct ClaimCount {
        pub count: u64,
        /// The names of a few.
        pub examples: Vec<String>,
    }

    /// When a pool last launched an instance.
    pub struct Launches {
        pub last: Option<Timestamp>,
        /// Of those that went on to join the cluster.
        pub joined: Option<Timestamp>,
        pub joined_on_spot: Option<Timestamp>,
    }
}

/// What only Karpenter's Events show to hold a node.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Hold {
    Nominated,
    PoolNotFound,
    /// It holds the headroom of a CapacityBuffer, and so is not empty.
    Buffer,
}

impl Launches {
    pub fn keep_latest(&mut self, other: &Self) {
        self.last = self.last.max(other.last);
        self.joined = self.joined.max(other.joined);
        self.joined_on_spot = self.joined_on_spot.max(other.joined_on_spot);
    }
}

impl NodeClaim {
    pub fn is(&self, name: &str) -> bool {
        condition(&self.conditions, name).is_some_and(Condition::is_true)
    }
}
