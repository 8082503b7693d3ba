//! A snapshot of each format version, frozen as it was written, must open whole in every later release.

use karpenter_health_cluster::Snapshot;
use karpenter_health_diagnosis::{History, diagnose};
use serde_json::Value;

fn holds(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| holds(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds(new, old))
        }
        _ => new == old,
    }
}

#[test]
fn format_1_opens_whole_and_keeps_its_verdict() {
    let stored = include_bytes!("format-1.json");
    let snapshot = Snapshot::from_json(stored).unwrap();
    let [new, old] = [snapshot.to_json().as_bytes(), stored].map(|json| serde_json::from_slice::<Value>(json).unwrap());
    assert!(holds(&new["snapshot"], &old["snapshot"]));
    assert_eq!(diagnose(&snapshot, &Default::default(), &History::default()).findings[0].reason, "VpcEndpointMissing");
}

#[test]
fn what_a_snapshot_of_0_1_lacks_changes_no_error() {
    for (stored, ready) in [
        (&include_bytes!("stored-by-0.1/healthy.json")[..], ("True", "PartiallyChecked")),
        (include_bytes!("stored-by-0.1/renamed-release.json"), ("False", "PodIdentityAssociationMismatch")),
        (include_bytes!("stored-by-0.1/node-not-joining.json"), ("False", "NodeRoleNotAuthorized")),
    ] {
        let status = diagnose(&Snapshot::from_json(stored).unwrap(), &Default::default(), &History::default());
        let given = status.condition("Ready").unwrap();
        assert_eq!((given.status.as_str(), given.reason.as_str()), ready);
        assert_eq!(
            status.findings.iter().filter(|finding| finding.is_outage()).count(),
            usize::from(ready.0 == "False")
        );
    }
}
