//! What `diagnose` and `status` do with a verdict: print it, and exit by it.

use std::process::ExitCode;

use anyhow::Result;
use jiff::SignedDuration;
use karpenter_health_api::KarpenterHealthStatus;

use crate::{
    arguments::{ClusterFlags, FailOn, Format, Reporting},
    cluster::Target,
    fixes, fleet, print, report,
};

pub struct Verdict {
    pub status: KarpenterHealthStatus,
    /// That of a verdict which the operator stored.
    pub age: Option<SignedDuration>,
}

/// Prints the whole report for one cluster, or a line for each of several.
pub fn of_clusters(
    flags: &ClusterFlags,
    reporting: &Reporting,
    judge: impl Fn(&Target) -> Result<Verdict> + Sync,
) -> Result<ExitCode> {
    if let Some(targets) = Target::several(flags, reporting.all_contexts)? {
        return fleet::run(&targets, reporting, judge);
    }
    let target = Target::only(flags)?;
    show(judge(&target)?, target.context_name().as_deref(), reporting)
}

pub fn show(mut verdict: Verdict, context: Option<&str>, reporting: &Reporting) -> Result<ExitCode> {
    fixes::rewrite(&mut verdict.status.findings, reporting.fix_as, context);
    print(&match reporting.output {
        Format::Text => report::render_verdict(&verdict, reporting.verbose),
        Format::Json => serde_json::to_string_pretty(&verdict.status)? + "\n",
    })?;
    Ok(exit_code(&verdict.status, &reporting.fail_on).into())
}

pub fn exit_code(status: &KarpenterHealthStatus, fail_on: &[FailOn]) -> u8 {
    let gates = ["Ready"].into_iter().chain(fail_on.contains(&FailOn::Upgrade).then_some("UpgradeReady"));
    let verdicts: Vec<&str> = gates.filter_map(|name| Some(status.condition(name)?.status.as_str())).collect();
    let is_warned = fail_on.contains(&FailOn::Warning) && status.findings.iter().any(|finding| !finding.ignored);
    match () {
        () if is_warned || verdicts.contains(&"False") => 1,
        () if verdicts.contains(&"Unknown") => 3,
        () => 0,
    }
}
