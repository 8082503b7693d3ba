//! Assertions that several files share.

use anyhow::Result;
use e2e::process::Output;
use e2e::product::Finding;
use e2e::{Rig, Status, World, wait};

pub const AREAS: [&str; 10] = [
    "ControllerReady",
    "CRDsReady",
    "IdentityReady",
    "PermissionsReady",
    "NetworkReady",
    "NodesReady",
    "ProvisioningReady",
    "InterruptionReady",
    "SchedulingReady",
    "DisruptionReady",
];

/// What `diagnose` reports of the healthy world after `edit`.
pub fn diagnosis_of(edit: impl FnOnce(&mut World)) -> Result<Status> {
    Rig::shared(&World::default().with(edit))?.diagnose(&[])
}

#[track_caller]
pub fn condition(status: &Status, kind: &str, value: &str, reason: &str) {
    let found = status.condition(kind);
    assert_eq!((found.status.as_str(), found.reason.as_str()), (value, reason), "{kind} in {status:?}");
}

/// `reason` is the one Error, fails `area` and `Ready`, and says all of `words`.
#[track_caller]
pub fn only_cause<'a>(status: &'a Status, area: &str, reason: &str, words: &[&str]) -> &'a Finding {
    assert_eq!(status.errors(), [reason], "{status:?}");
    condition(status, "Ready", "False", reason);
    condition(status, area, "False", reason);
    let finding = &status.findings[0];
    mentions(finding, words);
    finding
}

#[track_caller]
pub fn mentions(finding: &Finding, words: &[&str]) {
    assert!(!finding.evidence.is_empty() && !finding.fix.is_empty(), "no proof or no fix: {finding:#?}");
    for word in words {
        assert!(finding.mentions(word), "{word:?} is not in {finding:#?}");
    }
}

/// Everything was read, and nothing was found.
#[track_caller]
pub fn healthy(status: &Status) {
    assert!(status.findings.is_empty() && status.unchecked().is_empty(), "{status:?}");
    condition(status, "Ready", "True", "Healthy");
    for area in AREAS {
        assert_eq!(status.condition(area).status, "True", "{area} in {status:?}");
    }
}

/// The call was refused in one line that says all of `words`.
#[track_caller]
pub fn refusal(output: &Output, words: &[&str]) {
    assert_eq!((output.code, output.stdout.as_str(), output.stderr.lines().count()), (2, "", 1), "{output:#?}");
    for word in words {
        assert!(output.stderr.contains(word), "{word:?} is not in {output:#?}");
    }
}

/// The type and reason of each Event, once there are `count`.
pub fn events(rig: &Rig, count: usize) -> Result<Vec<String>> {
    wait::until_true(&format!("{count} Events"), || Ok(rig.events()?.len() >= count))?;
    let events = rig.events()?;
    assert!(events.iter().all(|event| event.series.is_none()), "an Event was sent again: {events:#?}");
    Ok(events.iter().map(|event| format!("{} {}", event.kind, event.reason)).collect())
}
