//! One thing that holds a node.

use std::fmt;

use jiff::Timestamp;
use karpenter_health_cluster::{Attachment, Budget, Headcount, Pdb};

#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    /// The Node has the annotation `karpenter.sh/do-not-disrupt`.
    PinnedNode,
    /// The Node has `karpenter.sh/do-not-consolidate`, which releases before 1.0 honour.
    UnconsolidatedNode,
    /// The pod has `karpenter.sh/do-not-evict`, which they honour too.
    UnevictablePod {
        pod: String,
    },
    PinnedPod {
        pod: String,
        until: Option<Timestamp>,
    },
    Pdb {
        pdb: Pdb,
        pod: String,
    },
    /// The eviction API refuses a pod that more than one selects, whatever they allow.
    SeveralPdbs {
        pod: String,
        pdbs: Vec<String>,
    },
    /// Holds Karpenter's words.
    NoReplacement(String),
    /// A static pool replaces a node by first adding one, which its limit of nodes forbids.
    NoSpareNode,
    /// Karpenter expects a pending pod to land on it.
    Nominated,
    /// Karpenter says that the pool is not found, although it exists.
    TypesUnlisted,
    NoNode,
    PoolGone,
    InvalidBudget {
        budget: Budget,
        why: String,
    },
    Starting,
    Budget {
        budget: Budget,
        allowed: u32,
        headcount: Headcount,
    },
    ConsolidationTimer {
        until: Timestamp,
    },
    /// A pod that is to be evicted, or is in its grace period.
    Draining {
        pod: String,
    },
    Attachment(Attachment),
    /// EC2 has not accepted the termination, or has not finished it.
    Instance {
        is_accepted: bool,
    },
    Finalizer(String),
}

impl Blocker {
    /// The `namespace/name` of the pod that it is about.
    pub fn pod(&self) -> Option<&str> {
        match self {
            Self::UnevictablePod { pod }
            | Self::PinnedPod { pod, .. }
            | Self::Pdb { pod, .. }
            | Self::SeveralPdbs { pod, .. }
            | Self::Draining { pod } => Some(pod),
            _ => None,
        }
    }

    /// Whether time alone can end it.
    pub fn passes(&self) -> bool {
        matches!(
            self,
            Self::Starting
                | Self::Nominated
                | Self::Budget { .. }
                | Self::ConsolidationTimer { .. }
                | Self::Draining { .. }
                | Self::Instance { .. }
        )
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ANNOTATION: &str = "the annotation karpenter.sh/do-not-disrupt";
        match self {
            Self::PinnedNode => write!(f, "the Node has {ANNOTATION}"),
            Self::PinnedPod { pod, until: None } => write!(f, "pod {pod} has {ANNOTATION}"),
            Self::PinnedPod { pod, until: Some(end) } => {
                write!(f, "pod {pod} has {ANNOTATION}, which holds until {end:.0}")
            }
            Self::Pdb { pdb: Pdb { name, healthy, desired_healthy, .. }, pod } => write!(
                f,
                "the PodDisruptionBudget {name} allows no eviction of pod {pod}: it wants {desired_healthy} healthy and has {healthy}"
            ),
            Self::SeveralPdbs { pod, pdbs } => {
                write!(f, "pod {pod} cannot be evicted, as several PodDisruptionBudgets select it: {}", pdbs.join(", "))
            }
            Self::NoReplacement(words) => write!(f, "Karpenter finds no place for its pods, and says: {words}"),
            Self::UnconsolidatedNode => f.write_str("the Node has the annotation karpenter.sh/do-not-consolidate"),
            Self::UnevictablePod { pod } => write!(f, "pod {pod} has the annotation karpenter.sh/do-not-evict"),
            Self::NoSpareNode => f.write_str("its static pool's limit of nodes leaves no room for a replacement"),
            Self::Nominated => f.write_str("it is nominated for a pending pod"),
            Self::TypesUnlisted => f.write_str("Karpenter cannot list its pool's instance types"),
            Self::NoNode => f.write_str("the claim has lost its Node"),
            Self::PoolGone => f.write_str("its NodePool does not exist"),
            Self::InvalidBudget { budget, why } => write!(f, "the budget ({budget}) freezes its pool, as {why}"),
            Self::Starting => f.write_str("it has not initialized yet"),
            Self::Budget { budget, allowed: 0, .. } => write!(f, "the pool's budget ({budget}) allows no disruption"),
            Self::Budget { budget, allowed, headcount } => write!(
                f,
                "the pool's budget ({budget}) allows {allowed} of its {} nodes, and {} are NotReady or being deleted, such as {}",
                headcount.nodes,
                headcount.disrupted,
                headcount.examples.join(", ")
            ),
            Self::ConsolidationTimer { until } => {
                write!(f, "consolidateAfter runs until {until:.0}, and starts again whenever a pod comes or goes")
            }
            Self::Draining { pod } => write!(f, "pod {pod} has not left yet"),
            Self::Attachment(Attachment { name, volume, .. }) => {
                write!(f, "the VolumeAttachment {name} still attaches {volume}")
            }
            Self::Instance { is_accepted: false } => f.write_str("EC2 has not accepted the instance's termination"),
            Self::Instance { is_accepted: true } => f.write_str("the instance is shutting down"),
            Self::Finalizer(name) => write!(f, "the finalizer {name} remains"),
        }
    }
}
