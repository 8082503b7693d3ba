//! What `savings` says. Every amount is in dollars an hour at list prices, and null where a price is not known.

use karpenter_health_api::{Confidence, Step};
use schemars::JsonSchema;
use serde::Serialize;

use super::Kind;
use crate::why::Requested;

#[derive(Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Savings {
    /// It is false if the nodes or their pods could not be read. `unknown` then says why.
    pub judged: bool,
    /// It is `Likely` where Karpenter may have other prices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<Confidence>,
    pub cost: Option<f64>,
    /// What lifting every holder would free.
    pub saving: Option<f64>,
    /// How far chance moved `saving` among the orders that were played. It is left out if they all agree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<SavingRange>,
    /// What Karpenter will free with nothing changed.
    pub under_way: Freed,
    pub pools: Vec<PoolCost>,
    /// The dearest first.
    pub holders: Vec<Holder>,
    pub idle_reservations: Vec<IdleReservation>,
    pub unknown: Vec<NotKnown>,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct SavingRange {
    pub least: f64,
    pub most: f64,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Freed {
    pub nodes: Vec<String>,
    pub saving: Option<f64>,
}

impl Default for Freed {
    fn default() -> Self {
        Self { nodes: Vec::new(), saving: Some(0.0) }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct PoolCost {
    pub name: String,
    pub nodes: usize,
    pub cost: Option<f64>,
    pub requested: Requested,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    pub kind: Kind,
    pub subject: String,
    pub owner: Option<String>,
    pub message: String,
    /// Those that it holds, and that would go.
    pub nodes: Vec<String>,
    /// Where several hold a node, its money counts for the one that holds the fewest.
    pub saving: Option<f64>,
    /// The subjects of the other holders that must be lifted for all of that.
    pub needs_also: Vec<String>,
    pub fix: String,
    pub steps: Vec<Step>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IdleReservation {
    pub id: String,
    pub instance_type: String,
    pub zone: String,
    pub idle: u32,
    /// What its idle slots cost.
    pub cost: Option<f64>,
    /// Those that allow its type and zone, and whose classes do not select it.
    pub pools: Vec<String>,
    pub fix: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct NotKnown {
    pub message: String,
    /// Those that it leaves undecided, if it is about particular ones.
    pub nodes: Vec<String>,
}
