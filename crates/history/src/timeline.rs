//! What `history` answers.

use std::collections::BTreeMap;

use jiff::Timestamp;
use karpenter_health_api::{Ending, EndingCause, KarpenterHealthStatus, Severity};
use schemars::JsonSchema;
use serde::Serialize;

use crate::Gap;

#[derive(Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    pub since: Timestamp,
    pub until: Timestamp,
    pub source: Source,
    /// The start of the operator's record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub whole_since: Option<Timestamp>,
    pub gaps: Vec<Gap>,
    /// What could not be read.
    pub unchecked: Vec<String>,
    /// This and the next are oldest first.
    pub endings: Vec<Ending>,
    pub findings: Vec<Change>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub enum Source {
    /// The operator's.
    Record,
    /// The Events and the log that are left.
    Traces,
    #[default]
    None,
}

/// A finding that opened or cleared.
#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub reason: String,
    pub severity: Severity,
    pub subject: String,
    pub message: String,
    pub since: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved_at: Option<Timestamp>,
}

/// An empty list of pools is all of them.
#[derive(Default)]
pub struct Filter {
    pub pools: Vec<String>,
    pub namespace: Option<String>,
}

impl Filter {
    /// What names no pool may bear on any.
    fn admits_pools(&self, named: &[String]) -> bool {
        self.pools.is_empty() || named.is_empty() || named.iter().any(|pool| self.pools.contains(pool))
    }

    fn admits_subject(&self, subject: &str, severity: Severity) -> bool {
        let own = subject.split('/').nth(1).filter(|_| subject.matches('/').count() == 2);
        severity == Severity::Error || self.namespace.as_deref().is_none_or(|wanted| own == Some(wanted))
    }
}

impl Timeline {
    pub fn add_endings(&mut self, endings: Vec<Ending>, filter: &Filter) {
        let is_in_it =
            |ending: &Ending, wanted: &str| ending.pods.iter().any(|pod| pod.split('/').next() == Some(wanted));
        let is_wanted = |ending: &Ending| {
            (filter.pools.is_empty() || filter.pools.contains(&ending.pool))
                && filter.namespace.as_deref().is_none_or(|it| is_in_it(ending, it))
        };
        let since = self.since;
        self.endings.extend(endings.into_iter().filter(|ending| ending.at.0 >= since).filter(is_wanted));
        self.endings.sort_by_key(|ending| ending.at.0);
    }

    pub fn add_findings(&mut self, status: &KarpenterHealthStatus, filter: &Filter) {
        let open = status.findings.iter().filter(|it| !it.ignored && it.target_version.is_none());
        let open = open.map(|it| (&it.reason, it.severity, &it.subject, &it.message, &it.pools, it.since.0, None));
        let cleared = status.resolved.iter().map(|it| {
            (&it.reason, it.severity, &it.subject, &it.message, &it.pools, it.since.0, Some(it.resolved_at.0))
        });
        for (reason, severity, subject, message, pools, since, resolved_at) in open.chain(cleared) {
            // Several objects may have found the same.
            let is_known = |it: &Change| {
                (&it.reason, &it.subject) == (reason, subject)
                    && it.since.duration_since(since).abs().as_secs() < 60
                    && it.resolved_at.is_some() == resolved_at.is_some()
            };
            let is_wanted = resolved_at.is_none_or(|end| end >= self.since)
                && filter.admits_pools(pools)
                && filter.admits_subject(subject, severity);
            if is_wanted && !self.findings.iter().any(is_known) {
                let (reason, subject, message) = (reason.clone(), subject.clone(), message.clone());
                self.findings.push(Change { reason, severity, subject, message, since, resolved_at });
            }
        }
        self.findings.sort_by_key(|change| change.since);
    }

    /// For each cause, the number of endings in each of so many equal spans.
    pub fn counts_over_time(&self, spans: usize) -> BTreeMap<EndingCause, Vec<usize>> {
        let (mut counts, whole) =
            (BTreeMap::<_, Vec<_>>::new(), self.until.duration_since(self.since).as_secs_f64().max(1.0));
        for ending in &self.endings {
            let span = (ending.at.0.duration_since(self.since).as_secs_f64() / whole * spans as f64) as usize;
            counts.entry(ending.cause).or_insert_with(|| vec![0; spans])[span.min(spans - 1)] += 1;
        }
        counts
    }
}
