//! One batch, as far as it has got.

use std::{cmp::Reverse, collections::HashMap, rc::Rc};

use karpenter_health_cluster::{CPU, Constraints, MEMORY, Node, Resources};

use super::{
    NewNode, Plan, Scheduler, Site, Trial,
    room::{Room, outline},
    rooms::Vacancies,
};
use crate::{
    Applicant, Hindrance, Judge,
    applicant::Attempt,
    fit::Tally,
    judge::Opened,
    topology::{Host, Moves},
};

pub(super) struct Simulation<'s, 'a> {
    scheduler: &'s Scheduler<'a>,
    trial: Trial<'s, 'a>,
    judges: Vec<Rc<Judge<'a>>>,
    vacancies: Vacancies,
    /// The rooms that have taken a pod, by their places.
    filled: HashMap<usize, Room<'a>>,
    /// Each with the place of its judge.
    opened: Vec<(usize, Opened<'a>)>,
    /// By judge, how much more of its limits the pool uses.
    usage: HashMap<usize, Resources>,
    moves: Moves<'a>,
    plan: Plan<'a>,
    /// Where kube-scheduler's search goes on.
    cursor: usize,
}

/// In a large cluster kube-scheduler scores only some of the nodes that would do, and at least so many.
const SCORED: usize = 100;

type Placed<'a> = Option<(Site<'a>, Host<'a>, Tally)>;

impl<'s, 'a> Simulation<'s, 'a> {
    pub fn new(
        scheduler: &'s Scheduler<'a>,
        trial: Trial<'s, 'a>,
        judges: Vec<Rc<Judge<'a>>>,
        usage: HashMap<usize, Resources>,
    ) -> Self {
        let moves = Moves::of(trial.batch.iter().map(|it| (*it, scheduler.around.topology.node_of(it.pod))));
        let (filled, opened, plan) = Default::default();
        let vacancies = scheduler.rooms.vacancies_without(trial.leaving);
        let cursor = trial.leaving.first().and_then(|node| scheduler.rooms.place_of(node)).unwrap_or(0);
        Self { cursor, scheduler, trial, judges, vacancies, filled, opened, usage, moves, plan }
    }

    /// The largest pods go first. One that fails is tried again for as long as any other finds a place.
    pub fn run(mut self) -> Plan<'a> {
        let applicant = |member: &_| Applicant::waiving(*member, &self.scheduler.around, self.trial.waivers);
        let mut queue = Vec::from_iter(self.trial.batch.iter().map(applicant));
        queue.sort_by_cached_key(|it| {
            (
                (!self.trial.is_in_earnest).then(|| Reverse([CPU, MEMORY].map(|resource| it.requests.get(resource)))),
                self.trial.chance.lot(&it.member.pod.name),
                it.member.pod.created,
                &it.member.pod.name,
            )
        });
        if self.trial.is_in_earnest {
            queue.retain(|pod| {
                !pod.attempts.iter().any(|attempt| {
                    let placed = self.on_the_emptiest_node(pod, attempt);
                    self.note(pod, attempt, placed)
                })
            });
        }
        loop {
            let before = queue.len();
            queue.retain(|pod| self.is_over() || !pod.attempts.iter().any(|attempt| self.try_to_place(pod, attempt)));
            if queue.len() == before {
                break;
            }
        }
        queue.retain(|_| !self.is_over());
        queue.iter().for_each(|pod| self.explain(pod, &pod.attempts[pod.attempts.len() - 1]));
        let new_node = |(judge, mut node): (usize, Opened<'a>)| {
            let judge = self.judges[judge].clone();
            judge.narrow_types(&mut node);
            let types = judge.sizes_of(&node).map(|size| size.instance_type).collect();
            NewNode {
                pool: judge.pool,
                constraints: judge.offer.clone().and(&node.demand),
                types,
                pods: node.pods,
                judge,
            }
        };
        Plan {
            new_nodes: self.opened.into_iter().map(new_node).collect(),
            unplaced: queue.iter().map(|pod| pod.member).collect(),
            ..self.plan
        }
    }

