//! What is left of nodes and pods that are gone or going. Only the commands read it.

use jiff::Timestamp;
use karpenter_health_api::Ending;
use serde::{Deserialize, Serialize};

use crate::{Fact, NodeClaim, data};

data! {
    pub struct Past {
        /// From the operator's record.
        pub endings: Fact<Vec<Ending>>,
        /// From the Events, and from the log where that could be read.
        pub traces: Fact<Vec<Trace>>,
        /// That of the pod that is asked about.
        pub eviction: Option<Eviction>,
        /// That of the node which this pod is on, or was.
        pub claim: Option<NodeClaim>,
        /// What the operator has told this pod's workload.
        pub notice: Option<Notice>,
    }

    /// One Event or log line about the end of a node.
    pub struct Trace {
        pub time: Timestamp,
        pub node: Option<String>,
        pub claim: Option<String>,
        pub says: Word,
        pub instance_type: Option<String>,
        pub capacity_type: Option<String>,
    }

    pub struct Eviction {
        pub time: Timestamp,
        pub is_by_the_kubelet: bool,
        pub message: String,
        /// The pod's node, if an Event or the pod itself still names it.
        pub node: Option<String>,
    }

    /// The operator's word to the owners of a pod that waits.
    pub struct Notice {
        pub reason: String,
        pub message: String,
        pub time: Timestamp,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Word {
    /// Karpenter has decided to disrupt it for this reason, in lower case. It may yet think better of it.
    Chosen(String),
    /// It does so.
    Disrupted(String),
    SpotWarning,
    ReservationReclaimed,
    HealthEvent,
    InstanceStopped,
    Repaired,
    /// This and the next two are logged only at the debug level.
    Expired,
    Collected,
    TimedOut,
    /// It is drained or gone, and the trace does not say why.
    #[default]
    Gone,
}

impl Past {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Trace {
    pub fn names(&self, name: &str) -> bool {
        [&self.node, &self.claim].into_iter().flatten().any(|own| own == name)
    }
}
