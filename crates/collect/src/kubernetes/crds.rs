//! Karpenter's CRDs, and the webhooks and Services that they involve.

use std::collections::BTreeSet;

use futures::future::join_all;
use k8s_openapi::api::core::v1;
use karpenter_health_cluster::{AdmissionWebhook, Crd, Fact, Facts, Service};
use karpenter_health_objects::{
    crd::{describe, describe_service, service_of},
    fields::{items, string},
};
use karpenter_health_releases::crds::of_interest;
use kube::api::ListParams;
use serde_json::Value;

use super::api::{Api, Collection};

pub async fn read(api: &Api<'_>) -> Facts<Crd> {
    read_as(api, of_interest(), describe).await
}

pub async fn read_as<'n, T>(
    api: &Api<'_>,
    names: impl Iterator<Item = &'n str>,
    describe: fn(&str, &Value) -> T,
) -> Facts<T> {
    let all = Collection::new("apiextensions.k8s.io/v1", "customresourcedefinitions", None);
    let read = async |name: &str| (name.to_owned(), api.get(&all, name).await.map(|crd| describe(name, &crd)));
    join_all(names.map(read)).await.into_iter().collect()
}

pub async fn admission_webhooks(api: &Api<'_>) -> Fact<Vec<AdmissionWebhook>> {
    let list = async |kind: &str| {
        let all = Collection::new("admissionregistration.k8s.io/v1", &format!("{}s", kind.to_lowercase()), None);
        let of_karpenter = |configuration: Value| {
            let name = string(&configuration["metadata"]["name"]);
            let is_its = name.contains(".webhook.")
                && [".karpenter.sh", ".karpenter.k8s.aws"].iter().any(|domain| name.ends_with(domain));
            let webhook = items(&configuration["webhooks"]).next().filter(|_| is_its)?;
            let rules = items(&configuration["webhooks"]).flat_map(|webhook| items(&webhook["rules"]));
            Some(AdmissionWebhook {
                kind: kind.into(),
                name,
                service: service_of(webhook)?,
                fails_open: webhook["failurePolicy"] == "Ignore",
                api_versions: Some(rules.flat_map(|rule| items(&rule["apiVersions"])).map(string).collect()),
            })
        };
        api.list(&all, ListParams::default().limit(20), of_karpenter).await
    };
    match tokio::join!(list("ValidatingWebhookConfiguration"), list("MutatingWebhookConfiguration")) {
        (Fact::Present(validating), Fact::Present(mutating)) => Fact::Present([validating, mutating].concat()),
        (Fact::Present(_), unread) | (unread, _) => unread,
    }
}

pub async fn services(api: &Api<'_>, crds: &Facts<Crd>, webhooks: &Fact<Vec<AdmissionWebhook>>) -> Facts<Service> {
    let named = crds
        .present()
        .filter_map(|crd| crd.conversion.as_ref())
        .chain(webhooks.items().map(|webhook| &webhook.service));
    let named: BTreeSet<(String, String)> =
        named.map(|service| (service.namespace.clone(), service.name.clone())).collect();
    let read = async |(namespace, name): (String, String)| {
        let service = api.get::<v1::Service>(&Collection::new("v1", "services", Some(&namespace)), &name).await;
        (format!("{namespace}/{name}"), service.map(describe_service))
    };
    join_all(named.into_iter().map(read)).await.into_iter().collect()
}
