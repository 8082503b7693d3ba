//! The cost of many classes in many subnets, and of input that is past a limit.

use std::{fs, time::Duration};

use anyhow::Result;
use e2e::product;
use karpenter_health_cluster::{NodeClass, NodePool, Snapshot, Subnet};
use karpenter_health_fixture::*;
use serde_json::{Value, json};

use crate::{
    cost::{peak_memory_kib, time},
    sheet::{Sheet, Timings},
};

pub fn measure(sheet: &mut Sheet) -> Result<()> {
    let (quarter, _) = cost("--from", cut_off(100).to_json(), 1)?;
    let (full, mib) = cost("--from", cut_off(200).to_json(), 1)?;
    sheet.note("100 classes in 100 subnets with a broken path", &quarter);
    let ratio = full.median().div_duration_f64(quarter.median());
    sheet.judge("200 classes in 200 subnets", &full, "at most 5 times as long", ratio <= 5.0);
    sheet.judge("peak memory", format!("{mib:.1} MiB"), "at most 64 MiB", mib <= 64.0);

    let mut pools: Value = serde_json::from_str(&healthy().to_json())?;
    pools["snapshot"]["kubernetes"]["pools"] = json!({"present": vec![json!({}); 3_000_000]});
    // Each line is just short enough to be read whole.
    let error = "is not authorized to perform: ".repeat(2000);
    let line =
        |number| json!({"level": "ERROR", "logger": "controller", "message": format!("try {number}"), "error": error});
    let phrase = String::from_iter((0..350).map(|number| format!("{}\n", line(number))));
    for (what, flag, input, code) in [
        ("a snapshot of 9 MB of empty pools is refused", "--from", pools.to_string(), 2),
        ("a log of 20 MB of one phrase", "--logs", phrase, 3),
    ] {
        let (timings, mib) = cost(flag, input, code)?;
        sheet.judge(what, &timings, "within 2 s", timings.slowest() <= Duration::from_secs(2));
        sheet.judge("peak memory", format!("{mib:.1} MiB"), "at most 64 MiB", mib <= 64.0);
    }
    Ok(())
}

/// The timings of `diagnose` on this input, and its peak memory in MiB.
fn cost(flag: &str, input: String, code: i32) -> Result<(Timings, f64)> {
    let (folder, mut binary) = (tempfile::tempdir()?, product::offline()?);
    fs::write(folder.path().join("input"), input)?;
    binary.args(["diagnose", flag]).arg(folder.path().join("input"));
    Ok((
        Timings::of(|| time(&mut binary, code))?,
        peak_memory_kib(&mut binary, &folder.path().join("report"))? as f64 / 1024.0,
    ))
}

/// Each class selects every subnet, and none of those has a way to the registry.
fn cut_off(count: usize) -> Snapshot {
    let mut world = healthy();
    world.go_private(&["ecr.api"]);
    let (class, pool, subnet) = (world.class().clone(), world.pool().clone(), world.aws.subnets.edit()[0].clone());
    for name in (1..count).map(|number| format!("other-{number}")) {
        world.aws.subnets.edit().push(Subnet { id: name.clone(), ..subnet.clone() });
        world.kubernetes.classes.edit().push(NodeClass { name: name.clone(), ..class.clone() });
        world.kubernetes.pools.edit().push(NodePool { name: name.clone(), class: name, ..pool.clone() });
    }
    world
}
