//! `karpenter-health diagnose`.

use std::process::ExitCode;

use anyhow::Result;
use karpenter_health_api::Source;
use karpenter_health_cluster::Gap;
use karpenter_health_collect::Focus;
use karpenter_health_diagnosis::{History, diagnose};

use crate::{
    arguments::{ClusterFlags, Diagnose},
    cluster, files,
    verdicts::{self, Verdict},
};

pub fn run(flags: &ClusterFlags, arguments: &Diagnose) -> Result<ExitCode> {
    let spec = arguments.spec.clone().into_spec()?;
    let judge = |snapshot| Verdict { status: diagnose(&snapshot, &spec, &History::default()), age: None };
    let snapshot = match (&arguments.logs, &arguments.from) {
        (Some(path), _) => files::logs(path)?,
        (_, Some(path)) => {
            let mut snapshot = files::snapshot(path)?;
            for source in Source::ALL.into_iter().filter(|source| spec.skips(*source)) {
                snapshot.make_unreadable(&Gap::skipped(source, format!("{source} is in skipSources")));
            }
            snapshot
        }
        _ => {
            return verdicts::of_clusters(flags, &arguments.reporting, |target| {
                Ok(judge(cluster::snapshot(target, &spec, |_| Focus::Trouble)?))
            });
        }
    };
    verdicts::show(judge(snapshot), flags.context.first().map(String::as_str), &arguments.reporting)
}
