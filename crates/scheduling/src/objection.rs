//! Why a pool refuses a pod.

use std::fmt;

use crate::{Taint, resources::show};

#[derive(Clone, Debug, PartialEq)]
pub enum Objection {
    Taint(Taint),
    /// `offered` is None if no node of the pool has the label.
    Label {
        key: String,
        wanted: String,
        offered: Option<String>,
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
            Self::HostPort(port) => write!(f, "a DaemonSet holds host port {port} on every node"),
            Self::Spread { key, wanted } => write!(f, "the pod's spread needs {wanted} for {key}"),
            Self::NoInstanceType => f.write_str("no instance type meets the requirements"),
            Self::TooLarge(Shortfall { instance_type, resource, requested, allocatable, for_daemons }) => {
                let [requested, allocatable, for_daemons] =
                    [requested, allocatable, for_daemons].map(|amount| show(resource, *amount));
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
                show(resource, *used),
                show(resource, *limit)
            ),
        }
    }
}
