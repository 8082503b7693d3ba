//! Karpenter's own resources, the same for v1beta1 and v1.

use std::collections::BTreeMap;

use iam_policy::wildcard_match;
use jiff::Timestamp;
pub use karpenter_scheduling::Requirement;
use karpenter_scheduling::{NodeSettings, Reservation, Taint};
use serde::{Deserialize, Serialize};

use crate::{Labels, Owner, Subject, UserData, Written, data};

data! {
    pub struct Condition {
        pub r#type: String,
        pub status: String,
        pub reason: String,
        pub message: String,
        pub last_transition_time: Timestamp,
    }

    pub struct NodeClass {
        pub name: String,
        pub uid: String,
        pub created: Timestamp,
        pub role: Option<String>,
        pub instance_profile: Option<String>,
        pub ami_family: Option<String>,
        pub ami_terms: Vec<Term>,
        pub subnet_terms: Vec<Term>,
        pub security_group_terms: Vec<Term>,
        pub tags: Labels,
        pub associate_public_ip: Option<bool>,
        pub uses_reservations: bool,
        pub uses_placement_group: bool,
        pub kms_keys: Vec<String>,
        pub user_data: UserData,
        pub conditions: Vec<Condition>,
        pub resolved: Resolved,
        /// When its deletion began.
        pub deleted: Option<Timestamp>,
        /// When its spec was last changed, if it ever was.
        pub edited: Option<Timestamp>,
        pub node: NodeSettings,
        /// `metadataOptions.httpEndpoint` is `disabled`.
        pub disables_metadata: bool,
        /// A digest of each field whose change drifts its nodes. A snapshot of 0.1 has none.
        pub fingerprints: Option<Labels>,
        pub written: Option<Written>,
        pub owner: Option<Owner>,
    }

    /// What the class's status holds.
    pub struct Resolved {
        pub subnets: Vec<String>,
        /// Those of its subnets.
        pub zones: Vec<String>,
        /// The id of each of those zones, by its name.
        pub zone_ids: Labels,
        /// None if the class selects no capacity reservation, or the snapshot does not say.
        pub reservations: Option<Vec<Reservation>>,
        pub security_groups: Vec<String>,
        pub images: Vec<String>,
        /// Those of its images, as `kubernetes.io/arch` names them. It is empty if they are not all known.
        pub architectures: Vec<String>,
        pub instance_profile: Option<String>,
    }

    /// One selector term. Terms are ORed, and the parts of one are ANDed.
    pub struct Term {
        pub id: Option<String>,
        pub name: Option<String>,
        pub owner: Option<String>,
        pub alias: Option<String>,
        pub ssm_parameter: Option<String>,
        pub tags: Labels,
    }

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
        pub disruption: karpenter_disruption::Policy,
        /// When its deletion began.
        pub deleted: Option<Timestamp>,
        pub conditions: Vec<Condition>,
        /// A digest of each field whose change drifts its nodes. A snapshot of 0.1 has none.
        pub fingerprints: Option<Labels>,
        pub written: Option<Written>,
        pub owner: Option<Owner>,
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

    pub struct NodeClaim {
        pub name: String,
        pub created: Timestamp,
        pub pool: String,
        pub class: String,
        pub instance_id: Option<String>,
        pub node: Option<String>,
        pub conditions: Vec<Condition>,
        /// It is remembered from an earlier check, and was deleted without ever registering.
        pub vanished: Option<Timestamp>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Os {
    AL2,
    AL2023,
    Bottlerocket,
    Windows,
}

impl Os {
    /// From an `amiFamily` or the first half of an alias.
    pub fn of_family(family: &str) -> Option<Self> {
        match family.to_ascii_lowercase().as_str() {
            "al2" => Some(Self::AL2),
            "al2023" => Some(Self::AL2023),
            "bottlerocket" => Some(Self::Bottlerocket),
            other => other.starts_with("windows").then_some(Self::Windows),
        }
    }
}

impl Condition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

impl std::fmt::Display for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let colon = if self.message.is_empty() { "" } else { ": " };
        write!(f, "{}={} ({}{colon}{})", self.r#type, self.status, self.reason, self.message)
    }
}

/// Whether this condition is there and is not True.
pub fn is_failing(conditions: &[Condition], name: &str) -> bool {
    condition(conditions, name).is_some_and(|condition| !condition.is_true())
}

pub fn condition<'a>(conditions: &'a [Condition], name: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.r#type == name)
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

impl From<&NodeClass> for Subject {
    fn from(class: &NodeClass) -> Self {
        Self::Class(class.name.clone())
    }
}

impl From<&NodePool> for Subject {
    fn from(pool: &NodePool) -> Self {
        Self::Pool(pool.name.clone())
    }
}

impl NodeClass {
    pub fn subject(&self) -> String {
        Subject::from(self).to_string()
    }

    /// The family and version of its AMI alias. A v1beta1 class without terms means its family's latest.
    pub fn alias(&self) -> Option<(&str, &str)> {
        match self.ami_terms.as_slice() {
            [] => Some((self.ami_family.as_deref()?, "latest")),
            terms => terms.iter().find_map(|term| term.alias.as_deref()?.split_once('@')),
        }
    }

    /// The system for which Karpenter writes user data.
    pub fn family(&self) -> Option<Os> {
        Os::of_family(self.family_name()?)
    }

    /// `amiFamily`, or else the family of its alias.
    pub fn family_name(&self) -> Option<&str> {
        self.ami_family.as_deref().or(self.alias().map(|(family, _)| family))
    }

    /// `spec.role` without the path or ARN that may precede the name.
    pub fn role_name(&self) -> Option<&str> {
        self.role.as_deref()?.rsplit('/').next()
    }
}

impl Term {
    pub fn matches(&self, id: &str, name: &str, tags: &Labels) -> bool {
        // Karpenter sends a tag of any value as a `tag-key` filter, in which the key may have wildcards too.
        let has = |(key, value): (&String, &String)| match value.as_str() {
            "*" => tags.keys().any(|actual| wildcard_match(key, actual)),
            _ => tags.get(key).is_some_and(|actual| wildcard_match(value, actual)),
        };
        match (&self.id, &self.name) {
            (Some(wanted), _) => wanted == id,
            (_, Some(wanted)) => wildcard_match(wanted, name),
            _ => !self.tags.is_empty() && self.tags.iter().all(has),
        }
    }
}

impl std::fmt::Display for Term {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let fields =
            [("id", &self.id), ("name", &self.name), ("owner", &self.owner), ("ssmParameter", &self.ssm_parameter)];
        let fields = fields.into_iter().filter_map(|(field, value)| Some(format!("{field} {}", value.as_ref()?)));
        let tags = self.tags.iter().map(|(key, value)| format!("tag {key}={value}"));
        f.write_str(&fields.chain(tags).collect::<Vec<_>>().join(" and "))
    }
}

impl NodePool {
    pub fn subject(&self) -> String {
        Subject::from(self).to_string()
    }

    /// Whether its requirements admit this value. A key without a requirement admits any.
    pub fn admits(&self, key: &str, value: &str) -> bool {
        self.labels.get(key).is_none_or(|label| label == value)
            && self.requirements.iter().filter(|requirement| requirement.key == key).all(|requirement| {
                let listed = requirement.values.iter().any(|listed| listed == value);
                let bound = requirement.values.first().and_then(|bound| bound.parse::<i64>().ok());
                let numbers = value.parse::<i64>().ok().zip(bound);
                match requirement.operator.as_str() {
                    "In" => listed,
                    "NotIn" => !listed,
                    "DoesNotExist" => false,
                    "Gt" => numbers.is_none_or(|(value, bound)| value > bound),
                    "Lt" => numbers.is_none_or(|(value, bound)| value < bound),
                    _ => true,
                }
            })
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
