//! A model of Karpenter's scheduling, without I/O. For a pod and a pool, [`Judge::fit`] says that the pod fits, gives
//! every objection, or says what keeps it from telling.
//!
//! Prices and recent capacity errors are hidden in Karpenter's memory. So a refusal is proof, and a fit only means that
//! Karpenter has reason to try a launch.

mod ignored;
mod instance_type;
mod judge;
mod labels;
mod neighbours;
mod node_size;
mod objection;
mod pod;
mod pool;
mod requirement;
mod resources;
mod topology;

pub use ignored::Ignored;
pub use instance_type::InstanceType;
pub use judge::{Behaviour, Fit, Judge, Selection, Surroundings};
pub use neighbours::Neighbours;
pub use node_size::{Family, NodeSettings};
pub use objection::{Objection, Shortfall};
pub use pod::{PodNeeds, Spread, Toleration, Volume, VolumePlacement};
pub use pool::{Pool, Reservation, Taint};
pub use requirement::Requirement;
pub use resources::Resources;
pub use topology::Domains;
