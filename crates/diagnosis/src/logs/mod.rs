//! Turns a stream of log text, however it was pasted, into a bounded digest of its errors.

mod digest;
mod lines;
mod record;
#[cfg(test)]
mod tests;
mod turnover;

pub use digest::{Digest, MAX_ENTRIES};
use jiff::Timestamp;
pub use lines::{LineSplitter, MAX_LINE_BYTES};

#[doc(hidden)]
pub use turnover::Turnover;

pub use crate::snapshot::LogEntry;

/// Digests a whole stream in constant memory.
pub fn read(mut text: impl std::io::Read) -> std::io::Result<Vec<LogEntry>> {
    let (mut digest, mut splitter) = (Digest::default(), LineSplitter::default());
    let mut push = |line: &[u8]| digest.push(line, Timestamp::UNIX_EPOCH);
    let mut buffer = vec![0; 128 << 10];
    loop {
        match text.read(&mut buffer) {
            Ok(0) => break,
            Ok(length) => splitter.feed(&buffer[..length], &mut push),
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    splitter.finish(push);
    Ok(digest.entries())
}
