//! Releases with a known defect.

use karpenter_health_api::Version;

pub struct Defect {
    first: Version,
    pub fixed_in: Version,
    /// Completes "This release ...".
    pub does: &'static str,
    pub upstream: &'static str,
    pub signature: Signature,
}

/// How the defect shows that it stops launches.
#[derive(PartialEq)]
pub enum Signature {
    /// It never does.
    None,
    PanicIn(&'static str),
    SpreadPodsWait,
}

const DEFECTS: &[Defect] = &[
    Defect {
        first: Version::new(1, 0, 0),
        fixed_in: Version::new(1, 0, 4),
        does: "can give a node the maxPods of another instance type",
        upstream: "aws/karpenter-provider-aws#7020",
        signature: Signature::None,
    },
    Defect {
        first: Version::new(1, 7, 0),
        fixed_in: Version::new(1, 7, 1),
        does: "panics on a pod whose spread or affinity has no label selector",
        upstream: "kubernetes-sigs/karpenter#2506",
        signature: Signature::PanicIn("hashSelector"),
    },
    Defect {
        first: Version::new(1, 8, 4),
        fixed_in: Version::new(1, 8, 5),
        does: "cannot schedule pods with some topology spread constraints",
        upstream: "kubernetes-sigs/karpenter#2785",
        signature: Signature::SpreadPodsWait,
    },
    Defect {
        first: Version::new(1, 11, 0),
        fixed_in: Version::new(1, 11, 1),
        does: "uses far more CPU than the releases around it",
        upstream: "kubernetes-sigs/karpenter#2958",
        signature: Signature::None,
    },
];

pub fn of(karpenter: Version) -> Option<&'static Defect> {
    DEFECTS.iter().find(|defect| (defect.first..defect.fixed_in).contains(&karpenter))
}

pub fn panicking_in(function: &str) -> Option<&'static Defect> {
    DEFECTS.iter().find(|defect| matches!(defect.signature, Signature::PanicIn(known) if known == function))
}
