//! What Karpenter and its nodes rely on: the CNI, cluster DNS, `aws-auth` and ServiceAccounts.

use futures::future::join_all;
use k8s_openapi::api::{apps::v1::DaemonSet, core::v1, discovery::v1::EndpointSlice};
use karpenter_health_diagnosis::{
    Fact, Facts,
    snapshot::{AwsAuth, ClusterDns, Cni, Credentials, ServiceAccount},
};
use kube::{ResourceExt, api::ListParams};

use super::{
    api::{Api, Collection},
    environment::Environment,
    plain, pods,
};

const SYSTEM: Option<&str> = Some("kube-system");

pub async fn service_accounts(api: &Api<'_>, keys: [String; 2]) -> Facts<ServiceAccount> {
    let read = async |key: String| {
        let (namespace, name) = key.split_once('/').unwrap_or_default();
        let account =
            api.get::<v1::ServiceAccount>(&Collection::new("v1", "serviceaccounts", Some(namespace)), name).await;
        let role = |account: &v1::ServiceAccount| {
            Some(plain(account.annotations().get("eks.amazonaws.com/role-arn"))).filter(|arn| !arn.is_empty())
        };
        (key, account.map(|account| ServiceAccount { role_arn: role(&account) }))
    };
    join_all(keys.map(read)).await.into_iter().collect()
}

pub async fn cni(api: &Api<'_>) -> Fact<Cni> {
    api.get::<DaemonSet>(&Collection::new("apps/v1", "daemonsets", SYSTEM), "aws-node").await.map(|daemons| {
        let runs = daemons.status.is_some_and(|status| status.desired_number_scheduled > 0);
        let template = daemons.spec.and_then(|spec| spec.template.spec).unwrap_or_default();
        let Some(container) = template.containers.first() else { return Cni::default() };
        // With only Fargate so far it runs nowhere yet. Another CNI keeps it off by a label that no node has.
        let is_standard = |key: &str| key.contains("kubernetes.io/") || key == "eks.amazonaws.com/compute-type";
        let would_run = pods::placement(&template).iter().all(|demand| is_standard(&demand.key));
        let environment = Environment::of(container);
        Cni {
            image: plain(container.image.as_ref()),
            manages_interfaces: (runs || would_run) && environment.is_on("ENABLE_IMDS_ONLY_MODE") != Some(true),
            own_credentials: environment.credentials(&template) != Credentials::NodeRole,
        }
    })
}

pub async fn dns(api: &Api<'_>) -> Fact<ClusterDns> {
    let slices = Collection::new("discovery.k8s.io/v1", "endpointslices", SYSTEM);
    let count_ready = |slice: EndpointSlice| {
        let endpoints = slice.endpoints.into_iter();
        Some(
            endpoints
                .filter(|endpoint| endpoint.conditions.as_ref().is_none_or(|state| state.ready != Some(false)))
                .count(),
        )
    };
    let counts =
        api.list(&slices, ListParams::default().labels("kubernetes.io/service-name=kube-dns"), count_ready).await;
    match counts.peek().map(|counts| counts.iter().sum::<usize>()) {
        None => counts.dependent(),
        Some(0) => {
            let (all, params) =
                (Collection::new("v1", "pods", SYSTEM), ListParams::default().labels("k8s-app=kube-dns"));
            api.list_cache(&all, params, (20, "pods of cluster DNS"), pods::describe_first_container)
                .await
                .map(|pods| ClusterDns { ready_endpoints: 0, pods })
        }
        Some(ready) => Fact::Present(ClusterDns { ready_endpoints: ready as u32, pods: Vec::new() }),
    }
}

pub async fn aws_auth(api: &Api<'_>) -> Fact<AwsAuth> {
    let map = api.get::<v1::ConfigMap>(&Collection::new("v1", "configmaps", SYSTEM), "aws-auth").await;
    map.map(|map| AwsAuth::parse(map.data.as_ref().and_then(|data| data.get("mapRoles")).map_or("", String::as_str)))
}
