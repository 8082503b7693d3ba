//! Finds Karpenter, whatever its release name or namespace.

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{self, ConfigMap},
};
use karpenter_health_api::{ControllerRef, KarpenterHealthSpec};
use karpenter_health_cluster::{Controller, Fact, Facts, Labels, SystemPod};
use karpenter_health_objects::controller::{GLOBAL_SETTINGS, config_map_names, describe, karpenter_container};
use kube::{ResourceExt, api::ListParams};

use super::{
    api::{Api, Collection},
    system_pods,
};

const MAX_PODS: usize = 10;

#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error("there are {} Karpenter installs ({})", .0.len(), .0.join(", "))]
    Ambiguous(Vec<String>),
    #[error("Deployment {0} is not a Karpenter controller")]
    NotKarpenter(String),
    #[error("no Deployment of that name or in that namespace runs Karpenter, but {0} does")]
    Elsewhere(String),
}

pub async fn discover(api: &Api<'_>, spec: &KarpenterHealthSpec) -> Result<Fact<Controller>, DiscoveryError> {
    let wanted = spec.controller.clone().unwrap_or_default();
    let found = search(api, &wanted).await?;
    if found.is_absent()
        && (wanted.name.is_some() || wanted.namespace.is_some())
        && let Fact::Present(other) = search(api, &ControllerRef::default()).await?
    {
        return Err(DiscoveryError::Elsewhere(format!("{}/{}", other.namespace, other.name)));
    }
    Ok(found)
}

async fn search(api: &Api<'_>, wanted: &ControllerRef) -> Result<Fact<Controller>, DiscoveryError> {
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

/// The data of the ConfigMaps that its settings come from, by name.
async fn config_maps(api: &Api<'_>, deployment: &Deployment) -> Facts<Labels> {
    read_config_maps(api, deployment.metadata.namespace.as_deref(), config_map_names(deployment)).await
}

pub async fn read_config_maps(api: &Api<'_>, namespace: Option<&str>, names: Vec<String>) -> Facts<Labels> {
    let mut maps = Facts::default();
    for name in names {
        let all = Collection::new("v1", "configmaps", namespace).beyond_the_chart_if(name != GLOBAL_SETTINGS);
        let map = api.get(&all, &name).await.map(|map: ConfigMap| map.data.unwrap_or_default());
        map.gap().into_iter().for_each(|gap| api.leave_out(gap.clone()));
        maps.set(name, map);
    }
    maps
}

/// With the time at which the grace of the last terminating one ends. Those are not among the pods.
pub async fn pods(api: &Api<'_>, controller: &Controller) -> (Fact<Vec<SystemPod>>, Option<jiff::Timestamp>) {
    let params =
        ListParams::default().labels(&controller.selector()).fields("status.phase!=Failed,status.phase!=Succeeded");
    let mut terminating_until = None;
    let describe = |pod: v1::Pod| {
        terminating_until = terminating_until.max(pod.metadata.deletion_timestamp.as_ref().map(|time| time.0));
        system_pods::describe(&pod, karpenter_container(&pod.spec.as_ref()?.containers)?)
    };
    let all = Collection::new("v1", "pods", Some(&controller.namespace));
    (api.list_cache(&all, params, (MAX_PODS, "of the controller's pods"), describe).await, terminating_until)
}
