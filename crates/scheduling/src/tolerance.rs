//! Which taints a pod passes at one stage of its relaxation.

use karpenter_health_cluster::{Taint, Toleration};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Tolerance<'a> {
    pub tolerations: &'a [Toleration],
    /// Unlike kube-scheduler, Karpenter minds a taint that only prefers until the pod has nothing else to give up.
    pub has_given_in: bool,
}

pub(crate) fn only_prefers(taint: &Taint) -> bool {
    taint.effect == "PreferNoSchedule"
}

impl<'a> Tolerance<'a> {
    pub fn as_written(tolerations: &'a [Toleration]) -> Self {
        Self { tolerations, has_given_in: false }
    }

    pub fn passes(self, taint: &Taint) -> bool {
        (self.has_given_in && only_prefers(taint)) || self.tolerations.iter().any(|it| it.covers(taint))
    }
}
