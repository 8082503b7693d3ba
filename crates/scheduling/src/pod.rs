//! What a pod needs of a node.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Container, NodeSelectorTerm, PodSpec, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};
use serde::{Deserialize, Serialize};

use crate::{
    Neighbours, Requirement, Resources, Taint, labels,
    requirement::{Allowed, Constraints},
    resources::PODS,
};

/// The parts of a pod's spec that decide where it can run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodNeeds {
    pub selector: Vec<Requirement>,
    /// The terms of its required node affinity, of which one must hold.
    pub terms: Vec<Vec<Requirement>>,
    pub matches_fields: bool,
    /// The terms of its preferred node affinity, the heaviest first. They matter only to whether Karpenter ignores it.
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
    pub volumes: Vec<Volume>,
    pub spreads: Vec<Spread>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub neighbours: Vec<Neighbours>,
    /// It must run beside other pods, or away from them by more than a node, in a way that `neighbours` does not hold.
    pub depends_on_other_pods: bool,
    pub has_resource_claims: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: String,
    pub operator: String,
    pub value: String,
    pub effect: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Volume {
    /// The name of its PersistentVolumeClaim.
    pub claim: String,
    pub placement: VolumePlacement,
    /// The claim names a volume, and is lost or has not finished binding.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_half_bound: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_being_deleted: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum VolumePlacement {
    #[default]
    NotRead,
    /// One of these terms must hold. Without any, it can be anywhere.
    Within(Vec<Vec<Requirement>>),
    /// Karpenter ignores the pod, for this reason.
    Unusable(String),
}

/// A topology spread constraint that must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spread {
    pub key: String,
    pub max_skew: u32,
    pub min_domains: u32,
    /// `nodeTaintsPolicy` is `Honor`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub honours_taints: bool,
    /// `nodeAffinityPolicy` is `Ignore`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ignores_affinity: bool,
    /// The label selector of the pods that it counts, which are in the pod's namespace.
    pub selector: String,
    /// The matching pods in each domain, if they were counted.
    pub counts: Option<BTreeMap<String, u32>>,
}

impl PodNeeds {
    /// The placement of its volumes and the pods that its spreads and affinity name are not in a spec, and are left out.
    pub fn of(pod_name: &str, spec: &PodSpec) -> Self {
        let affinity = spec.affinity.clone().unwrap_or_default();
        let of_nodes = affinity.node_affinity.unwrap_or_default();
        let terms =
            of_nodes.required_during_scheduling_ignored_during_execution.unwrap_or_default().node_selector_terms;
        let mut preferred = of_nodes.preferred_during_scheduling_ignored_during_execution.unwrap_or_default();
        preferred.sort_by_key(|term| std::cmp::Reverse(term.weight));
        let expressions = |term: &NodeSelectorTerm| term.match_expressions.iter().flatten().map(Into::into).collect();
        let beside = affinity.pod_affinity.and_then(|of| of.required_during_scheduling_ignored_during_execution);
        let apart = affinity.pod_anti_affinity.and_then(|of| of.required_during_scheduling_ignored_during_execution);
        let ports = spec.containers.iter().flat_map(|container| container.ports.iter().flatten());
        let claims = spec.volumes.iter().flatten().filter_map(|volume| match &volume.persistent_volume_claim {
            Some(source) => Some(source.claim_name.clone()),
            None => volume.ephemeral.as_ref().map(|_| format!("{pod_name}-{}", volume.name)),
        });
        let spreads = spec.topology_spread_constraints.iter().flatten();
        Self {
            selector: spec
                .node_selector
                .iter()
                .flatten()
                .map(|(key, value)| Requirement::one_of(key, [value]))
                .collect(),
            terms: terms.iter().map(expressions).collect(),
            preferences: preferred.iter().map(|term| expressions(&term.preference)).collect(),
            prefers_fields: preferred.iter().any(|term| term.preference.match_fields.is_some()),
            matches_fields: terms.iter().any(|term| term.match_fields.is_some()),
            tolerations: (spec.tolerations.iter().flatten().cloned())
                .map(|stated| Toleration {
                    key: stated.key.unwrap_or_default(),
                    operator: stated.operator.unwrap_or_default(),
                    value: stated.value.unwrap_or_default(),
                    effect: stated.effect.unwrap_or_default(),
                })
                .collect(),
            requests: requests(spec, spec.resources.as_ref()),
            requests_of_containers: spec.resources.as_ref().map(|_| requests(spec, None)),
            host_ports: ports
                .filter_map(|port| {
                    // The API server fills this in for a pod, and not for a template.
                    let implied = (spec.host_network == Some(true)).then_some(port.container_port);
                    let number = port.host_port.filter(|number| *number != 0).or(implied)?;
                    let address = port.host_ip.as_deref().filter(|address| !["", "0.0.0.0", "::"].contains(address));
                    let address = address.map(|address| format!("@{address}")).unwrap_or_default();
                    Some(format!("{number}/{}{address}", port.protocol.as_deref().unwrap_or("TCP")))
                })
                .collect(),
            volumes: claims.map(|claim| Volume { claim, ..Volume::default() }).collect(),
            spreads: spreads
                .filter(|spread| spread.when_unsatisfiable == "DoNotSchedule")
                .map(|spread| Spread {
                    key: labels::stable(&spread.topology_key).into(),
                    max_skew: spread.max_skew.unsigned_abs(),
                    min_domains: spread.min_domains.unwrap_or(1).unsigned_abs(),
                    honours_taints: spread.node_taints_policy.as_deref() == Some("Honor"),
                    ignores_affinity: spread.node_affinity_policy.as_deref() == Some("Ignore"),
                    selector: String::new(),
                    counts: None,
                })
                .collect(),
            neighbours: Vec::new(),
            depends_on_other_pods: beside.is_some_and(|terms| !terms.is_empty())
                || apart.iter().flatten().any(|term| term.topology_key != labels::HOSTNAME),
            has_resource_claims: spec.resource_claims.as_ref().is_some_and(|claims| !claims.is_empty()),
        }
    }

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
    pub fn selects(&self, node: &BTreeMap<String, String>) -> bool {
        let holds = |(key, allowed): (&str, &Allowed)| {
            node.get(key).map_or(allowed.admits_absence() && !allowed.is_contradiction(), |value| allowed.has(value))
        };
        self.choices().iter().any(|choice| choice.iter().all(holds))
    }

