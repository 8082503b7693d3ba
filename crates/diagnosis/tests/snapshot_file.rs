//! A snapshot opens as it was written, and a bad file is refused by its cause.

use karpenter_health_cluster::{Snapshot, SnapshotError};
use karpenter_health_fixture::{Changes, FleetChanges, healthy};

#[test]
fn a_snapshot_opens_whole() {
    let mut snapshot = healthy();
    snapshot.leave_pod_pending();
    snapshot.guard_with_a_pdb();
    assert_eq!(Snapshot::from_json(snapshot.to_json().as_bytes()).unwrap(), snapshot);
}

#[test]
fn bad_files_are_told_apart() {
    let json = healthy().to_json();
    let open = |text: &str| Snapshot::from_json(text.as_bytes()).unwrap_err();
    assert!(matches!(open(&json[..json.len() / 2]), SnapshotError::Cut));
    assert!(matches!(open(r#"{"kind": "SystemPod"}"#), SnapshotError::Foreign));
    assert!(matches!(open("ERROR something"), SnapshotError::Foreign));
    assert!(matches!(open(&json.replace("\"present\"", "\"gone\"")), SnapshotError::Damaged(_)));
    let crowded = format!(
        r#"{{"format": "karpenter-health-snapshot", "formatVersion": 1, "snapshot": {{"kubernetes": {{"pools": {{"present": [{}{{}}]}}}}}}}}"#,
        "{},".repeat(2_000)
    );
    assert!(matches!(open(&crowded), SnapshotError::TooMany(2_000, "NodePools")));
    let newer = r#"{"format": "karpenter-health-snapshot", "formatVersion": 3, "snapshot": [1]}"#;
    assert!(matches!(open(newer), SnapshotError::Newer(3)));
}

#[test]
fn waiting_workloads_and_pools_are_limited_together() {
    let with = |waiting: usize| {
        let pods = Vec::from_iter((0..waiting).map(|number| serde_json::json!({"name": format!("apps/web-{number}")})));
        let cluster = serde_json::json!({"pools": {"present": vec![serde_json::json!({}); 2_000]}, "pendingPods": {"present": pods}});
        let file = serde_json::json!({"format": "karpenter-health-snapshot", "formatVersion": 1, "snapshot": {"kubernetes": cluster}});
        Snapshot::from_json(file.to_string().as_bytes())
    };
    assert!(with(1_000).is_ok());
    assert!(matches!(with(1_001), Err(SnapshotError::TooMany(2_000_000, _))));
}
