//! Objects of any kind, as a repository refers to them. Each is asked for by an object that has only its name.

use karpenter_health_cluster::Fact;
use karpenter_health_objects::fields::string;
use kube::{
    api::ListParams,
    core::{ApiResource, GroupVersionKind},
};
use serde_json::Value;

use super::api::{Api, Collection};

fn collection(like: &Value) -> Collection {
    let plural = ApiResource::from_gvk(&GroupVersionKind::gvk("", "", &string(&like["kind"]))).plural;
    Collection::new(&string(&like["apiVersion"]), &plural, like["metadata"]["namespace"].as_str())
}

pub async fn get(client: &kube::Client, like: &Value) -> Fact<Value> {
    Api::new(client).get(&collection(like), &string(&like["metadata"]["name"])).await
}

pub async fn list(client: &kube::Client, like: &Value) -> Fact<Vec<Value>> {
    Api::new(client).list(&collection(like), ListParams::default().limit(100), Some).await
}
