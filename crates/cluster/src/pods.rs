//! Pods, folded into groups of replicas, and the budgets that guard them.

use std::{collections::HashMap, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::{
    Labels, PodNeeds, Selector, SelectorIndex, Subject, data,
    time::{GRACE, within},
};

data! {
    /// Pods of one workload that differ only in what a [`Pod`] holds.
    pub struct PodGroup {
        pub namespace: String,
        /// Its Deployment or other owner, if that is of a known kind.
        pub workload: Subject,
        /// Those that its pods share. One that varies is kept only if some selector names it.
        pub labels: Labels,
        /// Groups with equal needs share them, in memory and in a file.
        #[serde(skip)]
        pub needs: Arc<PodNeeds>,
        pub guards: Guards,
        pub is_on_karpenters_nodes: bool,
        /// Those that wait come in the order in which they began to.
        pub pods: Vec<Pod>,
    }

    pub struct Pod {
        /// `namespace/name`.
        pub name: String,
        pub place: Place,
        pub created: Timestamp,
        /// The names of its PersistentVolumeClaims.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub claims: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub started: Option<Timestamp>,
        /// When its grace period ends, if it is being deleted.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub deleted: Option<Timestamp>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        pub is_unready: bool,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        pub is_pending: bool,
        /// What kube-scheduler says of a pod that it has given up on. It is kept for the commands.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub scheduler_says: Option<Arc<str>>,
        /// How many more it stands for, which were only counted.
        #[serde(skip_serializing_if = "is_zero")]
        pub others: u32,
    }

    /// A PodDisruptionBudget.
    pub struct Pdb {
        /// `namespace/name`.
        pub name: String,
        pub selector: Selector,
        pub disruptions_allowed: u32,
        pub healthy: u32,
        pub desired_healthy: u32,
        /// Its `unhealthyPodEvictionPolicy` is `AlwaysAllow`.
        pub lets_unready_pods_go: bool,
    }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// What bears on a pod's eviction.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Guards {
    /// The value of the annotation `karpenter.sh/do-not-disrupt`.
    pub do_not_disrupt: Option<String>,
    pub do_not_evict: bool,
    pub grace_seconds: i64,
    /// It is a DaemonSet's or a mirror pod, and so needs no other node.
    pub is_tied_to_its_node: bool,
    /// It is a mirror pod, or tolerates the taint `karpenter.sh/disrupted`, so Karpenter never evicts it.
    pub stays_through_a_drain: bool,
    pub priority: i32,
    /// The annotation `controller.kubernetes.io/pod-deletion-cost`.
    pub deletion_cost: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Place {
    On(String),
    /// It has run on this node, and takes none of it any more.
    Finished(String),
    /// The scheduler gave up on it at this time, so it waits for Karpenter.
    Waiting(Timestamp),
    /// The scheduler has not given up on it, so Karpenter does not see it yet.
    #[default]
    Untried,
    /// Why no new node of Karpenter's would help it.
    NotForKarpenter(String),
    NoRoom(Box<NoRoom>),
    /// It runs or is only proposed, and is judged as if it had to find a new node.
    Supposed,
}

/// The node of a DaemonSet's pod has no room for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoRoom {
    pub node: String,
    pub since: Timestamp,
    /// In kube-scheduler's words, such as `Insufficient cpu`.
    pub lacks: String,
}

/// One pod, with what it shares with its replicas.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub group: &'a PodGroup,
    pub pod: &'a Pod,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pods(pub Vec<PodGroup>);

impl Pod {
    pub fn node(&self) -> Option<&str> {
        if let Place::On(node) = &self.place { Some(node) } else { None }
    }

    pub fn waiting_since(&self) -> Option<Timestamp> {
        if let Place::Waiting(since) = self.place { Some(since) } else { None }
    }

    /// Whether it has waited past the grace period, or is only supposed to wait.
    pub fn is_lasting(&self, now: Timestamp) -> bool {
        self.place == Place::Supposed || self.waiting_since().is_some_and(|since| !within(since, now, GRACE))
    }
}

impl PodGroup {
    pub fn members(&self) -> impl Iterator<Item = Member<'_>> {
        self.pods.iter().map(|pod| Member { group: self, pod })
    }

    pub fn count(&self) -> u64 {
        self.pods.iter().map(|pod| 1 + u64::from(pod.others)).sum()
    }
}

impl<'a> Member<'a> {
    pub fn needs(self) -> &'a PodNeeds {
        &self.group.needs
    }

    /// Its workload, or else itself.
    pub fn subject(self) -> Subject {
        if self.group.workload == Subject::Unnamed {
            Subject::Pod(self.pod.name.clone())
        } else {
            self.group.workload.clone()
        }
    }

    /// The name of each of its claims, and its `namespace/name`.
    pub fn claims(self) -> impl Iterator<Item = (&'a str, String)> {
        self.pod.claims.iter().map(move |claim| (claim.as_str(), format!("{}/{claim}", self.group.namespace)))
    }

    /// Whether it would need another node if its own left.
    pub fn is_movable(self) -> bool {
        !self.group.guards.is_tied_to_its_node
            && (self.pod.deleted.is_none() || matches!(self.group.workload, Subject::StatefulSet(_)))
    }
}

impl Pods {
    pub fn members(&self) -> impl Iterator<Item = Member<'_>> {
        self.0.iter().flat_map(PodGroup::members)
    }

    pub fn by_node(&self) -> HashMap<&str, Vec<Member<'_>>> {
        let mut by_node = HashMap::<_, Vec<_>>::new();
        self.members()
            .filter_map(|member| Some((member.pod.node()?, member)))
            .for_each(|(node, member)| by_node.entry(node).or_default().push(member));
        by_node.values_mut().for_each(|members| members.sort_by_key(|member| &member.pod.name));
        by_node
    }
}

impl<'a> IntoIterator for &'a Pods {
    type Item = &'a PodGroup;
    type IntoIter = std::slice::Iter<'a, PodGroup>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl Pdb {
    pub fn index<'a>(all: impl IntoIterator<Item = &'a Self>) -> SelectorIndex<'a, &'a Self> {
        SelectorIndex::of(all.into_iter().map(|pdb| (pdb.name.split('/').next(), &pdb.selector, pdb)))
    }
}

/// Each group comes with the place of its needs in the first list.
#[derive(Serialize, Deserialize)]
struct Stored<N, G> {
    needs: Vec<N>,
    groups: Vec<(usize, G)>,
}

impl Serialize for Pods {
    fn serialize<S: Serializer>(&self, file: S) -> Result<S::Ok, S::Error> {
        let (mut stored, mut places) = (Stored { needs: Vec::new(), groups: Vec::new() }, HashMap::new());
        for group in self {
            let place = *places.entry(&group.needs).or_insert(stored.needs.len());
            stored.needs.extend((place == stored.needs.len()).then_some(&group.needs));
            stored.groups.push((place, group));
        }
        stored.serialize(file)
    }
}

impl<'de> Deserialize<'de> for Pods {
    fn deserialize<D: Deserializer<'de>>(file: D) -> Result<Self, D::Error> {
        let Stored::<Arc<PodNeeds>, PodGroup> { needs, groups } = Stored::deserialize(file)?;
        let joined = |(place, group): (usize, PodGroup)| Some(PodGroup { needs: needs.get(place)?.clone(), ..group });
        let groups = groups.into_iter().map(joined).collect::<Option<_>>();
        groups.map(Self).ok_or_else(|| D::Error::custom("a group of pods names needs that are not there"))
    }
}
