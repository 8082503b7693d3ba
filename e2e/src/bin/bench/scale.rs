//! The operator's memory and AWS calls on a very large cluster, and on a tenth of it.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use e2e::{Rig, World};
use serde_json::json;

use crate::fleet::{Fleet, PODS_PER_NODE};
use crate::sheet::Sheet;

/// With a check every ten seconds, long enough for a second read of AWS, and for a leak to show.
const RUN: Duration = Duration::from_secs(45);

pub fn measure(sheet: &mut Sheet) -> Result<()> {
    let (tenth, full) = (operate(sheet, 500)?, operate(sheet, 5000)?);
    sheet.judge(
        "AWS calls in the first check",
        format!("{tenth}, then {full}"),
        "no more with more nodes",
        full <= tenth,
    );
    Ok(())
}

/// Returns the number of AWS calls in the first check.
fn operate(sheet: &mut Sheet, nodes: usize) -> Result<usize> {
    let rig = Rig::start(&World::default())?;
    let fleet = Fleet { rig: &rig, nodes };
    fleet.plant_nodes()?;
    fleet.plant_pods()?;
    rig.install_crd()?;
    rig.create_health("default", json!({"interval": "10s"}))?;

    let started = Instant::now();
    let operator = rig.operator()?;
    rig.wait_for_ready("True")?;
    let size = format!("{nodes} nodes, {} pods", nodes * PODS_PER_NODE);
    sheet.note(&format!("{size}: from start to Ready"), format!("{:.1?}", started.elapsed()));
    let calls = rig.aws.calls()?.len();

    sleep(RUN);
    sheet.judge_memory(&format!("{size}: peak memory"), operator.process.peak_memory_kib()?);
    Ok(calls)
}
