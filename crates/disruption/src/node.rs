//! A NodeClaim, with its Node and what runs there.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Tenant;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ManagedNode {
    pub claim: String,
    pub pool: String,
    /// The name of the Node, once one has registered.
    pub name: Option<String>,
    pub created: Timestamp,
    pub initialized: Option<Timestamp>,
    pub deleted: Option<Timestamp>,
    /// Karpenter's reason, and since when.
    pub drift: Option<(String, Timestamp)>,
    pub is_consolidatable: bool,
    pub last_pod_event: Option<Timestamp>,
    pub expire_after: Option<String>,
    pub termination_grace_period: Option<String>,
    /// Its claim says that these two stages of termination are over. Releases before 1.6 do not say.
    pub is_drained: bool,
    pub has_detached_volumes: bool,
    /// EC2 has accepted the instance's termination.
    pub is_instance_terminating: bool,
    /// Those of the claim and the Node that are not Karpenter's.
    pub other_finalizers: Vec<String>,
    /// None if there is no Node.
    pub state: Option<NodeState>,
    /// The pods that could hold it. While it is being deleted, that is any.
    pub tenants: Vec<Tenant>,
    /// How many pods would need another node. A node without any is empty.
    pub movable_pods: u32,
    /// What Karpenter's latest Event says against a replacement: that its pods would not all schedule.
    pub unplaceable: Option<String>,
    /// What its latest Event says against consolidating it.
    pub unconsolidatable: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeState {
    /// Since when it is NotReady, and the kubelet's words.
    pub unready: Option<(Timestamp, String)>,
    pub do_not_disrupt: bool,
    pub do_not_consolidate: bool,
}

/// A VolumeAttachment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Attachment {
    pub name: String,
    pub node: String,
    pub volume: String,
}
