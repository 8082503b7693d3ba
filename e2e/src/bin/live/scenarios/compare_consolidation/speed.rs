//! One pass over a cluster in which nothing can move, beside Karpenter's own.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use e2e::{
    live::{CLAIMS, Live, POOLS, is_ready, text},
    objects::merged,
    process, product,
};
use serde_json::json;

use super::{
    seeded::{APPS, claim, pool, requesting, settle},
    snapshot, start,
};
use crate::scenarios::one_of;

const NODES: usize = 300;
const EVALUATION: &str = "karpenter_voluntary_disruption_decision_evaluation_duration_seconds";

/// The `sum` or the `count` of Karpenter's searches for one node, with which each of its passes ends.
pub fn evaluations(live: &Live, part: &str) -> Result<f64> {
    live.metric(&[&format!("{EVALUATION}_{part}"), "consolidation_type=\"single\""])
}

pub fn compare(live: &mut Live) -> Result<()> {
    start(live)?;
    let on_demand = one_of("karpenter.sh/capacity-type", &["on-demand"]);
    live.rig.cluster.apply(&pool("full", vec![on_demand.clone()]))?;
    for number in 0..NODES {
        let requirements = vec![on_demand.clone(), one_of("node.kubernetes.io/instance-type", &["c5a.xlarge"])];
        live.rig.cluster.apply(&claim(&format!("full-{number}"), "full", requirements))?;
        if number % 20 == 19 {
            live.reach_within(Duration::from_mins(5), "some nodes", |live| {
                Ok(live.list(CLAIMS)?.iter().all(is_ready))
            })?;
        }
    }
    for claim in live.list(CLAIMS)? {
        // The selector keeps the pods off the node group, which has room for one.
        let place =
            json!({"nodeName": text(&claim, "/status/nodeName"), "nodeSelector": {"karpenter.sh/nodepool": "full"}});
        let spec = merged(requesting(1800, 512), place);
        (0..2).try_for_each(|_| {
            live.rig.cluster.post(APPS, &json!({"metadata": {"generateName": "web-"}, "spec": spec})).map(drop)
        })?;
    }
    settle(live)?;
    let file = live.rig.folder().join("full.json");
    std::fs::write(&file, snapshot(live)?.to_json())?;
    let before = evaluations(live, "sum")?;
    live.rig
        .cluster
        .patch(&format!("{POOLS}/full"), &json!({"spec": {"disruption": {"budgets": [{"nodes": "100%"}]}}}))?;
    // A pass that a budget stops takes a few milliseconds.
    live.reach_within(Duration::from_mins(6), "a pass of Karpenter's", |live| {
        Ok(evaluations(live, "sum")? > before + 1.0)
    })?;
    let theirs = evaluations(live, "sum")? - before;
    let began = Instant::now();
    let report = process::run(product::offline()?.args(["savings", "--from"]).arg(&file))?.success()?;
    let ours = began.elapsed().as_secs_f64();
    let figures = format!("Karpenter took {theirs:.2} s, and savings {ours:.3} s.\n");
    crate::figures::keep(live, "consolidation-speed.txt", &figures)?;
    ensure!(report.starts_with("Nothing held") && live.list(CLAIMS)?.len() == NODES, "{report}");
    ensure!(theirs >= 20.0 * ours, "{figures}");
    Ok(())
}
