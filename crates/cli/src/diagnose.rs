//! `karpenter-health diagnose`.

use std::process::ExitCode;

use anyhow::Result;
use karpenter_health_api::{KarpenterHealthStatus, Source};
use karpenter_health_collect::Focus;
use karpenter_health_diagnosis::{Gap, History, diagnose};

use crate::{
    arguments::{ClusterFlags, Diagnose, FailOn, Format},
    cluster, files, print, report,
};

pub fn run(flags: &ClusterFlags, arguments: &Diagnose) -> Result<ExitCode> {
    let spec = arguments.spec.clone().into_spec()?;
    let snapshot = match (&arguments.logs, &arguments.from) {
        (Some(path), _) => files::logs(path)?,
        (_, Some(path)) => {
            let mut snapshot = files::snapshot(path)?;
            for source in Source::ALL.into_iter().filter(|source| spec.skips(*source)) {
                snapshot.make_unreadable(&Gap::skipped(source, format!("{source} is in skipSources")));
            }
            snapshot
        }
        _ => cluster::snapshot(flags, &spec, |_| Focus::Trouble)?,
    };
    let status = diagnose(&snapshot, &spec, &History::default());
    print(&match arguments.output {
        Format::Text => report::render(&status, textwrap::termwidth().clamp(60, 100)),
        Format::Json => serde_json::to_string_pretty(&status)? + "\n",
    })?;
    Ok(exit_code(&status, &arguments.fail_on).into())
}

fn exit_code(status: &KarpenterHealthStatus, fail_on: &[FailOn]) -> u8 {
    let gates = ["Ready"].into_iter().chain(fail_on.contains(&FailOn::Upgrade).then_some("UpgradeReady"));
    let verdicts: Vec<&str> = gates.filter_map(|name| Some(status.condition(name)?.status.as_str())).collect();
    let is_warned = fail_on.contains(&FailOn::Warning) && status.findings.iter().any(|finding| !finding.ignored);
    match () {
        () if is_warned || verdicts.contains(&"False") => 1,
        () if verdicts.contains(&"Unknown") => 3,
        () => 0,
    }
}
