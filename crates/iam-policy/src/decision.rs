//! What an evaluation answers, and how it reads in a message.

use std::fmt;

/// The most values of one list that a message spells out.
const MAX_LISTED: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    Allowed(StatementRef),
    /// By an explicit Deny.
    Denied(StatementRef),
    /// No Allow can apply. `None` if none even names the action.
    NotAllowed(Option<NearMiss>),
    /// The answer depends on whether `statement` applies. `key` is the condition key or variable that is in doubt,
    /// or else the element: `Resource`, `Principal` or `NotPrincipal`.
    CannotTell {
        statement: StatementRef,
        key: String,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StatementRef {
    pub policy: String,
    /// Counts from 0. Messages count from 1.
    pub index: usize,
    pub sid: Option<String>,
}

/// The Allow that names the action and comes closest to applying.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NearMiss {
    pub statement: StatementRef,
    /// All that certainly fails, and never empty.
    pub mismatches: Vec<Mismatch>,
}

/// `allowed` has its variables filled in where they are known. For `NotResource` and `NotPrincipal` it is one
/// entry that starts `anything but`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mismatch {
    Resource {
        allowed: Vec<String>,
        actual: String,
    },
    Principal {
        allowed: Vec<String>,
        actual: String,
    },
    /// `actual` is `None` for an absent key, and empty for a key whose value is not known.
    Condition {
        operator: String,
        key: String,
        allowed: Vec<String>,
        actual: Option<Vec<String>>,
    },
}

impl fmt::Display for StatementRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.sid {
            Some(sid) => write!(f, "statement {sid} of policy {}", self.policy),
            None => write!(f, "statement {} of policy {}", self.index + 1, self.policy),
        }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Mismatch::Resource { allowed, actual } => {
                write!(f, "the resource must be {}, but is {actual}", list(allowed, " or "))
            }
            Mismatch::Principal { allowed, actual } => {
                write!(f, "the principal must be {}, but is {actual}", list(allowed, " or "))
            }
            Mismatch::Condition { operator, key, allowed, actual } => {
                match (operator.as_str(), actual) {
                    ("Null", None) => write!(f, "{key} must be present, but ")?,
                    ("Null", Some(_)) => write!(f, "{key} must be absent, but ")?,
                    _ => write!(f, "{key} must satisfy {operator} {}, but ", list(&quoted(allowed), ", "))?,
                }
                match actual.as_deref() {
                    None => f.write_str("the request has no such key"),
                    Some([]) => f.write_str("the request has that key"),
                    Some(values) => write!(f, "is {}", list(&quoted(values), ", ")),
                }
            }
        }
    }
}

impl fmt::Display for NearMiss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let clauses: Vec<String> = self.mismatches.iter().map(Mismatch::to_string).collect();
        write!(f, "in {}, {}", self.statement, list(&clauses, "; "))
    }
}

/// Quotes show the stray space or empty string that is often the whole fault.
fn quoted(values: &[String]) -> Vec<String> {
    values.iter().map(|value| format!("{value:?}")).collect()
}

pub(crate) fn list(values: &[String], separator: &str) -> String {
    match values.len() {
        0 => "(an empty list)".to_owned(),
        1..=MAX_LISTED => values.join(separator),
        count => format!("{}{separator}{} more", values[..MAX_LISTED].join(separator), count - MAX_LISTED),
    }
}
