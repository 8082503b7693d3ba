//! A NodePool, the same for v1beta1 and v1.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Condition, Constraints, Labels, Owner, Requirement, Subject, Taint, Written, data, labels};

data! {
    pub struct NodePool {
        pub name: String,
        pub created: Timestamp,
        pub class: String,
        /// EKS Auto Mode, or another provider, runs it.
        pub foreign: bool,
        pub requirements: Vec<Requirement>,
        /// The template's labels.
        pub labels: Labels,
        pub limits: Labels,
        pub usage: Labels,
        pub taints: Vec<Taint>,
        /// Karpenter tries the heaviest pool first.
        pub weight: u32,
        /// Set for a static pool.
        pub replicas: Option<u64>,
        /// It has kubelet settings of its own, as v1beta1 allows.
        pub configures_kubelet: bool,
        /// When its spec was last changed, if it ever was.
        pub edited: Option<Timestamp>,
        pub disruption: Policy,
        /// When its deletion began.
        pub deleted: Option<Timestamp>,
        pub conditions: Vec<Condition>,
        /// A digest of each field whose change drifts its nodes. A snapshot of 0.1 has none.
        pub fingerprints: Option<Labels>,
        pub written: Option<Written>,
        pub owner: Option<Owner>,
    }
}

/// A pool's `spec.disruption`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Policy {
    pub consolidation_policy: String,
    pub consolidate_after: Option<String>,
    /// None means Karpenter's default of ten percent.
    pub budgets: Option<Vec<Budget>>,
    /// From 1.0 each claim has its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expire_after: Option<String>,
}

impl Policy {
    pub fn never_consolidates(&self) -> bool {
        self.consolidate_after.as_deref() == Some("Never")
    }

    pub fn removes_only_empty_nodes(&self) -> bool {
        self.consolidation_policy == "WhenEmpty"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Budget {
    /// A count or a percentage.
    pub nodes: String,
    pub schedule: Option<String>,
    pub duration: Option<String>,
    pub reasons: Option<Vec<String>>,
}

impl std::fmt::Display for Budget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "nodes: {}", self.nodes)?;
        match (&self.schedule, &self.duration) {
            (Some(schedule), Some(duration)) => write!(f, ", for {duration} from `{schedule}` UTC"),
            _ => Ok(()),
        }
    }
}

impl From<&NodePool> for Subject {
    fn from(pool: &NodePool) -> Self {
        Self::Pool(pool.name.clone())
    }
}

impl NodePool {
    pub fn subject(&self) -> String {
        Subject::from(self).to_string()
    }

    /// Its requirements, with the labels that each of its nodes gets.
    pub fn constraints(&self) -> Constraints {
        let own = [(labels::POOL, &self.name), (labels::CLASS, &self.class)];
        let labelled = self.labels.iter().map(|(key, value)| (key.as_str(), value)).chain(own);
        let implied = Vec::from_iter(labelled.map(|(key, value)| Requirement::one_of(key, [value])));
        Constraints::of(self.requirements.iter().chain(&implied))
    }

    /// Whether its requirements admit this value. A key without a requirement admits any.
    pub fn admits(&self, key: &str, value: &str) -> bool {
        let stated =
            self.requirements.iter().filter(|requirement| labels::stable(&requirement.key) == labels::stable(key));
        self.labels.get(key).is_none_or(|label| label == value)
            && Constraints::of(stated).admits(labels::stable(key), value)
    }

    /// Whether it states the label, with a value that the demand lists if that lists any.
    pub fn offers(&self, Requirement { key, values, .. }: &Requirement) -> bool {
        let is_stated = self.labels.contains_key(key) || self.requirements.iter().any(|own| own.key == *key);
        is_stated && (values.is_empty() || values.iter().any(|value| self.admits(key, value)))
    }

    pub fn admits_capacity(&self, capacity_type: &str) -> bool {
        self.admits("karpenter.sh/capacity-type", capacity_type)
    }
}
