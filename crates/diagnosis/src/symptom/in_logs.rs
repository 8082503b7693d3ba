//! Symptoms in the controller's logs, and in Events.

use jiff::Timestamp;
use karpenter_health_api::Source;

use super::{Clue, Reading, Sign, Symptom, classify, refutation::Step};
use crate::{
    logs::LogEntry,
    snapshot::{About, Event, Kubernetes, Origin, Pod, Snapshot},
    text,
    time::{EVIDENCE_WINDOW, within},
};

pub fn observe(snapshot: &Snapshot) -> Vec<Symptom> {
    let pods = snapshot.kubernetes.pods.peek().map_or(&[][..], Vec::as_slice);
    let mut symptoms: Vec<Symptom> = Vec::new();
    for (name, log) in &snapshot.logs.0 {
        let pod = pods.iter().find(|pod| &pod.name == name);
        of_log(snapshot, pod, log.peek().map_or(&[], Vec::as_slice)).for_each(|symptom| merge(&mut symptoms, symptom));
    }
    let events = snapshot.kubernetes.events.peek().into_iter().flatten();
    for event in events.filter(|event| within(event.last_seen, snapshot.taken_at, EVIDENCE_WINDOW)) {
        of_event(&snapshot.kubernetes, event).for_each(|symptom| merge(&mut symptoms, symptom));
    }
    symptoms
}

fn merge(symptoms: &mut Vec<Symptom>, new: Symptom) {
    match symptoms.iter_mut().find(|seen| seen.summary == new.summary && seen.clue.identity() == new.clue.identity()) {
        Some(seen) => {
            seen.lasting |= new.lasting;
            seen.fatal |= new.fatal;
            seen.about.extend(new.about);
            seen.first_seen = seen.first_seen.min(new.first_seen);
            seen.last_seen = seen.last_seen.max(new.last_seen);
        }
        None => symptoms.push(new),
    }
}

/// Leaves out what a later success has refuted. None if that is all of it.
fn unrefuted(symptom: Symptom, error: &str, sightings: &[(About, Timestamp)], cluster: &Kubernetes) -> Option<Symptom> {
    if sightings.is_empty() || symptom.fatal {
        return Some(symptom);
    }
    let step = Step::of(&symptom.clue, error);
    let stands =
        |(about, time): &&(About, Timestamp)| !step.is_some_and(|step| step.has_succeeded_since(*time, about, cluster));
    let (about, times): (Vec<About>, Vec<Timestamp>) = sightings.iter().filter(stands).cloned().unzip();
    Some(Symptom { about, last_seen: Some(times.into_iter().max()?), ..symptom })
}

fn of_log<'a>(snapshot: &'a Snapshot, pod: Option<&'a Pod>, log: &'a [LogEntry]) -> impl Iterator<Item = Symptom> + 'a {
    let (now, pasted) = (snapshot.taken_at, snapshot.origin == Origin::PastedText);
    let crashing = pod.is_some_and(|pod| snapshot.kubernetes.keeps_crashing(pod, now));
    let starting = pod.is_some_and(|pod| pod.is_starting(now));
    // What an earlier container logged is over, once a later one keeps running.
    let recovered = pod.and_then(|pod| pod.running_since).filter(|_| !crashing);
    let counts = move |entry: &&LogEntry| {
        pasted
            || (within(entry.last_seen, now, EVIDENCE_WINDOW) && recovered.is_none_or(|since| entry.last_seen >= since))
    };
    let last = log.iter().map(|entry| entry.order).max();
    log.iter().filter(counts).flat_map(move |entry| {
        let is_exit = ["panic:", "FATAL", "connectivity"].iter().any(|mark| entry.text.contains(mark));
        let fatal = if pasted { is_exit } else { crashing && Some(entry.order) == last };
        let clues = match classify(&entry.text) {
            Reading::Signs(clues) => clues,
            Reading::Unrecognised => vec![Clue::new(Sign::Unrecognised, None)],
            Reading::Harmless => Vec::new(),
        };
        let symptoms = clues.into_iter().map(move |clue| Symptom {
            summary: if clue.sign == Sign::Unrecognised { text::shorten(&entry.text, 160) } else { clue.summary() },
            lasting: !starting && (pasted || fatal || entry.is_recurring() || clue.sign.counts_at_once()),
            clue,
            source: Source::Logs,
            quote: entry.text.clone(),
            class: None,
            last_seen: Some(if pasted { now } else { entry.last_seen }),
            first_seen: entry.first_seen,
            fatal,
            about: Vec::new(),
        });
        let sightings = if pasted { &[][..] } else { &entry.last_seen_about };
        symptoms.filter_map(|symptom| unrefuted(symptom, &entry.text, sightings, &snapshot.kubernetes))
    })
}

fn of_event(cluster: &Kubernetes, event: &Event) -> impl Iterator<Item = Symptom> {
    let pool = event.object.strip_prefix("NodePool/").map(|pool| format!(" (NodePool={pool})")).unwrap_or_default();
    let clues = match classify(&format!("{}: {}{pool}", event.reason, event.message)) {
        Reading::Signs(clues) => clues,
        _ => Vec::new(),
    };
    let symptoms = clues.into_iter().map(|clue| Symptom {
        summary: clue.summary(),
        lasting: event.count > 1
            || clue.sign.counts_at_once()
            || matches!(clue.sign, Sign::PoolLimit | Sign::PoolEmpty | Sign::NoCapacity),
        clue,
        source: Source::Kubernetes,
        quote: format!("Event {} on {}: {}", event.reason, event.object, event.message),
        class: None,
        last_seen: Some(event.last_seen),
        first_seen: event.last_seen,
        fatal: false,
        about: Vec::new(),
    });
    let sighting = [(About::object(&event.object), event.last_seen)];
    symptoms.filter_map(move |symptom| unrefuted(symptom, &event.message, &sighting, cluster))
}
