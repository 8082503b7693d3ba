//! The nodes that Karpenter manages, and the pods that somebody asks about.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use karpenter_disruption::{Headcount, ManagedNode};
use karpenter_scheduling::PodNeeds;
use serde::{Deserialize, Serialize};

use crate::{
    data,
    time::{minutes, within},
};

data! {
    pub struct Fleet {
        /// A check keeps a few of each pool for each kind of [`Trouble`]. `snapshot` keeps every one.
        pub nodes: Vec<ManagedNode>,
        /// By pool, as is the next.
        pub headcounts: BTreeMap<String, Headcount>,
        pub troubled: BTreeMap<String, BTreeMap<Trouble, u32>>,
        /// Nodes that have no claim. A check keeps none.
        pub unmanaged: Vec<String>,
    }

    /// A pod for `why`, whether or not it waits for Karpenter.
    pub struct AskedPod {
        /// `namespace/name`.
        pub name: String,
        pub state: PodState,
        /// What kube-scheduler says of a pod that it has given up on.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub scheduler_says: Option<String>,
        /// They are left out for a pod that has a node.
        #[serde(skip_serializing_if = "is_left_out")]
        pub needs: PodNeeds,
    }

    /// A node that the log shows being launched, and disrupted soon after.
    pub struct Replacement {
        pub claim: String,
        pub launched: Timestamp,
        pub disrupted: Timestamp,
        /// In lower case.
        pub reason: String,
    }
}

fn is_left_out(needs: &PodNeeds) -> bool {
    *needs == PodNeeds::default()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PodState {
    /// The scheduler has not given up on it, so Karpenter does not see it yet.
    #[default]
    Untried,
    /// Since when.
    Unschedulable(Timestamp),
    /// On which node.
    Scheduled(String),
    /// Why no new node of Karpenter's would help it.
    NotForKarpenter(String),
}

/// Why a node is worth a closer look.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Trouble {
    LongDeleting,
    LostNode,
    LongUnready,
    LongDrifted,
    /// It drifted although it is new, which tells what drives a churn.
    DriftedYoung,
}

/// Karpenter's node repair, where it is on, acts after thirty minutes.
pub const STUCK_TIME: SignedDuration = minutes(35);
/// A node that is disrupted sooner than this after its launch is young.
pub const YOUTH: SignedDuration = minutes(15);

impl Trouble {
    pub fn of(node: &ManagedNode, now: Timestamp) -> Option<Self> {
        let unready =
            node.state.as_ref().and_then(|state| state.unready.as_ref()).filter(|_| node.initialized.is_some());
        let drifted = node.drift.as_ref().map(|(_, since)| *since);
        if let Some(deleted) = node.deleted {
            (!within(deleted, now, minutes(30))).then_some(Self::LongDeleting)
        } else if node.name.is_some() && node.state.is_none() && !within(node.created, now, YOUTH) {
            Some(Self::LostNode)
        } else if unready.is_some_and(|(since, _)| !within(*since, now, STUCK_TIME)) {
            Some(Self::LongUnready)
        } else if drifted.is_some_and(|since| !within(since, now, minutes(24 * 60))) {
            Some(Self::LongDrifted)
        } else {
            drifted.filter(|_| within(node.created, now, YOUTH)).map(|_| Self::DriftedYoung)
        }
    }
}
