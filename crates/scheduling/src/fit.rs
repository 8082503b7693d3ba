//! A pool's answer to a pod.

use crate::Objection;

#[derive(Clone, Debug, PartialEq)]
pub enum Fit {
    Fits,
    Refused(Vec<Objection>),
    /// Nothing speaks against it, and this is not known.
    CannotTell(String),
}

/// How far a pool is from taking a pod. It serves only to compare.
pub type Distance = (usize, usize, usize);

pub(crate) const LEARNT_MEMORY: &str = "how much memory Karpenter has seen on real nodes";

impl Fit {
    pub fn turns_on_learnt_memory(&self) -> bool {
        matches!(self, Self::CannotTell(what) if what == LEARNT_MEMORY)
    }

    /// Smaller is nearer. A pool that the pod's labels and tolerations admit is nearer than any that they do not.
    pub fn distance(&self) -> Distance {
        let Self::Refused(objections) = self else { return (0, 0, usize::from(*self != Self::Fits)) };
        let count = |counts: fn(&Objection) -> bool| objections.iter().filter(|objection| counts(objection)).count();
        let mismatches = count(|objection| matches!(objection, Objection::Taint(_) | Objection::Label { .. }));
        // Of two pools with one objection each, the one that grows by itself is the nearer.
        let weight = objections.len() + count(|objection| *objection == Objection::Static) + 1;
        (mismatches, count(|objection| !matches!(objection, Objection::Limit { .. })), weight)
    }
}

/// What was found against one way of placing a pod.
#[derive(Default)]
pub(crate) struct Tally {
    pub objections: Vec<Objection>,
    pub doubt: Option<String>,
    /// Karpenter could as well have tied the node to another domain.
    pub is_by_chance: bool,
}

impl Tally {
    pub fn doubt(&mut self, what: impl ToString) {
        self.doubt.get_or_insert_with(|| what.to_string());
    }

    pub fn doubt_if(&mut self, is_in_doubt: bool, what: &str) {
        if is_in_doubt {
            self.doubt(what);
        }
    }

    /// In a batch, a node has only the memory that Karpenter assumes.
    pub fn accepts(&self) -> bool {
        self.objections.is_empty() && self.doubt.as_deref() != Some(LEARNT_MEMORY)
    }

    pub fn distance(&self) -> (usize, usize, bool) {
        let beside_limits = self.objections.iter().filter(|objection| !matches!(objection, Objection::Limit { .. }));
        (beside_limits.count(), self.objections.len(), self.doubt.is_some())
    }
}

impl From<Tally> for Fit {
    fn from(Tally { mut objections, doubt, .. }: Tally) -> Self {
        // Ten answers are kept for each of thousands of pods.
        objections.shrink_to_fit();
        if objections.is_empty() { doubt.map_or(Self::Fits, Self::CannotTell) } else { Self::Refused(objections) }
    }
}
