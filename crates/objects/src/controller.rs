//! Karpenter's Deployment as the rules see it.

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Container};
use karpenter_health_api::Version;
use karpenter_health_cluster::{Controller, Credentials, Facts, Labels};
use karpenter_health_releases::behaviour;
use kube::ResourceExt;

use crate::{
    environment::Environment,
    fields::{plain, quote, time},
    writer,
};

pub const GLOBAL_SETTINGS: &str = "karpenter-global-settings";

pub fn karpenter_container(containers: &[Container]) -> Option<&Container> {
    containers.iter().find(|container| {
        let repository = container.image.as_deref().unwrap_or_default();
        let has_its_image =
            repository.contains("karpenter/controller") || repository.contains("karpenter-provider-aws");
        has_its_image || Environment::of(container).has("KARPENTER_SERVICE")
    })
}

pub fn container_of(deployment: &Deployment) -> Option<&Container> {
    karpenter_container(&deployment.spec.as_ref()?.template.spec.as_ref()?.containers)
}

fn version_of(deployment: &Deployment) -> Option<Version> {
    let of_image = behaviour::of_image(container_of(deployment)?.image.as_deref().unwrap_or_default());
    of_image.or_else(|| deployment.labels().get("app.kubernetes.io/version")?.parse().ok())
}

/// The ConfigMaps that its settings come from.
pub fn config_map_names(deployment: &Deployment) -> Vec<String> {
    let sources = container_of(deployment).into_iter().flat_map(|container| container.env_from.iter().flatten());
    let imported = sources.filter_map(|source| Some(source.config_map_ref.as_ref()?.name.as_str()));
    let global =
        version_of(deployment).is_some_and(behaviour::reads_settings_from_a_config_map).then_some(GLOBAL_SETTINGS);
    imported.chain(global).map(String::from).collect()
}

/// `maps` has the data of those ConfigMaps, by name.
pub fn describe(deployment: &Deployment, maps: &Facts<Labels>) -> Option<Controller> {
    let (spec, namespace) = (deployment.spec.as_ref()?, deployment.namespace()?);
    let (template, container) = (spec.template.spec.as_ref()?, container_of(deployment)?);
    let global = maps.peek(GLOBAL_SETTINGS).cloned().unwrap_or_default();
    let environment = Environment::of(container).importing(maps).or(global);
    let mut settings = environment.settings();
    settings.incomplete |= maps.gaps().next().is_some();
    let status = deployment.status.clone().unwrap_or_default();
    let failure = status
        .conditions
        .iter()
        .flatten()
        .find(|condition| condition.type_ == "ReplicaFailure" && condition.status == "True");
    let (replicas, updated) = (spec.replicas.unwrap_or(1), status.updated_replicas.unwrap_or(0));
    Some(Controller {
        name: deployment.name_any(),
        namespace,
        created: time(deployment.metadata.creation_timestamp.as_ref()),
        helm_release: deployment.labels().get("app.kubernetes.io/instance").cloned(),
        service_account: template.service_account_name.clone().unwrap_or("default".into()),
        pod_labels: spec
            .template
            .metadata
            .as_ref()
            .and_then(|metadata| metadata.labels.clone())
            .into_iter()
            .flatten()
            .filter(|(key, _)| spec.selector.match_labels.as_ref().is_none_or(|selector| selector.contains_key(key)))
            .collect(),
        image: plain(container.image.as_ref()),
        version: version_of(deployment),
        replicas: replicas.unsigned_abs(),
        rolling_out: updated < replicas || updated < status.replicas.unwrap_or(0),
        replica_failure: failure.map(|condition| quote(condition.message.as_ref())),
        uses_cluster_dns: match template.dns_policy.as_deref() {
            None | Some("ClusterFirst") => template.host_network != Some(true),
            policy => policy == Some("ClusterFirstWithHostNet"),
        },
        memory_limit: container
            .resources
            .as_ref()
            .and_then(|resources| Some(resources.limits.as_ref()?.get("memory")?.0.clone())),
        own_credentials: environment.credentials(template) != Credentials::NodeRole,
        settings,
        config_maps: config_map_names(deployment),
        written: writer::last_write(&deployment.metadata),
        owner: writer::owner(&deployment.metadata),

        ..Controller::default()
    })
}
