//! One node of each group, and the daemons on them.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1;
use karpenter_health_cluster::{Claims, Daemons, Fact, Facts, Labels, Node, SystemPod};
use karpenter_health_objects::node::{self, NodeObject};
use kube::{ResourceExt, api::ListParams};

use super::{
    api::{Api, Collection, in_turn},
    system_pods::describe_first_container,
};

const AT_ONCE: usize = 40;
/// The first of these that a node has tells its group. A group without a name is told by its instance type.
const GROUP_LABELS: [&str; 4] = [
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "eks.amazonaws.com/compute-type",
    "node.kubernetes.io/instance-type",
];

/// The labels of a node outside Karpenter tell which pods are meant for its group.
fn describe(listed: NodeObject) -> Node {
    let node = node::describe(listed);
    if node.pool.is_some() { Node { labels: Labels::new(), ..node } } else { node }
}

/// A group's nodes share a role, so its oldest ready node and its oldest unready one stand for them all.
pub async fn outside_karpenter(api: &Api<'_>) -> Fact<Vec<Node>> {
    let mut groups = BTreeMap::<(bool, bool, Option<String>), Node>::new();
    let params = ListParams::default().labels("!karpenter.sh/nodepool");
    let add = |listed: NodeObject| {
        let node = describe(listed);
        let group = GROUP_LABELS.iter().find_map(|key| node.labels.get(*key)).cloned();
        let known = groups.entry((node.is_ready(), node.instance_id.is_none(), group)).or_insert_with(|| node.clone());
        if node.created < known.created {
            *known = node;
        }
    };
    api.scan_cache(&Collection::new("v1", "nodes", None), params, add).await.map(|()| groups.into_values().collect())
}

pub async fn with_their_daemons(
    api: &Api<'_>,
    pods: &Fact<Vec<SystemPod>>,
    claims: &Fact<Claims>,
    others: Fact<Vec<Node>>,
) -> (Fact<Vec<Node>>, Facts<Daemons>) {
    let Fact::Present(mut nodes) = others else { return (others, Facts::default()) };
    let hosts: Vec<&String> = pods.items().filter_map(|pod| pod.node.as_ref()).collect();
    // The oldest claims come first, so in reverse each pool is left with its oldest.
    let unfinished = claims.peek().into_iter().flat_map(|claims| claims.unfinished.iter().rev());
    let stuck: BTreeMap<_, _> = unfinished.filter_map(|claim| Some((&claim.pool, claim.node.as_ref()?))).collect();
    let mut lacking: Vec<&String> = hosts.iter().copied().chain(stuck.into_values()).collect();
    lacking.sort();
    lacking.dedup();
    lacking.retain(|name| !nodes.iter().any(|node| node.name == **name));

    let collection = Collection::new("v1", "nodes", None);
    let names: Vec<String> =
        nodes.iter().map(|node| node.name.clone()).chain(lacking.iter().map(ToString::to_string)).collect();
    let daemons = names.into_iter().map(async |name| {
        let daemons = daemons_on(api, &name, hosts.contains(&&name)).await;
        (name, daemons)
    });
    let fetched = lacking.iter().map(|name| api.get::<NodeObject>(&collection, name));
    let (fetched, daemons) = tokio::join!(in_turn(fetched.collect(), AT_ONCE), in_turn(daemons.collect(), AT_ONCE));
    if let Some(unread) = fetched.iter().find(|node| node.gap().is_some()) {
        return (unread.dependent(), Facts::default());
    }
    nodes.extend(fetched.into_iter().filter_map(|node| api.noting_gap(node)).map(describe));
    (Fact::Present(nodes), daemons.into_iter().collect())
}

async fn daemons_on(api: &Api<'_>, node: &str, hosts_controller: bool) -> Fact<Daemons> {
    // The API server's cache is indexed by node, which etcd is not.
    let on_node = ListParams::default().fields(&format!("spec.nodeName={node}")).match_any();
    let (params, pods) = (
        if hosts_controller { on_node } else { on_node.labels("k8s-app=aws-node") },
        Collection::new("v1", "pods", None),
    );
    let mut daemons = Daemons::default();
    let sort = |pod: v1::Pod| {
        let image = pod.spec.as_ref()?.containers.first()?.image.as_deref().unwrap_or_default();
        let is_labelled = |key, name| pod.labels().get(key).is_some_and(|label: &String| label == name);
        let slot = if image.contains("pod-identity-agent")
            || is_labelled("app.kubernetes.io/name", "eks-pod-identity-agent")
        {
            &mut daemons.pod_identity_agent
        } else if is_labelled("k8s-app", "aws-node") {
            &mut daemons.cni
        } else {
            return None;
        };
        // One that is being replaced is as good as one that is starting.
        let leaving = SystemPod {
            name: pod.name_any(),
            created: jiff::Timestamp::now(),
            credentials: karpenter_health_cluster::Credentials::Other,
            ..SystemPod::default()
        };
        *slot = describe_first_container(pod).or(slot.take()).or(Some(leaving));
        None::<()>
    };
    api.list(&pods, params, sort).await.map(|_| daemons)
}
