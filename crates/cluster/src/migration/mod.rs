//! Opens a snapshot of format 1 in today's shape. No other code knows that format.

mod nodes;
mod pods;

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Result, Value, json};

use crate::{Fact, Gap, GapKind, PodRefusal, Snapshot, Subject};

pub(crate) fn from_format_1(mut old: Value) -> Result<Snapshot> {
    name_kinds_of_gap(&mut old);
    let pending = take(&mut old, "/kubernetes/pendingPods")?;
    let asked = take(&mut old, "/kubernetes/askedPods")?;
    let asked_lack: Vec<Gap> = take(&mut old, "/kubernetes/askedPodsLack")?;
    let daemon_sets: Fact<Vec<pods::Needs>> = take(&mut old, "/kubernetes/daemonSets")?;
    let named_daemon_sets: Fact<BTreeMap<String, pods::Needs>> = take(&mut old, "/baseline/daemonSets")?;
    let workloads = take(&mut old, "/baseline/workloads")?;
    let (fleet, like_nodes) = (take(&mut old, "/kubernetes/fleet")?, take(&mut old, "/baseline/nodes")?);

    let mut snapshot = Snapshot::deserialize(old)?;
    let (cluster, baseline) = (&mut snapshot.kubernetes, &mut snapshot.baseline);
    cluster.pending_pods = pods::of_pending(pending, &mut cluster.volumes);
    cluster.asked_pods = pods::of_asked(asked, &mut cluster.volumes);
    baseline.workloads = pods::of_running(workloads, &mut cluster.volumes);
    cluster.daemon_sets =
        daemon_sets.map(|all| pods::of_daemon_sets(all.into_iter().map(|needs| (String::new(), needs))));
    baseline.daemon_sets = named_daemon_sets.map(pods::of_daemon_sets);
    nodes::restore(cluster, fleet, like_nodes)?;
    snapshot.cut_short.extend(asked_lack.into_iter().map(|gap| Gap { kind: GapKind::OutOfSight, ..gap }));
    gather_refusals(&mut snapshot);
    Ok(snapshot)
}

fn take<T: DeserializeOwned + Default>(old: &mut Value, path: &str) -> Result<T> {
    let (parent, name) = path.rsplit_once('/').unwrap_or_default();
    let field = old.pointer_mut(parent).and_then(|parent| parent.as_object_mut()?.remove(name));
    field.map_or(Ok(T::default()), T::deserialize)
}

/// A gap had two flags in place of its kind.
fn name_kinds_of_gap(value: &mut Value) {
    match value {
        Value::Object(gap) if gap.get("skipped").is_some_and(Value::is_boolean) && gap.contains_key("source") => {
            let kind = match ["outOfSight", "skipped"].map(|flag| gap.remove(flag) == Some(true.into())) {
                [true, _] => GapKind::OutOfSight,
                [_, true] => GapKind::Skipped,
                _ => GapKind::Failed,
            };
            gap.insert("kind".into(), json!(kind));
        }
        Value::Object(fields) => fields.values_mut().for_each(name_kinds_of_gap),
        Value::Array(items) => items.iter_mut().for_each(name_kinds_of_gap),
        _ => {}
    }
}

/// Before `refusals`, Karpenter's word on a pod lay among the Events and the log's errors.
fn gather_refusals(snapshot: &mut Snapshot) {
    let cluster = &mut snapshot.kubernetes;
    let events = cluster.events.items().filter(|event| event.reason == "FailedScheduling");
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