    /// Whether an empty node with these labels, taints and allocatable resources could take it.
    pub fn fits_on(&self, labels: &BTreeMap<String, String>, taints: &[Taint], allocatable: &Resources) -> bool {
        self.selects(labels)
            && self.tolerates_all(taints)
            && self.requests.iter().all(|(resource, asked)| asked <= allocatable.get(resource))
    }

    /// Its selector with each of its terms. There is always at least one.
    pub(crate) fn choices(&self) -> Vec<Constraints> {
        let with = |term: &[Requirement]| Constraints::of(self.selector.iter().chain(term));
        if self.terms.is_empty() { vec![with(&[])] } else { self.terms.iter().map(|term| with(term)).collect() }
    }

    /// Whether one of its host ports clashes with this one. Two that are bound to different addresses do not.
    pub(crate) fn holds_host_port(&self, port: &str) -> bool {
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
    pub(crate) fn tolerates(&self, taint: &Taint) -> bool {
        let covers = |toleration: &Toleration| {
            (toleration.effect.is_empty() || toleration.effect == taint.effect)
                && (toleration.key.is_empty() || toleration.key == taint.key)
                && toleration.admits(&taint.value)
        };
        taint.effect == "PreferNoSchedule" || self.tolerations.iter().any(covers)
    }
}

impl Toleration {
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

fn amounts(stated: Option<&BTreeMap<String, Quantity>>) -> Resources {
    Resources::parse(stated.into_iter().flatten().map(|(name, quantity)| (name, &quantity.0)))
}

/// A limit stands in for a request that is not stated, as it will once a template has become a pod.
fn requests_of(container: &Container) -> Resources {
    let stated = container.resources.as_ref();
    let mut requests = amounts(stated.and_then(|stated| stated.limits.as_ref()));
    requests.replace_with(&amounts(stated.and_then(|stated| stated.requests.as_ref())));
    requests
}

/// An init container runs beside the sidecars before it, and the main containers beside all of them.
fn requests(spec: &PodSpec, of_pod: Option<&ResourceRequirements>) -> Resources {
    let (mut running, mut peak) = (Resources::default(), Resources::default());
    for container in spec.init_containers.iter().flatten() {
        let mut meanwhile = requests_of(container);
        meanwhile.add(&running);
        peak.raise_to(&meanwhile);
        if container.restart_policy.as_deref() == Some("Always") {
            running = meanwhile;
        }
    }
    spec.containers.iter().for_each(|container| running.add(&requests_of(container)));
    peak.raise_to(&running);
    peak.replace_with(&amounts(of_pod.and_then(|of_pod| of_pod.requests.as_ref())));
    peak.add(&amounts(spec.overhead.as_ref()));
    peak.with(PODS, 1)
}
