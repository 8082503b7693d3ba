//! Starts the workers, and reports each scenario as one of them finishes it.

use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use e2e::live::isolated;
use e2e::process::{OnExit, Process};

use crate::worker::{self, Outcome};
use crate::{scenario, scenarios};

/// A scenario mostly waits, so there are more workers than cores.
const WORKERS_PER_CORE: usize = 3;

pub fn run() -> Result<ExitCode> {
    let mut waiting = scenario::chosen()?;
    let folder = tempfile::Builder::new().prefix("karpenter-health-live-").tempdir()?;
    let _remover = OnExit::remove(folder.path())?;
    let jobs = match env::var("JOBS") {
        Ok(jobs) => {
            jobs.parse().ok().filter(|jobs| *jobs > 0).with_context(|| format!("JOBS is {jobs}, not a count"))?
        }
        Err(_) => WORKERS_PER_CORE * std::thread::available_parallelism()?.get().min(4),
    };
    println!("Playing {} scenarios, {} at a time.", waiting.len(), jobs.min(waiting.len()));
    let mut workers = Vec::new();
    for number in 0..jobs.min(waiting.len()) {
        let mut command = isolated(&env::current_exe()?);
        command.arg(worker::ARGUMENT).arg(folder.path()).arg(number.to_string()).env("TMPDIR", folder.path());
        workers.push(Process::start(&mut command, &folder.path().join(format!("worker-{number}.log")))?);
        // Starting is what takes the most CPU.
        sleep(Duration::from_secs(5));
    }

    let (mut passed, mut failed) = (Vec::new(), Vec::new());
    while !waiting.is_empty() {
        for worker in &mut workers {
            if let Some(exit) = worker.exit_status()?.filter(|exit| !exit.success()) {
                bail!("a rig could not run ({exit}):\n{}", worker.log());
            }
        }
        waiting.retain(|scenario| {
            let Ok(file) = fs::read(worker::outcome_file(folder.path(), scenario)) else { return true };
            let Ok(outcome) = serde_json::from_slice::<Outcome>(&file) else { return true };
            println!(
                "{} {} ({} s){}",
                if outcome.passed { "ok  " } else { "FAIL" },
                scenario.id(),
                outcome.seconds,
                outcome.note
            );
            (if outcome.passed { &mut passed } else { &mut failed }).push(scenario.id());
            false
        });
        sleep(Duration::from_millis(500));
    }
    for release in scenario::RELEASES {
        for total in scenarios::TOTALS {
            let Some(sum) = total.sum(release, &passed)? else { continue };
            let (id, is_met) =
                (format!("{release}/{}", total.name), (total.is_met)(&|what| sum.get(what).copied().unwrap_or(0)));
            println!("{} {id}, in all: {sum:?}", if is_met { "ok  " } else { "FAIL" });
            (if is_met { &mut passed } else { &mut failed }).push(id);
        }
    }
    println!("{} passed, {} failed", passed.len(), failed.len());
    Ok(if failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
