//! What a pod needs of a node.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Constraints, Labels, PodGroup, Requirement, Resources, Selector, Taint, labels};

/// The parts of a pod's spec that decide where it can run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodNeeds {
    pub selector: Vec<Requirement>,
    /// The terms of its required node affinity, of which one must hold.
    pub terms: Vec<Vec<Requirement>>,
    pub matches_fields: bool,
    /// The terms of its preferred node affinity, the heaviest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preferences: Vec<Vec<Requirement>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub prefers_fields: bool,
    pub tolerations: Vec<Toleration>,
    /// They include one pod slot.
    pub requests: Resources,
    /// What they would be without the pod's own `resources`, if it has those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests_of_containers: Option<Resources>,
    /// Each is `port/protocol`, with `@address` if it is bound to one.
    pub host_ports: Vec<String>,
    /// Its spreads, and its affinity and anti-affinity to other pods.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub topology: Vec<TopologyTerm>,
    pub has_resource_claims: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lacks: Option<Lack>,
}

/// What a snapshot of format 1 did not keep of a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Lack {
    AllButItsPool,
    PodAffinity,
}

/// How a pod must, or would rather, lie among other pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TopologyTerm {
    /// The node label whose values are the domains.
    pub key: String,
    pub relation: Relation,
    /// None selects no pod.
    pub selector: Option<Selector>,
    /// With neither of these two, the pods are those of its own namespace.
    pub namespaces: Vec<String>,
    pub namespace_selector: Option<Selector>,
    /// The weight of a preference. A spread that is `ScheduleAnyway` is one too.
    pub preference: Option<u32>,
    /// The pods in each domain, which format 1 kept in place of the pods themselves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counted: Option<BTreeMap<String, u32>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Relation {
    #[default]
    Beside,
    Apart,
    Spread(Spread),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spread {
    pub max_skew: u32,
    pub min_domains: u32,
    /// `nodeTaintsPolicy` is `Honor`.
    pub honours_taints: bool,
    /// `nodeAffinityPolicy` is `Ignore`.
    pub ignores_affinity: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: String,
    pub operator: String,
    pub value: String,
    pub effect: String,
}

impl PodNeeds {
    /// The NodePool that it asks for by name, if it names exactly one.
    pub fn named_pool(&self) -> Option<String> {
        let named = |choice: &Constraints| {
            let names = choice.get(labels::POOL)?.listed()?;
            names.first().filter(|_| names.len() == 1).cloned()
        };
        let choices = self.choices();
        named(&choices[0]).filter(|name| choices.iter().all(|choice| named(choice).as_ref() == Some(name)))
    }

    /// Whether it asks for a node group, or for a node without a NodePool. After a move from node groups a pool may
    /// carry their labels, which `a_pool_offers` says.
    pub fn asks_for_other_nodes(&self, a_pool_offers: impl Fn(&Requirement) -> bool) -> bool {
        let is_for_others = |demand: &Requirement| match demand.operator.as_str() {
            "DoesNotExist" => demand.key == "karpenter.sh/nodepool",
            "In" | "Exists" => {
                ["eks.amazonaws.com/", "alpha.eksctl.io/nodegroup"].iter().any(|start| demand.key.starts_with(start))
                    && !a_pool_offers(demand)
            }
            _ => false,
        };
        self.selector.iter().any(is_for_others)
            || (!self.terms.is_empty() && self.terms.iter().all(|term| term.iter().any(is_for_others)))
    }

    /// Whether its selector and node affinity admit a node with these labels.
    pub fn selects(&self, node: &Labels) -> bool {
        self.choices().iter().any(|choice| choice.hold_for(node))
    }

    /// Its required anti-affinity, which also keeps other pods away from it.
    pub fn repulsions(&self) -> impl Iterator<Item = &TopologyTerm> {
        self.topology.iter().filter(|term| term.relation == Relation::Apart && term.preference.is_none())
    }

    /// Whether an empty node with these labels, taints and allocatable resources could take it.
    pub fn fits_on(&self, labels: &BTreeMap<String, String>, taints: &[Taint], allocatable: &Resources) -> bool {
        self.selects(labels)
            && self.tolerates_all(taints)
            && self.requests.iter().all(|(resource, asked)| asked <= allocatable.get(resource))
    }

    /// Its selector with each of its terms. There is always at least one.
    pub fn choices(&self) -> Vec<Constraints> {
        let with = |term: &[Requirement]| Constraints::of(self.selector.iter().chain(term));
        if self.terms.is_empty() { vec![with(&[])] } else { self.terms.iter().map(|term| with(term)).collect() }
    }

    /// Whether one of its host ports clashes with this one. Two that are bound to different addresses do not.
    pub fn holds_host_port(&self, port: &str) -> bool {
        let clashes = |own: &String| match (own.split_once('@'), port.split_once('@')) {
            (Some((own, _)), None) => own == port,
            (None, Some((port, _))) => own == port,
            _ => own == port,
        };
        self.host_ports.iter().any(clashes)
    }

    pub fn tolerates_all(&self, taints: &[Taint]) -> bool {
        taints.iter().all(|taint| self.tolerates(taint))
    }

    /// A taint that only prefers is the last thing that Karpenter relaxes, so it keeps no pod away.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        taint.effect == "PreferNoSchedule" || self.has_toleration_of(taint)
    }

    pub fn has_toleration_of(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.covers(taint))
    }
}

impl Toleration {
    pub fn covers(&self, taint: &Taint) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && self.admits(&taint.value)
    }

    fn admits(&self, value: &str) -> bool {
        let numbers = || value.parse::<i64>().ok().zip(self.value.parse::<i64>().ok());
        match self.operator.as_str() {
            "Exists" => true,
            "Gt" => numbers().is_some_and(|(taint, bound)| taint > bound),
            "Lt" => numbers().is_some_and(|(taint, bound)| taint < bound),
            _ => self.value == value,
        }
    }
}

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

impl TopologyTerm {
    /// Whether its namespaces can be told only from their labels.
    pub fn needs_namespaces(&self) -> bool {
        self.namespace_selector.iter().flat_map(Selector::keys).any(|key| key != NAMESPACE_NAME)
    }

    /// The only namespaces that it can name, for a pod of `own`. None if that may be any.
    pub fn listed_namespaces<'a>(&'a self, own: &'a str) -> Option<Vec<&'a str>> {
        let listed =
            if self.namespaces.is_empty() { vec![own] } else { self.namespaces.iter().map(String::as_str).collect() };
        self.namespace_selector.is_none().then_some(listed)
    }

    /// Whether, on a pod of the namespace `own`, it names a pod of this group. `namespaces` has their labels, if read.
    pub fn selects(&self, own: &str, group: &PodGroup, namespaces: Option<&BTreeMap<String, Labels>>) -> bool {
        let by_label = |selector: &Selector| match namespaces.and_then(|all| all.get(&group.namespace)) {
            Some(labels) => selector.matches(labels),
            None => {
                self.needs_namespaces() || selector.matches(&[(NAMESPACE_NAME.into(), group.namespace.clone())].into())
            }
        };
        let is_in_reach = self.namespaces.contains(&group.namespace)
            || self.namespace_selector.as_ref().map_or(self.namespaces.is_empty() && own == group.namespace, by_label);
        is_in_reach && self.selector.as_ref().is_some_and(|selector| selector.matches(&group.labels))
    }
}
