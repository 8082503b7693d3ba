//! Bounded waits.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// Generous, because only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Repeats `attempt` until it succeeds. After [`PATIENCE`], fails with its last error.
pub fn until<T>(what: &str, attempt: impl FnMut() -> Result<T>) -> Result<T> {
    within(PATIENCE, what, attempt)
}

/// As [`until`], for a plain condition.
pub fn until_true(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    until(what, || holds()?.then_some(()).context("it did not happen"))
}

/// As [`until`], with a limit of the caller's.
pub fn within<T>(limit: Duration, what: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(error) if started.elapsed() > limit => {
                return Err(error.context(format!("waited {limit:?} for {what}")));
            }
            Err(_) => sleep((started.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(250))),
        }
    }
}
