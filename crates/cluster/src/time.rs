//! How long evidence counts. All of it is measured from the snapshot's own time.

use jiff::{SignedDuration, Timestamp};

/// Log lines and Events count for this long.
pub const EVIDENCE_WINDOW: SignedDuration = minutes(15);
/// Symptoms of something younger than this are part of starting up.
pub const GRACE: SignedDuration = minutes(5);

pub const fn minutes(count: i64) -> SignedDuration {
    SignedDuration::from_mins(count)
}

pub fn within(earlier: Timestamp, later: Timestamp, span: SignedDuration) -> bool {
    later.duration_since(earlier) < span
}
