//! Plays Karpenter's moves to their end. Each is carried out before the next, so no free room is counted twice.

use std::collections::{BTreeMap, HashMap, HashSet};

use karpenter_health_cluster::{InstanceType, Node, labels};
use karpenter_scheduling::{Chance, NewNode, Plan, Site, Trial};

use crate::{Candidate, Consolidator, Decision, Doubt, Lever, Move, Offering, together::lowest_first};

/// Keeps the nodes that a forecast launches.
pub type Launched = typed_arena::Arena<Node>;

/// Karpenter starts over after every move, which costs the square of the nodes. Past this size, the forecast does so ever
/// more rarely.
const NODES_PLAYED_MOVE_BY_MOVE: usize = 100;

type Purchase<'a> = (&'a InstanceType, Offering<'a>);

pub struct Forecast<'a> {
    pub model: Consolidator<'a>,
    launched: &'a Launched,
    chance: Chance,
    /// The nodes that may be consolidated, as far as they are left.
    in_play: BTreeMap<&'a str, Candidate<'a>>,
    /// Those that have had such a node, and so would not hold a new one.
    open_pools: HashSet<&'a str>,
    /// For a node that was kept, how many had been launched by then. Only a launch makes new room.
    kept: HashMap<&'a str, usize>,
    /// A node loses its rank when it gets a pod.
    ranks: HashMap<*const Node, f64>,
    pub doubts: BTreeMap<&'a str, Doubt<'a>>,
    steps: Vec<Step<'a>>,
}

/// One move that was carried out.
pub struct Step<'a> {
    pub nodes: Vec<Candidate<'a>>,
    /// The replacement, and any node that came for the pods that were left over.
    pub launched: Vec<&'a Node>,
    /// Those without which it would not have been made.
    pub levers: Vec<Lever<'a>>,
    pub saving: Option<f64>,
}

impl<'a> Forecast<'a> {
    pub fn new(mut model: Consolidator<'a>, launched: &'a Launched, chance: Chance) -> Self {
        // These pass within minutes, and Karpenter tries again and again.
        (model.recent, model.blocked, model.awaited, model.bystanders) = Default::default();
        let (in_play, open_pools, kept, ranks, doubts, steps) = Default::default();
        Self { model, launched, chance, in_play, open_pools, kept, ranks, doubts, steps }
    }

    pub fn admit(&mut self, node: Candidate<'a>) {
        self.open_pools.insert(&node.pool.spec.name);
        self.in_play.insert(&node.node.name, node);
    }

