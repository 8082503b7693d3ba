//! Turns a stream of log text, however it was pasted, into a bounded digest of its errors.

mod digest;
mod lines;
mod record;
mod refusals;
mod skim;
mod triage;
mod turnover;

pub use digest::{Digest, MAX_ENTRIES};
pub use karpenter_health_cluster::LogEntry;
pub use lines::{LineSplitter, MAX_LINE_BYTES};
pub use triage::Triage;
pub use turnover::Turnover;

/// Digests a whole stream in constant memory.
pub fn read(text: impl std::io::Read) -> std::io::Result<Vec<LogEntry>> {
    Triage::default().read_to_end(text)
}
