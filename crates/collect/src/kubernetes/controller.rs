//! Finds Karpenter, whatever its release name or namespace.

use k8s_openapi::api::{
    apps::v1::Deployment,
    coordination::v1::Lease,
    core::v1::{self, ConfigMap, Container},
};
use karpenter_health_api::{KarpenterHealthSpec, Version};
use karpenter_health_diagnosis::{
    Fact,
    snapshot::{Controller, Credentials, Pod, image_version},
};
use kube::{ResourceExt, api::ListParams};

use super::{
    api::{Api, Collection},
    environment::Environment,
    pods, quote, time,
};

const MAX_PODS: usize = 10;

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
        let found = api.list(&deployments, search, usize::MAX, |deployment: Deployment| {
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
            Fact::Present(found) => return Ok(describe(api, &found[0]).await.map_or(Fact::Absent, Fact::Present)),
            unread => return Ok(unread.dependent()),
        }
    }
    stranger.map_or(Ok(Fact::Absent), |name| Err(DiscoveryError::NotKarpenter(name)))
}

async fn describe(api: &Api<'_>, deployment: &Deployment) -> Option<Controller> {
    let (spec, namespace) = (deployment.spec.as_ref()?, deployment.namespace()?);
    let template = spec.template.spec.as_ref()?;
    let container = karpenter_container(&template.containers)?;
    let image = quote(container.image.as_ref());
    // A mirror may retag by date or build number.
    let tagged = image_version(&image).filter(|version| *version < Version::new(3, 0, 0));
    let version = tagged.or_else(|| deployment.labels().get("app.kubernetes.io/version")?.parse().ok());
    let legacy: Fact<ConfigMap> = if version.is_some_and(|version| version < Version::new(0, 33, 0)) {
        api.get(&Collection::new("v1", "configmaps", Some(&namespace)), "karpenter-global-settings").await
    } else {
        Fact::Absent
    };
    let environment = Environment::of(container).or(legacy.peek().and_then(|map| map.data.clone()).unwrap_or_default());
    let mut settings = environment.settings();
    settings.incomplete |= legacy.gap().is_some();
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
        image,
        version,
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
    let namespace = Some(controller.namespace.as_str());
    let (pods, leases) =
        (Collection::new("v1", "pods", namespace), Collection::new("coordination.k8s.io/v1", "leases", namespace));
    let params =
        ListParams::default().labels(&controller.selector()).fields("status.phase!=Failed,status.phase!=Succeeded");
    let pods = api.sample(&pods, params, MAX_PODS, |pod: v1::Pod| {
        pods::describe(&pod, karpenter_container(&pod.spec.as_ref()?.containers)?)
    });
    // Without the Lease every replica's log is read, so nothing is lost.
    let (pods, lease) = tokio::join!(pods, api.get::<Lease>(&leases, "karpenter-leader-election"));
    let holder = lease.peek().and_then(|lease| lease.spec.as_ref()?.holder_identity.as_deref()?.split('_').next());
    pods.map(|pods| pods.into_iter().map(|pod| Pod { leader: holder == Some(&pod.name), ..pod }).collect())
}
