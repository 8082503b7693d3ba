//! What Karpenter and its nodes rely on, as the rules see it: the CNI, `aws-auth` and ServiceAccounts.

use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{self, NodeSelectorRequirement, PodSpec},
};
use karpenter_health_cluster::{AwsAuth, Cni, Credentials, ServiceAccount};
use kube::ResourceExt;

use crate::{environment::Environment, fields::plain, writer};

pub fn service_account(account: v1::ServiceAccount) -> ServiceAccount {
    ServiceAccount {
        role_arn: Some(plain(account.annotations().get("eks.amazonaws.com/role-arn"))).filter(|arn| !arn.is_empty()),
        written: writer::last_write_of(&account.metadata, &["f:metadata"]),
    }
}

pub fn aws_auth(map: v1::ConfigMap) -> AwsAuth {
    let map_roles = map.data.as_ref().and_then(|data| data.get("mapRoles")).map_or("", String::as_str);
    AwsAuth {
        written: writer::last_write(&map.metadata),
        owner: writer::owner(&map.metadata),
        ..AwsAuth::parse(map_roles)
    }
}

pub fn cni(daemons: DaemonSet) -> Cni {
    let runs = daemons.status.is_some_and(|status| status.desired_number_scheduled > 0);
    let template = daemons.spec.and_then(|spec| spec.template.spec).unwrap_or_default();
    let Some(container) = template.containers.first() else { return Cni::default() };
    // With only Fargate so far it runs nowhere yet. Another CNI keeps it off by a label that no node has.
    let is_standard = |key: &str| key.contains("kubernetes.io/") || key == "eks.amazonaws.com/compute-type";
    let would_run = placement(&template).iter().all(|demand| is_standard(&demand.key));
    let environment = Environment::of(container);
    Cni {
        image: plain(container.image.as_ref()),
        manages_interfaces: (runs || would_run) && environment.is_on("ENABLE_IMDS_ONLY_MODE") != Some(true),
        gives_pods_interfaces: environment.is_on("ENABLE_POD_ENI") == Some(true),
        own_credentials: environment.credentials(&template) != Credentials::NodeRole,
    }
}

/// What a pod demands of its node's labels, by selector or by affinity.
fn placement(spec: &PodSpec) -> Vec<NodeSelectorRequirement> {
    let selected = spec.node_selector.iter().flatten().map(|(key, value)| NodeSelectorRequirement {
        key: key.clone(),
        operator: "In".into(),
        values: Some(vec![value.clone()]),
    });
    let affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    let required = affinity.and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution.as_ref());
    let terms = required.into_iter().flat_map(|required| &required.node_selector_terms);
    selected.chain(terms.flat_map(|term| term.match_expressions.clone()).flatten()).collect()
}
