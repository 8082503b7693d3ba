//! One node of each group, and the daemons on them.

use std::collections::BTreeMap;

use futures::future::join_all;
use k8s_openapi::api::core::v1;
use karpenter_health_cluster::{Claims, Condition, Daemons, Fact, Facts, Node, Pod};
use karpenter_scheduling::Taint;
use kube::{ResourceExt, api::ListParams};

use super::{
    api::{Api, Collection},
    pods::describe_first_container,
    quote, time,
};

const MAX_GROUPS: usize = 40;
const MAX_POOLS: usize = 20;
/// The first of these that a node has tells its group. A group without a name is told by its instance type.
const GROUP_LABELS: [&str; 4] = [
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "eks.amazonaws.com/compute-type",
    "node.kubernetes.io/instance-type",
];

fn describe(node: &v1::Node) -> Node {
    let label = |key: &str| node.labels().get(key).cloned();
    let id = node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref()?.rsplit('/').next());
    let ready = node
        .status
        .as_ref()
        .and_then(|status| status.conditions.as_ref()?.iter().find(|condition| condition.type_ == "Ready"));
    let compute_type = label("eks.amazonaws.com/compute-type");
    Node {
        name: node.name_any(),
        created: time(node.metadata.creation_timestamp.as_ref()),
        // Auto Mode's instances are AWS's own, and may be hidden from the account.
        instance_id: id.filter(|id| id.starts_with("i-") && compute_type.as_deref() != Some("auto")).map(Into::into),
        region: label("topology.kubernetes.io/region"),
        compute_type,
        pool: label("karpenter.sh/nodepool"),
        labels: if label("karpenter.sh/nodepool").is_none() { node.labels().clone() } else { Default::default() },
        taints: (node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()))
            .map(|taint| Taint {
                key: taint.key.clone(),
                value: taint.value.clone().unwrap_or_default(),
                effect: taint.effect.clone(),
            })
            .collect(),
        allocatable: (node.status.iter().flat_map(|status| status.allocatable.iter().flatten()))
            .map(|(resource, amount)| (resource.clone(), amount.0.clone()))
            .collect(),
        ready: ready.map(|ready| Condition {
            r#type: "Ready".into(),
            status: ready.status.clone(),
            reason: quote(ready.reason.as_ref()),
            message: quote(ready.message.as_ref()),
            last_transition_time: time(ready.last_transition_time.as_ref()),
        }),
    }
}

/// A group's nodes share a role, so its oldest ready node and its oldest unready one stand for them all.
pub async fn outside_karpenter(api: &Api<'_>) -> Fact<Vec<Node>> {
    let mut groups = BTreeMap::<(bool, bool, Option<String>), Node>::new();
    let params = ListParams::default().labels("!karpenter.sh/nodepool");
    let add = |listed: v1::Node| {
        let (node, group) = (describe(&listed), GROUP_LABELS.iter().find_map(|key| listed.labels().get(*key)).cloned());
        let known = groups.entry((node.is_ready(), node.instance_id.is_none(), group)).or_insert_with(|| node.clone());
        if node.created < known.created {
            *known = node;
        }
        // Unready groups sort first, and so are the last to go.
        if groups.len() > MAX_GROUPS {
            groups.pop_last();
            api.reach_limit(MAX_GROUPS, "node groups");
        }
    };
    api.scan_cache(&Collection::new("v1", "nodes", None), params, add).await.map(|()| groups.into_values().collect())
}

pub async fn with_their_daemons(
    api: &Api<'_>,
    pods: &Fact<Vec<Pod>>,
    claims: &Fact<Claims>,
    others: Fact<Vec<Node>>,
) -> (Fact<Vec<Node>>, Facts<Daemons>) {
    let Fact::Present(mut nodes) = others else { return (others, Facts::default()) };
    let hosts: Vec<&String> = pods.peek().into_iter().flatten().filter_map(|pod| pod.node.as_ref()).collect();
    // The oldest claims come first, so in reverse each pool is left with its oldest.
    let unfinished = claims.peek().into_iter().flat_map(|claims| claims.unfinished.iter().rev());
    let stuck: BTreeMap<_, _> = unfinished.filter_map(|claim| Some((&claim.pool, claim.node.as_ref()?))).collect();
    if stuck.len() > MAX_POOLS {
        api.reach_limit(MAX_POOLS, "of the pools whose nodes do not initialize");
    }
    let mut lacking: Vec<&String> = hosts.iter().copied().chain(stuck.into_values().take(MAX_POOLS)).collect();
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
    let (fetched, daemons) =
        tokio::join!(join_all(lacking.iter().map(|name| api.get::<v1::Node>(&collection, name))), join_all(daemons));
    if let Some(unread) = fetched.iter().find(|node| node.gap().is_some()) {
        return (unread.dependent(), Facts::default());
    }
    nodes.extend(fetched.iter().filter_map(Fact::peek).map(describe));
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
        let leaving = Pod {
            name: pod.name_any(),
            created: jiff::Timestamp::now(),
            credentials: karpenter_health_cluster::Credentials::Other,
            ..Pod::default()
        };
        *slot = describe_first_container(pod).or(slot.take()).or(Some(leaving));
        None::<()>
    };
    api.list(&pods, params, sort).await.map(|_| daemons)
}
