//! When the budgets and `consolidateAfter` next let a node go.

use jiff::Timestamp;
use karpenter_disruption::{Blocker, Budgets, Reason};
use karpenter_health_cluster::NodePool;
use schemars::JsonSchema;
use serde::Serialize;

use super::answer::shown;
use crate::model::Context;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Window {
    /// `Empty`, `Underutilized` or `Drifted`.
    pub reason: String,
    /// It is the time of the answer if that may be now, and null for never.
    pub next: Option<Timestamp>,
    pub message: String,
}

pub(super) fn of(cx: &Context, pool: &NodePool, blockers: &[Blocker]) -> Vec<Window> {
    let timer =
        blockers.iter().find_map(|it| if let Blocker::ConsolidationTimer { until } = it { Some(*until) } else { None });
    let (policy, nodes) =
        (&pool.disruption, cx.fleet().ok().and_then(|it| it.headcounts.get(&pool.name)).map_or(1, |it| it.nodes));
    let window = |reason| {
        let is_ruled_out = reason != Reason::Drifted
            && (cx.is_static(pool)
                || policy.never_consolidates()
                || (reason == Reason::Underutilized && policy.removes_only_empty_nodes()));
        let from = timer.filter(|_| reason != Reason::Drifted).unwrap_or(cx.now);
        let next = policy.next_opening(reason, from).filter(|_| !is_ruled_out);
        let when = |time: Timestamp| if time == cx.now { "Now".into() } else { format!("From {time:.0}") };
        let message = match next.map(|time| (when(time), policy.tightest(reason, nodes, time))) {
            None if is_ruled_out => "Never, by the pool's policy.".into(),
            None => "Never, as the pool's budgets allow none at any time.".into(),
            Some((when, Some((budget, allowed)))) => format!("{when}, {allowed} at a time by the budget ({budget})."),
            Some((when, None)) if policy.unconfined(reason, cx.now).is_some() => {
                format!("{when}, and all at once: no budget applies outside the pool's windows.")
            }
            Some((when, None)) => format!("{when}, with no budget to limit it."),
        };
        Window { reason: format!("{reason:?}"), next, message: shown(message) }
    };
    Reason::ALL.map(window).into()
}
