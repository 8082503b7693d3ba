//! Answers for one pod or one node, from the same models as the rules.

mod answer;
mod consolidation;
#[cfg(test)]
mod consolidation_tests;
mod launch;
mod node;
mod obstacles;
mod past;
mod pod;
mod team;
#[cfg(test)]
mod tests;
mod windows;

pub use consolidation::{Change, Consolidation, Decision, Placement, Replacement, Together};
pub use launch::{Launch, Requested};
pub use node::why_node;
pub use pod::{allocatable, placement, why_pod};
pub use windows::Window;

pub(crate) use answer::shown;
pub use answer::*;
