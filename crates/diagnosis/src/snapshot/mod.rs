//! Everything that one check read, as plain data that is free of secrets.

mod about;
mod aws;
mod controller;
mod file;
mod kubernetes;
mod resources;
mod vpc;

#[doc(hidden)]
pub use about::About;
pub use aws::*;
pub use controller::*;
pub use file::{FORMAT_VERSION, MAX_SNAPSHOT_BYTES, SnapshotError};
use jiff::Timestamp;
use karpenter_health_api::Source;
pub use kubernetes::*;
pub use resources::*;
use serde::{Deserialize, Serialize};
pub use vpc::*;

use crate::{Fact, Facts, Gap, logs::LogEntry};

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
        pub aws: Aws,
        /// Reads that failed, and whose last good value stands in for them.
        pub reused: Vec<Gap>,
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
        let mut gaps: Vec<Gap> = (self.kubernetes.gaps().chain(self.logs.gaps()))
            .chain(self.aws.gaps())
            .chain(self.aws.roles.present().flat_map(|role| [role.policies.gap(), role.boundary.gap()]).flatten())
            .chain(&self.reused)
            .cloned()
            .collect();
        gaps.sort();
        gaps.dedup();
        gaps
    }

    /// Whether every read of each source succeeded. Those that were not asked are left out.
    pub fn sources_up(&self) -> Vec<(Source, bool)> {
        let failed = |snapshot: &Self, source| snapshot.gaps().iter().any(|gap| gap.source == source && !gap.skipped);
        let mut all_lost = self.clone();
        Source::ALL.into_iter().for_each(|source| all_lost.lose(&Gap::failed(source, "")));
        Source::ALL
            .into_iter()
            .filter(|source| failed(&all_lost, *source))
            .map(|source| (source, !failed(self, source)))
            .collect()
    }

    /// The failed reads in which a symptom could have been.
    pub fn symptom_gaps(&self) -> impl Iterator<Item = &Gap> {
        let k8s = &self.kubernetes;
        let of_objects = [
            k8s.controller.gap(),
            k8s.pods.gap(),
            k8s.dns.gap(),
            k8s.classes.gap(),
            k8s.claims.gap(),
            k8s.events.gap(),
            k8s.pending_pods.gap(),
        ];
        self.logs.gaps().chain(of_objects.into_iter().flatten())
    }

    /// Forgets what was read from the gap's source, as if every read of it had failed.
    pub fn lose(&mut self, gap: &Gap) {
        match gap.source {
            Source::Kubernetes => self.kubernetes.lose(gap),
            Source::Logs => self.logs.lose(gap),
            _ => self.aws.lose(gap),
        }
    }
}

/// Lets one list of fields serve both `gaps` and `lose`.
trait Read {
    fn gaps(&self) -> Vec<&Gap>;
    fn lose(&mut self, gap: &Gap);
}

impl<T> Read for Fact<T> {
    fn gaps(&self) -> Vec<&Gap> {
        self.gap().into_iter().collect()
    }

    fn lose(&mut self, gap: &Gap) {
        if !matches!(self, Fact::NotRead | Fact::Unreadable(Gap { skipped: true, .. })) {
            *self = Fact::Unreadable(gap.clone());
        }
    }
}

impl<T> Read for Facts<T> {
    fn gaps(&self) -> Vec<&Gap> {
        Facts::gaps(self).collect()
    }

    fn lose(&mut self, gap: &Gap) {
        self.0.values_mut().for_each(|fact| fact.lose(gap));
    }
}

/// Says which source each fact of a type comes from.
macro_rules! read_from {
    ($name:ident { $($source:ident: $($field:ident),+;)+ }) => {
        impl $name {
            pub(super) fn gaps(&self) -> impl Iterator<Item = &crate::Gap> {
                [$($(super::Read::gaps(&self.$field)),+),+].into_iter().flatten()
            }

            pub(super) fn lose(&mut self, gap: &crate::Gap) {
                $(if gap.source == karpenter_health_api::Source::$source {
                    $(super::Read::lose(&mut self.$field, gap);)+
                })+
            }
        }
    };
}
use read_from;
