//! Answers for one pod or one node, from the same models as the rules.

mod answer;
mod node;
mod obstacles;
mod past;
mod pod;
mod team;
#[cfg(test)]
mod tests;

pub use node::why_node;
pub use pod::{allocatable, placement, why_pod};

pub use answer::*;
