//! Input: a snapshot file. `fuzz/run` seeds it with the examples.
#![no_main]

use karpenter_health_api::KarpenterHealthSpec;
use karpenter_health_cluster::Snapshot;
use karpenter_health_diagnosis::{History, diagnose};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(snapshot) = Snapshot::from_json(input) else { return };
    let spec = KarpenterHealthSpec { upgrade_to: Some("1.14".into()), ..KarpenterHealthSpec::default() };
    assert!(diagnose(&snapshot, &spec, &History::default()).condition("Ready").is_some());
    assert_eq!(Snapshot::from_json(snapshot.to_json().as_bytes()).unwrap(), snapshot);
});
