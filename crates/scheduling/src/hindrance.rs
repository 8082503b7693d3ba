//! Why a node that exists does not take a pod.

use std::fmt;

use karpenter_health_cluster::{Member, Node, Relation, TopologyTerm, labels, show_amount};

/// In the order in which they are tested.
#[derive(Clone, Debug)]
pub enum Hindrance<'a> {
    NoOtherNode,
    Taints,
    Labels,
    /// The pod only prefers other labels.
    PreferredLabels,
    Room {
        resource: &'a str,
        asked: i64,
        free: i64,
    },
    HostPort,
    VolumeElsewhere,
    VolumeLimit,
    /// `repeller` is the other pod whose term it is.
    Term {
        term: &'a TopologyTerm,
        repeller: Option<Member<'a>>,
    },
    /// It would take the pod, and the simulation may not use it.
    NoTarget(&'a Node),
}

impl Hindrance<'_> {
    /// How near the node came to taking the pod.
    pub fn nearness(&self) -> (u8, i64) {
        match self {
            Self::NoOtherNode => (0, 0),
            Self::Taints => (1, 0),
            Self::Labels => (2, 0),
            Self::Room { asked, free, .. } => (3, (*free as f64 / *asked as f64 * 1e6) as i64),
            Self::PreferredLabels => (4, 0),
            Self::HostPort => (5, 0),
            Self::VolumeElsewhere => (6, 0),
            Self::VolumeLimit => (7, 0),
            Self::Term { .. } => (8, 0),
            Self::NoTarget(_) => (9, 0),
        }
    }
}

/// A predicate, whose subject is the pod's workload.
impl fmt::Display for Hindrance<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoOtherNode => f.write_str("has no other node to go to"),
            Self::Taints => f.write_str("does not tolerate the taints of any other node"),
            Self::Labels => f.write_str("selects labels that no other node has, of those whose taints it tolerates"),
            Self::PreferredLabels => {
                f.write_str("prefers labels that no other node with room has (a preferred node affinity)")
            }
            Self::Room { resource, asked, free } => write!(
                f,
                "requests {} {resource}, where the nearest other node has {} left for it",
                show_amount(resource, *asked),
                show_amount(resource, (*free).max(0))
            ),
            Self::HostPort => f.write_str("needs a host port that is taken on every other node with room"),
            Self::VolumeElsewhere => f.write_str("has a volume that no other node with room can reach"),
            Self::VolumeLimit => f.write_str("has more volumes than any other node with room can still attach"),
            Self::Term { repeller: Some(other), .. } => {
                write!(f, "is kept from every other node with room by the anti-affinity of {}", other.subject())
            }
            Self::Term { term, .. } => f.write_str(&wish(term)),
            Self::NoTarget(node) => {
                write!(f, "would fit on {}, which takes no pod until its own consolidateAfter has passed", node.name)
            }
        }
    }
}

fn wish(term: &TopologyTerm) -> String {
    let domain = match term.key.as_str() {
        labels::HOSTNAME => "host",
        labels::ZONE => "zone",
        other => other,
    };
    let named = term.selector.as_ref().map(ToString::to_string).unwrap_or_default();
    let (verb, kind) = if term.preference.is_some() { ("prefers", "preferred") } else { ("requires", "required") };
    match term.relation {
        Relation::Apart => format!("{verb} a {domain} without another pod of {named} (a {kind} anti-affinity)"),
        Relation::Beside => format!("{verb} a {domain} that has a pod of {named} (a {kind} affinity)"),
        Relation::Spread(spread) => {
            let policy = if term.preference.is_some() { "ScheduleAnyway" } else { "DoNotSchedule" };
            format!("{verb} an even spread by {domain} (maxSkew {}, {policy})", spread.max_skew)
        }
    }
}
