//! Input: the contents of the record's pages, one a line. Each is sealed, as anybody who may write one could do.
#![no_main]

use karpenter_health_api::KarpenterHistorySpec;
use karpenter_health_fixture::ago;
use karpenter_health_history::{Filter, Journal, Record, Stored, Timeline, prevention};
use sha2::{Digest, Sha256};

fn stored(name: String, content: &str) -> Stored {
    let digest = Sha256::digest(content).iter().map(|byte| format!("{byte:02x}")).collect();
    let spec = KarpenterHistorySpec { format: 1, content: content.into(), digest };
    Stored { name, created: ago(60), version: "1".into(), spec }
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (mut record, mut journal) = (Record::default(), Journal::default());
    for (number, content) in input.lines().enumerate() {
        let page = stored(format!("endings-{number:08}"), content);
        record.add(&page);
        journal.read(page);
        journal.read(stored("nodes".into(), content));
    }
    record.close(ago(0));
    for ending in &record.endings {
        assert!(!ending.message.contains(char::is_control) && prevention(ending).iter().all(|it| !it.is_empty()));
        journal.add(ending.clone());
    }
    journal.next_write(Vec::new, ago(0));
    let mut timeline = Timeline { since: ago(24 * 60), until: ago(0), ..Timeline::default() };
    timeline.add_endings(record.endings, &Filter::default());
    assert_eq!(timeline.counts_over_time(24).values().flatten().sum::<usize>(), timeline.endings.len());
});
