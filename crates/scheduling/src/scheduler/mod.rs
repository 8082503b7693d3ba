//! Places a batch of pods as Karpenter does: each on the first node that holds it, then on a node that the batch has
//! opened, and then on a new one of the first pool that takes it.

mod rooms;

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    rc::Rc,
};

use karpenter_health_cluster::{CPU, Constraints, Fleet, InstanceType, MEMORY, Member, Node, NodePool, Resources};
use rooms::{Room, Rooms};

use crate::{
    Applicant, Judge, Surroundings,
    applicant::Attempt,
    fit::Tally,
    judge::Opened,
    topology::{Arrival, Host, Moves},
};

/// It is built once for a cluster, and asked about any number of batches.
pub struct Scheduler<'a> {
    around: Rc<Surroundings<'a>>,
    fleet: &'a Fleet,
    pods: HashMap<&'a str, Vec<Member<'a>>>,
    rooms: Rooms<'a>,
    judges: Vec<Judge<'a>>,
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

pub struct NewNode<'a> {
    pub pool: &'a NodePool,
    /// The pool's requirements, as its pods have narrowed them.
    pub constraints: Constraints,
    pub types: Vec<&'a InstanceType>,
    pub pods: Vec<Member<'a>>,
}

#[derive(Default)]
pub struct Plan<'a> {
    pub placements: Vec<(Member<'a>, Site<'a>)>,
    pub new_nodes: Vec<NewNode<'a>>,
    pub unplaced: Vec<Member<'a>>,
    /// The first pod whose place turns on something that is not known, and what that is.
    pub doubt: Option<(Member<'a>, String)>,
    /// How many placements came before Karpenter would have picked a domain by chance, if it would.
    pub certain_placements: Option<usize>,
}

/// One batch, as far as it has got.
struct Simulation<'s, 'a> {
    scheduler: &'s Scheduler<'a>,
    is_target: &'s dyn Fn(Member, &Node) -> bool,
    /// The rooms that have taken a pod, by their places.
    filled: HashMap<usize, Room<'a>>,
    /// Each with the place of its judge.
    opened: Vec<(usize, Opened<'a>)>,
    /// By judge, how much more of its limits the pool uses.
    usage: HashMap<usize, Resources>,
    moves: Moves<'a>,
    plan: Plan<'a>,
}

impl<'a> Scheduler<'a> {
    /// None unless every node and every pod was read.
    pub fn new(around: Rc<Surroundings<'a>>) -> Option<Self> {
        let (fleet, pods) = (around.cluster.every_node()?, around.cluster.placed_pods.peek()?.by_node());
        let judges = around.pools.iter().filter(|pool| pool.is_ready).map(|pool| Judge::new(*pool, &around)).collect();
        Some(Self { rooms: Rooms::of(fleet, &pods, &around), around, fleet, pods, judges })
    }

    pub fn pods_on(&self, node: &str) -> &[Member<'a>] {
        self.pods.get(node).map_or(&[], Vec::as_slice)
    }

