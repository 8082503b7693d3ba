//! A finding that comes back soon after it cleared must then stay away for a while before it clears again.

use std::{collections::HashMap, time::Duration};

use karpenter_health_api::{Finding, FindingKey};
use tokio::time::Instant;

const RELAPSE: Duration = Duration::from_secs(15 * 60);
const HOLD: Duration = Duration::from_secs(5 * 60);
const RETRY: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub struct Flapping(HashMap<FindingKey, Record>);

struct Record {
    last_seen: Instant,
    has_cleared: bool,
    has_relapsed: bool,
}

impl Flapping {
    pub fn held(&self, now: Instant) -> Vec<FindingKey> {
        let is_held = |record: &Record| record.has_relapsed && now < record.last_seen + HOLD;
        self.0.iter().filter(|(_, record)| is_held(record)).map(|(key, _)| key.clone()).collect()
    }

    /// Those seen within the longest time that a kubelet or Karpenter waits before it tries again.
    pub fn recent(&self, now: Instant) -> Vec<FindingKey> {
        self.0.iter().filter(|(_, record)| now < record.last_seen + RETRY).map(|(key, _)| key.clone()).collect()
    }

    pub fn observe(&mut self, findings: &[Finding], now: Instant) {
        self.0.retain(|_, record| now < record.last_seen + RELAPSE);
        for (key, record) in &mut self.0 {
            record.has_cleared |= !findings.iter().any(|finding| finding.key() == *key);
        }
        for finding in findings.iter().filter(|finding| !finding.stale) {
            let record = self.0.entry(finding.key()).or_insert(Record {
                last_seen: now,
                has_cleared: false,
                has_relapsed: false,
            });
            (record.last_seen, record.has_relapsed) = (now, record.has_cleared);
        }
    }
}

#[cfg(test)]
mod tests {
    use karpenter_health_diagnosis::{History, diagnose};
    use karpenter_health_fixture::*;

    use super::*;

    #[test]
    fn the_first_recovery_is_believed_at_once_and_the_second_after_a_while() {
        let mut broken = healthy();
        broken.controller().replicas = 0;
        let findings = diagnose(&broken, &Default::default(), &History::default()).findings;
        let (mut flapping, now) = (Flapping::default(), Instant::now());

        flapping.observe(&findings, now);
        assert_eq!(flapping.held(now), []);
        flapping.observe(&[], now);
        flapping.observe(&findings, now);
        assert_eq!(flapping.held(now + HOLD / 2), [findings[0].key()]);
        assert_eq!(flapping.held(now + HOLD), []);
    }
}
