//! The verdict of one cluster, or of each of several.

use std::{sync::Mutex, thread};

use anyhow::Result;
use karpenter_health_cluster::text;
use karpenter_health_report::Checked;

use crate::{arguments::ClusterFlags, cluster::Target};

/// Each has a thread and a runtime of its own.
const AT_ONCE: usize = 32;

pub enum Verdicts {
    One {
        checked: Box<Checked>,
        context: Option<String>,
    },
    /// Each context, with its verdict or with why it has none.
    Several(Vec<(String, Result<Checked, String>)>),
}

pub(crate) fn of_clusters(
    flags: &ClusterFlags,
    all_contexts: bool,
    judge: impl Fn(&Target) -> Result<Checked> + Sync,
) -> Result<Verdicts> {
    let Some(targets) = Target::several(flags, all_contexts)? else {
        let target = Target::only(flags)?;
        return Ok(Verdicts::One { checked: judge(&target)?.into(), context: target.context_name() });
    };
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
    let named = |(place, outcome): (usize, Result<Checked>)| {
        let context = text::plain(&targets[place].context_name().unwrap_or_default(), 200);
        (context, outcome.map_err(|error| text::quote(&format!("{error:#}"), 300)))
    };
    Ok(Verdicts::Several(outcomes.into_iter().map(named).collect()))
}
