//! `make soak`: random faults against one operator, with its memory over time.
//!
//! One cause stays in place throughout. Whatever else fails, it must neither clear nor be announced again.

mod trouble;

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use e2e::cluster::Relay;
use e2e::{Operator, Rig, scenarios, wait};
use jiff::Timestamp;
use serde_json::json;

use self::trouble::Trouble;

const LASTING_CAUSE: &str = "NodeRoleNotAuthorized";
const MAX_MEMORY_MIB: f64 = 48.0;

fn main() -> Result<()> {
    let argument = |at, default| std::env::args().nth(at).map_or(Ok(default), |text: String| text.parse::<u64>());
    let (minutes, seed) =
        argument(1, 20).and_then(|minutes| Ok((minutes, argument(2, 1)?))).context("usage: soak [MINUTES [SEED]]")?;
    let mut random = fastrand::Rng::with_seed(seed);

    let mut rig = Rig::start(&scenarios::ignored_aws_auth())?;
    let (relay, mut binary) = (Relay::start(&rig.cluster)?, rig.product()?);
    rig.install_crd()?;
    rig.create_health("default", json!({"interval": "30s"}))?;
    binary.env("KUBECONFIG", &relay.kubeconfig);
    let operator = Operator::start(binary, rig.folder())?;
    let since = rig.wait_for_errors(&[LASTING_CAUSE])?.finding(LASTING_CAUSE)?.since;
    println!("{minutes} minutes with seed {seed}\nminute  faults  resident MiB  peak MiB  open files");
    report(0, 0, &operator)?;

    let (started, mut faults, mut reported) = (Instant::now(), 0, 0);
    while reported < minutes {
        let trouble = Trouble::pick(&mut random);
        trouble.begin(&mut rig, &relay, &mut random)?;
        sleep(Duration::from_secs(random.u64(2..=trouble.longest_seconds())));
        trouble.end(&mut rig, &relay)?;
        faults += 1;
        still_right(&rig, &operator, since)
            .with_context(|| format!("after fault {faults}, {trouble:?}:\n{}", operator.process.log_tail()))?;
        if started.elapsed().as_secs() / 60 > reported {
            reported = started.elapsed().as_secs() / 60;
            report(reported, faults, &operator)?;
        }
    }

    rig.reconcile()?;
    rig.wait_for("every read to succeed", |status| status.unchecked().is_empty())?;
    still_right(&rig, &operator, since)?;
    let peak = mib(operator.process.peak_memory_kib()?);
    ensure!(peak <= MAX_MEMORY_MIB, "its memory peaked at {peak:.1} MiB");
    println!("{LASTING_CAUSE} kept its `since` and its one Event, and no error was reported that was not planted.");
    Ok(())
}

fn still_right(rig: &Rig, operator: &Operator, since: Option<Timestamp>) -> Result<()> {
    operator.get("/healthz")?;
    let status = wait::until("the status", || rig.status())?;
    ensure!(status.finding(LASTING_CAUSE)?.since == since, "`since` moved in {status:?}");
    // Events also show what came and went between two looks at the status.
    let events = rig.events()?;
    let of_cause = events.iter().filter(|each| each.reason == LASTING_CAUSE || each.message.starts_with(LASTING_CAUSE));
    ensure!(of_cause.count() == 1, "{LASTING_CAUSE} was not announced exactly once: {events:#?}");
    let is_expected = |reason: &str| [LASTING_CAUSE, "Resolved"].contains(&reason) || trouble::CAUSES.contains(&reason);
    let surprise = events.iter().find(|event| !is_expected(&event.reason));
    ensure!(surprise.is_none(), "nothing caused {surprise:#?}");
    Ok(())
}

fn report(minute: u64, faults: usize, operator: &Operator) -> Result<()> {
    let (resident, peak) = (mib(operator.process.memory_kib()?), mib(operator.process.peak_memory_kib()?));
    let files = std::fs::read_dir(format!("/proc/{}/fd", operator.process.id()))?.count();
    println!("{minute:>6}  {faults:>6}  {resident:>12.1}  {peak:>8.1}  {files:>10}");
    Ok(())
}

fn mib(kib: u64) -> f64 {
    kib as f64 / 1024.0
}
