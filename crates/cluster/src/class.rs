//! An EC2NodeClass, the same for v1beta1 and v1.

use std::collections::BTreeMap;

use iam_policy::wildcard_match;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Condition, Labels, Owner, Requirement, Subject, UserData, Written, data, labels};

data! {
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

    /// A capacity reservation that is not expiring.
    pub struct Reservation {
        pub instance_type: String,
        pub availability_zone: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub id: Option<String>,
        /// How many more instances it takes. A class's status does not say.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub available: Option<u32>,
    }
}

/// The parts of an EC2NodeClass that decide a node's size. The first six are those of `spec.kubelet`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeSettings {
    pub max_pods: Option<u32>,
    pub pods_per_core: Option<u32>,
    pub kube_reserved: BTreeMap<String, String>,
    pub system_reserved: BTreeMap<String, String>,
    pub eviction_hard: BTreeMap<String, String>,
    pub eviction_soft: BTreeMap<String, String>,
    pub family: Family,
    /// The size of the volume that holds pods' data, where the class states one.
    pub disk: Option<String>,
    /// `instanceStorePolicy` is `RAID0`.
    pub uses_instance_store: bool,
    /// Some setting is one that the model cannot work out, such as an expression.
    pub is_incomplete: bool,
    /// `cpuOptions.nestedVirtualization` is `enabled`.
    pub nests_virtual_machines: bool,
    /// It has `connectionTracking`, which only Nitro supports.
    pub tracks_connections: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Family {
    /// Amazon Linux, or a custom image.
    #[default]
    Linux,
    Bottlerocket,
    Windows,
}

impl Family {
    pub fn requirements(self) -> Vec<Requirement> {
        let only = |key, value: &str| Requirement::one_of(key, [value]);
        match self {
            Self::Windows => vec![only(labels::OS, "windows"), only(labels::ARCHITECTURE, "amd64")],
            _ => vec![only(labels::OS, "linux")],
        }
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

impl From<&NodeClass> for Subject {
    fn from(class: &NodeClass) -> Self {
        Self::Class(class.name.clone())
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
