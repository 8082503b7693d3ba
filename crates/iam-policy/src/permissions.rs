//! A role's identity policies, narrowed by its boundary and its session policy.

use std::{fmt, slice};

use crate::{Decision, Policy, Request, evaluate};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Layer {
    Identity,
    Boundary,
    Session,
}

/// Uses the words of AWS's own denial messages.
impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Layer::Identity => "identity-based policy",
            Layer::Boundary => "permissions boundary",
            Layer::Session => "session policy",
        })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Permissions {
    pub identity: Vec<Policy>,
    pub boundary: Option<Policy>,
    pub session: Option<Policy>,
}

impl Permissions {
    /// The deciding layer and its decision: an explicit Deny first, then a layer that certainly does not allow, then
    /// one that cannot be told. Among equals the earliest layer is named.
    pub fn evaluate(&self, request: &Request) -> (Layer, Decision) {
        let mut deciding = (Layer::Identity, evaluate(&self.identity, request));
        for (layer, policy) in [(Layer::Boundary, &self.boundary), (Layer::Session, &self.session)] {
            let Some(policy) = policy else { continue };
            let decision = evaluate(slice::from_ref(policy), request);
            if precedence(&decision) > precedence(&deciding.1) {
                deciding = (layer, decision);
            }
        }
        deciding
    }
}

fn precedence(decision: &Decision) -> u8 {
    match decision {
        Decision::Allowed(_) => 0,
        Decision::CannotTell { .. } => 1,
        Decision::NotAllowed(_) => 2,
        Decision::Denied(_) => 3,
    }
}
