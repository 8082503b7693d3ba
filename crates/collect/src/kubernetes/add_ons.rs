//! What Karpenter and its nodes rely on: the CNI, cluster DNS, `aws-auth` and ServiceAccounts.

use futures::future::join_all;
use k8s_openapi::api::{apps::v1::DaemonSet, core::v1, discovery::v1::EndpointSlice};
use karpenter_health_cluster::{AwsAuth, ClusterDns, Cni, Fact, Facts, ServiceAccount};
use karpenter_health_objects::add_ons;
use kube::api::ListParams;

use super::{
    api::{Api, Collection},
    system_pods,
};

const SYSTEM: Option<&str> = Some("kube-system");

pub async fn service_accounts(api: &Api<'_>, keys: Vec<String>) -> Facts<ServiceAccount> {
    let read = async |key: String| {
        let (namespace, name) = key.split_once('/').unwrap_or_default();
        let account =
            api.get::<v1::ServiceAccount>(&Collection::new("v1", "serviceaccounts", Some(namespace)), name).await;
        (key, account.map(add_ons::service_account))
    };
    join_all(keys.into_iter().map(read)).await.into_iter().collect()
}

pub async fn cni(api: &Api<'_>) -> Fact<Cni> {
    api.get::<DaemonSet>(&Collection::new("apps/v1", "daemonsets", SYSTEM), "aws-node").await.map(add_ons::cni)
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
            api.list_cache(&all, params, (20, "pods of cluster DNS"), system_pods::describe_first_container)
                .await
                .map(|pods| ClusterDns { ready_endpoints: 0, pods })
        }
        Some(ready) => Fact::Present(ClusterDns { ready_endpoints: ready as u32, pods: Vec::new() }),
    }
}

pub async fn aws_auth(api: &Api<'_>) -> Fact<AwsAuth> {
    let map = api.get::<v1::ConfigMap>(&Collection::new("v1", "configmaps", SYSTEM), "aws-auth").await;
    map.map(add_ons::aws_auth)
}
