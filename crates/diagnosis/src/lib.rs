//! Turns a snapshot into root causes. No I/O and no clock: the same snapshot gives the same verdict anywhere.

mod cause;
mod command;
mod correlate;
mod model;
pub mod pace;
mod rule;
mod rules;
pub mod savings;
#[cfg(test)]
mod testing;
mod upgrade;
mod verdict;
pub mod why;

pub use model::iam::expected_requests;
pub use rule::{Page, Rule};
pub use rules::RULES;
pub use verdict::{History, Verdict, Waiting, diagnose, difference, invalid_spec, judge, make_fit_to_show, suspended};
