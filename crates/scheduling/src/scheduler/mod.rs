//! Places a batch of pods as Karpenter does: each on the first node that holds it, then on a node that the batch has
//! opened, and then on a new one of the first pool that takes it.

mod room;
mod rooms;
mod simulation;

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use karpenter_health_cluster::{
    Constraints, InstanceType, Labels, MEMORY, Member, Node, Resources, labels, parse_amount,
};
use rooms::Rooms;
use simulation::Simulation;

use crate::{Chance, Hindrance, Judge, Pool, Surroundings, Waiver};

/// It is built once for a cluster, and asked about any number of batches.
pub struct Scheduler<'a> {
    around: Rc<Surroundings<'a>>,
    pods: HashMap<&'a str, Vec<Member<'a>>>,
    rooms: Rooms<'a>,
    judges: Vec<Rc<Judge<'a>>>,
    /// By the waivers of their pools.
    lenient_judges: RefCell<HashMap<Vec<Waiver<'a>>, Rc<Judge<'a>>>>,
    /// By class.
    learnt_memory: HashMap<&'a str, HashMap<&'a str, i64>>,
    /// By judge, how much more of its limits the pool uses since plans were carried out.
    usage: HashMap<usize, Resources>,
}

/// A question for the scheduler.
#[derive(Clone, Copy, Default)]
pub struct Trial<'t, 'a> {
    pub batch: &'t [Member<'a>],
    /// They take no pod, and give their share of the limits back.
    pub leaving: &'t [&'a Node],
    /// Whether a node is closed to the pods of those that leave.
    pub is_closed: Option<&'t dyn Fn(&Node) -> bool>,
    pub waivers: &'t [Waiver<'a>],
    /// The simulation ends when it has opened this many nodes.
    pub ends_at: Option<usize>,
    /// Whether to fill in [`Plan::hindrances`], which takes a look at every node.
    pub explains: bool,
    /// The pods are evicted in earnest, so kube-scheduler has the first word: it takes them as they come, puts each on
    /// the emptiest node, and asks for no new one to meet a preference.
    pub is_in_earnest: bool,
    /// In earnest, it decides which pod comes first, and which of several equally empty nodes gets it.
    pub chance: Chance,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Site<'a> {
    Existing {
        node: &'a Node,
        is_initialized: bool,
    },
    /// Its place among the plan's new nodes.
    New(usize),
}

#[derive(Clone)]
pub struct NewNode<'a> {
    pub pool: Pool<'a>,
    /// The pool's requirements, as its pods have narrowed them.
    pub constraints: Constraints,
    pub types: Vec<&'a InstanceType>,
    pub pods: Vec<Member<'a>>,
    judge: Rc<Judge<'a>>,
}

#[derive(Default)]
pub struct Plan<'a> {
    pub placements: Vec<(Member<'a>, Site<'a>)>,
    pub new_nodes: Vec<NewNode<'a>>,
    pub unplaced: Vec<Member<'a>>,
    /// For each pod that no existing node takes, what the nearest one has against it.
    pub hindrances: Vec<(Member<'a>, Hindrance<'a>)>,
    /// The first pod whose place turns on something that is not known, and what that is.
    pub doubt: Option<(Member<'a>, String)>,
    /// How many placements came before Karpenter would have picked a domain by chance, if it would.
    pub certain_placements: Option<usize>,
}

impl NewNode<'_> {
    /// The Node that it would be as one of its types. `bought` has the labels that the purchase decides.
    pub fn launched_as(&self, name: String, instance_type: &InstanceType, bought: Labels) -> Node {
        let node = self.judge.node_of_type(instance_type).unwrap_or_default();
        let stated =
            self.constraints.iter().filter_map(|(key, it)| Some((key.to_owned(), it.listed()?.first()?.clone())));
        Node { name, labels: stated.chain(node.labels.clone()).chain(bought).collect(), ..node }
    }
}

