//! Warnings from Karpenter and the VPC CNI. Launch errors that delete their claim at once survive only here.

use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use karpenter_health_diagnosis::{
    Fact,
    snapshot::Event,
    time::{EVIDENCE_WINDOW, within},
};
use kube::api::ListParams;

use super::{
    api::{Api, Collection},
    quote, time,
};

const SCANNED: usize = 2000;
const KEPT: usize = 50;

pub async fn read(api: &Api<'_>) -> Fact<Vec<Event>> {
    let list = async |namespace, fields| {
        let params = ListParams::default().fields(fields).limit(250);
        api.list(&Collection::new("v1", "events", Some(namespace)), params, SCANNED, describe).await
    };
    // Events of cluster-scoped objects are kept in `default`.
    match tokio::join!(
        list("default", "type=Warning,involvedObject.namespace="),
        list("kube-system", "reason=MissingIAMPermissions")
    ) {
        (Fact::Present(mut events), Fact::Present(of_cni)) => {
            events.extend(of_cni);
            events.sort_by_key(|event| std::cmp::Reverse(event.last_seen));
            events.truncate(KEPT);
            Fact::Present(events)
        }
        (Fact::Present(_), unread) | (unread, _) => unread,
    }
}

fn describe(event: v1::Event) -> Option<Event> {
    let (kind, name) = (event.involved_object.kind?, event.involved_object.name?);
    let series = event.series.as_ref();
    let precise = series.and_then(|series| series.last_observed_time.as_ref()).or(event.event_time.as_ref());
    let last_seen = time(event.last_timestamp.as_ref()).max(precise.map(|time| time.0).unwrap_or_default());
    let is_relevant = ["NodeClaim", "NodePool", "EC2NodeClass", "Pod"].contains(&kind.as_str());
    (is_relevant && within(last_seen, Timestamp::now(), EVIDENCE_WINDOW)).then(|| Event {
        reason: quote(event.reason.as_ref()),
        object: format!("{kind}/{name}"),
        message: quote(event.message.as_ref()),
        count: series.and_then(|series| series.count).or(event.count).unwrap_or(1).unsigned_abs().into(),
        last_seen,
    })
}
