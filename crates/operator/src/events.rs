//! One Event as a finding appears, and one as it clears.

use jiff::Timestamp;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use karpenter_health_api::{Finding, KarpenterHealth, REPORTER};
use karpenter_health_cluster::text::shorten;
use karpenter_health_diagnosis::{History, Verdict};
use kube::{Resource, api::ObjectMeta};

const MAX_NOTE_BYTES: usize = 1024;
/// Kubernetes keeps the Events of cluster-scoped objects here.
pub const NAMESPACE: &str = "default";

/// These are created directly: kube's `Recorder` would merge two findings of one reason into the first one's note.
pub fn of_changes(object: &KarpenterHealth, history: &History, verdict: &Verdict, instance: &str) -> Vec<Event> {
    let was_announced = |new: &&Finding| {
        history.earlier().any(|old| old.key() == new.key() && old.severity <= new.severity && !old.ignored)
    };
    let appeared = verdict.status.findings.iter().filter(|new| !new.ignored && !was_announced(new));
    let cleared = verdict.cleared.iter().filter(|old| !old.ignored);
    let event = |kind: &str, reason: &str, note: String| about(object.object_ref(&()), kind, reason, note, instance);
    let warning = |new: &Finding| {
        let help = format!(" See: {}", new.help);
        event("Warning", &new.reason, shorten(&new.message, MAX_NOTE_BYTES - help.len()) + &help)
    };
    let normal = |old: &Finding| {
        event(
            "Normal",
            "Resolved",
            shorten(&format!("{} has cleared for {}.", old.reason, old.subject), MAX_NOTE_BYTES),
        )
    };
    appeared.map(warning).chain(cleared.map(normal)).collect()
}

pub fn about(object: ObjectReference, kind: &str, reason: &str, note: String, instance: &str) -> Event {
    let name = object.name.as_deref().unwrap_or_default().replace('.', "-");
    Event {
        metadata: ObjectMeta { generate_name: Some(format!("{name:.40}-")), ..ObjectMeta::default() },
        type_: Some(kind.into()),
        reason: Some(reason.into()),
        action: Some("Diagnose".into()),
        note: Some(note),
        regarding: Some(object),
        event_time: Some(MicroTime(Timestamp::now())),
        reporting_controller: Some(REPORTER.into()),
        reporting_instance: Some(shorten(instance, 128)),
        ..Event::default()
    }
}
