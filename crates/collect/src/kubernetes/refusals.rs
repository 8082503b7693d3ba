//! Karpenter's last word on each pod that waits, from the pod's Events and from the log.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use karpenter_health_cluster::{Fact, Facts, Nomination, PodRefusal};
use karpenter_health_objects::fields::quote;
use kube::api::ListParams;

use super::{
    api::{Api, Collection},
    events::last_seen,
};

const NAMESPACES_AT_ONCE: usize = 20;

/// When Karpenter last spoke of a pod, whether it refused the pod, and its message.
type LastWord = (Timestamp, bool, String);

/// `logged` gives what the log says against the pod of this `namespace/name`.
pub async fn read(
    api: &Api<'_>,
    pods: &BTreeSet<String>,
    logged: impl Fn(&str) -> Option<PodRefusal>,
) -> (Facts<PodRefusal>, BTreeMap<String, Nomination>) {
    let wanted = Vec::from_iter(by_namespace(pods));
    let (mut refusals, mut nominations) = (Facts::default(), BTreeMap::new());
    for some in wanted.chunks(NAMESPACES_AT_ONCE) {
        let mut reads = Vec::new();
        some.iter().for_each(|(namespace, names)| reads.push(last_words(api, namespace, names)));
        for ((namespace, names), words) in some.iter().zip(join_all(reads).await) {
            for name in names {
                let key = format!("{namespace}/{name}");
                let event = words.peek().and_then(|words| words.get(*name));
                let refusal = match (logged(&key), event) {
                    (Some(line), _) if event.is_none_or(|(time, ..)| *time < line.time) => Fact::Present(line),
                    (_, Some((time, true, message))) => {
                        Fact::Present(PodRefusal::of_event(&quote(Some(message)), *time))
                    }
                    (_, Some((time, false, message))) => {
                        nominations.insert(key.clone(), Nomination::of_event(message, *time));
                        Fact::Absent
                    }
                    _ => words.gap().cloned().map_or(Fact::Absent, Fact::Unreadable),
                };
                refusals.set(key, refusal);
            }
        }
    }
    (refusals, nominations)
}

fn by_namespace(pods: &BTreeSet<String>) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
    for (namespace, name) in pods.iter().filter_map(|key| key.split_once('/')) {
        wanted.entry(namespace).or_default().insert(name);
    }
    wanted
}

async fn last_words(api: &Api<'_>, namespace: &str, names: &BTreeSet<&str>) -> Fact<BTreeMap<String, LastWord>> {
    let only = names.first().filter(|_| names.len() == 1).map(|name| format!(",involvedObject.name={name}"));
    let fields = format!("source=karpenter,involvedObject.kind=Pod{}", only.unwrap_or_default());
    let mut words = BTreeMap::<String, LastWord>::new();
    let add = |event: v1::Event| {
        let is_refusal = match event.reason.as_deref() {
            Some("FailedScheduling") => true,
            Some("Nominated") => false,
            _ => return,
        };
        let word = (last_seen(&event), is_refusal, event.message.unwrap_or_default());
        if let Some(name) = event.involved_object.name.filter(|name| names.contains(name.as_str())) {
            let known = words.entry(name).or_default();
            *known = word.max(std::mem::take(known));
        }
    };
    let all = Collection::new("v1", "events", Some(namespace));
    api.scan(&all, ListParams::default().fields(&fields).limit(500), add).await.map(|()| words)
}
