//! What `check` needs of Kubernetes beyond a verdict: schemas, launched nodes, running pods and newly named objects.

use std::collections::{BTreeMap, HashMap, HashSet};

use k8s_openapi::api::{apps::v1::DaemonSet, core::v1};
use karpenter_health_api::Source;
use karpenter_health_cluster::{
    Baseline, CNI_ACCOUNT, Condition, Crd, Fact, Facts, Gap, Kubernetes, Labels, LikeNodes, RunningWorkload, Subject,
    condition,
};
use karpenter_health_objects::{
    crd::spec_schema,
    fields::{field, name},
};
use karpenter_health_releases::crds::{NODE_CLAIMS, NODE_CLASSES, NODE_POOLS};
use karpenter_scheduling::PodNeeds;
use kube::{ResourceExt, api::ListParams};
use serde_json::Value;

use super::{
    add_ons,
    api::{Api, Collection},
    controller, crds,
    pending::workload_of,
    resources::collection,
    volumes,
};

const MAX_WORKLOADS: usize = 10_000;

pub async fn read(client: &kube::Client, cluster: &Kubernetes) -> Baseline {
    let api = Api::new(client);
    let schemas = crds::read_as(&api, [NODE_POOLS, NODE_CLASSES].into_iter(), |_, crd| spec_schema(crd));
    let (schemas, nodes) = tokio::join!(schemas, launched_nodes(&api, &cluster.crds));
    Baseline { schemas, nodes, ..Baseline::default() }
}

async fn launched_nodes(api: &Api<'_>, crds: &Facts<Crd>) -> Fact<Vec<LikeNodes>> {
    let all = match collection(crds, NODE_CLAIMS) {
        Ok(all) => all,
        Err(fact) => return fact,
    };
    let mut counts = BTreeMap::<(Labels, Option<String>), u32>::new();
    let add = |claim: Value| {
        let conditions: Vec<Condition> = field(&claim["status"]["conditions"]);
        let is = |name| condition(&conditions, name).is_some_and(Condition::is_true);
        if is("Launched") && !is("Drifted") && claim["metadata"]["deletionTimestamp"].is_null() {
            *counts.entry((field(&claim["metadata"]["labels"]), name(&claim["status"]["imageID"]))).or_default() += 1;
        }
    };
    let scanned = api.scan(&all, ListParams::default().limit(250), add).await;
    let alike = |((labels, image), count): ((Labels, _), _)| {
        Some(LikeNodes { pool: labels.get("karpenter.sh/nodepool")?.clone(), labels, image, count })
    };
    scanned.map(|()| counts.into_iter().filter_map(alike).collect())
}

/// Adds the running pods and the DaemonSets.
pub async fn read_workloads(client: &kube::Client, baseline: &mut Baseline) {
    let api = Api::new(client);
    let named = |daemons: DaemonSet| {
        let key = format!("{}/{}", daemons.namespace()?, daemons.name_any());
        Some((key, PodNeeds::of(&daemons.name_any(), &daemons.spec?.template.spec?)))
    };
    let all = Collection::new("apps/v1", "daemonsets", None);
    let (workloads, daemon_sets) = tokio::join!(running(&api), api.list(&all, ListParams::default().limit(50), named));
    (baseline.workloads, baseline.daemon_sets) = (workloads, daemon_sets.map(BTreeMap::from_iter));
}

async fn running(api: &Api<'_>) -> Fact<Vec<RunningWorkload>> {
    let (mut karpenters, of_pools) = (HashSet::new(), ListParams::default().labels("karpenter.sh/nodepool"));
    let note = |node: kube::core::PartialObjectMeta<v1::Node>| karpenters.extend(node.metadata.name);
    if let unread @ Fact::Unreadable(_) = api.scan_cache(&Collection::new("v1", "nodes", None), of_pools, note).await {
        return unread.dependent();
    }
    let mut kinds = HashMap::<(Subject, PodNeeds, bool), (String, u64)>::new();
    let add = |pod: v1::Pod| {
        let is_tied_to_its_node =
            pod.owner_references().iter().any(|owner| ["DaemonSet", "Node"].contains(&&*owner.kind));
        let Some(spec) = pod.spec.as_ref().filter(|_| !is_tied_to_its_node && kinds.len() <= MAX_WORKLOADS) else {
            return;
        };
        let is_karpenters = spec.node_name.as_ref().is_some_and(|node| karpenters.contains(node));
        let mut needs = PodNeeds::of(&pod.name_any(), spec);
        needs.volumes.retain(|_| is_karpenters);
        let key = format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any());
        kinds.entry((workload_of(&pod), needs, is_karpenters)).or_insert((key, 0)).1 += 1;
    };
    let scanned = api
        .scan_cache(&Collection::new("v1", "pods", None), ListParams::default().fields("status.phase=Running"), add)
        .await;
    if kinds.len() > MAX_WORKLOADS {
        return Fact::Unreadable(Gap::failed(
            Source::Kubernetes,
            format!("There are more than {MAX_WORKLOADS} kinds of running pod"),
        ));
    }
    let workload = |((workload, needs, is_on_karpenters_nodes), (pod, count))| RunningWorkload {
        workload,
        pod,
        count,
        needs,
        is_on_karpenters_nodes,
    };
    let mut workloads = Vec::from_iter(kinds.into_iter().map(workload));
    workloads.sort_by(|a, b| a.pod.cmp(&b.pod));
    let mut pods = Vec::from_iter(
        workloads.iter_mut().map(|it| (it.pod.split('/').next().unwrap_or_default().to_owned(), &mut it.needs)),
    );
    volumes::place(api, &mut pods).await;
    scanned.map(|()| workloads)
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
