//! Finds Karpenter, whatever its release name or namespace.

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{self, ConfigMap, Container},
};
use karpenter_health_api::{KarpenterHealthSpec, Version};
use karpenter_health_diagnosis::{
    Fact, Facts,
    karpenter::releases,
    snapshot::{Controller, Credentials, Labels, Pod},
};
use kube::{ResourceExt, api::ListParams};

use super::{
    api::{Api, Collection},
    environment::Environment,
    plain, pods, quote, time,
};

const MAX_PODS: usize = 10;
const GLOBAL_SETTINGS: &str = "karpenter-global-settings";

#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error("there are {} Karpenter installs ({})", .0.len(), .0.join(", "))]
    Ambiguous(Vec<String>),
    #[error("Deployment {0} is not a Karpenter controller")]
    NotKarpenter(String),
}

pub fn karpenter_container(containers: &[Container]) -> Option<&Container> {
    containers.iter().find(|container| {
        let repository = container.image.as_deref().unwrap_or_default();
        let has_its_image =
            repository.contains("karpenter/controller") || repository.contains("karpenter-provider-aws");
        has_its_image || Environment::of(container).has("KARPENTER_SERVICE")
    })
}

pub async fn discover(api: &Api<'_>, spec: &KarpenterHealthSpec) -> Result<Fact<Controller>, DiscoveryError> {
    let wanted = spec.controller.clone().unwrap_or_default();
    let deployments = Collection::new("apps/v1", "deployments", wanted.namespace.as_deref());
    let key =
        |deployment: &Deployment| format!("{}/{}", deployment.namespace().unwrap_or_default(), deployment.name_any());
    let all = ListParams::default().limit(100);
    let searches = match &wanted.name {
        Some(name) => vec![all.fields(&format!("metadata.name={name}"))],
        // The label spares reading every Deployment, unless the chart's name was overridden.
        None => vec![all.clone().labels("app.kubernetes.io/name=karpenter"), all],
    };
    let mut stranger = None;
    for search in searches {
        let found = api.list(&deployments, search, |deployment: Deployment| {
            let template = deployment.spec.as_ref()?.template.spec.as_ref()?;
            if karpenter_container(&template.containers).is_none() {
                stranger = wanted.name.is_some().then(|| key(&deployment));
                return None;
            }
            deployment.metadata.deletion_timestamp.is_none().then_some(deployment)
        });
        match found.await {
            Fact::Present(found) if found.len() > 1 => {
                return Err(DiscoveryError::Ambiguous(found.iter().map(key).collect()));
            }
            Fact::Present(found) if found.is_empty() => {}
            Fact::Present(found) => {
                let maps = config_maps(api, &found[0]).await;
                return Ok(describe(&found[0], &maps).map_or(Fact::Absent, Fact::Present));
            }
            unread => return Ok(unread.dependent()),
        }
    }
    stranger.map_or(Ok(Fact::Absent), |name| Err(DiscoveryError::NotKarpenter(name)))
}

fn container_of(deployment: &Deployment) -> Option<&Container> {
    karpenter_container(&deployment.spec.as_ref()?.template.spec.as_ref()?.containers)
}

fn version_of(deployment: &Deployment) -> Option<Version> {
    let of_image = releases::of_image(container_of(deployment)?.image.as_deref().unwrap_or_default());
    of_image.or_else(|| deployment.labels().get("app.kubernetes.io/version")?.parse().ok())
}

/// The data of the ConfigMaps that its settings come from, by name.
async fn config_maps(api: &Api<'_>, deployment: &Deployment) -> Facts<Labels> {
    let sources = container_of(deployment).into_iter().flat_map(|container| container.env_from.iter().flatten());
    let imported = sources.filter_map(|source| Some(source.config_map_ref.as_ref()?.name.as_str()));
    let global =
        version_of(deployment).is_some_and(releases::reads_settings_from_a_config_map).then_some(GLOBAL_SETTINGS);
    let all = Collection::new("v1", "configmaps", deployment.metadata.namespace.as_deref()).optional();
    let mut maps = Facts::default();
    for name in imported.chain(global).map(String::from).collect::<Vec<_>>() {
        let map = api.get(&all, &name).await.map(|map: ConfigMap| map.data.unwrap_or_default());
        map.gap().into_iter().for_each(|gap| api.leave_out(gap.clone()));
        maps.set(name, map);
    }
    maps
}

fn describe(deployment: &Deployment, maps: &Facts<Labels>) -> Option<Controller> {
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
    })
}

pub async fn pods(api: &Api<'_>, controller: &Controller) -> Fact<Vec<Pod>> {
    let params =
        ListParams::default().labels(&controller.selector()).fields("status.phase!=Failed,status.phase!=Succeeded");
    let describe = |pod: v1::Pod| pods::describe(&pod, karpenter_container(&pod.spec.as_ref()?.containers)?);
    let all = Collection::new("v1", "pods", Some(&controller.namespace));
    api.list_cache(&all, params, (MAX_PODS, "of the controller's pods"), describe).await
}
