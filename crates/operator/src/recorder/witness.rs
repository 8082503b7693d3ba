//! Looks at a node as its end begins, while its pods are still there.

use std::{collections::BTreeMap, time::Duration};

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{Node, Pod};
use karpenter_health_cluster::PodGroup;
use karpenter_health_objects::pod;
use kube::{
    Api,
    api::{ListParams, WatchEvent, WatchParams},
};
use tokio::{sync::Semaphore, time::timeout};

const VISIT_TIME: Duration = Duration::from_secs(10);
/// A pool that is deleted ends all its nodes at once.
static TURNS: Semaphore = Semaphore::const_new(32);

pub struct Start {
    pub claim: String,
    pub node: String,
    /// The claim's, as it was deleted.
    pub version: Option<String>,
}

pub struct Visit {
    pub claim: String,
    pub was_ready: Option<bool>,
    pub pods: Vec<PodGroup>,
}

pub async fn visit(client: &kube::Client, Start { claim, node, version }: Start) -> Visit {
    let (_turn, mut pods, mut was_ready) = (TURNS.acquire().await, BTreeMap::new(), None);
    let (api, on_node) = (Api::<Pod>::all(client.clone()), format!("spec.nodeName={node}"));
    let mut add = |stated: &Pod| {
        let running =
            pod::describe(stated).filter(|group| group.pods[0].node().is_some() && !group.guards.is_tied_to_its_node);
        let slim = |group: PodGroup| {
            (group.pods[0].name.clone(), PodGroup { labels: Default::default(), needs: Default::default(), ..group })
        };
        pods.extend(running.map(slim));
    };
    let look = async {
        let (params, nodes) = (ListParams::default().fields(&on_node).match_any(), Api::<Node>::all(client.clone()));
        let (listed, node) = tokio::join!(api.list(&params), nodes.get(&node));
        listed.iter().flatten().for_each(&mut add);
        let conditions = node.ok().and_then(|node| node.status?.conditions);
        was_ready = conditions.map(|all| all.iter().any(|it| it.type_ == "Ready" && it.status == "True"));
        // A pod that stops at once is gone before any list. Pods and claims share etcd's revisions, so a watch from
        // the claim's replays it. Where that is not so or not allowed, the list stands alone.
        let replay = api
            .watch(&WatchParams::default().fields(&on_node).timeout(1).disable_bookmarks(), version.as_deref()?)
            .await
            .ok()?;
        let mut replay = replay.boxed();
        while let Some(WatchEvent::Added(stated) | WatchEvent::Modified(stated) | WatchEvent::Deleted(stated)) =
            replay.try_next().await.ok()?
        {
            add(&stated);
        }
        Some(())
    };
    let _ = timeout(VISIT_TIME, look).await;
    Visit { claim, was_ready, pods: pods.into_values().collect() }
}
