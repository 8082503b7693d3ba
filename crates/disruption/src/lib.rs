//! A model of how Karpenter disrupts and terminates nodes, without I/O. For a node, [`Judge::assess`] says what
//! Karpenter wants of it and gives every blocker, where Karpenter's own Events name only the first.
//!
//! Prices are hidden in Karpenter's memory, so it cannot say whether a node that nothing holds is worth consolidating.

mod blocker;
mod budget;
mod judge;
mod node;
mod pod;

pub use blocker::Blocker;
pub use budget::{Budget, Headcount, Policy, Reason};
pub use judge::{Assessment, Behaviour, Judge, Stage, Want};
pub use node::{Attachment, ManagedNode, NodeState};
pub use pod::{Pdb, Tenant};

/// A duration as Go writes it. None for `Never`, and for what does not parse.
fn duration(text: &str) -> Option<jiff::SignedDuration> {
    text.parse().ok()
}

fn after(time: jiff::Timestamp, span: jiff::SignedDuration) -> jiff::Timestamp {
    time.saturating_add(span).unwrap_or(time)
}
