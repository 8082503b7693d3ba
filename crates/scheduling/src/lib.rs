//! A model of Karpenter's scheduling, without I/O. For a pod and a pool, [`Judge::fit`] says that the pod fits, gives
//! every objection, or says what keeps it from telling. [`Scheduler`] asks the same judges to place a batch of pods, on
//! the nodes that exist and on new ones.
//!
//! Recent capacity errors are hidden in Karpenter's memory. So a refusal is proof, and a fit only means that Karpenter
//! has reason to try a launch.

mod applicant;
mod behaviour;
mod chance;
mod fit;
mod hindrance;
mod ignored;
mod judge;
mod node_size;
mod objection;
mod pool;
mod scheduler;
mod surroundings;
mod tolerance;
mod topology;
mod waiver;

pub use applicant::Applicant;
pub use behaviour::Behaviour;
pub use chance::Chance;
pub use fit::{Distance, Fit};
pub use hindrance::Hindrance;
pub use ignored::Ignored;
pub use judge::Judge;
pub use objection::{Neighbours, Objection, Shortfall};
pub use pool::Pool;
pub use scheduler::{NewNode, Plan, Scheduler, Site, Trial};
pub use surroundings::Surroundings;
pub use waiver::Waiver;
