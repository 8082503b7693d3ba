//! The journal against a store in memory.

use std::collections::BTreeMap;

use karpenter_health_api::{Ending, KarpenterHistorySpec};
use karpenter_health_fixture::ago;
use karpenter_health_history::{Journal, Known, Record, Stored, Write, missed};

#[derive(Default)]
struct Store(BTreeMap<String, (KarpenterHistorySpec, i64)>);

impl Store {
    fn listed(&self) -> impl Iterator<Item = Stored> {
        self.0.iter().map(|(name, (spec, minutes))| Stored {
            name: name.clone(),
            created: ago(*minutes),
            version: "1".into(),
            spec: spec.clone(),
        })
    }

    /// Makes every write that is due this many minutes ago, and counts them.
    fn write(&mut self, journal: &mut Journal, alive: &[Known], minutes: i64) -> usize {
        let mut count = 0;
        while let Some(write) = journal.next_write(|| alive.to_vec(), ago(minutes)) {
            count += 1;
            match write {
                Write::Put { name, version, spec } => {
                    assert_eq!(version.is_some(), self.0.contains_key(&name));
                    self.0.entry(name.clone()).or_insert((spec.clone(), minutes)).0 = spec.clone();
                    journal.read(Stored { name, created: ago(minutes), version: "1".into(), spec });
                }
                Write::Delete { name } => journal.forget(&self.0.remove_entry(&name).unwrap().0),
            }
        }
        count
    }

    fn record(&self) -> Record {
        let mut record = Record::default();
        self.listed().for_each(|stored| record.add(&stored));
        record.close(ago(0));
        record
    }
}

fn known(number: usize) -> Known {
    Known { claim: format!("default-{number}"), node: None, pool: "default".into(), created: ago(99_999) }
}

fn ending(number: usize, minutes: i64) -> Ending {
    missed(&known(number), &[], (ago(minutes), ago(minutes)))
}

/// One ending on each of these days before now.
fn of_days(days: &[i64]) -> (Store, Journal) {
    let (mut store, mut journal) = (Store::default(), Journal::default());
    for (number, day) in days.iter().enumerate() {
        journal.add(ending(number, day * 1440));
        store.write(&mut journal, &[], day * 1440);
    }
    (store, journal)
}

#[test]
fn a_later_operator_doubles_nothing_and_knows_what_was_alive() {
    let (mut store, mut journal) = of_days(&[2, 1]);
    assert_eq!([store.write(&mut journal, &[known(9)], 5), store.write(&mut journal, &[known(9)], 0)], [1, 0]);
    let mut later = Journal::default();
    later.add(ending(1, 0));
    store.listed().for_each(|stored| _ = later.read(stored));
    assert!(!later.add(ending(0, 0)) && later.roster() == [known(9)]);
    assert_eq!((store.write(&mut later, &[known(9)], 0), store.record().endings.len()), (0, 2));
}

#[test]
fn a_page_that_is_edited_or_deleted_costs_only_its_span() {
    let (mut store, _) = of_days(&[4, 3, 2, 1]);
    let page = &mut store.0.get_mut("endings-00000002").unwrap().0;
    page.content = page.content.replace("Unknown", "Expired");
    let record = store.record();
    assert_eq!((record.endings.len(), record.gaps[0].from, record.gaps[0].to), (3, ago(3 * 1440), ago(2 * 1440)));
    store.0.remove("endings-00000002");
    assert!(store.record().gaps[0].why.contains("deleted"));
}

#[test]
fn the_oldest_go_after_a_week_or_when_the_store_is_full() {
    let (mut store, mut journal) = of_days(&[10, 9, 6, 0]);
    assert_eq!(store.record().whole_since, Some(ago(9 * 1440)));
    for number in 10..500 {
        journal.add(Ending { pods: vec!["p".repeat(20_000)], ..ending(number, 0) });
    }
    store.write(&mut journal, &[], 0);
    let (record, bytes) = (store.record(), store.0.values().map(|(spec, _)| spec.content.len()).sum::<usize>());
    assert!(
        (7 << 20..8 << 20).contains(&bytes) && record.gaps.is_empty() && record.whole_since == Some(ago(0)),
        "{bytes}"
    );
    assert!(record.endings.last().unwrap().node.is_named("default-499"));
}

#[test]
fn format_1_opens() {
    let stored: serde_json::Value = serde_json::from_str(include_str!("format-1.json")).unwrap();
    let store =
        Store([("endings-00000001".into(), (serde_json::from_value(stored["spec"].clone()).unwrap(), 0))].into());
    let Record { endings, gaps, .. } = store.record();
    assert_eq!((endings[0].drift.as_deref(), endings[0].pods.len(), gaps.len()), (Some("AMIDrift"), 1, 1));
}
