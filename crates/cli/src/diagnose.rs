//! `karpenter-health diagnose`.

use anyhow::Result;
use karpenter_health_api::Source;
use karpenter_health_cluster::{Gap, Question};
use karpenter_health_diagnosis::{History, diagnose};
use karpenter_health_report::Checked;

use crate::{
    arguments::{ClusterFlags, Diagnose},
    cluster, files,
    fleet::{self, Verdicts},
};

pub fn run(flags: &ClusterFlags, arguments: &Diagnose) -> Result<Verdicts> {
    let spec = arguments.spec.clone().into_spec()?;
    let judge = |snapshot| Checked { status: diagnose(&snapshot, &spec, &History::default()), age: None };
    let snapshot = match (&arguments.logs, &arguments.from) {
        (Some(path), _) => files::logs(path)?,
        (_, Some(path)) => {
            let mut snapshot = files::snapshot(path)?;
            snapshot.report_wants_as_gaps(&Question::Verdict);
            for source in Source::ALL.into_iter().filter(|source| spec.skips(*source)) {
                snapshot.make_unreadable(&Gap::skipped(source, format!("{source} is in skipSources")));
            }
            snapshot
        }
        _ => {
            return fleet::of_clusters(flags, arguments.reporting.all_contexts, |target| {
                Ok(judge(cluster::snapshot(target, &spec, |_| Question::Verdict)?))
            });
        }
    };
    Ok(Verdicts::One { checked: judge(snapshot).into(), context: flags.context.first().cloned() })
}
