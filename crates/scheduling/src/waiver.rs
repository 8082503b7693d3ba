//! Rules that a simulation does without, to learn what would follow if somebody dropped them.

use karpenter_health_cluster::{Member, Subject, TopologyTerm};

/// The smaller changes come first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Waiver<'a> {
    /// Every preference of this workload.
    Preferences(Subject),
    /// This and the next two name a pool.
    Limits(&'a str),
    MinValues(&'a str),
    /// With the label that it requires.
    Requirement(&'a str, &'a str),
    /// A workload's required spread, affinity or anti-affinity.
    Term(Subject, &'a TopologyTerm),
    /// What a workload's selector and node affinity require of this label.
    Selector(Subject, &'a str),
}

impl<'a> Waiver<'a> {
    pub(crate) fn pool(&self) -> Option<&'a str> {
        match self {
            Self::Limits(pool) | Self::MinValues(pool) | Self::Requirement(pool, _) => Some(pool),
            _ => None,
        }
    }

    pub fn workload(&self) -> Option<&Subject> {
        match self {
            Self::Preferences(workload) | Self::Term(workload, _) | Self::Selector(workload, _) => Some(workload),
            _ => None,
        }
    }

    pub fn is_for(&self, member: Member) -> bool {
        self.workload().is_some_and(|workload| match workload {
            Subject::Pod(name) => *name == member.pod.name,
            other => *other == member.group.workload,
        })
    }

    pub(crate) fn drops(&self, member: Member, term: &TopologyTerm) -> bool {
        matches!(self, Self::Term(_, dropped) if *dropped == term) && self.is_for(member)
    }
}
