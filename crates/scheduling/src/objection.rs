//! Why a pool refuses a pod.

use std::fmt;

use karpenter_health_cluster::{STORAGE, Subject, Taint, labels, show_amount, text::list};

#[derive(Clone, Debug, PartialEq)]
pub enum Objection {
    Taint(Taint),
    /// `offered` is None if no node of the pool has the label.
    Label {
        key: String,
        wanted: String,
        offered: Option<String>,
    },
    /// The pod's own selector and affinity leave this label no value. Karpenter may still launch a node, which stays empty.
    Contradiction {
        key: String,
    },
    Volume {
        claim: String,
        key: String,
        wanted: String,
    },
    HostPort(String),
    Spread {
        key: String,
        wanted: String,
    },
    /// The spread could be met but for the pod's volume. `is_narrowed` is that Karpenter then counts its domain alone.
    VolumeAgainstSpread {
        key: String,
        is_narrowed: bool,
    },
    Neighbours(Box<Neighbours>),
    /// Another pod's anti-affinity keeps it out of every domain that the pool has.
    Repelled {
        key: String,
        by: Subject,
    },
    /// For an anti-affinity Karpenter knows only the domains of pools whose every taint its owner tolerates.
    HiddenByTaints {
        key: String,
        from: Subject,
    },
    /// One of its terms would do, but Karpenter drops that term before it drops any preference.
    TermGivenUp,
    /// The pool keeps a fixed number of nodes.
    Static,
    /// No instance type has all the labels that the pool and the pod ask for.
    NoInstanceType,
    TooLarge(Shortfall),
    MinValues {
        key: String,
        wanted: usize,
        found: usize,
    },
    /// Any node that could hold the pod would take the pool past its limit of this resource.
    Limit {
        resource: String,
        limit: i64,
        used: i64,
    },
}

/// What the nearest instance type lacks. The amounts are in thousandths.
#[derive(Clone, Debug, PartialEq)]
pub struct Shortfall {
    pub instance_type: String,
    pub resource: String,
    pub requested: i64,
    pub allocatable: i64,
    pub for_daemons: i64,
}

/// The pods that a term of affinity or anti-affinity names.
#[derive(Clone, Debug, PartialEq)]
pub struct Neighbours {
    pub key: String,
    pub is_wanted: bool,
    pub selector: String,
    /// Those in which they run.
    pub domains: Vec<String>,
}

