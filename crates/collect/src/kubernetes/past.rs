//! The operator's record, and the Events that an ending leaves.

use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use karpenter_health_api::REPORTER;
use karpenter_health_cluster::{Eviction, Fact, Kubernetes, NodeClaim, Notice, Subject, Trace};
use karpenter_health_history::{Record, Stored, trace_of_event};
use karpenter_health_objects::{
    claim::{self, ClaimObject},
    fields::{plain, quote, time},
};
use karpenter_health_releases::crds::NODE_CLAIMS;
use kube::api::{ListParams, ObjectMeta};
use serde::Deserialize;
use serde_json::Value;

use super::{
    api::{Api, Collection},
    events::last_seen,
};

/// Its spec is read leniently, so that one which was edited keeps no other from being listed.
#[derive(Deserialize)]
pub struct HistoryObject {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
}

impl From<HistoryObject> for Stored {
    fn from(HistoryObject { metadata, spec }: HistoryObject) -> Self {
        Self {
            created: time(metadata.creation_timestamp.as_ref()),
            name: metadata.name.unwrap_or_default(),
            version: metadata.resource_version.unwrap_or_default(),
            spec: serde_json::from_value(spec).unwrap_or_default(),
        }
    }
}

/// Hands over each object, in the order of their names. It is absent if its CRD is.
pub async fn scan_history(client: &kube::Client, mut each: impl FnMut(Stored)) -> Fact<()> {
    let all = Collection::new("karpenterhealth.io/v1alpha1", "karpenterhistories", None).absent_if_not_found();
    Api::patient(client).scan(&all, ListParams::default().limit(2), |object: HistoryObject| each(object.into())).await
}

pub async fn record(client: &kube::Client) -> Fact<Record> {
    let mut record = Record::default();
    let scanned = scan_history(client, |stored| record.add(&stored)).await;
    record.close(Timestamp::now());
    scanned.map(|()| record)
}

fn first_seen(event: &v1::Event) -> Timestamp {
    event.first_timestamp.as_ref().map_or_else(|| last_seen(event), |time| time.0)
}

/// `kind` is `Node` or `NodeClaim`. Their Events are kept in `default`.
pub async fn traces(client: &kube::Client, kind: &str) -> Fact<Vec<Trace>> {
    let params = ListParams::default().fields(&format!("involvedObject.kind={kind}")).limit(250);
    let trace = |event: v1::Event| {
        let (name, message) = (event.involved_object.name.as_deref()?, event.message.as_deref().unwrap_or_default());
        trace_of_event(kind, name, event.reason.as_deref()?, message, first_seen(&event))
    };
    Api::patient(client).list(&Collection::new("v1", "events", Some("default")), params, trace).await
}

/// `key` is `namespace/name`. The pod itself says that the kubelet evicted it, for longer than its Events do.
pub async fn eviction(client: &kube::Client, key: &str) -> Option<Eviction> {
    let (api, (namespace, name)) = (Api::new(client), key.split_once('/')?);
    let (events, pods) =
        (Collection::new("v1", "events", Some(namespace)), Collection::new("v1", "pods", Some(namespace)));
    let (events, pods) = tokio::join!(
        api.list(
            &events,
            ListParams::default().fields(&format!("involvedObject.kind=Pod,involvedObject.name={name}")),
            Some::<v1::Event>
        ),
        api.list(&pods, ListParams::default().fields(&format!("metadata.name={name}")), Some::<v1::Pod>),
    );
    let pod = pods.items().next();
    // A StatefulSet's pod has had namesakes.
    let is_its = |event: &&v1::Event| {
        pod.is_none_or(|pod| event.involved_object.uid.is_none() || event.involved_object.uid == pod.metadata.uid)
    };
    let latest = |reasons: &[&str]| {
        let wanted = events
            .items()
            .filter(is_its)
            .filter(|event| reasons.iter().any(|reason| event.reason.as_deref() == Some(reason)));
        wanted.max_by_key(|event| last_seen(event))
    };
    let assigned =
        latest(&["Scheduled"]).and_then(|event| Some(event.message.as_ref()?.rsplit(' ').next()?.to_owned()));
    let node = pod.and_then(|pod| pod.spec.as_ref()?.node_name.clone()).or(assigned).map(|node| plain(Some(&node)));
    let of_event = latest(&["Evicted", "Disrupted"]).map(|event| {
        let source = event.source.as_ref().and_then(|source| source.component.as_deref());
        (last_seen(event), source == Some("kubelet"), quote(event.message.as_ref()))
    });
    let of_status = pod
        .and_then(|pod| pod.status.as_ref())
        .filter(|status| status.reason.as_deref() == Some("Evicted"))
        .map(|status| {
            let changes = status.conditions.iter().flatten().map(|it| time(it.last_transition_time.as_ref()));
            (changes.max().unwrap_or_default(), true, quote(status.message.as_ref()))
        });
    let (time, is_by_the_kubelet, message) = of_event.or(of_status)?;
    Some(Eviction { time, is_by_the_kubelet, message, node })
}

/// The operator tells one pod of each workload, so the Event may be on another than this one.
pub async fn notice(client: &kube::Client, key: &str, workload: &Subject) -> Option<Notice> {
    let (namespace, name) = key.split_once('/')?;
    let is_for_it = |event: &v1::Event| {
        let related = event
            .related
            .as_ref()
            .and_then(|it| Some(format!("{}/{namespace}/{}", it.kind.as_ref()?, it.name.as_ref()?)));
        event.involved_object.name.as_deref() == Some(name) || related == Some(workload.to_string())
    };
    let notice = |event: v1::Event| {
        is_for_it(&event).then(|| Notice {
            reason: plain(event.reason.as_ref()),
            message: quote(event.message.as_ref()),
            time: last_seen(&event),
        })
    };
    let params =
        ListParams::default().fields(&format!("involvedObject.kind=Pod,reportingComponent={REPORTER}")).limit(250);
    let notices = Api::new(client).list(&Collection::new("v1", "events", Some(namespace)), params, notice).await;
    notices.items().max_by_key(|notice| notice.time).cloned()
}

pub async fn claim_of(client: &kube::Client, cluster: &Kubernetes, node: &str) -> Option<NodeClaim> {
    let all = Collection::new(&format!("karpenter.sh/{}", cluster.crds.peek(NODE_CLAIMS)?.storage), "nodeclaims", None);
    let its = |object: ClaimObject| claim::describe(object).filter(|claim| claim.node.as_deref() == Some(node));
    let found = Api::new(client).list(&all, ListParams::default().limit(500), its).await;
    found.items().next().map(|claim| NodeClaim { conditions: Vec::new(), ..claim.clone() })
}
