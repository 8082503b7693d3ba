//! Everything that one check read, as plain data that is free of secrets.

mod authorship;
mod aws;
mod aws_auth;
pub mod aws_names;
mod baseline;
mod console;
mod controller;
mod fact;
mod file;
mod kubernetes;
mod log_entry;
mod migration;
mod need;
mod resources;
mod subject;
pub mod text;
pub mod time;
mod user_data;
mod vpc;
mod workloads;

pub use authorship::*;
pub use aws::*;
pub use aws_auth::*;
pub use baseline::*;
pub use console::*;
pub use controller::*;
pub use fact::{Fact, Facts, Gap, Known, Unknown};
pub use file::{FORMAT_VERSION, MAX_PENDING_PODS, MAX_SNAPSHOT_BYTES, SnapshotError};
use jiff::Timestamp;
use karpenter_health_api::Source;
pub use kubernetes::*;
pub use log_entry::LogEntry;
pub use need::Need;
pub use resources::*;
use serde::{Deserialize, Serialize};
pub use subject::Subject;
pub use user_data::*;
pub use vpc::*;
pub use workloads::*;

pub type Labels = std::collections::BTreeMap<String, String>;

/// Declares snapshot types. Every field has a default, so that a file from before the field opens.
macro_rules! data {
    ($($(#[$meta:meta])* pub struct $name:ident { $($fields:tt)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        pub struct $name { $($fields)* }
    )*};
}
pub(crate) use data;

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
        let has_failed = |source| gaps.iter().any(|gap| gap.source == source && !gap.skipped);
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
