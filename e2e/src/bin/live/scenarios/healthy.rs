//! Working clusters, which must raise nothing at any moment.

use anyhow::{Context, Result};
use e2e::World;
use e2e::live::{CLAIMS, Live, Verdict, is_ready, text};
use e2e::world::PodState;
use serde_json::json;

use super::{private, use_capacity};
use crate::fault::{recover, start_healthy};
use crate::scenario::Scenario;

const NODES: usize = 50;

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    let busy = healthy.clone().with(|world| {
        world.controller.pods = vec![PodState::Running; 2];
        use_capacity(world, "spot");
        world.edit_pool(json!({"disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]}}));
    });
    vec![
        Scenario {
            is_heavy: true,
            ..Scenario::new("healthy-through-scaling-drift-interruption-and-consolidation", busy, a_busy_day)
        },
        Scenario::new("healthy-with-pod-identity", healthy.clone(), one_node),
        Scenario::new("healthy-with-irsa-in-a-private-cluster", private(healthy), one_node),
    ]
}

fn one_node(live: &mut Live) -> Result<()> {
    start_healthy(live)?;
    live.want_pods(1)?;
    recover(live)
}

fn a_busy_day(live: &mut Live) -> Result<()> {
    start_healthy(live)?;
    live.want_pods(NODES)?;
    settle(live, "fifty nodes", |_| true)?;

    // Karpenter replaces drifted nodes one after another, so only a few are made to drift.
    let old = live.list(CLAIMS)?;
    for claim in &old[..5] {
        let stale = json!({"metadata": {"annotations": {"karpenter.sh/nodepool-hash": "of-an-earlier-template"}}});
        live.rig.cluster.patch(&format!("{CLAIMS}/{}", text(claim, "/metadata/name")), &stale)?;
    }
    live.wait_for_condition(CLAIMS, "Drifted", "NodePoolDrifted")?;
    settle(live, "the drifted nodes to be replaced", |name| {
        old[..5].iter().all(|old| old["metadata"]["name"] != name)
    })?;

    let reclaimed = &old[NODES - 1];
    live.interrupt(text(reclaimed, "/status/providerID").rsplit('/').next().context("it has no instance")?)?;
    settle(live, "the interrupted node to be replaced", |name| reclaimed["metadata"]["name"] != name)?;

    live.want_pods(0)?;
    live.reach("every node to be consolidated away", |live| Ok(live.list(CLAIMS)?.is_empty()))?;
    live.expect_now(Verdict::healthy()).map(drop)
}

/// Waits until every pod runs, on as many ready claims that all have an acceptable name.
fn settle(live: &mut Live, what: &str, is_acceptable: impl Fn(&str) -> bool) -> Result<()> {
    live.reach(what, |live| {
        if !live.pods_run()? {
            return Ok(false);
        }
        let claims = live.list(CLAIMS)?;
        Ok(claims.len() == NODES
            && claims.iter().all(|claim| is_ready(claim) && is_acceptable(text(claim, "/metadata/name"))))
    })?;
    live.expect_now(Verdict::healthy()).map(drop)
}
