//! Judges a change before it is applied. Manifests and Terraform plans are applied to a copy of a snapshot, and the
//! rules of `diagnosis` judge both. There is no I/O: whoever holds a [`Draft`] reads what it newly names.

mod admission;
mod concerns;
mod consolidation;
mod draft;
mod drift;
mod hosts;
mod identity;
mod input;
mod manifest;
mod objects;
mod offline;
mod outcome;
mod parser;
mod plan;
mod sensitive;
mod workloads;

pub use admission::without_nulls;
pub use concerns::{Concerns, names_karpenter};
pub use draft::Draft;
pub use drift::Replaced;
pub use input::{InputError, MAX_INPUT_BYTES, Proposal};
pub use manifest::{Fate, Id, Manifest, is_object};
pub use objects::placeholders::unfilled;
pub use outcome::{Outcome, Unjudged, Verdict};
pub use parser::{Parser, may_have_aliases};
pub use plan::{ResourceChange, State};
