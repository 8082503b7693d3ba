//! How soon a new fault is in the status.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use e2e::world::log;
use e2e::{Rig, World};
use serde_json::json;

use crate::sheet::{Sheet, Timings};

const TARGET: Duration = Duration::from_secs(5);

pub fn measure(sheet: &mut Sheet) -> Result<()> {
    let mut rig = Rig::start(&World::default())?;
    let mut judge = |what: &str, break_it: fn(&mut Rig) -> Result<()>| {
        let timings = Timings::of(|| time_to_finding(&mut rig, break_it))?;
        sheet.judge(what, &timings, "each within 5 s", timings.slowest() <= TARGET);
        anyhow::Ok(())
    };
    judge("a new error in the log", |rig| {
        rig.log(&log::quota_exceeded());
        Ok(())
    })?;
    judge("a NodePool names a missing class", |rig| rig.change(|world| world.point_pool_at("retired")))?;
    judge("the controller is scaled to zero", |rig| rig.change(|world| world.controller.pods.clear()))
}

/// Each sample has a new operator, which has no memory of the fault.
fn time_to_finding(rig: &mut Rig, break_it: fn(&mut Rig) -> Result<()>) -> Result<Duration> {
    rig.reset(&World::default())?;
    let _operator = rig.watch(json!({}))?;
    rig.wait_for_ready("True")?;
    // Faults do not keep step with the operator's timers.
    sleep(Duration::from_millis(fastrand::u64(1000..6000)));
    let started = Instant::now();
    break_it(rig)?;
    rig.wait_for("a finding", |status| !status.findings.is_empty())?;
    Ok(started.elapsed())
}
