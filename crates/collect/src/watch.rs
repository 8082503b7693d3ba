//! Says when a check is worth making. It keeps no objects: a check reads them afresh.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::BoxFuture};
use karpenter_health_api::{KarpenterHealthSpec, Source};
use karpenter_health_cluster::{Snapshot, SystemPod};
use karpenter_health_releases::crds;
use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject},
    core::PartialObjectMeta,
    runtime::{WatchStreamExt, watcher},
};
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{Collector, logs};

type Metadata = PartialObjectMeta<DynamicObject>;

const RECONNECT: Duration = Duration::from_secs(2);
/// A connection can die without a word, and a quiet log looks the same.
const FOLLOW_TIME: Duration = Duration::from_secs(60);
/// The API server ends a watch after this long, so one that stays silent for longer is known to be dead.
pub const WATCH_SECONDS: u32 = 60;

pub struct Watcher {
    client: kube::Client,
    logs: Arc<logs::Tails>,
    changed: Arc<Notify>,
    /// By what is watched.
    tasks: Mutex<HashMap<String, Shared>>,
}

/// One task for all who want it. Dropping the set ends it.
struct Shared {
    owners: HashSet<String>,
    _task: JoinSet<()>,
}

impl Watcher {
    pub fn new(collector: &Collector) -> Self {
        Self {
            client: collector.client.clone(),
            logs: collector.logs.clone(),
            changed: Arc::default(),
            tasks: Mutex::default(),
        }
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// From now on, watches for `owner` what this snapshot was made of.
    pub fn follow(&self, owner: &str, snapshot: &Snapshot, spec: &KarpenterHealthSpec) {
        let cluster = &snapshot.kubernetes;
        let controller = cluster.controller.peek();
        let name = controller.map(|controller| controller.name.clone());
        let is_karpenter =
            move |object: &Metadata| object.name_any().contains("karpenter") || object.metadata.name == name;
        let is_its_crd =
            |object: &Metadata| crds::of_interest().any(|name| object.metadata.name.as_deref() == Some(name));
        let all = || watcher::Config::default().page_size(100).timeout(WATCH_SECONDS);
        let named = |name: &str| all().fields(&format!("metadata.name={name}"));
        let mut wanted = vec![
            self.objects("apps/v1", "deployments", None, all(), is_karpenter),
            self.objects("apiextensions.k8s.io/v1", "customresourcedefinitions", None, all(), is_its_crd),
            self.objects("v1", "configmaps", Some("kube-system"), named("aws-auth"), |_| true),
        ];
        wanted[0].0 += controller.map_or("", |controller| &controller.name);
        for crd in crds::MAIN.iter().filter_map(|name| cluster.crds.peek(name)) {
            let (resource, group) = crd.name.split_once('.').unwrap_or_default();
            wanted.push(self.objects(&format!("{group}/{}", crd.storage), resource, None, all(), |_| true));
        }
        if let Some(controller) = controller {
            let namespace = Some(controller.namespace.as_str());
            // A paged list would have etcd scan every DaemonSet pod in the namespace.
            let from_cache = watcher::Config { page_size: None, ..all() }.any_semantic();
            wanted.push(self.objects("v1", "pods", namespace, from_cache.labels(&controller.selector()), |_| true));
            wanted.push(self.objects("v1", "serviceaccounts", namespace, named(&controller.service_account), |_| true));
            // A standby is followed too, as it may lead at any moment.
            let running = cluster.pods.items().filter(|pod| pod.running_since.is_some() && !spec.skips(Source::Logs));
            wanted.extend(running.map(|pod| self.log(&controller.namespace, pod)));
        }

        let mut tasks = self.tasks.lock().unwrap_or_else(PoisonError::into_inner);
        // While Kubernetes cannot be read, the watches are what tells when it is back.
        if cluster.controller.gap().or(cluster.pods.gap()).or(cluster.crds.gaps().next()).is_none() {
            tasks.values_mut().for_each(|shared| shared.owners.retain(|other| other != owner));
        }
        for (key, task) in wanted {
            let start = || Shared { owners: HashSet::new(), _task: [task].into_iter().collect() };
            tasks.entry(key).or_insert_with(start).owners.insert(owner.into());
        }
        tasks.retain(|_, shared| !shared.owners.is_empty());
    }

    pub fn keep_only(&self, is_wanted: impl Fn(&str) -> bool) {
        self.tasks.lock().unwrap_or_else(PoisonError::into_inner).retain(|_, shared| {
            shared.owners.retain(|owner| is_wanted(owner));
            !shared.owners.is_empty()
        });
    }

    fn objects(
        &self,
        api_version: &str,
        plural: &str,
        namespace: Option<&str>,
        config: watcher::Config,
        matters: impl Fn(&Metadata) -> bool + Send + 'static,
    ) -> (String, BoxFuture<'static, ()>) {
        let key =
            format!("{api_version} {plural} {namespace:?} {:?} {:?}", config.label_selector, config.field_selector);
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource {
            group: group.into(),
            version: version.into(),
            api_version: api_version.into(),
            kind: String::new(),
            plural: plural.into(),
        };
        let api = match namespace {
            Some(namespace) => kube::Api::<Metadata>::namespaced_with(self.client.clone(), namespace, &resource),
            None => kube::Api::all_with(self.client.clone(), &resource),
        };
        let changed = self.changed.clone();
        let task = watcher(api, config).default_backoff().for_each(move |event| {
            match event {
                Ok(watcher::Event::Apply(object) | watcher::Event::Delete(object)) if matters(&object) => {
                    changed.notify_one()
                }
                // Anything may have happened while it was not watching.
                Ok(watcher::Event::InitDone) => changed.notify_one(),
                Err(error) => tracing::debug!(%error, resource = resource.plural, "a watch failed"),
                Ok(_) => {}
            }
            std::future::ready(())
        });
        (key, task.boxed())
    }

    fn log(&self, namespace: &str, pod: &SystemPod) -> (String, BoxFuture<'static, ()>) {
        let (logs, changed, namespace, pod) =
            (self.logs.clone(), self.changed.clone(), namespace.to_owned(), pod.clone());
        let key = format!("log {}", pod.uid);
        let task = async move {
            loop {
                if let Ok(Err(error)) =
                    timeout(FOLLOW_TIME, logs.follow(&namespace, &pod, || changed.notify_one())).await
                {
                    tracing::debug!(%error, pod = pod.name, "following a log failed");
                    sleep(4 * RECONNECT).await;
                }
                sleep(RECONNECT).await;
            }
        };
        (key, task.boxed())
    }
}
