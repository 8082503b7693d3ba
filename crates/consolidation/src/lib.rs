//! A model of Karpenter's consolidation, without I/O. A node goes if its pods fit on the other nodes, with at most one
//! new node that is strictly cheaper. There is no threshold of utilization.
//!
//! The [`Consolidator`] decides for one node or several, finds the least [`Lever`] that changes a decision, and can play
//! Karpenter's moves to their end. What holds a node apart from that is for `karpenter_disruption` to say.

mod balanced;
mod decide;
mod decision;
mod forecast;
mod lever;
mod market;
mod price_test;
mod together;

pub use decide::{Behaviour, Candidate, Consolidator};
pub use decision::{Decision, Doubt, Keep, Move, Obstacle, Replacement};
pub use forecast::{Forecast, Launched, Step};
pub use lever::Lever;
pub use market::{Market, Offering};
