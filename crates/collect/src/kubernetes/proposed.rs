//! What `check` needs of Kubernetes in order to judge a proposed object.

use karpenter_health_cluster::{CNI_ACCOUNT, Fact, Facts, Kubernetes, Labels};
use karpenter_health_objects::crd::spec_schema;
use karpenter_health_releases::crds::{NODE_CLASSES, NODE_POOLS};
use serde_json::Value;

use super::{add_ons, api::Api, controller, crds};

pub async fn read_schemas(client: &kube::Client) -> Facts<Value> {
    crds::read_as(&Api::new(client), [NODE_POOLS, NODE_CLASSES].into_iter(), |_, crd| spec_schema(crd)).await
}

pub async fn read_config_maps(client: &kube::Client, namespace: &str, names: Vec<String>) -> Facts<Labels> {
    controller::read_config_maps(&Api::new(client), Some(namespace), names).await
}

/// Adds the ServiceAccounts and Services that a changed cluster refers to, and that the change itself does not hold.
pub async fn read_newly_named(client: &kube::Client, cluster: &mut Kubernetes) {
    let api = Api::new(client);
    let accounts = cluster
        .controller
        .peek()
        .into_iter()
        .flat_map(|controller| [controller.service_account_key(), CNI_ACCOUNT.into()]);
    let accounts = accounts.filter(|key| !cluster.service_accounts.0.contains_key(key)).collect();
    let (accounts, services) =
        tokio::join!(add_ons::service_accounts(&api, accounts), crds::services(&api, &cluster.crds, &Fact::NotRead));
    cluster.service_accounts.0.extend(accounts.0);
    for (key, service) in services.0 {
        cluster.services.0.entry(key).or_insert(service);
    }
}
