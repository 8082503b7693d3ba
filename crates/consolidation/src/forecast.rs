//! Plays Karpenter's moves to their end. Each is carried out before the next, so no free room is counted twice.

use std::collections::{BTreeMap, HashMap};

use karpenter_health_cluster::{Node, labels};

use crate::{Candidate, Consolidator, Decision, Doubt, Lever, Move};

/// Keeps the nodes that a forecast launches.
pub type Launched = typed_arena::Arena<Node>;

pub struct Forecast<'a> {
    pub model: Consolidator<'a>,
    launched: &'a Launched,
    /// The nodes that may be consolidated, as far as they are left.
    in_play: BTreeMap<&'a str, Candidate<'a>>,
    /// For a node that was kept, how many had been launched by then. Only a launch makes new room.
    kept: HashMap<&'a str, usize>,
    pub doubts: BTreeMap<&'a str, Doubt<'a>>,
    steps: Vec<Step<'a>>,
}

/// One move that was carried out.
pub struct Step<'a> {
    pub nodes: Vec<Candidate<'a>>,
    pub launched: Option<&'a Node>,
    /// Those without which it would not have been made.
    pub levers: Vec<Lever<'a>>,
    pub saving: Option<f64>,
}

impl<'a> Forecast<'a> {
    pub fn new(mut model: Consolidator<'a>, launched: &'a Launched) -> Self {
        // These pass within minutes, and Karpenter tries again and again.
        (model.recent, model.blocked, model.awaited, model.bystanders) = Default::default();
        let (in_play, kept, doubts, steps) = Default::default();
        Self { model, launched, in_play, kept, doubts, steps }
    }

    pub fn admit(&mut self, node: Candidate<'a>) {
        self.in_play.insert(&node.node.name, node);
    }

    /// Until nothing more can go. With `pulls_levers`, a node may also go by the gentle levers that it needs.
    pub fn play(&mut self, pulls_levers: bool) -> Vec<Step<'a>> {
        if pulls_levers {
            self.kept
                .retain(|name, _| self.in_play.get(name).is_some_and(|it| self.model.gentle_levers(it).is_empty()));
        }
        loop {
            let before = self.steps.len();
            self.sweep(self.in_play.values().copied().filter(|it| self.model.is_empty(it)).collect(), false);
            self.merge(pulls_levers);
            self.sweep(self.unsettled(), pulls_levers);
            if self.steps.len() == before {
                return std::mem::take(&mut self.steps);
            }
        }
    }

    fn unsettled(&self) -> Vec<Candidate<'a>> {
        let is_unsettled = |it: &Candidate| self.kept.get(it.node.name.as_str()) != Some(&self.launched.len());
        self.model.in_order(self.in_play.values().copied().filter(is_unsettled))
    }

    fn sweep(&mut self, nodes: Vec<Candidate<'a>>, pulls_levers: bool) {
        for node in nodes {
            let name = node.node.name.as_str();

            let levers = if pulls_levers { self.model.gentle_levers(&node) } else { Vec::new() };
            match self.model.decide(&[node], &levers) {
                Decision::Go(found) => {
                    let needed = self.needed(levers, &found);
                    self.carry_out(found, needed);
                }
                other => {
                    self.kept.insert(name, self.launched.len());
                    if let Decision::Unknown(doubt) = other {
                        self.doubts.insert(name, doubt);
                    }
                }
            }
        }
    }

    /// The levers without which these nodes would not go, or would save less.
    fn needed(&self, mut levers: Vec<Lever<'a>>, found: &Move<'a>) -> Vec<Lever<'a>> {
        let is_as_good = |levers: &[Lever<'a>]| {
            let other = self.model.decide(&found.nodes, levers).into_move();
            other.is_some_and(|other| {
                other.saving >= found.saving && other.replacement.is_some() <= found.replacement.is_some()
            })
        };
        // Halves are tried before single levers, as most nodes need one among many.
        let mut width = levers.len();
        while width > 0 {
            for start in (0..levers.len()).step_by(width).rev() {
                let rest = [&levers[..start], &levers[(start + width).min(levers.len())..]].concat();
                if is_as_good(&rest) {
                    levers = rest;
                }
            }
            width = if width == 1 { 0 } else { width.div_ceil(2) };
        }
        levers
    }

    fn merge(&mut self, pulls_levers: bool) {
        let mut order = std::collections::VecDeque::from(self.model.in_order(self.in_play.values().copied()));
        loop {
            let gentle =
                order.iter().take(if pulls_levers { 101 } else { 0 }).flat_map(|it| self.model.gentle_levers(it));
            let levers = karpenter_health_cluster::text::distinct(gentle);
            let Some(found) = self.model.together(order.iter().copied(), &levers) else { return };
            order.retain(|it| !found.includes(it.node));
            let needed = self.needed(levers, &found);
            self.carry_out(found, needed);
        }
    }

    fn carry_out(&mut self, found: Move<'a>, levers: Vec<Lever<'a>>) {
        let new = found.replacement.as_ref().zip(found.plan.new_nodes.first()).map(|(replacement, new)| {
            let (instance_type, offering) = replacement.cheapest();
            self.model.market.iter_mut().for_each(|market| market.buy(&offering));
            let bought = [(labels::ZONE, offering.zone), (labels::CAPACITY_TYPE, offering.capacity_type)];
            let bought = bought.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
            // No Node has a space in its name.
            let node = new.launched_as(format!("replacement {}", self.launched.len()), instance_type, bought);
            Candidate { node: self.launched.alloc(node), pool: new.pool, claim: None, is_refused_a_replacement: false }
        });
        let leaving = Vec::from_iter(found.nodes.iter().map(|it| it.node));
        self.model.scheduler.carry_out(&leaving, &found.plan, new.map(|it| it.node));
        for gone in &found.nodes {
            let name = gone.node.name.as_str();
            self.in_play.remove(name);
            self.doubts.remove(name);
            self.model.pools.entry(&gone.pool.spec.name).or_default().retain(|it| !std::ptr::eq(it.node, gone.node));
        }
        self.model.totals.get_mut().clear();
        if let Some(new) = new {
            self.model.pools.entry(&new.pool.spec.name).or_default().push(new);
            if found.nodes.iter().any(|it| it.pool.spec.name == new.pool.spec.name) {
                self.admit(new);
            }
        }
        self.steps.push(Step { nodes: found.nodes, launched: new.map(|it| it.node), levers, saving: found.saving });
    }
}
