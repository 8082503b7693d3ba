//! What Karpenter would decide for one node if nothing held it, and the least change that would free it.

use karpenter_consolidation::{self as model, Candidate, Consolidator, Doubt, Keep, Move, Obstacle};
use karpenter_disruption::{Blocker, Reason, Want};
use karpenter_health_api::{Confidence, Step};
use karpenter_health_cluster::{
    ManagedNode, Unknown, dollars,
    text::{distinct, list},
};
use karpenter_scheduling::{Hindrance, Site};
use schemars::JsonSchema;
use serde::Serialize;

use super::answer::shown;
use crate::{
    model::Context,
    savings::{levers, words},
};

const SHOWN_TYPES: usize = 15;

#[derive(Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Consolidation {
    pub decision: Decision,
    /// It is `Likely` where the decision turns on prices that Karpenter may not have, or rests on its word alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<Confidence>,
    pub because: String,
    pub placements: Vec<Placement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacement: Option<Replacement>,
    /// In dollars an hour, at list prices. For `Keep` it is that of the least change.
    pub saving: Option<f64>,
    /// The least change that frees a node that is kept.
    pub changes: Vec<Change>,
    /// Karpenter would take it in one move with other nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub together: Option<Together>,
    #[serde(skip)]
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize, JsonSchema)]
pub enum Decision {
    Delete,
    Replace,
    Keep,
    #[default]
    Unknown,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Placement {
    pub pod: String,
    /// Null is the new node.
    pub node: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replacement {
    pub pool: String,
    /// The cheapest first. The next two are of that one.
    pub instance_types: Vec<String>,
    pub capacity_type: &'static str,
    pub price: f64,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Change {
    pub kind: levers::Kind,
    pub subject: String,
    /// The label that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    pub message: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Together {
    pub nodes: Vec<String>,
    pub decision: Decision,
    pub saving: Option<f64>,
}

impl Consolidation {
    pub(super) fn unknown(unknown: Unknown) -> Self {
        Self { because: shown(unknown.sentence()), ..Self::default() }
    }

    fn of_move(found: &Move) -> Self {
        let placement = |(member, site): &(karpenter_health_cluster::Member, Site)| Placement {
            pod: shown(&member.pod.name),
            node: if let Site::Existing { node, .. } = site { Some(shown(&node.name)) } else { None },
        };
        let is_moved = |name: Option<&str>| found.nodes.iter().any(|it| Some(it.node.name.as_str()) == name);
        Self {
            decision: decision_of(found),
            because: shown(format!("Karpenter would {}.", words::of_move(found))),
            placements: found.plan.placements.iter().filter(|(it, _)| is_moved(it.pod.node())).map(placement).collect(),
            replacement: found.replacement.as_ref().map(|it| Replacement {
                pool: shown(&it.pool.spec.name),
                instance_types: it.types.iter().take(SHOWN_TYPES).map(|(of, _)| shown(&of.name)).collect(),
                capacity_type: it.cheapest().1.capacity_type,
                price: it.cheapest().1.list_price,
            }),
            saving: found.saving.map(words::rounded),
            ..Self::default()
        }
    }
}

fn decision_of(found: &Move) -> Decision {
    if found.replacement.is_some() { Decision::Replace } else { Decision::Delete }
}

/// `said` is Karpenter's standing refusal of a node that nothing holds.
pub(super) fn of<'a>(
    cx: &Context<'a>,
    model: &Consolidator<'a>,
    node: Candidate<'a>,
    said: Option<&str>,
) -> Consolidation {
    let by_list_prices = model.explain(node);
    let is_overruled = said.is_some() && !matches!(by_list_prices, model::Decision::Keep(_));
    let node = Candidate { is_refused_a_replacement: is_overruled, ..node };
    let decision = if is_overruled { model.explain(node) } else { by_list_prices };
    let companions = companions(cx, model, node);
    let joined =
        |nodes: Vec<Candidate<'a>>| model.together(model.in_order(nodes), &[]).filter(|it| it.includes(node.node));
    // Karpenter orders nodes of equal rank by chance.
    let (in_reverse, together) = (joined(companions.iter().rev().copied().collect()), joined(companions));
    let is_by_chance = together.as_ref().map(decision_of) != in_reverse.as_ref().map(decision_of);
    let is_the_same =
        |a: &Move, b: &Move| a.nodes.len() == b.nodes.len() && a.nodes.iter().all(|it| b.includes(it.node));
    let has_certain_company = together.as_ref().zip(in_reverse.as_ref()).is_some_and(|(a, b)| is_the_same(a, b));
    let together = together.filter(|_| !is_by_chance);
    let turns_on_price = match (&decision, &together) {
        (model::Decision::Go(found), _) | (_, Some(found)) => found.replacement.is_some(),
        (model::Decision::Keep(it), _) => !matches!(
            it.obstacle,
            Obstacle::Unplaced(_)
                | Obstacle::Starting(..)
                | Obstacle::SeveralNodes
                | Obstacle::SpotToSpotIsOff
                | Obstacle::Refused
        ),
        _ => false,
    };
    let mut answer = match (decision, &together, said) {
        (model::Decision::Go(found), _, Some(said)) => overruled(model, node, &found, said),
        (model::Decision::Go(found), ..) => Consolidation::of_move(&found),
        (_, Some(found), None) if has_certain_company => Consolidation::of_move(found),
        (_, Some(found), None) => Consolidation {
            decision: decision_of(found),
            because: "Karpenter would take it in one move with other nodes. It leaves to chance which they are, and so what the move saves.".into(),
            ..Consolidation::default()
        },
        (model::Decision::Keep(_), _, None) if is_by_chance => Consolidation {
            because: "Alone it would stay. Whether and how it goes with other nodes turns on their order, which Karpenter leaves to chance.".into(),
            ..Consolidation::default()
        },
        (model::Decision::Keep(keep), ..) => kept(cx, model, node, &keep, said),
        (model::Decision::Unknown(doubt), ..) => {
            Consolidation { because: shown(doubted(cx, &doubt)), ..Consolidation::default() }
        }
    };
    answer.together = together.filter(|_| has_certain_company).map(|found| Together {
        nodes: found.nodes.iter().map(|it| shown(&it.node.name)).collect(),
        decision: decision_of(&found),
        saving: found.saving.map(words::rounded),
    });
    if let Some(why) = cx.why_prices_may_differ().filter(|_| turns_on_price) {
        (answer.confidence, answer.because) = (Some(Confidence::Likely), shown(format!("{} {why}", answer.because)));
    }
    answer
}

/// The node itself, and every other that only a budget or a nomination holds. Those delay a move, and do not change it.
fn companions<'a>(cx: &Context<'a>, model: &Consolidator<'a>, own: Candidate<'a>) -> Vec<Candidate<'a>> {
    let is_free = |it: &Candidate| {
        let assessed = it.claim.and_then(|claim| cx.assess(ManagedNode { claim, node: Some(it.node) }).ok());
        assessed.is_some_and(|it| {
            it.want == Want::Disrupt(Reason::Underutilized)
                && it.blockers.iter().all(|it| matches!(it, Blocker::Budget { .. } | Blocker::Nominated))
        })
    };
    let others = model.candidates().into_iter().filter(|it| !std::ptr::eq(it.node, own.node)).filter(is_free);
    others.chain([own]).collect()
}

