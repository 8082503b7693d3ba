//! What a pod needs of a node, by its spec.

use std::{cmp::Reverse, collections::BTreeMap};

use k8s_openapi::{
    api::core::v1::{
        Container, NodeSelectorRequirement, NodeSelectorTerm, PodAffinityTerm, PodSpec, ResourceRequirements,
        TopologySpreadConstraint, WeightedPodAffinityTerm,
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::LabelSelector},
};
use karpenter_health_cluster::{
    Labels, PODS, PodNeeds, Relation, Requirement, Resources, Selector, Spread, Toleration, TopologyTerm, labels,
};

/// `own` are the pod's labels, from which a term may take values.
pub fn describe(spec: &PodSpec, own: &Labels) -> PodNeeds {
    let of_nodes = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    let terms = of_nodes
        .and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref())
        .map_or(&[][..], |it| &it.node_selector_terms);
    let mut preferred = Vec::from_iter(
        of_nodes.into_iter().flat_map(|it| it.preferred_during_scheduling_ignored_during_execution.iter().flatten()),
    );
    preferred.sort_by_key(|term| Reverse(term.weight));
    let spreads = spec.topology_spread_constraints.iter().flatten().map(|stated| spread(stated, own));
    PodNeeds {
        selector: spec.node_selector.iter().flatten().map(|(key, value)| Requirement::one_of(key, [value])).collect(),
        terms: terms.iter().map(requirements).collect(),
        preferences: preferred.iter().map(|term| requirements(&term.preference)).collect(),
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
        host_ports: host_ports(spec),
        topology: spreads.chain(affinities(spec)).collect(),
        has_resource_claims: spec.resource_claims.as_ref().is_some_and(|claims| !claims.is_empty()),
        lacks: None,
    }
}

pub fn requirements(term: &NodeSelectorTerm) -> Vec<Requirement> {
    let convert = |stated: &NodeSelectorRequirement| Requirement {
        operator: stated.operator.clone(),
        ..Requirement::one_of(&stated.key, stated.values.iter().flatten())
    };
    term.match_expressions.iter().flatten().map(convert).collect()
}

pub fn selector(stated: &LabelSelector) -> Selector {
    let equal = stated.match_labels.iter().flatten().map(|(key, value)| Requirement::one_of(key, [value]));
    let others = stated.match_expressions.iter().flatten();
    Selector(
        equal
            .chain(others.map(|it| Requirement {
                operator: it.operator.clone(),
                ..Requirement::one_of(&it.key, it.values.iter().flatten())
            }))
            .collect(),
    )
}

fn host_ports(spec: &PodSpec) -> Vec<String> {
    let ports = spec.containers.iter().flat_map(|container| container.ports.iter().flatten());
    let bound = ports.filter_map(|port| {
        // The API server fills this in for a pod, and not for a template.
        let implied = (spec.host_network == Some(true)).then_some(port.container_port);
        let number = port.host_port.filter(|number| *number != 0).or(implied)?;
        let address = port.host_ip.as_deref().filter(|address| !["", "0.0.0.0", "::"].contains(address));
        let address = address.map(|address| format!("@{address}")).unwrap_or_default();
        Some(format!("{number}/{}{address}", port.protocol.as_deref().unwrap_or("TCP")))
    });
    bound.collect()
}

fn spread(stated: &TopologySpreadConstraint, own: &Labels) -> TopologyTerm {
    let taken =
        stated.match_label_keys.iter().flatten().filter_map(|key| Some(Requirement::one_of(key, [own.get(key)?])));
    TopologyTerm {
        key: labels::stable(&stated.topology_key).into(),
        relation: Relation::Spread(Spread {
            max_skew: stated.max_skew.unsigned_abs(),
            min_domains: stated.min_domains.unwrap_or(1).unsigned_abs(),
            honours_taints: stated.node_taints_policy.as_deref() == Some("Honor"),
            ignores_affinity: stated.node_affinity_policy.as_deref() == Some("Ignore"),
        }),
        selector: stated.label_selector.as_ref().map(|it| Selector(selector(it).0.into_iter().chain(taken).collect())),
        preference: (stated.when_unsatisfiable != "DoNotSchedule").then_some(0),
        ..TopologyTerm::default()
    }
}

fn affinities(spec: &PodSpec) -> Vec<TopologyTerm> {
    let mut terms = Vec::new();
    let mut add = |relation,
                   required: &Option<Vec<PodAffinityTerm>>,
                   preferred: &Option<Vec<WeightedPodAffinityTerm>>| {
        let preferred = preferred.iter().flatten().map(|it| (&it.pod_affinity_term, Some(it.weight.unsigned_abs())));
        terms.extend(required.iter().flatten().map(|term| (term, None)).chain(preferred).map(
            |(stated, preference)| TopologyTerm {
                key: labels::stable(&stated.topology_key).into(),
                relation,
                selector: stated.label_selector.as_ref().map(selector),
                namespaces: stated.namespaces.clone().unwrap_or_default(),
                namespace_selector: stated.namespace_selector.as_ref().map(selector),
                preference,
                counted: None,
            },
        ));
    };
    if let Some(it) = spec.affinity.as_ref().and_then(|affinity| affinity.pod_affinity.as_ref()) {
        add(
            Relation::Beside,
            &it.required_during_scheduling_ignored_during_execution,
            &it.preferred_during_scheduling_ignored_during_execution,
        );
    }
    if let Some(it) = spec.affinity.as_ref().and_then(|affinity| affinity.pod_anti_affinity.as_ref()) {
        add(
            Relation::Apart,
            &it.required_during_scheduling_ignored_during_execution,
            &it.preferred_during_scheduling_ignored_during_execution,
        );
    }
    terms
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
