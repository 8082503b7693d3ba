//! Brings a snapshot that an earlier release wrote into today's shape.

use crate::{Fact, PodRefusal, Snapshot, Subject};

/// Before `refusals`, Karpenter's word on a pod lay among the Events and the log's errors.
pub(super) fn gather_refusals(snapshot: &mut Snapshot) {
    let cluster = &mut snapshot.kubernetes;
    if !cluster.refusals.0.is_empty() {
        return;
    }
    let events = cluster.events.peek().into_iter().flatten().filter(|event| event.reason == "FailedScheduling");
    let of_events = events.filter_map(|event| {
        Some((event.object.strip_prefix("Pod/")?, PodRefusal::of_event(&event.message, event.last_seen)))
    });
    let logged = snapshot.logs.present().flatten().flat_map(|entry| {
        let words = entry.text.split_once("could not schedule pod: ").map_or(&*entry.text, |(_, words)| words);
        entry.last_seen_about.iter().filter_map(|(about, time)| match about {
            Subject::Pod(name) => Some((&**name, PodRefusal { words: words.into(), time: *time, is_logged: true })),
            _ => None,
        })
    });
    let mut oldest_first = Vec::from_iter(of_events.chain(logged));
    oldest_first.sort_by_key(|(_, refusal)| refusal.time);
    cluster.refusals = oldest_first.into_iter().map(|(pod, refusal)| (pod.into(), Fact::Present(refusal))).collect();
}
