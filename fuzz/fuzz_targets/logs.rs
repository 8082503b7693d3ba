//! Input: pasted text.
#![no_main]

use karpenter_health_cluster::Snapshot;
use karpenter_health_diagnosis::{History, diagnose};
use karpenter_health_logs as logs;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let entries = logs::read(input).unwrap();
    assert!(entries.len() <= logs::MAX_ENTRIES);
    let status =
        diagnose(&Snapshot::of_pasted_text(entries, Default::default()), &Default::default(), &History::default());
    for finding in &status.findings {
        assert!(!finding.evidence.is_empty() && !finding.fix.is_empty());
        assert!(!finding.message.contains(char::is_control) && !finding.fix.contains('\u{1b}'));
    }
});