/// The model finds room that Karpenter does not use, so the rules that could keep the pods from it are named.
fn overruled<'a>(model: &Consolidator<'a>, node: Candidate<'a>, found: &Move, said: &str) -> Consolidation {
    let rules = model.movable(&node).flat_map(|member| {
        member
            .needs()
            .topology
            .iter()
            .map(move |term| format!("{} {}", member.subject(), Hindrance::Term { term, repeller: None }))
    });
    let rules = Some(list(distinct(rules), 3)).filter(|rules| !rules.is_empty());
    let suspects = rules.map(|rules| format!(" Of the rules that can force a new node, {rules}.")).unwrap_or_default();
    let because = format!(
        "Karpenter last said: {said}.{suspects} The model disagrees: by it Karpenter would {}.",
        words::of_move(found)
    );
    Consolidation {
        decision: Decision::Keep,
        confidence: Some(Confidence::Likely),
        because: shown(because),
        ..Consolidation::default()
    }
}

fn doubted(cx: &Context, doubt: &Doubt) -> String {
    let cause = if let Doubt::Prices(plan) = doubt { words::need_of_a_new_node(plan, &[]) } else { None };
    let opening = cause.map(|cause| format!("{cause}. ")).unwrap_or_default();
    format!("{opening}{}", words::of_doubt(cx, doubt))
}

fn kept<'a>(
    cx: &Context<'a>,
    model: &Consolidator<'a>,
    node: Candidate<'a>,
    keep: &Keep<'a>,
    said: Option<&str>,
) -> Consolidation {
    let freed = model.least_change(node);
    let pulled = freed.as_ref().map_or(&[][..], |(levers, _)| levers);
    let advice = Vec::from_iter(pulled.iter().map(|lever| levers::describe(cx, lever)));
    let outlook = match &freed {
        Some((_, found)) => {
            let saving = found.saving.map(|it| format!(", which saves {} an hour", dollars(it))).unwrap_or_default();
            let deed = if found.replacement.is_some() { "replace" } else { "delete" };
            format!("Karpenter would {deed} it{saving}, if you {}.", list(advice.iter().map(|it| &it.change), 6))
        }
        None => "No change to a preference, a spread, a selector or the pool frees it in a simulation.".into(),
    };
    let quoted = said.map(|words| format!(" Karpenter last said: {words}.")).unwrap_or_default();
    let change = |it: &levers::Advice| Change {
        kind: it.kind,
        subject: shown(&it.subject),
        key: it.key.map(shown),
        message: shown(&it.change),
    };
    Consolidation {
        decision: Decision::Keep,
        because: shown(format!("{}{quoted} {outlook}", words::of_keep(model, keep, pulled))),
        saving: freed.as_ref().and_then(|(_, found)| found.saving).map(words::rounded),
        changes: advice.iter().map(change).collect(),
        steps: advice.into_iter().flat_map(|it| it.steps).collect(),
        ..Consolidation::default()
    }
}
