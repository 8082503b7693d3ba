//! A Node, whether or not it is Karpenter's.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Condition, Labels, data, labels};

data! {
    pub struct Node {
        pub name: String,
        pub created: Timestamp,
        pub deleted: Option<Timestamp>,
        pub instance_id: Option<String>,
        pub region: Option<String>,
        /// `fargate`, `auto` or `hybrid`.
        pub compute_type: Option<String>,
        pub pool: Option<String>,
        pub ready: Option<Condition>,
        /// For a node of Karpenter's, a verdict keeps only those that a waiting pod names.
        pub labels: Labels,
        pub taints: Vec<Taint>,
        pub allocatable: Labels,
        /// It has these annotations of Karpenter's.
        pub do_not_disrupt: bool,
        pub do_not_consolidate: bool,
        /// Those that are not Karpenter's.
        pub other_finalizers: Vec<String>,
    }

    /// A VolumeAttachment.
    pub struct Attachment {
        pub name: String,
        pub node: String,
        pub volume: String,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

impl std::fmt::Display for Taint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

impl Node {
    pub fn is_ready(&self) -> bool {
        self.ready.as_ref().is_some_and(Condition::is_true)
    }

    pub fn is(&self, compute_type: &str) -> bool {
        self.compute_type.as_deref() == Some(compute_type)
    }

    /// Its value of a label. Karpenter takes its name for a host name that it lacks.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).or((key == labels::HOSTNAME).then_some(&self.name)).map(String::as_str)
    }
}
