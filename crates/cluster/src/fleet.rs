//! The nodes that Karpenter manages.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    Condition, Node, NodeClaim, data,
    time::{minutes, within},
};

data! {
    pub struct Fleet {
        /// A verdict keeps those that are in [`Trouble`].
        pub claims: Vec<NodeClaim>,
        /// They include the Node of each of those claims, and are in the order of their names.
        pub nodes: Vec<Node>,
        /// Every claim is there, with its labels.
        pub has_every_claim: bool,
        /// Every Node of the cluster is there, with its labels.
        pub has_every_node: bool,
        /// By pool.
        pub headcounts: BTreeMap<String, Headcount>,
    }
}

/// The nodes of a pool, as its budgets count them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Headcount {
    /// Those that have initialized, and whose instances are not being terminated yet.
    pub nodes: u32,
    /// Of those, the ones that are NotReady or being deleted, and so use up the budget.
    pub disrupted: u32,
    /// Of those, the ones that have been so for a long time.
    pub stuck: u32,
    /// The names of a few of the disrupted ones, those that have been so longest first.
    pub examples: Vec<String>,
}

/// A claim, with its Node if that exists.
#[derive(Clone, Copy, Debug)]
pub struct ManagedNode<'a> {
    pub claim: &'a NodeClaim,
    pub node: Option<&'a Node>,
}

/// Why a node is worth a closer look.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

impl Fleet {
    pub fn node_named(&self, name: &str) -> Option<&Node> {
        self.nodes.binary_search_by(|node| node.name.as_str().cmp(name)).ok().map(|place| &self.nodes[place])
    }

    pub fn managed(&self) -> impl Iterator<Item = ManagedNode<'_>> {
        self.claims
            .iter()
            .map(|claim| ManagedNode { claim, node: claim.node.as_ref().and_then(|name| self.node_named(name)) })
    }

    /// `name` is that of the claim or of its Node.
    pub fn managed_named(&self, name: &str) -> Option<ManagedNode<'_>> {
        self.managed().find(|managed| managed.claim.name == name || managed.name() == name)
    }
}

impl<'a> ManagedNode<'a> {
    /// That of its Node, or else of its claim.
    pub fn name(self) -> &'a str {
        self.claim.node.as_deref().unwrap_or(&self.claim.name)
    }

    pub fn deleted(self) -> Option<Timestamp> {
        self.claim.deleted.or(self.node.and_then(|node| node.deleted))
    }

    /// Its `Ready` condition, if that fails.
    pub fn unready(self) -> Option<&'a Condition> {
        self.node?.ready.as_ref().filter(|ready| !ready.is_true())
    }

    pub fn other_finalizers(self) -> impl Iterator<Item = &'a String> {
        self.claim.other_finalizers.iter().chain(self.node.into_iter().flat_map(|node| &node.other_finalizers))
    }

    pub fn trouble(self, now: Timestamp) -> Option<Trouble> {
        let claim = self.claim;
        let unready = self.unready().filter(|_| claim.initialized.is_some());
        let drifted = claim.drift.as_ref().map(|(_, since)| *since);
        if let Some(deleted) = self.deleted() {
            (!within(deleted, now, minutes(30))).then_some(Trouble::LongDeleting)
        } else if claim.node.is_some() && self.node.is_none() && !within(claim.created, now, YOUTH) {
            Some(Trouble::LostNode)
        } else if unready.is_some_and(|ready| !within(ready.last_transition_time, now, STUCK_TIME)) {
            Some(Trouble::LongUnready)
        } else if drifted.is_some_and(|since| !within(since, now, minutes(24 * 60))) {
            Some(Trouble::LongDrifted)
        } else {
            drifted.filter(|_| within(claim.created, now, YOUTH)).map(|_| Trouble::DriftedYoung)
        }
    }

    /// Whether its trouble may come from its pods.
    pub fn is_held(self, now: Timestamp) -> bool {
        matches!(self.trouble(now), Some(Trouble::LongDeleting | Trouble::LongDrifted))
    }
}