    fn is_over(&self) -> bool {
        self.trial.ends_at == Some(self.opened.len())
    }

    fn try_to_place(&mut self, pod: &Applicant<'a>, attempt: &Attempt<'a>) -> bool {
        let placed = self
            .on_an_existing_node(pod, attempt)
            .or_else(|| self.on_an_opened_node(pod, attempt))
            .or_else(|| self.on_a_new_node(pod, attempt));
        self.note(pod, attempt, placed)
    }

    /// Returns whether it was placed.
    fn note(&mut self, pod: &Applicant<'a>, attempt: &Attempt<'a>, placed: Placed<'a>) -> bool {
        let Some((site, host, tally)) = placed else { return false };
        if matches!(site, Site::New(_)) {
            self.explain(pod, attempt);
        }
        self.plan.doubt = self.plan.doubt.take().or(tally.doubt.map(|what| (pod.member, what)));
        self.plan.placements.push((pod.member, site));
        self.plan.certain_placements =
            self.plan.certain_placements.or(tally.is_by_chance.then_some(self.plan.placements.len()));
        self.moves.arrive(pod.member, host);
        true
    }

    fn room(&self, place: usize) -> &Room<'a> {
        self.filled.get(&place).unwrap_or(&self.scheduler.rooms.all[place])
    }

    fn is_leaving(&self, node: &Node) -> bool {
        self.trial.leaving.iter().any(|leaving| std::ptr::eq(*leaving, node))
    }

    fn hindrance(
        &self,
        room: &Room<'a>,
        pod: &Applicant<'a>,
        attempt: &Attempt<'a>,
        tally: &mut Tally,
    ) -> Option<Hindrance<'a>> {
        let around = &self.scheduler.around;
        let must_move = || around.topology.node_of(pod.member.pod).is_some_and(|own| self.is_leaving(own));
        let is_closed = || self.trial.is_closed.is_some_and(|is_closed| is_closed(room.node)) && must_move();
        room.hindrance(pod, attempt, &self.moves, around, tally)
            .or_else(|| is_closed().then_some(Hindrance::NoTarget(room.node)))
    }

    fn explain(&mut self, pod: &Applicant<'a>, attempt: &Attempt<'a>) {
        if !self.trial.explains {
            return;
        }
        let of_room = |room: &Room<'a>| {
            let is_unwished = || (!attempt.demand.hold_for(&room.node.labels)).then_some(Hindrance::PreferredLabels);
            match self.hindrance(room, pod, attempt, &mut Tally::default()) {
                _ if !room.is_tolerated(pod.tolerance(attempt)) => Some(Hindrance::Taints),
                _ if !attempt.required.hold_for(&room.node.labels) => Some(Hindrance::Labels),
                full @ Some(Hindrance::Room { .. }) => full,
                other => is_unwished().or(other),
            }
        };
        let others = self.vacancies.open_places().map(|place| self.room(place));
        let nearest = others.filter_map(of_room).max_by_key(Hindrance::nearness);
        self.plan.hindrances.push((pod.member, nearest.unwrap_or(Hindrance::NoOtherNode)));
    }

    fn on_an_existing_node(&mut self, pod: &Applicant<'a>, attempt: &Attempt<'a>) -> Placed<'a> {
        let mut places = self.scheduler.rooms.worth_trying(&self.vacancies, pod, attempt, 0);
        let (place, tally) = places.find_map(|place| self.admission(place, pod, attempt))?;
        drop(places);
        self.seat(place, pod, tally)
    }

    fn on_the_emptiest_node(&mut self, pod: &Applicant<'a>, attempt: &Attempt<'a>) -> Placed<'a> {
        let (rooms, asked) = (&self.scheduler.rooms, outline(pod.requests));
        let mut places = rooms.worth_trying(&self.vacancies, pod, attempt, self.cursor);
        let appeal = |place: usize| (rooms.all[place].appeal(self.vacancies.left_after(place, asked)), place);
        let mut sample = Vec::from_iter(places.by_ref().take(SCORED).map(appeal));
        let last = sample.last()?.1;
        let lot = |place: usize| self.trial.chance.lot(&rooms.all[place].node.name);
        let order = |a: (f64, usize), b: (f64, usize)| a.0.total_cmp(&b.0).then_with(|| lot(b.1).cmp(&lot(a.1)));
        let best = |sample: &[(f64, usize)]| (0..sample.len()).max_by(|a, b| order(sample[*a], sample[*b]));
        let best_first = std::iter::from_fn(|| Some(sample.swap_remove(best(&sample)?).1));
        let (place, tally) = best_first.chain(places).find_map(|place| self.admission(place, pod, attempt))?;
        self.cursor = last;
        self.seat(place, pod, tally)
    }

    fn admission(&self, place: usize, pod: &Applicant<'a>, attempt: &Attempt<'a>) -> Option<(usize, Tally)> {
        let mut tally = Tally::default();
        self.hindrance(self.room(place), pod, attempt, &mut tally).is_none().then_some((place, tally))
    }

    fn seat(&mut self, place: usize, pod: &Applicant<'a>, mut tally: Tally) -> Placed<'a> {
        let Scheduler { rooms, around, .. } = self.scheduler;
        tally.doubt_if(pod.member.needs().has_resource_claims, "which nodes can serve its resource claims");
        if let Some((claim, _)) = pod.volumes.iter().find(|(_, terms)| terms.is_none()) {
            tally.doubt(format!("where the volume of {claim} is"));
        }
        let room = self.filled.entry(place).or_insert_with(|| rooms.all[place].clone());
        room.take(pod.member, pod.requests, around);
        self.vacancies.set(place, room.outline());
        Some((
            Site::Existing { node: room.node, is_initialized: room.is_initialized },
            Host::Existing(room.node),
            tally,
        ))
    }

    /// Karpenter tries the one with the fewest pods first.
    fn on_an_opened_node(&mut self, pod: &Applicant<'a>, attempt: &Attempt<'a>) -> Placed<'a> {
        let mut places = Vec::from_iter(0..self.opened.len());
        places.sort_by_key(|place| self.opened[*place].1.pods.len());
        let (place, (tally, demand)) = places.into_iter().find_map(|place| {
            let (judge, node) = &self.opened[place];
            Some((place, self.judges[*judge].tally(pod, attempt, node, &self.moves)))
                .filter(|(_, (tally, _))| tally.accepts())
        })?;
        Some((Site::New(place), self.join(place, pod, demand), tally))
    }

    fn on_a_new_node(&mut self, pod: &Applicant<'a>, attempt: &Attempt<'a>) -> Placed<'a> {
        let (place, none) = (self.opened.len(), Resources::default());
        let mut admitting = self.judges.iter().enumerate().filter(|(_, judge)| judge.mismatches(pod) == 0);
        let (number, node, tally, demand) = admitting.find_map(|(number, judge)| {
            let types = judge.types_within_limits(self.usage.get(&number).unwrap_or(&none));
            // No Node has a space in its name.
            let node = Opened { name: format!("new {place}"), types, ..Opened::default() };
            let (tally, demand) = judge.tally(pod, attempt, &node, &self.moves);
            tally.accepts().then_some((number, node, tally, demand))
        })?;
        self.opened.push((number, node));
        let (host, judge) = (self.join(place, pod, demand), &self.judges[number]);
        judge.narrow_types(&mut self.opened[place].1);
        // Until it is launched, a node counts against the limits as the largest that it may be.
        let largest = |resource: &str| {
            judge.sizes_of(&self.opened[place].1).map(|size| size.capacity(resource)).max().unwrap_or(0)
        };
        self.usage.entry(number).or_default().add(&judge.share_of_limits(largest));
        Some((Site::New(place), host, tally))
    }

    fn join(&mut self, place: usize, pod: &Applicant<'a>, demand: Constraints) -> Host<'a> {
        let (judge, node) = &mut self.opened[place];
        let judge = &self.judges[*judge];
        node.demand = demand;
        node.requests.add(pod.requests);
        node.pods.push(pod.member);
        Host::New {
            name: node.name.clone(),
            taints: &judge.pool.spec.taints,
            constraints: judge.stated.clone().and(&node.demand),
        }
    }
}
