//! `savings` on a large cluster, from its snapshot.

use std::fs;

use anyhow::Result;
use e2e::product;
use karpenter_health_cluster::Snapshot;
use karpenter_health_fixture::*;

use crate::{
    cost::{peak_memory_kib, time},
    sheet::{Sheet, Timings},
};

const PODS_A_NODE: usize = 30;

pub fn measure(sheet: &mut Sheet) -> Result<()> {
    let ((tenth, _), (whole, mib)) = (cost(500)?, cost(5000)?);
    sheet.note("500 nodes and 15,000 pods", &tenth);
    sheet.judge("5,000 nodes and 150,000 pods", &whole, "at most 10 s", whole.median().as_secs_f64() <= 10.0);
    sheet.judge("peak memory", format!("{mib:.1} MiB"), "at most 256 MiB", mib <= 256.0);
    let ratio = whole.median().div_duration_f64(tenth.median());
    sheet.judge("ten times the nodes", format!("{ratio:.1} times"), "at most 15 times", ratio <= 15.0);
    // The largest cluster that is played move by move, in several orders.
    let (by_move, _) = cost(140)?;
    sheet.judge("140 nodes and 4,200 pods", &by_move, "at most 10 s", by_move.median().as_secs_f64() <= 10.0);
    Ok(())
}

fn cost(nodes: usize) -> Result<(Timings, f64)> {
    let (folder, mut binary) = (tempfile::tempdir()?, product::offline()?);
    fs::write(folder.path().join("snapshot.json"), cluster(nodes).to_json())?;
    binary.args(["savings", "--from"]).arg(folder.path().join("snapshot.json"));
    Ok((
        Timings::of(|| time(&mut binary, 0))?,
        peak_memory_kib(&mut binary, &folder.path().join("report"))? as f64 / 1024.0,
    ))
}

/// Its nodes are from a third full to full, among 800 types. Of its workloads, which have 30 replicas each, one in a
/// hundred has a budget that allows no eviction and one in ten prefers a host for each pod.
fn cluster(nodes: usize) -> Snapshot {
    let (mut world, mut random) = (priced(160), fastrand::Rng::with_seed(1));
    let names = Vec::from_iter((0..nodes).map(|number| format!("node-{number:05}")));
    names.iter().for_each(|name| _ = world.add_node(name, 8));
    for (block, hosts) in names.chunks(PODS_A_NODE).enumerate() {
        let (hosts, most) = (Vec::from_iter(hosts.iter().map(String::as_str)), random.i64(100..=260));
        for number in 0..PODS_A_NODE {
            let name = format!("app-{block}-{number}");
            world.add_workload(&name, most - random.i64(0..20), &hosts);
            match random.u32(..100) {
                0 => world.guard(&name),
                1..=10 => world.keep_apart(Some(50)),
                _ => {}
            }
        }
    }
    world
}
