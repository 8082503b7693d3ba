//! The time and the memory of one run of a program.

use std::{
    path::Path,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use e2e::process::Process;

pub fn time(command: &mut Command, code: i32) -> Result<Duration> {
    let started = Instant::now();
    let output = command.output()?;
    ensure!(output.status.code() == Some(code), "{command:?} gave {output:?}");
    Ok(started.elapsed())
}

/// Polled, because the peak that `wait4` reports includes the parent's memory at the time of the fork.
pub fn peak_memory_kib(command: &mut Command, report: &Path) -> Result<u64> {
    let (process, mut peak) = (Process::start(command, report)?, 0);
    while let Ok(kib) = process.peak_memory_kib() {
        peak = kib;
        sleep(Duration::from_millis(1));
    }
    ensure!(peak > 0, "its memory could not be read");
    Ok(peak)
}

/// The unit of the times in `/proc`.
const TICKS_PER_SECOND: f64 = 100.0;

/// The CPU seconds and the peak KiB of a process so far.
pub fn cpu_and_memory(process: &Process) -> Result<(f64, u64)> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.id()))?;
    let times = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2);
    Ok((times.map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND, process.peak_memory_kib()?))
}
