//! Karpenter's CRDs, and the webhooks and Services that they involve.

use std::collections::BTreeSet;

use futures::future::join_all;
use k8s_openapi::api::core::v1;
use karpenter_health_diagnosis::{
    Fact, Facts,
    karpenter::crds::{lacking_fields, of_interest},
    snapshot::{AdmissionWebhook, Crd, Service, ServicePort},
};
use kube::api::ListParams;
use serde_json::Value;

use super::api::{Api, Collection};

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn service_of(webhook: &Value) -> Option<ServicePort> {
    let service = webhook["clientConfig"].get("service")?;
    let port = service["port"].as_i64().and_then(|port| port.try_into().ok()).unwrap_or(443);
    Some(ServicePort { namespace: string(&service["namespace"]), name: string(&service["name"]), port })
}

pub async fn read(api: &Api<'_>) -> Facts<Crd> {
    let all = Collection::new("apiextensions.k8s.io/v1", "customresourcedefinitions", None);
    let read = async |name: &str| (name.to_owned(), api.get(&all, name).await.map(|crd| describe(name, &crd)));
    join_all(of_interest().map(read)).await.into_iter().collect()
}

fn describe(name: &str, crd: &Value) -> Crd {
    let versions = || items(&crd["spec"]["versions"]);
    let storage = versions().find(|version| version["storage"] == true).unwrap_or(&Value::Null);
    Crd {
        name: name.into(),
        terminating: crd["metadata"]["deletionTimestamp"].is_string(),
        served: versions()
            .filter(|version| version["served"] == true)
            .map(|version| string(&version["name"]))
            .collect(),
        storage: string(&storage["name"]),
        stored: items(&crd["status"]["storedVersions"]).map(string).collect(),
        conversion: service_of(&crd["spec"]["conversion"]["webhook"]),
        lacks: lacking_fields(name, &storage["schema"]["openAPIV3Schema"]),
    }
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
        .chain(webhooks.peek().into_iter().flatten().map(|webhook| &webhook.service));
    let named: BTreeSet<(String, String)> =
        named.map(|service| (service.namespace.clone(), service.name.clone())).collect();
    let read = async |(namespace, name): (String, String)| {
        let service = api.get::<v1::Service>(&Collection::new("v1", "services", Some(&namespace)), &name).await;
        let service = service.map(|service| service.spec.unwrap_or_default()).map(|spec| Service {
            ports: spec.ports.into_iter().flatten().map(|port| port.port).collect(),
            selector: spec.selector.unwrap_or_default(),
        });
        (format!("{namespace}/{name}"), service)
    };
    join_all(named.into_iter().map(read)).await.into_iter().collect()
}