    /// Places pods that have no node.
    pub fn place(&self, batch: &[Member<'a>]) -> Plan<'a> {
        self.place_without(&[], batch, &|_, _| true)
    }

    /// The nodes in `leaving` give their share of the limits back. `is_target` says which nodes a pod may go to.
    pub fn place_without(
        &self,
        leaving: &[&'a Node],
        batch: &[Member<'a>],
        is_target: &dyn Fn(Member, &Node) -> bool,
    ) -> Plan<'a> {
        let departures = batch.iter().filter_map(|member| Some((*member, self.fleet.node_named(member.pod.node()?)?)));
        let gone: HashSet<*const Node> = leaving.iter().map(|node| std::ptr::from_ref(*node)).collect();
        let mut usage = HashMap::<usize, Resources>::new();
        for node in leaving {
            if let Some(place) = self.judges.iter().position(|judge| Some(&judge.pool.spec.name) == node.pool.as_ref())
            {
                let judge = &self.judges[place];
                usage
                    .entry(place)
                    .or_default()
                    .subtract(&judge.share_of_limits(|resource| judge.capacity_of(node, resource)));
            }
        }
        let simulation = Simulation {
            scheduler: self,
            is_target: &|member, node| !gone.contains(&std::ptr::from_ref(node)) && is_target(member, node),
            filled: HashMap::new(),
            opened: Vec::new(),
            usage,
            moves: Moves::after(departures.collect()),
            plan: Plan::default(),
        };
        simulation.run(batch.iter().map(|member| Applicant::new(*member, &self.around)).collect())
    }
}

impl<'a> Simulation<'_, 'a> {
    /// The largest pods go first. One that fails is tried again for as long as any other finds a place.
    fn run(mut self, mut queue: Vec<Applicant<'a>>) -> Plan<'a> {
        queue.sort_by_key(|it| {
            (
                Reverse([CPU, MEMORY].map(|resource| it.requests.get(resource))),
                it.member.pod.created,
                &it.member.pod.name,
            )
        });
        loop {
            let before = queue.len();
            queue.retain(|pod| !pod.attempts.iter().any(|attempt| self.try_to_place(pod, attempt)));
            if queue.len() == before {
                break;
            }
        }
        let new_node = |(judge, node): (usize, Opened<'a>)| {
            let judge = &self.scheduler.judges[judge];
            let types = judge.sizes_of(&node).map(|size| size.instance_type).collect();
            NewNode {
                pool: judge.pool.spec,
                constraints: judge.offer.clone().and(&node.demand),
                types,
                pods: node.pods,
            }
        };
        Plan {
            new_nodes: self.opened.into_iter().map(new_node).collect(),
            unplaced: queue.iter().map(|pod| pod.member).collect(),
            ..self.plan
        }
    }

    fn try_to_place(&mut self, pod: &Applicant<'a>, attempt: &Attempt<'a>) -> bool {
        let placed = self
            .on_an_existing_node(pod, attempt)
            .or_else(|| self.on_an_opened_node(pod, attempt))
            .or_else(|| self.on_a_new_node(pod, attempt));
        let Some((site, host, tally)) = placed else { return false };
        self.plan.doubt = self.plan.doubt.take().or(tally.doubt.map(|what| (pod.member, what)));
        self.plan.placements.push((pod.member, site));
        self.plan.certain_placements =
            self.plan.certain_placements.or(tally.is_by_chance.then_some(self.plan.placements.len()));
        self.moves.arrivals.push(Arrival { member: pod.member, host });
        true
    }

    fn on_an_existing_node(
        &mut self,
        pod: &Applicant<'a>,
        attempt: &Attempt<'a>,
    ) -> Option<(Site<'a>, Host<'a>, Tally)> {
        let Scheduler { rooms, around, .. } = self.scheduler;
        let [cpu, memory] = [CPU, MEMORY].map(|resource| pod.requests.get(resource));
        let may_hold = |place: &&usize| matches!(rooms.cpu_and_memory[**place], [free_cpu, free_memory] if cpu <= free_cpu.max(0) && memory <= free_memory.max(0));
        let (place, mut tally) = rooms.admitting(pod, attempt).iter().filter(may_hold).find_map(|place| {
            let (room, mut tally) = (self.filled.get(place).unwrap_or(&rooms.all[*place]), Tally::default());
            (room.holds(pod, attempt, &self.moves, around, &mut tally) && (self.is_target)(pod.member, room.node))
                .then_some((*place, tally))
        })?;
        tally.doubt_if(pod.member.needs().has_resource_claims, "which nodes can serve its resource claims");
        if let Some((claim, _)) = pod.volumes.iter().find(|(_, terms)| terms.is_none()) {
            tally.doubt(format!("where the volume of {claim} is"));
        }
        let room = self.filled.entry(place).or_insert_with(|| rooms.all[place].clone());
        room.take(pod.member, pod.requests, around);
        Some((
            Site::Existing { node: room.node, is_initialized: room.is_initialized },
            Host::Existing(room.node),
            tally,
        ))
    }

    /// Karpenter tries the one with the fewest pods first.
    fn on_an_opened_node(&mut self, pod: &Applicant<'a>, attempt: &Attempt<'a>) -> Option<(Site<'a>, Host<'a>, Tally)> {
        let mut places = Vec::from_iter(0..self.opened.len());
        places.sort_by_key(|place| self.opened[*place].1.pods.len());
        let (place, (tally, demand)) = places.into_iter().find_map(|place| {
            let (judge, node) = &self.opened[place];
            Some((place, self.scheduler.judges[*judge].tally(pod, attempt, node, &self.moves)))
                .filter(|(_, (tally, _))| tally.accepts())
        })?;
        Some((Site::New(place), self.join(place, pod, demand), tally))
    }

    fn on_a_new_node(&mut self, pod: &Applicant<'a>, attempt: &Attempt<'a>) -> Option<(Site<'a>, Host<'a>, Tally)> {
        let (place, none) = (self.opened.len(), Resources::default());
        let admitting = self.scheduler.judges.iter().enumerate().filter(|(_, judge)| judge.mismatches(pod) == 0);
        let (number, node, tally, demand) = admitting.into_iter().find_map(|(number, judge)| {
            let types = judge.types_within_limits(self.usage.get(&number).unwrap_or(&none));
            // No Node has a space in its name.
            let node = Opened { name: format!("new {place}"), types, ..Opened::default() };
            let (tally, demand) = judge.tally(pod, attempt, &node, &self.moves);
            tally.accepts().then_some((number, node, tally, demand))
        })?;
        self.opened.push((number, node));
        let (host, judge) = (self.join(place, pod, demand), &self.scheduler.judges[number]);
        // Until it is launched, a node counts against the limits as the largest that it may be.
        let largest = |resource: &str| {
            judge.sizes_of(&self.opened[place].1).map(|size| size.capacity(resource)).max().unwrap_or(0)
        };
        self.usage.entry(number).or_default().add(&judge.share_of_limits(largest));
        Some((Site::New(place), host, tally))
    }

    fn join(&mut self, place: usize, pod: &Applicant<'a>, demand: Constraints) -> Host<'a> {
        let (judge, node) = &mut self.opened[place];
        let judge = &self.scheduler.judges[*judge];
        node.demand = demand;
        node.requests.add(pod.requests);
        node.pods.push(pod.member);
        judge.narrow_types(node);
        Host::New {
            name: node.name.clone(),
            taints: &judge.pool.spec.taints,
            constraints: judge.stated.clone().and(&node.demand),
        }
    }
}
