//! Why a node is of its pool, its size and its capacity type.

use karpenter_consolidation::{Candidate, Consolidator};
use karpenter_health_cluster::{
    CPU, MEMORY, Member, Node, NodeClaim, Resources,
    labels::{self, RESERVED, SPOT},
    show_amount,
    text::list,
};
use karpenter_scheduling::{Applicant, Judge};
use schemars::JsonSchema;
use serde::Serialize;

use super::answer::shown;

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Launch {
    pub instance_type: String,
    pub capacity_type: String,
    pub zone: String,
    /// In dollars an hour, at list prices.
    pub price: Option<f64>,
    pub requested: Requested,
    pub why_pool: String,
    pub why_size: String,
    pub why_capacity_type: String,
}

/// The shares of what is allocatable that pods request, from 0 to 1.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct Requested {
    pub cpu: f64,
    pub memory: f64,
}

impl Requested {
    pub(crate) fn on<'n>(model: &Consolidator, nodes: impl IntoIterator<Item = &'n Node>) -> Self {
        let (mut asked, mut room) = (Resources::default(), Resources::default());
        for node in nodes {
            room.add(&Resources::parse(&node.allocatable));
            model.scheduler.pods_on(&node.name).iter().for_each(|member| asked.add(&member.needs().requests));
        }
        let [cpu, memory] =
            [CPU, MEMORY].map(|it| (asked.get(it) as f64 / room.get(it).max(1) as f64 * 1000.0).round() / 1000.0);
        Self { cpu, memory }
    }
}

pub(super) fn of<'a>(model: &Consolidator<'a>, node: &Candidate<'a>, claim: &NodeClaim) -> Option<Launch> {
    let [instance_type, capacity_type, zone] =
        [labels::INSTANCE_TYPE, labels::CAPACITY_TYPE, labels::ZONE].map(|key| node.node.label(key));
    let pods = Vec::from_iter(model.movable(node));
    Some(Launch {
        instance_type: shown(instance_type?),
        capacity_type: shown(capacity_type?),
        zone: shown(zone?),
        price: model.offering(node).map(|it| it.list_price),
        requested: Requested::on(model, [node.node]),
        why_pool: shown(why_pool(model, node, &pods)),
        why_size: shown(why_size(model, node, claim)),
        why_capacity_type: shown(why_capacity_type(node, claim, capacity_type?, &pods)),
    })
}

/// The pods for which it was launched are recorded nowhere, so those that it has now stand in.
fn why_pool<'a>(model: &Consolidator<'a>, node: &Candidate<'a>, pods: &[Member<'a>]) -> String {
    let (around, own) = (model.scheduler.surroundings(), node.pool.spec);
    let pods = Vec::from_iter(pods.iter().map(|member| Applicant::new(*member, around)));
    let admits = |judge: &Judge| !judge.pool.is_static && pods.iter().all(|pod| judge.mismatches(pod) == 0);
    let admitting =
        Vec::from_iter(around.pools.iter().map(|pool| Judge::new(*pool, around)).filter(admits).map(|it| it.pool.spec));
    match admitting[..] {
        _ if node.pool.is_static => format!("NodePool {} is static, and launched it for no pod.", own.name),
        _ if around.pools.len() == 1 => format!("NodePool {} is the only pool.", own.name),
        _ if pods.is_empty() => format!("It has no pod left that could tell why NodePool {} launched it.", own.name),
        [only] if only.name == own.name => {
            format!("NodePool {} is the only one whose taints and labels admit all its pods.", own.name)
        }
        [first, second, ..] if first.name == own.name => {
            let rule = if first.weight > second.weight {
                format!("is the heaviest, at {}", first.weight)
            } else {
                "is the last by name among equal weights".into()
            };
            format!(
                "Of the {} pools that admit its pods, NodePool {} {rule}. Karpenter does not compare the pools' prices.",
                admitting.len(),
                own.name
            )
        }
        [first, ..] => format!(
            "Karpenter would try NodePool {} first for the pods that it has now. It was launched for others, or that pool could not take them then.",
            first.name
        ),
        [] => format!("NodePool {} launched it for pods that have left, or has changed since.", own.name),
    }
}

fn why_size<'a>(model: &Consolidator<'a>, node: &Candidate<'a>, claim: &NodeClaim) -> String {
    let now = |resource| {
        model
            .scheduler
            .pods_on(&node.node.name)
            .iter()
            .map(|it| it.needs().requests.get(resource))
            .fold(0, i64::saturating_add)
    };
    let amounts = |cpu, memory| format!("{} cpu and {} memory", show_amount(CPU, cpu), show_amount(MEMORY, memory));
    let present = format!("Its pods now request {}.", amounts(now(CPU), now(MEMORY)));
    let Some(order) = &claim.order else { return format!("Its claim does not say what it was sized for. {present}") };
    let choice = match (order.types, node.node.label(labels::CAPACITY_TYPE)) {
        (1, _) => "Only this type was allowed and large enough.".into(),
        (types, Some(SPOT)) => format!(
            "Of the {types} types that held them, EC2 chose by price and spare capacity, which need not be the cheapest."
        ),
        (_, Some(RESERVED)) => "This type had a reservation.".into(),
        (types, _) => format!("Of the {types} types that held them, EC2 launched the cheapest that it had."),
    };
    format!(
        "It was launched for pods that requested {} with the DaemonSets. {choice} {present}",
        amounts(order.cpu, order.memory)
    )
}

fn why_capacity_type(node: &Candidate, claim: &NodeClaim, bought: &str, pods: &[Member]) -> String {
    let pool = node.pool.spec;
    let refusing =
        pods.iter().filter(|it| it.needs().choices().iter().all(|choice| !choice.admits(labels::CAPACITY_TYPE, SPOT)));
    let refusing = list(std::collections::BTreeSet::from_iter(refusing.map(|it| it.subject())), 3);
    match (bought, claim.order.as_ref().map(|order| order.allowed_spot)) {
        (RESERVED, _) => "It is in a capacity reservation, which Karpenter takes before Spot and on-demand.".into(),
        (SPOT, _) => "It is Spot, which Karpenter takes before on-demand wherever it is allowed.".into(),
        _ if !pool.admits_capacity(SPOT) => format!("It is on-demand, as NodePool {} does not allow spot.", pool.name),
        (_, Some(true)) => "It is on-demand although its claim allowed spot, so none of its types was to be had as Spot when it was launched.".into(),
        _ if !refusing.is_empty() => format!("It is on-demand although its pool allows spot, which {refusing} does not accept."),
        (_, Some(false)) => "It is on-demand, as its claim did not allow spot: a pod that has left ruled that out, or the pool has changed since.".into(),
        (_, None) => "It is on-demand although its pool allows spot. Karpenter falls back to on-demand when none of a claim's types is to be had as Spot.".into(),
    }
}
