//! What holds the cluster's money. Karpenter's moves are played to their end three times over: as things are, with every
//! blocker lifted, and then with preferences, gates and `Balanced` lifted too.

mod answer;
mod holds;
mod ledger;
pub(crate) mod levers;
mod reservations;
mod shift;
#[cfg(test)]
mod tests;
pub(crate) mod words;

use std::{cmp::Ordering, collections::BTreeMap};

pub use answer::*;
use karpenter_consolidation::{Candidate, Consolidator, Decision, Forecast, Launched, Step};
use karpenter_health_api::Confidence;
use karpenter_health_cluster::{Known, Snapshot};
use karpenter_scheduling::Chance;
use ledger::Ledger;
pub use levers::Kind;
pub use shift::{Shift, shifts};

use crate::{
    model::Context,
    why::{Requested, shown},
};

/// Chance moves a small cluster's figure by a tenth, and evens out in a large one. So the fewer nodes, the more draws.
const NODES_IN_ALL_DRAWS: usize = 900;
const MOST_DRAWS: usize = 15;

/// With `pools`, only their nodes go. Pods may still move to any other.
pub fn savings(snapshot: &Snapshot, pools: &[String]) -> Savings {
    let nodes = snapshot.kubernetes.fleet.peek().map_or(0, |fleet| fleet.claims.len());
    let count = (NODES_IN_ALL_DRAWS / nodes.max(1)).clamp(1, MOST_DRAWS);
    let launches = Vec::from_iter(std::iter::repeat_with(Launched::new).take(count));
    let cx = Context::new(snapshot, None);
    let is_asked = |name: &str| pools.is_empty() || pools.iter().any(|pool| pool == name);
    let draws = launches.iter().enumerate().map(|(draw, launched)| judge(&cx, launched, Chance(draw), is_asked));
    draws.collect::<Known<_>>().map(median).unwrap_or_else(|unknown| Savings {
        unknown: vec![not_known(unknown.sentence())],
        under_way: Freed { nodes: Vec::new(), saving: None },
        ..Savings::default()
    })
}

/// The first draw that frees the median amount. It is one whole story, so its parts add up.
fn median(mut draws: Vec<Savings>) -> Savings {
    let amounts = |it: &Savings| [it.saving, it.under_way.saving].map(|amount| amount.unwrap_or(0.0));
    let order = |a: &Savings, b: &Savings| amounts(a).partial_cmp(&amounts(b)).unwrap_or(Ordering::Equal);
    draws.sort_by(order);
    let first = draws.partition_point(|it| order(it, &draws[(draws.len() - 1) / 2]).is_lt());
    let ends = draws[0].saving.zip(draws[draws.len() - 1].saving).filter(|(least, most)| least < most);
    Savings { range: ends.map(|(least, most)| SavingRange { least, most }), ..draws.swap_remove(first) }
}

fn not_known(message: impl ToString) -> NotKnown {
    NotKnown { message: shown(message), nodes: Vec::new() }
}

fn total(amounts: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    amounts.sum::<Option<f64>>().map(words::rounded)
}

fn judge<'a>(
    cx: &Context<'a>,
    launched: &'a Launched,
    chance: Chance,
    is_asked: impl Fn(&str) -> bool,
) -> Known<Savings> {
    let model = cx.consolidator()?;
    let nodes = Vec::from_iter(model.candidates().into_iter().filter(|it| is_asked(&it.pool.spec.name)));
    let (pools, idle_reservations) = (costs(&model, &nodes), reservations::idle(cx, &model, &is_asked));
    let (mut forecast, mut ledger, mut held) = (Forecast::new(model, launched, chance), Ledger::default(), Vec::new());
    let mut doubts = BTreeMap::<String, Vec<String>>::new();
    for node in nodes {
        let Some(holds) = holds::of_node(cx, &node)? else { continue };
        if !holds.is_empty() {
            held.push(node);
            holds.into_iter().for_each(|hold| ledger.hold(&node.node.name, hold));
        } else if let Some(node) = heeding_karpenter(cx, &forecast.model, node) {
            forecast.admit(node);
        } else {
            doubts
                .entry("By the model Karpenter would delete these, and yet it last refused to.".into())
                .or_default()
                .push(shown(&node.node.name));
        }
    }
    let under_way = freed(&forecast.play(false));
    held.into_iter().for_each(|node| forecast.admit(node));
    [false, true]
        .into_iter()
        .flat_map(|pulls_levers| forecast.play(pulls_levers))
        .for_each(|step| ledger.book(cx, &step));
    let of_prices = cx.market().err().map(|unknown| unknown.sentence());
    for (node, doubt) in &forecast.doubts {
        doubts.entry(words::of_doubt(cx, doubt)).or_default().push(shown(node));
    }
    let mut unknown =
        Vec::from_iter(doubts.into_iter().map(|(message, nodes)| NotKnown { nodes, ..not_known(message) }));
    let of_prices = of_prices.filter(|why| unknown.iter().all(|it| !it.message.contains(why)));
    let of_reservations =
        cx.snapshot.baseline.reservations.gap().map(|gap| format!("Idle reservations are not known. {}.", gap.message));
    unknown.extend(
        of_prices.into_iter().chain(of_reservations).chain(cx.why_prices_may_differ().map(String::from)).map(not_known),
    );
    let holders = ledger.ranked();
    Ok(Savings {
        judged: true,
        confidence: cx.why_prices_may_differ().map(|_| Confidence::Likely),
        cost: total(pools.iter().map(|it| it.cost)),
        saving: total(holders.iter().map(|it| it.saving)).filter(|_| cx.market().is_ok()),
        range: None,
        under_way,
        pools,
        holders,
        idle_reservations,
        unknown,
    })
}

/// Karpenter's refusal of a node outranks the model. None if the model cannot account for it.
fn heeding_karpenter<'a>(cx: &Context<'a>, model: &Consolidator<'a>, node: Candidate<'a>) -> Option<Candidate<'a>> {
    let said = node.claim.and_then(|claim| cx.refusal_to_consolidate(claim));
    match said.map(|_| model.decide(&[node], &[])) {
        None | Some(Decision::Keep(_)) => Some(node),
        Some(Decision::Go(found)) if found.replacement.is_none() => None,
        Some(_) => Some(Candidate { is_refused_a_replacement: true, ..node }),
    }
}

fn freed(steps: &[Step]) -> Freed {
    let real = steps.iter().flat_map(|step| &step.nodes).filter(|it| it.claim.is_some());
    Freed { nodes: real.map(|it| shown(&it.node.name)).collect(), saving: total(steps.iter().map(|step| step.saving)) }
}

fn costs<'a>(model: &Consolidator<'a>, nodes: &[Candidate<'a>]) -> Vec<PoolCost> {
    let mut by_pool = BTreeMap::<&str, Vec<&Candidate>>::new();
    nodes.iter().for_each(|node| by_pool.entry(&node.pool.spec.name).or_default().push(node));
    let cost = |(name, nodes): (&str, Vec<&Candidate<'a>>)| PoolCost {
        name: shown(name),
        nodes: nodes.len(),
        cost: total(nodes.iter().map(|it| Some(model.offering(it)?.list_price))),
        requested: Requested::on(model, nodes.iter().map(|it| it.node)),
    };
    by_pool.into_iter().map(cost).collect()
}
