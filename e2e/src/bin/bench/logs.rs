//! `diagnose --logs` on 300 MB, against `grep -c ERROR`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use e2e::product;
use e2e::world::log;
use jiff::{SignedDuration, Timestamp};

use crate::cost::{peak_memory_kib, time};
use crate::sheet::{Sheet, Timings};

const BYTES: usize = 300_000_000;

pub fn measure(sheet: &mut Sheet) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("karpenter.log");
    let lines = write_log(&path)?;
    sheet.note("the log", format!("{lines} lines, 1% errors"));

    let mut triage = product::offline()?;
    triage.args(["diagnose", "--logs"]).arg(&path);
    let mut grep = Command::new("grep");
    grep.args(["-c", "ERROR"]).arg(&path);
    let (baseline, timings) = (Timings::of(|| time(&mut grep, 0))?, Timings::of(|| time(&mut triage, 1))?);
    sheet.note("grep -c ERROR", &baseline);
    sheet.note("diagnose --logs", &timings);
    let ratio = timings.median().div_duration_f64(baseline.median());
    sheet.judge("which takes", format!("{ratio:.1} times as long"), "at most 3 times", ratio <= 3.0);
    sheet.judge_memory("peak memory", peak_memory_kib(&mut triage, &folder.path().join("report"))?);
    Ok(())
}

/// Every line has a time, a name and a request id of its own, as real ones do. Returns how many there are.
fn write_log(path: &Path) -> Result<usize> {
    let claim = [("controller", "nodeclaim.lifecycle"), ("name", "default-{id}"), ("reconcileID", "{id}-4b7e-{id}")];
    let launched = [("provider-id", "aws:///us-west-2a/i-0{id}{id}"), ("instance-type", "m6i.large")];
    let info = log::line("INFO", "launched nodeclaim", &[&claim[..], &launched].concat());
    let denial = log::not_authorized(&log::controller_session(), "ec2:CreateFleet");
    let errors = [
        log::timed_out("SSM: GetParameter", "ssm"),
        log::refused("EC2: CreateFleet", 403, "UnauthorizedOperation", &denial).replace("9d2f6c1a", "{id}"),
        "terminating instance i-0{id}{id}, context deadline exceeded".to_owned(),
    ]
    .map(|error| log::line("ERROR", "Reconciler error", &[&claim[..], &[("error", &error)]].concat()));

    let (mut file, mut random) = (BufWriter::new(File::create(path)?), fastrand::Rng::with_seed(1));
    let (mut time, mut lines, mut bytes) = (Timestamp::now() - SignedDuration::from_hours(24), 0, 0);
    while bytes < BYTES {
        let model = if lines % 100 == 0 { &errors[lines / 100 % errors.len()] } else { &info };
        let line = model.replace("{time}", &format!("{time:.3}")).replace("{id}", &format!("{:08x}", random.u32(..)));
        writeln!(file, "{line}")?;
        (time, lines, bytes) = (time + SignedDuration::from_millis(50), lines + 1, bytes + line.len() + 1);
    }
    // Writing back in the background would slow whichever program ran first.
    file.into_inner()?.sync_all()?;
    Ok(lines)
}
