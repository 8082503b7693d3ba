//! The operator under 500 node changes a second.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use e2e::cluster::transactions;
use e2e::product::DEFAULT_HEALTH;
use e2e::{Rig, World};
use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::sheet::Sheet;

const NODES: usize = 500;
const SECONDS: u32 = 120;

pub fn measure(sheet: &mut Sheet) -> Result<()> {
    let rig = Rig::start(&World::default())?;
    let fleet = Fleet { rig: &rig, nodes: NODES };
    fleet.plant_nodes()?;
    let operator = rig.watch(json!({}))?;
    rig.wait_for_ready("True")?;
    rig.cluster.forget_requests()?;

    let turns = ["True", "Unknown"].map(|ready| {
        let objects = (0..NODES).flat_map(|number| [Some(fleet.node(number)), fleet.claim(number)]).flatten();
        Vec::from_iter(transactions(objects.map(|object| turned(object, ready))))
    });
    let started = Instant::now();
    for second in 1..=SECONDS {
        turns[second as usize % 2].iter().try_for_each(|transaction| rig.cluster.etcd.run(transaction))?;
        if second.is_multiple_of(10) {
            // With these requests, only the operator's own limit holds back its reads of AWS.
            let annotations = json!({"reconcile.fluxcd.io/requestedAt": second.to_string()});
            rig.cluster.patch(DEFAULT_HEALTH, &json!({"metadata": {"annotations": annotations}}))?;
        }
        sleep(Duration::from_secs(second.into()).saturating_sub(started.elapsed()));
    }
    let changes = NODES * SECONDS as usize;
    let rate = changes as f64 / started.elapsed().as_secs_f64();
    sheet.judge("nodes changed, each with its claim", format!("{rate:.0} a second"), "500 a second", rate >= 490.0);

    let requests = rig.cluster.requests()?;
    let checks = requests.iter().filter(|request| request.uri.contains("/configmaps/aws-auth")).count();
    sheet.judge("checks", checks, "under one a second", checks < SECONDS as usize);
    let writes = requests.iter().filter(|request| request.resource == "karpenterhealths/status").count();
    sheet.note("writes of the status", writes);

    let calls = rig.aws.calls()?;
    let reads = Vec::from_iter(calls.iter().filter(|call| call.name == "eks:DescribeCluster").map(|call| call.started));
    let gap = reads.windows(2).map(|pair| pair[1] - pair[0]).fold(f64::INFINITY, f64::min);
    // The simulator sees a call a little after the operator began its read.
    sheet.judge(
        "reads of AWS",
        format!("{}, {gap:.1} s apart or more", reads.len()),
        "at most every 30 s",
        gap >= 29.5,
    );
    sheet.judge_memory("peak memory", operator.process.peak_memory_kib()?);
    Ok(())
}

/// The node or claim with a `Ready` that has just turned to `status`.
fn turned(mut object: Value, status: &str) -> Value {
    let conditions = object["status"]["conditions"].as_array_mut().into_iter().flatten();
    for ready in conditions.filter(|condition| condition["type"] == "Ready") {
        ready["status"] = json!(status);
        ready["lastTransitionTime"] = json!(format!("{:.0}", jiff::Timestamp::now()));
    }
    object
}
