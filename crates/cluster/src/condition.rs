//! A condition of a Kubernetes object.

use jiff::Timestamp;

use crate::data;

data! {
    pub struct Condition {
        pub r#type: String,
        pub status: String,
        pub reason: String,
        pub message: String,
        pub last_transition_time: Timestamp,
    }
}

impl Condition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

impl std::fmt::Display for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let colon = if self.message.is_empty() { "" } else { ": " };
        write!(f, "{}={} ({}{colon}{})", self.r#type, self.status, self.reason, self.message)
    }
}

/// Whether this condition is there and is not True.
pub fn is_failing(conditions: &[Condition], name: &str) -> bool {
    condition(conditions, name).is_some_and(|condition| !condition.is_true())
}

pub fn condition<'a>(conditions: &'a [Condition], name: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.r#type == name)
}
