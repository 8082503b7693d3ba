//! What is kept of a log.

use jiff::Timestamp;

use crate::{
    Subject, data,
    time::{minutes, within},
};

data! {
    /// One error and its repeats.
    pub struct LogEntry {
        /// The first occurrence, redacted.
        pub text: String,
        pub count: u64,
        pub first_seen: Timestamp,
        pub last_seen: Timestamp,
        /// Its last occurrence's position among the log's errors.
        pub order: u64,
        /// When it was last logged about each pool or class. A snapshot of 0.1 does not say.
        pub last_seen_about: Vec<(Subject, Timestamp)>,
        /// A line of it was too long, and its end was not read.
        pub is_cut: bool,
        /// The first and the last time that pasted lines state. No rule minds their age.
        #[serde(skip)]
        pub stated_times: Option<(Timestamp, Timestamp)>,
    }

    /// A node that was launched, and disrupted soon after.
    pub struct Replacement {
        pub claim: String,
        pub launched: Timestamp,
        pub disrupted: Timestamp,
        /// In lower case.
        pub reason: String,
        /// This and the next come only from the operator's record.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub drift: Option<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub workloads: Vec<String>,
    }
}

impl LogEntry {
    /// A burst is not a recurrence.
    pub fn is_recurring(&self) -> bool {
        self.count > 1 && !within(self.first_seen, self.last_seen, minutes(1))
    }
}
