//! Verdicts and answers, as people read them.

mod answer;
mod change;
mod finding;
mod layout;
mod markdown;
pub mod pages;
mod savings;
mod timeline;
mod upgrade;
mod verdict;

pub use answer::render_answer;
pub use change::render_change;
pub use markdown::render_change_as_markdown;
pub use savings::{render_savings, render_savings_as_markdown};
pub use timeline::render_timeline;
pub use verdict::{Checked, render_fleet, render_verdict};
