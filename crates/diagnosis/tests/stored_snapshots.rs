//! A snapshot of each format version, frozen as it was written, must open whole in every later release.

use karpenter_health_cluster::Snapshot;
use karpenter_health_diagnosis::{History, diagnose};
use serde_json::Value;

/// Every text and number that it holds.
fn leaves(value: &Value) -> Vec<String> {
    match value {
        Value::Object(fields) => fields.values().flat_map(leaves).collect(),
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::String(_) | Value::Number(_) => vec![value.to_string()],
        _ => Vec::new(),
    }
}

#[test]
fn each_format_opens_whole_and_keeps_its_verdict() {
    for (stored, reasons) in [
        (&include_bytes!("format-1.json")[..], &["VpcEndpointMissing"][..]),
        (include_bytes!("format-1-workloads.json"), &["TopologyUnsatisfiable", "DriftBlocked"]),
        (include_bytes!("format-2.json"), &["TopologyUnsatisfiable", "DriftBlocked"]),
    ] {
        let snapshot = Snapshot::from_json(stored).unwrap();
        let [new, old] = [snapshot.to_json().as_bytes(), stored]
            .map(|json| leaves(&serde_json::from_slice::<Value>(json).unwrap()["snapshot"]));
        assert_eq!(Vec::from_iter(old.iter().filter(|leaf| !new.contains(leaf))), [""; 0]);
        let findings = diagnose(&snapshot, &Default::default(), &History::default()).findings;
        assert!(reasons.iter().all(|reason| findings.iter().any(|finding| finding.reason == *reason)), "{findings:#?}");
    }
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
