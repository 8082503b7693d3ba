//! One line for each of several clusters.

use std::{process::ExitCode, sync::Mutex, thread};

use anyhow::Result;
use karpenter_health_cluster::text;
use serde_json::json;

use crate::{
    arguments::{Format, Reporting},
    cluster::Target,
    fixes, print, report,
    verdicts::{Verdict, exit_code},
};

/// Each has a thread and a runtime of its own.
const AT_ONCE: usize = 32;

pub fn run(
    targets: &[Target],
    reporting: &Reporting,
    judge: impl Fn(&Target) -> Result<Verdict> + Sync,
) -> Result<ExitCode> {
    let queue = Mutex::new(targets.iter().enumerate());
    let work = || {
        Vec::from_iter(std::iter::from_fn(|| queue.lock().ok()?.next()).map(|(place, target)| (place, judge(target))))
    };
    let mut outcomes: Vec<_> = thread::scope(|scope| {
        let workers = Vec::from_iter((0..targets.len().min(AT_ONCE)).map(|_| scope.spawn(work)));
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    outcomes.sort_by_key(|(place, _)| *place);
    let named = |(place, outcome): (usize, Result<Verdict>)| {
        let context = targets[place].context_name().unwrap_or_default();
        let mut outcome = outcome.map_err(|error| text::quote(&format!("{error:#}"), 300));
        outcome
            .iter_mut()
            .for_each(|verdict| fixes::rewrite(&mut verdict.status.findings, reporting.fix_as, Some(&context)));
        (text::plain(&context, 200), outcome)
    };
    let rows = Vec::from_iter(outcomes.into_iter().map(named));
    let as_json = |(context, outcome): &(String, Result<Verdict, String>)| match outcome {
        Ok(verdict) => json!({"context": context, "status": verdict.status}),
        Err(error) => json!({"context": context, "error": error}),
    };
    print(&match reporting.output {
        Format::Text => report::render_fleet(&rows),
        Format::Json => serde_json::to_string_pretty(&Vec::from_iter(rows.iter().map(as_json)))? + "\n",
    })?;
    let codes = Vec::from_iter(
        rows.iter()
            .map(|(_, outcome)| outcome.as_ref().map_or(3, |verdict| exit_code(&verdict.status, &reporting.fail_on))),
    );
    Ok([1, 3].into_iter().find(|code| codes.contains(code)).unwrap_or(0).into())
}
