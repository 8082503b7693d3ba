//! Symptoms in error text: the controller's logs, Events, and the errors that our own reads met.

use jiff::{SignedDuration, Timestamp};
use karpenter_health_api::Source;
use karpenter_health_cluster::{
    Event, Kubernetes, LogEntry, Origin, Snapshot, Subject, SystemPod,
    time::{EVIDENCE_WINDOW, within},
};

use crate::{Area, Sign, Symptom, classify};

pub fn observe(snapshot: &Snapshot) -> Vec<Symptom> {
    let cluster = &snapshot.kubernetes;
    let pods = cluster.pods.peek().map_or(&[][..], Vec::as_slice);
    let mut symptoms: Vec<Symptom> = Vec::new();
    for (name, log) in &snapshot.logs.0 {
        let pod = pods.iter().find(|pod| &pod.name == name);
        of_log(snapshot, pod, log.peek().map_or(&[], Vec::as_slice)).for_each(|symptom| merge(&mut symptoms, symptom));
    }
    // What Karpenter says against a pod is among the refusals.
    let events = cluster.events.items().filter(|event| event.reason != "FailedScheduling");
    for event in events.filter(|event| within(event.last_seen, snapshot.taken_at, EVIDENCE_WINDOW)) {
        of_event(cluster, event).for_each(|symptom| merge(&mut symptoms, symptom));
    }
    symptoms.extend(of_failed_lists(cluster, snapshot.taken_at));
    symptoms
}

fn merge(symptoms: &mut Vec<Symptom>, new: Symptom) {
    let is_same = |seen: &&mut Symptom| {
        seen.summary == new.summary && seen.subject == new.subject && seen.identity() == new.identity()
    };
    match symptoms.iter_mut().find(is_same) {
        Some(seen) => {
            seen.lasting |= new.lasting;
            seen.fatal |= new.fatal;
            seen.first_seen = seen.first_seen.min(new.first_seen);
            seen.last_seen = seen.last_seen.max(new.last_seen);
        }
        None => symptoms.push(new),
    }
}

/// The symptom as it was seen at this time about this subject, unless a later success has refuted it.
fn sighted(symptom: &Symptom, about: &Subject, time: Timestamp, cluster: &Kubernetes) -> Option<Symptom> {
    let subject = if symptom.subject == Subject::Unnamed { about } else { &symptom.subject };
    let is_refuted =
        !symptom.fatal && symptom.activity.is_some_and(|step| step.has_succeeded_since(time, subject, cluster));
    (!is_refuted).then(|| Symptom { subject: subject.clone(), last_seen: Some(time), ..symptom.clone() })
}

fn of_log<'a>(
    snapshot: &'a Snapshot,
    pod: Option<&'a SystemPod>,
    log: &'a [LogEntry],
) -> impl Iterator<Item = Symptom> + 'a {
    let (cluster, pasted) = (&snapshot.kubernetes, snapshot.origin == Origin::PastedText);
    // A log and a container's status are both stamped by the node, so they are compared by its clock.
    let lag = clock_lag(cluster, pod);
    let now = snapshot.taken_at.saturating_sub(lag).unwrap_or(snapshot.taken_at);
    let ours = move |time: Timestamp| time.saturating_add(lag).unwrap_or(time);
    let crashing = pod.is_some_and(|pod| cluster.keeps_crashing(pod, now));
    let starting = pod.is_some_and(|pod| pod.is_starting(snapshot.taken_at));
    // What an earlier container logged is over, once a later one is ready and keeps running.
    let recovered = pod.filter(|pod| pod.ready).and_then(|pod| pod.running_since).filter(|_| !crashing);
    let counts =
        move |time: Timestamp| within(time, now, EVIDENCE_WINDOW) && recovered.is_none_or(|since| time >= since);
    // One exit is no loop yet, but its last words stand until the next container is ready.
    let exit = pod.filter(|pod| !pod.ready).and_then(|pod| pod.last_exit.as_ref());
    let has_died = crashing || exit.is_some_and(|exit| exit.code != 0 && within(exit.finished, now, EVIDENCE_WINDOW));
    let is_exit = |entry: &LogEntry| ["panic:", "FATAL", "connectivity"].iter().any(|mark| entry.text.contains(mark));
    // An ordinary error of the container that runs now has not ended anything.
    let restarted = pod.and_then(|pod| pod.running_since);
    let may_be_last = |entry: &&LogEntry| is_exit(entry) || restarted.is_none_or(|since| entry.first_seen < since);
    let last = log.iter().filter(may_be_last).map(|entry| entry.order).max();
    log.iter().filter(move |entry| pasted || counts(entry.last_seen)).flat_map(move |entry| {
        let fatal = if pasted { is_exit(entry) } else { has_died && Some(entry.order) == last };
        classify(&entry.text).into_iter().flat_map(move |symptom| {
            let symptom = Symptom {
                lasting: !starting && (pasted || fatal || entry.is_recurring() || symptom.sign.counts_at_once()),
                source: Source::Logs,
                quote: entry.text.clone(),
                last_seen: Some(if pasted { now } else { ours(entry.last_seen) }),
                first_seen: ours(entry.first_seen),
                fatal,
                ..symptom
            };
            if pasted || entry.last_seen_about.is_empty() {
                return vec![symptom];
            }
            let sightings = entry.last_seen_about.iter().filter(|(_, time)| counts(*time));
            sightings.filter_map(|(about, time)| sighted(&symptom, about, ours(*time), cluster)).collect()
        })
    })
}

/// How far the clock of this pod's node is behind, which only the leader's Lease can show.
fn clock_lag(cluster: &Kubernetes, pod: Option<&SystemPod>) -> SignedDuration {
    let lease = cluster.lease.peek().filter(|_| pod.is_some_and(|pod| pod.leader));
    SignedDuration::from_secs(lease.and_then(|lease| lease.clock_lag_seconds).unwrap_or(0))
}

fn of_event(cluster: &Kubernetes, event: &Event) -> impl Iterator<Item = Symptom> {
    let about = Subject::behind_event(&event.object);
    let pool = event.object.strip_prefix("NodePool/").map(|pool| format!(" (NodePool={pool})")).unwrap_or_default();
    let symptoms = classify(&format!("{}: {}{pool}", event.reason, event.message)).into_iter();
    symptoms.filter(|symptom| !symptom.is(Sign::Unrecognised)).filter_map(move |symptom| {
        // A refused claim is deleted at once, so its Event never repeats. A failed probe only ever illustrates a crash.
        let lasting = match symptom.sign {
            Sign::NoCapacity | Sign::PoolLimit => true,
            // Each attempt names a new sandbox, and this Event is read only for a pod that has long had no address.
            Sign::NoPodAddress => true,
            Sign::ProbeFailing => false,
            sign => event.count > 1 || sign.counts_at_once(),
        };
        let quote = format!("Event {} on {}: {}", event.reason, event.object, event.message);
        sighted(&Symptom { lasting, quote, first_seen: event.last_seen, ..symptom }, &about, event.last_seen, cluster)
    })
}

/// The API server refuses Karpenter's lists for the same reasons as ours.
fn of_failed_lists(cluster: &Kubernetes, now: Timestamp) -> impl Iterator<Item = Symptom> {
    let gaps = [cluster.classes.gap(), cluster.pools.gap(), cluster.claims.gap()].into_iter().flatten();
    gaps.flat_map(move |gap| {
        let about_crds = classify(&gap.message).into_iter().filter(|symptom| symptom.sign.area() == Area::Crds);
        about_crds.map(move |symptom| Symptom { quote: gap.message.clone(), lasting: true, first_seen: now, ..symptom })
    })
}
