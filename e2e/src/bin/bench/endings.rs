//! The record while a fifth of a large cluster ends, and the Events while many workloads wait.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::Result;
use e2e::{Rig, World, objects::merged, product::HISTORIES, wait};
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::{fleet::Fleet, sheet::Sheet};

const NODES: usize = 5000;
const ENDING: usize = 1000;
const SECONDS: u64 = 120;
const WAITING: usize = 2000;

pub fn measure(sheet: &mut Sheet) -> Result<()> {
    record(sheet)?;
    notices(sheet)
}

fn record(sheet: &mut Sheet) -> Result<()> {
    let rig = Rig::start(&World::default())?;
    let fleet = Fleet { rig: &rig, nodes: NODES };
    fleet.plant_nodes()?;
    Fleet { rig: &rig, nodes: ENDING }.plant_pods()?;
    let operator = rig.watch(json!({}))?;
    rig.wait_for_ready("True")?;
    wait::until("the roster", || rig.cluster.get(&format!("{HISTORIES}/nodes")))?;
    rig.cluster.forget_requests()?;

    let started = Instant::now();
    for number in 0..ENDING {
        let mut claim = fleet.claim(number).unwrap_or_default();
        let chosen = json!({"type": "DisruptionReason", "status": "True", "reason": "Underutilized", "lastTransitionTime": rig.scene().ago(SignedDuration::ZERO)});
        claim["status"]["conditions"].as_array_mut().into_iter().for_each(|all| all.push(chosen.clone()));
        rig.cluster.plant([claim])?;
        rig.cluster.delete(&format!("/apis/karpenter.sh/v1/nodeclaims/claim-{number}"))?;
        sleep((Duration::from_secs(SECONDS) * number as u32 / ENDING as u32).saturating_sub(started.elapsed()));
    }
    sleep(Duration::from_secs(25));
    let (seconds, requests) = (started.elapsed().as_secs_f64(), rig.cluster.requests()?);
    let history: Value = serde_json::from_str(&rig.run(&["history", "-o", "json"])?.success()?)?;
    let is_whole = |ending: &&Value| {
        ending["cause"] == "Underutilized" && ending["pods"].as_array().is_some_and(|pods| pods.len() == 27)
    };
    let count = history["endings"].as_array().into_iter().flatten().filter(is_whole).count();
    sheet.judge("endings with their cause and all their pods", count, "all 1,000", count == ENDING);
    let writes = requests.iter().filter(|it| it.resource == "karpenterhistories" && it.is_write()).count();
    sheet.judge(
        "writes of the history",
        format!("{writes} in {seconds:.0} s"),
        "at most one every 5 s",
        writes as f64 <= 1.0 + seconds / 5.0,
    );
    let mib = operator.process.peak_memory_kib()? as f64 / 1024.0;
    sheet.judge("peak memory", format!("{mib:.1} MiB"), "at most 64 MiB", mib <= 64.0);
    Ok(())
}

fn notices(sheet: &mut Sheet) -> Result<()> {
    let rig = Rig::start(&World::default())?;
    let since = rig.scene().ago(SignedDuration::from_mins(20));
    let waits =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": since});
    let usual = json!({"spec": {"nodeSelector": {"no": "pool"}, "containers": [{"name": "a", "image": "a"}]}, "status": {"phase": "Pending", "conditions": [waits]}});
    rig.cluster.plant((0..WAITING).map(|number| {
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": format!("job-{number}"), "uid": number.to_string()});
        rig.scene().object("v1", "Pod", &format!("default/pod-{number}"), merged(usual.clone(), json!({"metadata": {"ownerReferences": [owner]}})))
    }))?;
    let _operator = rig.watch(json!({}))?;
    let count = || anyhow::Ok(rig.cluster.list("/api/v1/events?fieldSelector=involvedObject.kind%3DPod")?.len());
    wait::until_true("the first Event", || Ok(count()? > 0))?;
    let (before, started) = (count()?, Instant::now());
    sleep(Duration::from_secs(20));
    let rate = (count()? - before) as f64 / started.elapsed().as_secs_f64();
    sheet.judge(
        "Events on the pods of 2,000 waiting workloads",
        format!("{rate:.1} a second"),
        "at most 5",
        rate > 0.0 && rate <= 5.0,
    );
    Ok(())
}
