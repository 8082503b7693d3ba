//! Everything that one check read.

use std::sync::Arc;

use jiff::Timestamp;
use karpenter_health_api::Source;
use serde::{Deserialize, Serialize};

use crate::{
    Aws, Baseline, Fact, Facts, Gap, InstanceType, Kubernetes, LogEntry, Need, Past, Pods, Replacement, data, needs,
};

data! {
    pub struct Snapshot {
        /// The only clock that rules see.
        pub taken_at: Timestamp,
        pub origin: Origin,
        pub kubernetes: Kubernetes,
        /// By pod name.
        pub logs: Facts<Vec<LogEntry>>,
        /// From the same logs, oldest first.
        pub replacements: Vec<Replacement>,
        pub aws: Aws,
        /// Reads that failed, and whose last good value stands in for them.
        pub reused: Vec<Gap>,
        /// Lists that were longer than a limit, so that part of them was not examined.
        pub cut_short: Vec<Gap>,
        #[serde(skip_serializing_if = "Baseline::is_empty")]
        pub baseline: Baseline,
        #[serde(skip_serializing_if = "Past::is_empty")]
        pub past: Past,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    #[default]
    Cluster,
    /// Text alone, whose age does not matter.
    PastedText,
}

impl Snapshot {
    pub fn of_pasted_text(entries: Vec<LogEntry>, now: Timestamp) -> Self {
        let logs = [("pasted".to_owned(), Fact::Present(entries))].into_iter().collect();
        Self { taken_at: now, origin: Origin::PastedText, logs, ..Self::default() }
    }

    /// Wherever they were read into.
    pub fn daemon_sets(&self) -> &Fact<Pods> {
        if self.kubernetes.daemon_sets.is_unread() { &self.baseline.daemon_sets } else { &self.kubernetes.daemon_sets }
    }

    pub fn catalogue(&self) -> &Fact<Arc<Vec<InstanceType>>> {
        if self.aws.catalogue.peek().is_some() || self.baseline.catalogue.is_unread() {
            &self.aws.catalogue
        } else {
            &self.baseline.catalogue
        }
    }

    /// Every read that gave no answer.
    pub fn gaps(&self) -> Vec<Gap> {
        let mut gaps: Vec<Gap> = (Need::ALL.iter().flat_map(|need| self.fact(*need).gaps()))
            .chain(self.aws.roles.present().flat_map(|role| [role.policies.gap(), role.boundary.gap()]).flatten())
            .chain(&self.reused)
            .chain(&self.cut_short)
            .cloned()
            .collect();
        gaps.sort();
        gaps.dedup();
        gaps
    }

    /// Whether every read of each source succeeded. Those that were not asked are left out.
    pub fn sources_up(&self) -> Vec<(Source, bool)> {
        let gaps = self.gaps();
        let has_failed = |source| gaps.iter().any(|gap| gap.source == source && !gap.is_skipped());
        let was_asked = |source| Need::ALL.iter().any(|need| need.source() == source && self.fact(*need).was_asked());
        let asked = Source::ALL.into_iter().filter(|source| was_asked(*source) || has_failed(*source));
        asked.map(|source| (source, !has_failed(source))).collect()
    }

    /// The failed reads in which a symptom could have been.
    pub fn symptom_gaps(&self) -> impl Iterator<Item = &Gap> {
        let holding_symptoms: &[Need] =
            needs![Logs, Controller, Pods, Dns, Classes, Pools, Claims, Events, PendingPods];
        holding_symptoms.iter().flat_map(|need| self.fact(*need).gaps())
    }

    /// Forgets what was read from the gap's source, as if every read of it had failed.
    pub fn make_unreadable(&mut self, gap: &Gap) {
        for need in Need::ALL.iter().filter(|need| need.source() == gap.source) {
            self.fact_mut(*need).make_unreadable(gap);
        }
    }
}
