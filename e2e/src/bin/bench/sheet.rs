//! Prints figures beside their targets.

use std::time::Duration;

use anyhow::Result;

const MEMORY_TARGET_MIB: f64 = 48.0;

#[derive(Default)]
pub struct Sheet {
    missed: usize,
}

impl Sheet {
    /// A figure that has no target of its own.
    pub fn note(&self, what: &str, figure: impl ToString) {
        println!("  {what:<52} {}", figure.to_string());
    }

    pub fn judge(&mut self, what: &str, figure: impl ToString, target: &str, met: bool) {
        self.missed += usize::from(!met);
        self.note(what, format!("{:<28} {}: {target}", figure.to_string(), if met { "met" } else { "MISSED" }));
    }

    pub fn judge_memory(&mut self, what: &str, kib: u64) {
        let mib = kib as f64 / 1024.0;
        self.judge(
            what,
            format!("{mib:.1} MiB"),
            &format!("at most {MEMORY_TARGET_MIB} MiB"),
            mib <= MEMORY_TARGET_MIB,
        );
    }

    pub fn all_met(&self) -> bool {
        self.missed == 0
    }
}

/// Five timings of the same work, fastest first.
pub struct Timings([Duration; 5]);

impl Timings {
    pub fn of(mut sample: impl FnMut() -> Result<Duration>) -> Result<Self> {
        let mut timings = [Duration::ZERO; 5];
        for timing in &mut timings {
            *timing = sample()?;
        }
        timings.sort();
        Ok(Self(timings))
    }

    pub fn median(&self) -> Duration {
        self.0[2]
    }

    pub fn slowest(&self) -> Duration {
        self.0[4]
    }
}

impl std::fmt::Display for Timings {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [fastest, _, median, _, slowest] = self.0.map(|timing| timing.as_secs_f64());
        write!(formatter, "{median:.2} s ({fastest:.2} to {slowest:.2})")
    }
}
