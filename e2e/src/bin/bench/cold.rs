//! One `diagnose` of a healthy cluster over a slow link to AWS, against the same reads made one by one.

use std::env;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use e2e::aws::Call;
use e2e::{Rig, World, tools};

use crate::sheet::{Sheet, Timings};

const LATENCY: Duration = Duration::from_millis(50);
/// So far above the simulator's own time that calls sent together are sure to overlap.
const COUNTING_LATENCY: Duration = Duration::from_millis(500);

pub fn measure(sheet: &mut Sheet) -> Result<()> {
    let rig = Rig::start(&World::default())?;
    // moto loads each service on its first call.
    check(&rig)?;

    rig.aws.set_latency(COUNTING_LATENCY)?;
    check(&rig)?;
    let trips = round_trips(rig.aws.calls()?);
    sheet.judge("round trips to AWS", trips, "at most 7", trips <= 7);

    rig.aws.set_latency(LATENCY)?;
    let timings = Timings::of(|| check(&rig))?;
    sheet.note("diagnose, with 50 ms added to each AWS call", &timings);

    let aws = rig.aws.calls_as_cli_arguments()?;
    let kubernetes = Vec::from_iter(rig.cluster.requests()?.into_iter().map(|request| request.uri));
    sheet.note("its reads", format!("{} of AWS, {} of Kubernetes", aws.len(), kubernetes.len()));
    let baseline = one_by_one(&rig, &aws, &kubernetes)?;
    sheet.note("the same reads with aws and kubectl", format!("{baseline:.1?}"));
    let ratio = baseline.div_duration_f64(timings.median());
    sheet.judge("which is slower by", format!("{ratio:.0} times"), "at least 20 times", ratio >= 20.0);
    Ok(())
}

/// Times one check, and leaves only its requests on record.
fn check(rig: &Rig) -> Result<Duration> {
    rig.aws.forget_calls()?;
    rig.cluster.forget_requests()?;
    let started = Instant::now();
    let output = rig.product()?.arg("diagnose").output()?;
    ensure!(output.status.success(), "the cluster was not found healthy: {output:?}");
    Ok(started.elapsed())
}

/// The longest run of calls in which each began after the one before was answered.
fn round_trips(calls: Vec<Call>) -> usize {
    let mut spans = Vec::from_iter(calls.iter().map(|call| (call.started, call.ended.unwrap_or(f64::MAX))));
    spans.sort_by(|(_, one), (_, other)| one.total_cmp(other));
    let (mut trips, mut answered) = (0, 0.0);
    for (started, ended) in spans {
        if started >= answered {
            (trips, answered) = (trips + 1, ended);
        }
    }
    trips
}

/// Some of the reads are for things that do not exist, so the record, not the exit code, shows that they were made.
fn one_by_one(rig: &Rig, aws: &[Vec<String>], kubernetes: &[String]) -> Result<Duration> {
    rig.aws.forget_calls()?;
    let started = Instant::now();
    for arguments in aws {
        let mut cli = rig.command("aws");
        // Version 1 of the CLI sends SQS calls to the real AWS in spite of AWS_ENDPOINT_URL; it does obey the flag.
        cli.env("PATH", env::var_os("PATH").unwrap_or_default()).args(["--endpoint-url", rig.aws.url()]);
        let ran = cli.args(arguments).output().context("the baseline needs the AWS CLI, `aws`, on PATH")?;
        let complaint = String::from_utf8_lossy(&ran.stderr);
        ensure!(ran.status.success() || complaint.contains("when calling the"), "aws {arguments:?}: {complaint}");
    }
    for uri in kubernetes {
        rig.command(tools::tool("kubectl")?).args(["get", "--raw", uri]).output()?;
    }
    let (elapsed, made) = (started.elapsed(), rig.aws.calls()?.len());
    ensure!(made == aws.len(), "the AWS CLI made {made} of {} calls", aws.len());
    Ok(elapsed)
}
