//! What a change does to consolidation.

use std::collections::{BTreeMap, BTreeSet};

use karpenter_consolidation::{Forecast, Launched};
use karpenter_health_cluster::{Known, Snapshot, dollars};
use karpenter_scheduling::Chance;
use schemars::JsonSchema;
use serde::Serialize;

use super::{holds, total, words};
use crate::{model::Context, why::shown};

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Shift {
    pub pool: String,
    /// Otherwise the change stops it.
    pub starts: bool,
    pub nodes: usize,
    /// What those nodes cost, in dollars an hour at list prices.
    pub cost: Option<f64>,
    /// How much more, or less, Karpenter then frees.
    pub saving: Option<f64>,
    pub message: String,
}

/// One pool's nodes, on one side of a change.
#[derive(Default)]
struct Outlook {
    prices: BTreeMap<String, Option<f64>>,
    /// Those that nothing lasting holds, and those that would go.
    free: BTreeSet<String>,
    going: BTreeSet<String>,
    savings: Vec<Option<f64>>,
}

/// The error says why that is not known.
pub fn shifts(before: &Snapshot, after: &Snapshot) -> Result<Vec<Shift>, String> {
    let [before, after] = [before, after].map(|side| outlook(side).map_err(|unknown| unknown.sentence()));
    let (before, after, mut shifts) = (before?, after?, Vec::new());
    for (pool, old, new) in before.iter().filter_map(|(pool, old)| Some((pool, old, after.get(pool)?))) {
        for (starts, wider, narrower) in [(true, new, old), (false, old, new)] {
            let [more, less] = [wider, narrower].map(|side| total(side.savings.iter().copied()));
            let saving = more.zip(less).map(|(more, less)| words::rounded(more - less).max(0.0));
            let mut nodes = &wider.free - &narrower.free;
            if wider.free == narrower.free && saving.map_or(wider.going.len() > narrower.going.len(), |it| it > 0.0) {
                nodes =
                    Some(&wider.going - &narrower.going).filter(|more| !more.is_empty()).unwrap_or(wider.going.clone());
            }
            if !nodes.is_empty() {
                let (cost, going) = (
                    total(nodes.iter().map(|name| *wider.prices.get(name)?)),
                    nodes.intersection(&wider.going).count(),
                );
                let shift =
                    Shift { pool: shown(pool), starts, nodes: nodes.len(), cost, saving, message: String::new() };
                shifts.push(Shift { message: describe(&shift, going), ..shift });
            }
        }
    }
    Ok(shifts)
}

fn describe(Shift { pool, starts, nodes, cost, saving, .. }: &Shift, going: usize) -> String {
    let nodes = format!("{nodes} node{} of NodePool {pool}", if *nodes == 1 { "" } else { "s" });
    let cost = cost.map(|cost| format!(", at {} an hour in list prices", dollars(cost))).unwrap_or_default();
    let money = |verb| saving.map(|saving| format!(", which {verb} {} an hour", dollars(saving))).unwrap_or_default();
    match (starts, going) {
        (true, 0) => format!("It lets consolidation start for {nodes}{cost}. No move is foreseen now."),
        (true, _) => format!("It lets consolidation start for {nodes}{cost}. {going} would go{}.", money("saves")),
        (false, 0) => format!(
            "It stops consolidation for {nodes}{cost}. No move was foreseen now, and none will be made as their pods leave."
        ),
        (false, _) => format!("It stops consolidation for {nodes}{cost}. {going} would have gone{}.", money("forgoes")),
    }
}

fn outlook(snapshot: &Snapshot) -> Known<BTreeMap<String, Outlook>> {
    let launched = Launched::new();
    let cx = Context::new(snapshot, None);
    let mut forecast = Forecast::new(cx.consolidator()?, &launched, Chance::default());
    let mut pools = BTreeMap::<String, Outlook>::new();
    for node in forecast.model.candidates() {
        let pool = pools.entry(node.pool.spec.name.clone()).or_default();
        pool.prices.insert(node.node.name.clone(), forecast.model.offering(&node).map(|it| it.list_price));
        if holds::of_node(&cx, &node)?.is_some_and(|holds| holds.is_empty()) {
            pool.free.insert(node.node.name.clone());
            forecast.admit(node);
        }
    }
    for step in forecast.play(false) {
        for node in &step.nodes {
            let pool = pools.entry(node.pool.spec.name.clone()).or_default();
            pool.going.extend(node.claim.map(|_| node.node.name.clone()));
            pool.savings.push(step.saving.map(|saving| saving / step.nodes.len() as f64));
        }
    }
    Ok(pools)
}
