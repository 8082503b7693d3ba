//! Warnings from Karpenter and the VPC CNI. Launch errors that delete their claim at once survive only here.

use karpenter_health_objects::fields::{plain, quote, time};
use std::collections::{BTreeMap, HashMap};

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use karpenter_health_cluster::{
    Controller, Event, Fact, Subject, SystemPod,
    time::{EVIDENCE_WINDOW, within},
};
use karpenter_health_symptoms::repeat_key;
use kube::api::ListParams;

use super::api::{Api, Collection};

/// About one pool or class. Karpenter has a few dozen things to say, so only a flood of unknown texts reaches this.
const MAX_KINDS: usize = 200;

pub async fn read(api: &Api<'_>) -> Fact<Vec<Event>> {
    let all = |namespace| Collection::new("v1", "events", Some(namespace));
    // Events of cluster-scoped objects are kept in `default`.
    match tokio::join!(
        list(api, all("default"), "type=Warning,involvedObject.namespace="),
        list(api, all("kube-system"), "reason=MissingIAMPermissions")
    ) {
        (Fact::Present(of_karpenter), Fact::Present(of_cni)) => Fact::Present([of_karpenter, of_cni].concat()),
        (Fact::Present(_), unread) | (unread, _) => unread,
    }
}

/// A container that the kubelet kills logs nothing about it, so these Events are read once one has restarted.
pub async fn failed_probes(api: &Api<'_>, controller: &Fact<Controller>, pods: &Fact<Vec<SystemPod>>) -> Vec<Event> {
    let crashing = pods.items().find(|pod| pod.is_crash_looping(Timestamp::now()));
    let (Some(controller), Some(pod)) = (controller.peek(), crashing) else { return Vec::new() };
    of_pod(api, &controller.namespace, &pod.name, "reason=Unhealthy").await
}

/// Why these pods, by namespace, have no network.
pub async fn failed_sandboxes(api: &Api<'_>, pods: &BTreeMap<String, String>) -> Vec<Event> {
    join_all(pods.iter().map(|(namespace, name)| of_pod(api, namespace, name, "reason=FailedCreatePodSandBox")))
        .await
        .concat()
}

/// The newest comes first.
async fn of_pod(api: &Api<'_>, namespace: &str, name: &str, fields: &str) -> Vec<Event> {
    let all = Collection::new("v1", "events", Some(namespace));
    api.noting_gap(list(api, all, &format!("{fields},involvedObject.name={name}")).await).unwrap_or_default()
}

async fn list(api: &Api<'_>, all: Collection, fields: &str) -> Fact<Vec<Event>> {
    let (mut latest, now) = (Latest::default(), Timestamp::now());
    let add = |event| describe(event, now).into_iter().for_each(|event| latest.add(event));
    let scanned = api.scan(&all, ListParams::default().fields(fields).limit(250), add).await;
    if latest.has_dropped_some {
        api.reach_limit(MAX_KINDS, "kinds of Event about one object");
    }
    scanned.map(|()| latest.newest_first())
}

pub fn last_seen(event: &v1::Event) -> Timestamp {
    let in_series = event.series.as_ref().and_then(|series| series.last_observed_time.as_ref());
    let precise = in_series.or(event.event_time.as_ref()).map(|time| time.0);
    time(event.last_timestamp.as_ref()).max(precise.unwrap_or_default())
}

fn describe(event: v1::Event, now: Timestamp) -> Option<Event> {
    let (last_seen, series) = (last_seen(&event), event.series.as_ref());
    let (kind, name) = (event.involved_object.kind?, event.involved_object.name?);
    let is_relevant = ["NodeClaim", "NodePool", "EC2NodeClass", "Pod"].contains(&kind.as_str());
    (is_relevant && within(last_seen, now, EVIDENCE_WINDOW)).then(|| Event {
        reason: quote(event.reason.as_ref()),
        object: plain(Some(&format!("{kind}/{name}"))),
        message: quote(event.message.as_ref()),
        count: series.and_then(|series| series.count).or(event.count).unwrap_or(1).unsigned_abs().into(),
        last_seen,
    })
}

/// The latest Event for each thing that is said about each pool or class.
#[derive(Default)]
struct Latest {
    events: HashMap<Subject, HashMap<(String, Vec<u64>), Event>>,
    has_dropped_some: bool,
}

impl Latest {
    fn add(&mut self, event: Event) {
        let symptoms = repeat_key(&format!("{}: {}", event.reason, event.message));
        // No rule reads an Event without a symptom, so one of each reason is enough for whoever opens a snapshot.
        let is_about_all = symptoms.is_empty() || event.object.starts_with("Pod/");
        let about = if is_about_all { Subject::Unnamed } else { Subject::behind_event(&event.object) };
        let events = self.events.entry(about).or_default();
        let known = events.entry((event.reason.clone(), symptoms)).or_insert_with(|| event.clone());
        let count = known.count.max(event.count);
        if event.last_seen > known.last_seen {
            *known = event;
        }
        known.count = count;
        if events.len() > MAX_KINDS {
            let least = events.iter().min_by_key(|((.., symptoms), event)| (!symptoms.is_empty(), event.last_seen));
            if let Some(key) = least.map(|(key, _)| key.clone()) {
                self.has_dropped_some |= !key.1.is_empty();
                events.remove(&key);
            }
        }
    }

    fn newest_first(self) -> Vec<Event> {
        let mut events: Vec<Event> = self.events.into_values().flat_map(HashMap::into_values).collect();
        events.sort_by(|a, b| (b.last_seen, &b.object, &b.message).cmp(&(a.last_seen, &a.object, &a.message)));
        events
    }
}

#[test]
fn newer_events_do_not_push_out_one_that_says_something_else() {
    use karpenter_health_fixture::ago;
    let event = |claim: usize, code: &str, minutes| Event {
        reason: "InsufficientCapacityError".into(),
        object: format!("NodeClaim/default-{claim:05}"),
        message: format!("creating instance, insufficient capacity, with fleet error(s), {code}: no"),
        count: 1,
        last_seen: ago(minutes),
    };
    let mut latest = Latest::default();
    latest.add(event(0, "VcpuLimitExceeded", 9));
    (1..3 * MAX_KINDS).for_each(|claim| latest.add(event(claim, "InsufficientInstanceCapacity", 1)));
    assert!(!latest.has_dropped_some);
    let events = latest.newest_first();
    assert!(events.len() == 2 && events[1].message.contains("VcpuLimitExceeded"), "{events:?}");
}

#[test]
fn the_events_of_many_pools_push_none_out() {
    let mut latest = Latest::default();
    for pool in 0..3 * MAX_KINDS {
        let (object, message) = (format!("NodeClaim/pool{pool}-x7k2p"), "VcpuLimitExceeded: no".into());
        latest.add(Event { reason: "InsufficientCapacityError".into(), object, message, ..Event::default() });
    }
    assert_eq!((latest.has_dropped_some, latest.newest_first().len()), (false, 3 * MAX_KINDS));
}
