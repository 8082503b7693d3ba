//! Judges a change before it is applied. Manifests and Terraform plans are applied to a copy of a snapshot, and the
//! rules of `diagnosis` judge both. There is no I/O: whoever holds a [`Draft`] reads what it newly names.

mod admission;
mod concerns;
mod draft;
mod drift;
mod identity;
mod input;
mod objects;
mod offline;
mod outcome;
mod plan;
mod sensitive;
mod workloads;

pub use draft::Draft;
pub use drift::Replaced;
pub use input::{InputError, MAX_INPUT_BYTES, Proposal};
pub use outcome::{Outcome, Unjudged};
