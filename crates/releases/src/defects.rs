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
pub enum Signature {
    /// It never does.
    None,
    PanicIn(&'static str),
    SpreadPodsWait,
    /// EC2 refuses a class's dry run with one of these codes.
    DryRunRefused(&'static [&'static str]),
    /// A policy refuses a class's dry run, as it might a real launch too.
    DryRunDenied,
    RefusesSetting(&'static str),
    /// A claim's finalizer cannot be removed, for this reason.
    RemovalFails(&'static str),
}

/// The function that panics, in every release with zonal shift, when `eks:DescribeCluster` fails.
pub const PANICS_WITHOUT_THE_CLUSTER: &str = "ValidateZonalShiftEnablement";

const fn dry_run_on_made_up_input(first: Version, fixed_in: Version) -> Defect {
    Defect {
        first,
        fixed_in,
        does: "validates a class with made-up input, which a policy may refuse although it allows real launches",
        upstream: "aws/karpenter-provider-aws#8408",
        signature: Signature::DryRunDenied,
    }
}

const DEFECTS: &[Defect] = &[
    Defect {
        first: Version::new(1, 0, 0),
        fixed_in: Version::new(1, 0, 1),
        does: "cannot remove the finalizer of some NodeClaims, and then launches nothing",
        upstream: "kubernetes-sigs/karpenter#1767",
        signature: Signature::RemovalFails("spec is immutable"),
    },
    Defect {
        first: Version::new(1, 3, 0),
        fixed_in: Version::new(1, 3, 1),
        does: "validates a class without its subnets, which fails in an account that has no default VPC",
        upstream: "aws/karpenter-provider-aws#7844",
        signature: Signature::DryRunRefused(&["VPCIdNotSpecified", "MissingInput"]),
    },
    dry_run_on_made_up_input(Version::new(1, 3, 0), Version::new(1, 3, 5)),
    dry_run_on_made_up_input(Version::new(1, 4, 0), Version::new(1, 4, 1)),
    dry_run_on_made_up_input(Version::new(1, 5, 0), Version::new(1, 5, 5)),
    dry_run_on_made_up_input(Version::new(1, 6, 0), Version::new(1, 6, 4)),
    Defect {
        first: Version::new(1, 7, 0),
        fixed_in: Version::new(1, 7, 1),
        does: "does not start unless the Helm value controller.resources.requests.cpu is set",
        upstream: "kubernetes-sigs/karpenter#2509",
        signature: Signature::RefusesSetting("CPU_REQUESTS"),
    },
    Defect {
        first: Version::new(1, 10, 0),
        fixed_in: Version::new(1, 10, 1),
        does: "panics on some capacity reservations",
        upstream: "aws/karpenter-provider-aws#9080",
        signature: Signature::PanicIn("CapacityReservationFromEC2"),
    },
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

impl Signature {
    /// Whether any workload can meet the defect. The others need an unusual set-up, and count only once they show.
    pub fn threatens_every_install(&self) -> bool {
        matches!(self, Self::None | Self::SpreadPodsWait | Self::PanicIn("hashSelector"))
    }
}

pub fn of(karpenter: Version) -> impl Iterator<Item = &'static Defect> {
    DEFECTS.iter().filter(move |defect| (defect.first..defect.fixed_in).contains(&karpenter))
}

pub fn panicking_in(function: &str) -> Option<&'static Defect> {
    DEFECTS.iter().find(|defect| matches!(defect.signature, Signature::PanicIn(known) if known == function))
}
