//! Turns a [`Snapshot`] into root causes. No I/O and no clock: the same snapshot gives the same verdict anywhere.

mod area;
pub mod aws_names;
mod cause;
mod command;
mod correlate;
mod fact;
pub mod fixture;
pub mod karpenter;
pub mod logs;
mod model;
mod rule;
mod rules;
pub mod snapshot;
mod subject;
mod symptom;
#[cfg(test)]
mod testing;
pub mod text;
pub mod time;
mod verdict;
pub mod why;

pub use area::Area;
pub use fact::{Fact, Facts, Gap, Known, Unknown};
pub use model::iam::expected_requests;
pub use rule::{Page, Rule};
pub use rules::RULES;
pub use snapshot::Snapshot;
pub use subject::Subject;
pub use symptom::repeat_key;
pub use symptom::{has_symptoms, lasting_symptoms};
pub use verdict::{History, Verdict, diagnose, invalid_spec, judge, suspended};
pub use verdict::{difference, make_fit_to_show};
