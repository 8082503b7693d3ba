//! `karpenter-health diagnose`.

use anyhow::{Result, bail};
use karpenter_health_api::{Source, Upgrade};
use karpenter_health_cluster::{Gap, Question};
use karpenter_health_diagnosis::{History, diagnose};
use karpenter_health_report::Checked;

use crate::{
    arguments::{ClusterFlags, Diagnose},
    cluster, files,
    fleet::{self, Verdicts},
};

pub fn run(flags: &ClusterFlags, arguments: &Diagnose) -> Result<Verdicts> {
    let verdicts = verdicts(flags, arguments)?;
    // Among several clusters, one that is past the version keeps its verdict.
    if let Verdicts::One { checked, .. } = &verdicts
        && let Some(misfit) = checked.status.conditions.iter().find(|it| it.reason == Upgrade::INVALID_TARGET)
    {
        bail!("{}", misfit.message);
    }
    Ok(verdicts)
}

fn verdicts(flags: &ClusterFlags, arguments: &Diagnose) -> Result<Verdicts> {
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
                let question = if spec.upgrade_kubernetes_to.is_some() { Question::Upgrade } else { Question::Verdict };
                Ok(judge(cluster::snapshot(target, &spec, |_| question)?))
            });
        }
    };
    Ok(Verdicts::One { checked: judge(snapshot).into(), context: flags.context.first().cloned() })
}