impl Objection {
    /// The smallest change that would end it, as a sentence.
    pub fn remedy(&self, pool: &str) -> String {
        match self {
            Self::Taint(taint) => {
                format!("Add a toleration of {taint} to the pod, if it is meant for NodePool {pool}.")
            }
            Self::Label { key, offered: None, .. } => {
                format!(
                    "Check the spelling of {key} in the pod's selector or affinity, or add that label to NodePool {pool}."
                )
            }
            Self::Label { key, wanted, offered: Some(offered) } => {
                format!("Have the pod accept {offered} for {key}, or let NodePool {pool} offer {wanted}.")
            }
            Self::Volume { key, wanted, .. } | Self::Spread { key, wanted } if key == labels::ZONE => {
                format!(
                    "Let NodePool {pool} launch in {wanted}: its class needs a subnet there, and its requirements must admit it."
                )
            }
            Self::Volume { key, wanted, .. } => format!("Let NodePool {pool} offer {wanted} for {key}."),
            Self::Spread { key, wanted } => {
                format!("Let NodePool {pool} offer {wanted} for {key}, or make the pod's spread ScheduleAnyway.")
            }
            Self::VolumeAgainstSpread { is_narrowed: true, .. } => {
                "Take minDomains out of the spread, or upgrade to Karpenter 1.9, which counts every domain.".into()
            }
            Self::VolumeAgainstSpread { .. } => {
                "Make the spread ScheduleAnyway, raise its maxSkew, or give the pod a new volume.".into()
            }
            Self::Neighbours(term) => term.remedy(pool),
            Self::Repelled { key, by } => {
                format!("Let NodePool {pool} offer another value of {key}, or narrow the anti-affinity of {by}.")
            }
            Self::HiddenByTaints { from, .. } => {
                format!("Let {from} tolerate every taint of NodePool {pool}, also one that is PreferNoSchedule.")
            }
            Self::TermGivenUp => "Put that term last, or drop the preference that cannot be met.".into(),
            Self::Static => {
                format!("Raise spec.replicas of NodePool {pool}, or let a pool without replicas take the pod.")
            }
            Self::Contradiction { key } => format!("Make the pod's nodeSelector and node affinity agree on {key}."),
            Self::HostPort(port) => format!("Give the pod another host port than {port}."),
            Self::NoInstanceType => {
                format!("Widen the requirements of the pod or of NodePool {pool} until they share an instance type.")
            }
            Self::TooLarge(Shortfall { resource, allocatable, for_daemons, .. }) => {
                match allocatable.saturating_sub(*for_daemons) {
                    ..=0 => format!("Let NodePool {pool} admit instance types that have {resource}."),
                    free if resource == STORAGE => {
                        format!(
                            "Request at most {} {resource}, or enlarge the volume in the class of NodePool {pool}.",
                            show_amount(resource, free)
                        )
                    }
                    free => format!(
                        "Request at most {} {resource}, or let NodePool {pool} admit larger types.",
                        show_amount(resource, free)
                    ),
                }
            }
            Self::MinValues { key, found, .. } => {
                format!("Lower the minValues of {key} in NodePool {pool} to {found}, or admit more types.")
            }
            Self::Limit { resource, .. } => format!("Raise the limit of {resource} in NodePool {pool}."),
        }
    }
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Taint(taint) => write!(f, "the pod does not tolerate {taint}"),
            Self::Label { key, wanted, offered: Some(offered) } => {
                write!(f, "the pod needs {wanted} for {key}, and the pool has {offered}")
            }
            Self::Label { key, wanted, offered: None } => {
                write!(f, "the pod needs {wanted} for {key}, a label that the pool lacks")
            }
            Self::Volume { claim, key, wanted } => write!(f, "the volume of {claim} needs {wanted} for {key}"),
            Self::Contradiction { key } => write!(f, "the pod's own requirements contradict each other on {key}"),
            Self::HostPort(port) => write!(f, "a DaemonSet holds host port {port} on every node"),
            Self::Spread { key, wanted } => write!(f, "the pod's spread needs {wanted} for {key}"),
            Self::VolumeAgainstSpread { key, is_narrowed: true } => {
                write!(f, "the pod's volume narrows its spread over {key} to fewer domains than its minDomains")
            }
            Self::VolumeAgainstSpread { key, .. } => {
                write!(f, "the pod's volume lies where its spread over {key} is full")
            }
            Self::Neighbours(term) => term.fmt(f),
            Self::Repelled { key, by } => {
                write!(f, "the anti-affinity of {by} keeps the pod out of every {key} that the pool has")
            }
            Self::HiddenByTaints { key, from } => write!(
                f,
                "Karpenter finds no {key} for the anti-affinity of {from}, which does not tolerate every taint of the pool"
            ),
            Self::TermGivenUp => f.write_str(
                "a term of the pod's node affinity fits, but Karpenter drops it before a preference that cannot be met",
            ),
            Self::Static => f.write_str("the pool is static, and launches nothing for a pod"),
            Self::NoInstanceType => f.write_str("no instance type meets the requirements"),
            Self::TooLarge(Shortfall { instance_type, resource, requested, allocatable, for_daemons }) => {
                let [requested, allocatable, for_daemons] =
                    [requested, allocatable, for_daemons].map(|amount| show_amount(resource, *amount));
                write!(
                    f,
                    "the pod needs {requested} {resource}; the nearest type, {instance_type}, has {allocatable} after \
                     reserves, and DaemonSets take {for_daemons}"
                )
            }
            Self::MinValues { key, wanted, found } => {
                write!(f, "the pool demands {wanted} values of {key}, and the types that fit have {found}")
            }
            Self::Limit { resource, limit, used } => write!(
                f,
                "the pool has {} of its limit of {} {resource}, which leaves no room for a node that fits",
                show_amount(resource, *used),
                show_amount(resource, *limit)
            ),
        }
    }
}

impl Neighbours {
    fn remedy(&self, pool: &str) -> String {
        let first = match (self.is_wanted, self.domains.first()) {
            (true, None) => "Start those pods, or correct the term's selector and namespaces".into(),
            (true, Some(_)) if self.key == labels::HOSTNAME => "Make room on a node that has such a pod".into(),
            (true, Some(domain)) => format!("Let NodePool {pool} offer {domain} for {}", self.key),
            (false, _) => format!("Let NodePool {pool} offer another value of {}, or run fewer such pods", self.key),
        };
        format!("{first}. Or make the term a preference.")
    }
}

impl fmt::Display for Neighbours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { key, selector, .. }, domains) = (self, list(&self.domains, 5));
        match (self.is_wanted, self.domains.is_empty()) {
            (true, true) => write!(f, "the pod's affinity needs it beside pods with {selector}, and none runs"),
            (true, false) => write!(
                f,
                "the pod's affinity needs it beside pods with {selector}, which run only in {domains} of {key}"
            ),
            (false, true) => {
                write!(f, "the pod's anti-affinity needs a value of {key} that some pool lists, and there is none")
            }
            (false, false) => write!(
                f,
                "the pod's anti-affinity keeps it away from pods with {selector}, which hold {domains} of {key}"
            ),
        }
    }
}