    /// Until nothing more can go. With `pulls_levers`, a node may also go by the gentle levers that it needs.
    pub fn play(&mut self, pulls_levers: bool) -> Vec<Step<'a>> {
        if pulls_levers {
            self.kept
                .retain(|name, _| self.in_play.get(name).is_some_and(|it| self.model.gentle_levers(it).is_empty()));
        }
        let moves_in_a_row = (self.in_play.len().pow(2) / NODES_PLAYED_MOVE_BY_MOVE.pow(2)).max(1);
        loop {
            let before = self.steps.len();
            let empty = self.in_play.values().copied().filter(|it| self.model.is_empty(it)).collect();
            self.sweep(empty, false, usize::MAX);
            self.merge(pulls_levers);
            let unsettled = self.unsettled();
            self.sweep(unsettled, pulls_levers, moves_in_a_row);
            if self.steps.len() == before {
                return std::mem::take(&mut self.steps);
            }
        }
    }

    fn in_order(&mut self) -> Vec<Candidate<'a>> {
        let ranked = |it: &Candidate<'a>| (*self.ranks.entry(it.node).or_insert_with(|| self.model.rank(it)), *it);
        let mut nodes = Vec::from_iter(self.in_play.values().map(ranked));
        nodes.sort_by_cached_key(|(_, it)| self.chance.lot(&it.node.name));
        lowest_first(nodes)
    }

    /// For single nodes the pools take turns, in an order that is drawn anew for each move.
    fn unsettled(&mut self) -> Vec<Candidate<'a>> {
        let (chance, mut turns) = (Chance(self.chance.0 * (self.steps.len() + 1)), HashMap::new());
        let with_turn = |node: Candidate<'a>| {
            let pool = node.pool.spec.name.as_str();
            ((*turns.entry(pool).and_modify(|turn| *turn += 1).or_insert(0), chance.lot(pool)), node)
        };
        let mut in_turns = Vec::from_iter(self.in_order().into_iter().map(with_turn));
        in_turns.sort_by_key(|(turn, _)| *turn);
        let mut nodes = Vec::from_iter(in_turns.into_iter().map(|(_, node)| node));
        nodes.retain(|it| self.kept.get(it.node.name.as_str()) != Some(&self.launched.len()));
        nodes
    }

    fn sweep(&mut self, nodes: Vec<Candidate<'a>>, pulls_levers: bool, most_moves: usize) {
        let before = self.steps.len();
        for node in nodes {
            if self.steps.len() - before == most_moves {
                return;
            }
            let name = node.node.name.as_str();
            let levers = if pulls_levers { self.model.gentle_levers(&node) } else { Vec::new() };
            match self.model.decide(&[node], &levers) {
                Decision::Go(found) => {
                    self.carry_out(found, levers);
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

    /// Karpenter orders the nodes anew for each move, by the pods that they have by then.
    fn merge(&mut self, pulls_levers: bool) {
        loop {
            let order = self.in_order();
            let gentle =
                order.iter().take(if pulls_levers { 101 } else { 0 }).flat_map(|it| self.model.gentle_levers(it));
            let levers = karpenter_health_cluster::text::distinct(gentle);
            let Some(found) = self.model.together(order.iter().copied(), &levers) else { return };
            self.carry_out(found, levers);
        }
    }

    fn launch(&mut self, new: &NewNode<'a>, (instance_type, offering): Purchase<'a>) -> &'a Node {
        self.model.market.iter_mut().for_each(|market| market.buy(&offering));
        let bought = [(labels::ZONE, offering.zone), (labels::CAPACITY_TYPE, offering.capacity_type)];
        let bought = bought.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        // No Node has a space in its name.
        let node =
            self.launched.alloc(new.launched_as(format!("replacement {}", self.launched.len()), instance_type, bought));
        let candidate = Candidate { node, pool: new.pool, claim: None, is_refused_a_replacement: false };
        self.model.scheduler.add_node(candidate.node);
        self.model.pools.entry(&new.pool.spec.name).or_default().push(candidate);
        if self.open_pools.contains(new.pool.spec.name.as_str()) {
            self.admit(candidate);
        }
        candidate.node
    }

    /// Where kube-scheduler really puts the pods, and what is bought for those that it leaves over. None if that is not
    /// known. So is it if that would eat the saving, since Karpenter then tries until something like its own plan comes about.
    fn aftermath(&self, found: &Move<'a>, levers: &[Lever<'a>]) -> Option<(Plan<'a>, Vec<Purchase<'a>>)> {
        let trial = Trial { is_in_earnest: true, chance: self.chance, ..Trial::default() };
        let plan = self.model.evict(&found.nodes, levers, trial);
        let extras = plan.new_nodes.iter().map(|new| self.model.cheapest_for(new)).collect::<Option<Vec<_>>>()?;
        let still_saves = extras.is_empty() || found.saving > Some(price_of(&extras));
        (plan.unplaced.is_empty() && plan.doubt.is_none() && still_saves).then_some((plan, extras))
    }

    fn move_pods(&mut self, leaving: &[&'a Node], plan: &Plan<'a>, launched: &[&'a Node]) {
        self.model.scheduler.carry_out(leaving, plan, launched);
        for (_, site) in &plan.placements {
            if let Site::Existing { node, .. } = site {
                self.ranks.remove(&std::ptr::from_ref(*node));
            }
        }
    }

    fn carry_out(&mut self, found: Move<'a>, pulled: Vec<Lever<'a>>) {
        let (levers, mut saving) = (self.needed(pulled, &found), found.saving);
        let replacement = found.replacement.as_ref().zip(found.plan.new_nodes.first());
        let mut launched = Vec::from_iter(replacement.map(|(it, new)| self.launch(new, it.cheapest())));
        let leaving = Vec::from_iter(found.nodes.iter().map(|it| it.node));
        if let Some((plan, extras)) = self.aftermath(&found, &levers) {
            saving = saving.map(|saving| saving - price_of(&extras));
            let more = Vec::from_iter(plan.new_nodes.iter().zip(extras).map(|(new, it)| self.launch(new, it)));
            self.move_pods(&leaving, &plan, &more);
            launched.extend(more);
        } else {
            self.move_pods(&leaving, &found.plan, &launched);
        }
        for gone in &found.nodes {
            let name = gone.node.name.as_str();
            self.in_play.remove(name);
            self.doubts.remove(name);
            self.model.pools.entry(&gone.pool.spec.name).or_default().retain(|it| !std::ptr::eq(it.node, gone.node));
        }
        self.model.totals.get_mut().clear();
        self.steps.push(Step { nodes: found.nodes, launched, levers, saving });
    }
}

fn price_of(purchases: &[Purchase]) -> f64 {
    purchases.iter().map(|(_, offering)| offering.list_price).sum()
}
