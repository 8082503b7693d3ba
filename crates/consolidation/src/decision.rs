//! What Karpenter would do with one node, or with several at once.

use karpenter_health_cluster::{InstanceType, Member, Node};
use karpenter_scheduling::{Plan, Pool};

use crate::{Candidate, Offering};

pub enum Decision<'a> {
    Go(Move<'a>),
    Keep(Keep<'a>),
    Unknown(Doubt<'a>),
}

pub struct Move<'a> {
    pub nodes: Vec<Candidate<'a>>,
    pub plan: Plan<'a>,
    /// None for a deletion.
    pub replacement: Option<Replacement<'a>>,
    /// In dollars an hour, at list prices. None if a price is not known.
    pub saving: Option<f64>,
}

pub struct Replacement<'a> {
    pub pool: Pool<'a>,
    /// Each with its cheapest offering, the cheapest first. There is at least one.
    pub types: Vec<(&'a InstanceType, Offering<'a>)>,
}

pub struct Keep<'a> {
    pub plan: Plan<'a>,
    pub obstacle: Obstacle<'a>,
}

pub enum Obstacle<'a> {
    /// No node takes this pod, and no pool.
    Unplaced(Member<'a>),
    /// This pod would go to a node that has not initialized.
    Starting(Member<'a>, &'a Node),
    SeveralNodes,
    /// `cheapest` is the type whose worst launch price is the lowest, with that price.
    NotCheaper {
        cheapest: Option<(&'a InstanceType, f64)>,
        present: f64,
    },
    /// The type that would replace several nodes is that of one of them, and none undercuts it.
    SameType,
    SpotToSpotIsOff,
    TooFewSpotTypes {
        found: usize,
        wanted: usize,
    },
    MinValues {
        key: &'a str,
        wanted: usize,
        found: usize,
    },
    /// The policy `Balanced` wants a score of 0.5.
    NotWorthIt {
        pool: &'a str,
        score: f64,
    },
    /// Karpenter has said that it finds no replacement, where list prices give one or are not known.
    Refused,
}

pub enum Doubt<'a> {
    /// Where this pod can go turns on that.
    Pod(Member<'a>, String),
    /// The pods need a new node, and the prices were not read.
    Prices(Plan<'a>),
    Other(String),
}

impl<'a> Decision<'a> {
    pub fn into_move(self) -> Option<Move<'a>> {
        if let Self::Go(found) = self { Some(found) } else { None }
    }
}

impl Move<'_> {
    pub fn includes(&self, node: &Node) -> bool {
        self.nodes.iter().any(|it| std::ptr::eq(it.node, node))
    }
}

impl<'a> Replacement<'a> {
    pub fn cheapest(&self) -> (&'a InstanceType, Offering<'a>) {
        self.types[0]
    }
}
