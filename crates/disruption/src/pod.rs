//! A pod on a node, and what keeps it there.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Behaviour, Blocker, after, duration};

/// A pod that has not finished.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Tenant {
    /// `namespace/name`.
    pub name: String,
    /// The value of the annotation `karpenter.sh/do-not-disrupt`.
    pub do_not_disrupt: Option<String>,
    pub do_not_evict: bool,
    pub started: Option<Timestamp>,
    /// When its grace period ends, if it is being deleted.
    pub deleted: Option<Timestamp>,
    pub grace_seconds: i64,
    pub is_unready: bool,
    pub is_pending: bool,
    /// It is a mirror pod, or tolerates the taint `karpenter.sh/disrupted`, so Karpenter never evicts it.
    pub stays_through_a_drain: bool,
    /// The PodDisruptionBudgets that select it, by `namespace/name`.
    pub pdbs: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Pdb {
    /// `namespace/name`.
    pub name: String,
    pub disruptions_allowed: u32,
    pub healthy: u32,
    pub desired_healthy: u32,
    /// Its `unhealthyPodEvictionPolicy` is `AlwaysAllow`.
    pub lets_unready_pods_go: bool,
}

impl Tenant {
    /// Karpenter gives up on a pod a minute after its grace period.
    pub(crate) fn is_awaited_by_a_drain(&self, now: Timestamp) -> bool {
        !self.stays_through_a_drain && self.deleted.is_none_or(|end| now <= after(end, SignedDuration::from_mins(1)))
    }

    pub(crate) fn blockers(&self, pdbs: &[Pdb], behaviour: &Behaviour, now: Timestamp) -> Vec<Blocker> {
        if self.deleted.is_some() {
            return Vec::new();
        }
        let pod = || self.name.clone();
        let pin = match self.do_not_disrupt.as_deref() {
            Some("true") => Some(Blocker::PinnedPod { pod: pod(), until: None }),
            value => value.and_then(duration).filter(|_| behaviour.pins_for_a_duration).and_then(|lasts| {
                let until = self.started.map(|start| after(start, lasts));
                (lasts.is_positive() && until.is_none_or(|end| now < end))
                    .then(|| Blocker::PinnedPod { pod: pod(), until })
            }),
        };
        let selecting = Vec::from_iter(pdbs.iter().filter(|pdb| self.pdbs.contains(&pdb.name)));
        let budget = match selecting[..] {
            _ if self.stays_through_a_drain => None,
            [] => None,
            [pdb] if pdb.disruptions_allowed > 0 || (self.is_unready && pdb.lets_unready_pods_go) => None,
            [pdb] => Some(Blocker::Pdb { pdb: pdb.clone(), pod: pod() }),
            _ => Some(Blocker::SeveralPdbs { pod: pod(), pdbs: self.pdbs.clone() }),
        };
        let older_pin = self.do_not_evict && behaviour.honours_older_annotations;
        pin.into_iter().chain(older_pin.then(|| Blocker::UnevictablePod { pod: pod() })).chain(budget).collect()
    }

    /// In a drain the eviction API decides, which lets a pod go that takes nothing from its budget.
    pub(crate) fn is_evicted_despite(&self, blocker: &Blocker) -> bool {
        match blocker {
            Blocker::Pdb { pdb, .. } => {
                self.is_pending || (self.is_unready && pdb.desired_healthy > 0 && pdb.healthy >= pdb.desired_healthy)
            }
            Blocker::SeveralPdbs { .. } => self.is_pending,
            _ => false,
        }
    }
}
