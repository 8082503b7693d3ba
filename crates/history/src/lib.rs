//! Why a node ended, from the traces that it left, and the record in which that outlives them. There is no I/O.

mod advice;
mod cause;
mod journal;
mod page;
mod timeline;
mod traces;

pub use advice::prevention;
pub use cause::{Circumstances, as_replacement, cause_of_disruption, endings_in, missed};
pub use journal::{Journal, Write};
pub use page::{Gap, Known, Record, Stored};
pub use timeline::{Change, Filter, Source, Timeline};
pub use traces::{trace_of_event, traces_of_line};