impl<'a> Scheduler<'a> {
    /// None unless every node and every pod was read.
    pub fn new(around: Rc<Surroundings<'a>>) -> Option<Self> {
        let (fleet, pods) = (around.cluster.every_node()?, around.cluster.placed_pods.peek()?.by_node());
        let mut learnt_memory = HashMap::<_, HashMap<_, i64>>::new();
        for managed in fleet.managed() {
            let seen = managed.node.and_then(|node| {
                Some((node.label(labels::INSTANCE_TYPE)?, parse_amount(node.allocatable.get(MEMORY)?)?))
            });
            if let Some((name, memory)) = seen {
                let least =
                    learnt_memory.entry(managed.claim.class.as_str()).or_default().entry(name).or_insert(memory);
                *least = memory.min(*least);
            }
        }
        let (judges, lenient_judges, usage) = Default::default();
        let mut scheduler = Self {
            rooms: Rooms::of(fleet, &pods, &around),
            around,
            pods,
            judges,
            lenient_judges,
            learnt_memory,
            usage,
        };
        let ready = scheduler.around.pools.iter().filter(|pool| pool.is_ready);
        scheduler.judges = ready.map(|pool| scheduler.new_judge(*pool, &[])).collect();
        Some(scheduler)
    }

    pub fn surroundings(&self) -> &Rc<Surroundings<'a>> {
        &self.around
    }

    pub fn pods_on(&self, node: &str) -> &[Member<'a>] {
        self.pods.get(node).map_or(&[], Vec::as_slice)
    }

    /// Places pods that have no node.
    pub fn place(&self, batch: &[Member<'a>]) -> Plan<'a> {
        self.simulate(Trial { batch, ..Trial::default() })
    }

    pub fn simulate(&self, trial: Trial<'_, 'a>) -> Plan<'a> {
        let mut usage = self.usage.clone();
        for (place, share) in trial.leaving.iter().filter_map(|node| self.share_of_limits(node)) {
            usage.entry(place).or_default().subtract(&share);
        }
        let judges = self.judges.iter().map(|judge| self.judge_under(judge, trial.waivers)).collect();
        Simulation::new(self, trial, judges, usage).run()
    }

    /// The node is there for every later question.
    pub fn add_node(&mut self, node: &'a Node) {
        self.rooms.open(node, &self.around);
        if let Some((place, share)) = self.share_of_limits(node) {
            self.usage.entry(place).or_default().add(&share);
        }
    }

    /// Makes it so, for every later question: the nodes go, and their pods move. `launched` stand for the plan's new
    /// nodes, and have been added.
    pub fn carry_out(&mut self, leaving: &[&'a Node], plan: &Plan<'a>, launched: &[&'a Node]) {
        let mut moving = Vec::new();
        for node in leaving {
            self.rooms.close(node);
            moving.extend(
                self.pods.remove(node.name.as_str()).into_iter().flatten().map(|member| std::ptr::from_ref(member.pod)),
            );
            if let Some((place, share)) = self.share_of_limits(node) {
                self.usage.entry(place).or_default().subtract(&share);
            }
        }
        moving.sort_unstable();
        for (member, site) in
            plan.placements.iter().filter(|(it, _)| moving.binary_search(&std::ptr::from_ref(it.pod)).is_ok())
        {
            let node = match site {
                Site::Existing { node, .. } => node,
                Site::New(place) => launched[*place],
            };
            self.rooms.give(node, *member, &self.around);
            self.around.topology.relocate(*member, node);
            self.pods.entry(&node.name).or_default().push(*member);
        }
    }

    /// With the place of its pool's judge. None if the pool has no limits.
    fn share_of_limits(&self, node: &Node) -> Option<(usize, Resources)> {
        let place = self.judges.iter().position(|judge| Some(&judge.pool.spec.name) == node.pool.as_ref())?;
        let judge = Some(&self.judges[place]).filter(|judge| !judge.pool.spec.limits.is_empty())?;
        Some((place, judge.share_of_limits(|resource| judge.capacity_of(node, resource))))
    }

    fn new_judge(&self, pool: Pool<'a>, waivers: &[Waiver]) -> Rc<Judge<'a>> {
        let learnt = self.learnt_memory.get(pool.spec.class.as_str()).cloned().unwrap_or_default();
        Rc::new(Judge::waiving(pool, &self.around, waivers, learnt))
    }

    fn judge_under(&self, strict: &Rc<Judge<'a>>, waivers: &[Waiver<'a>]) -> Rc<Judge<'a>> {
        let own = Vec::from_iter(waivers.iter().filter(|it| it.pool() == Some(&strict.pool.spec.name)).cloned());
        if own.is_empty() {
            return strict.clone();
        }
        self.lenient_judges.borrow_mut().entry(own).or_insert_with_key(|own| self.new_judge(strict.pool, own)).clone()
    }
}
