//! The nodes that exist, arranged so that the first with room for a pod is found without a look at each.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use karpenter_health_cluster::{Constraints, Fleet, ManagedNode, Member, Node};

use super::room::{Daemon, Room, outline};
use crate::{Applicant, Surroundings, applicant::Attempt, tolerance::Tolerance};

/// So many rooms share one word of a bit set.
const BLOCK: usize = u64::BITS as usize;
const CLOSED: [i64; 3] = [-1; 3];

/// Which taints a pod tolerates, and which labels it demands.
type Selection<'a> = (Tolerance<'a>, Constraints);

/// A bit for each room that admits a selection, and how many rooms have been asked.
type Admitting = (Rc<Vec<u64>>, usize);

/// What is free in each room, and the most that is in any of each block. A simulation works on a copy.
#[derive(Clone, Default)]
pub(super) struct Vacancies {
    free: Vec<[i64; 3]>,
    most_free: Vec<[i64; 3]>,
}

impl Vacancies {
    pub fn set(&mut self, place: usize, free: [i64; 3]) {
        self.free[place] = free;
        let block = self.free[place / BLOCK * BLOCK..].iter().take(BLOCK);
        self.most_free[place / BLOCK] =
            block.fold(CLOSED, |most, free| std::array::from_fn(|at| most[at].max(free[at])));
    }

    pub fn left_after(&self, place: usize, asked: [i64; 3]) -> [i64; 3] {
        std::array::from_fn(|at| self.free[place][at] - asked[at])
    }

    pub fn open_places(&self) -> impl Iterator<Item = usize> {
        (0..self.free.len()).filter(|place| self.free[*place] != CLOSED)
    }

    fn push(&mut self, free: [i64; 3]) {
        let place = self.free.len();
        self.free.push(free);
        self.most_free.resize(place / BLOCK + 1, CLOSED);
        self.set(place, free);
    }
}

pub(super) struct Rooms<'a> {
    /// In the order in which Karpenter tries them.
    pub all: Vec<Room<'a>>,
    places: HashMap<&'a str, usize>,
    daemons: Vec<Daemon<'a>>,
    vacancies: Vacancies,
    selected: RefCell<HashMap<Selection<'a>, Admitting>>,
}

impl<'a> Rooms<'a> {
    /// `pods` are by node.
    pub fn of(fleet: &'a Fleet, pods: &HashMap<&str, Vec<Member<'a>>>, around: &Surroundings<'a>) -> Self {
        let claims: HashMap<&str, ManagedNode> = fleet.managed().map(|managed| (managed.name(), managed)).collect();
        let daemons =
            around.daemons.into_iter().flatten().map(|group| (&*group.needs, group.needs.choices().swap_remove(0)));
        let (all, places, vacancies, selected) = Default::default();
        let mut rooms = Self { all, places, daemons: daemons.collect(), vacancies, selected };
        let claim_of = |node: &Node| claims.get(node.name.as_str());
        let staying =
            fleet.nodes.iter().filter(|node| claim_of(node).map_or(node.deleted, |it| it.deleted()).is_none());
        let mut staying =
            Vec::from_iter(staying.map(|node| (node, claim_of(node).is_none_or(|it| it.claim.initialized.is_some()))));
        staying.sort_by_key(|(_, is_initialized)| !is_initialized);
        for (node, is_initialized) in staying {
            let tenants = pods.get(node.name.as_str()).map_or(&[][..], Vec::as_slice);
            rooms.add(Room::of(node, is_initialized, tenants, &rooms.daemons, around));
        }
        rooms
    }

    pub fn open(&mut self, node: &'a Node, around: &Surroundings<'a>) {
        self.add(Room::of(node, true, &[], &self.daemons, around));
    }

    pub fn close(&mut self, node: &Node) {
        if let Some(place) = self.places.remove(node.name.as_str()) {
            self.vacancies.set(place, CLOSED);
        }
    }

    pub fn give(&mut self, node: &Node, member: Member<'a>, around: &Surroundings<'a>) {
        if let Some(place) = self.place_of(node) {
            self.all[place].take(member, &member.needs().requests, around);
            self.vacancies.set(place, self.all[place].outline());
        }
    }

    pub fn place_of(&self, node: &Node) -> Option<usize> {
        self.places.get(node.name.as_str()).copied()
    }

    pub fn vacancies_without(&self, leaving: &[&Node]) -> Vacancies {
        let mut vacancies = self.vacancies.clone();
        leaving.iter().filter_map(|node| self.place_of(node)).for_each(|place| vacancies.set(place, CLOSED));
        vacancies
    }

    /// The places of those whose taints and labels admit the pod, and that are not plainly too full. They go round from
    /// near the place `from`.
    pub fn worth_trying(
        &self,
        among: &Vacancies,
        pod: &Applicant<'a>,
        attempt: &Attempt,
        from: usize,
    ) -> impl Iterator<Item = usize> {
        let (admitting, asked) = (self.admitting(pod.tolerance(attempt), &attempt.demand), outline(pod.requests));
        let holds = move |free: &[i64; 3]| asked.iter().zip(free).all(|(asked, free)| asked <= free);
        let blocks = (from / BLOCK..among.most_free.len())
            .chain(0..from / BLOCK)
            .filter(move |block| holds(&among.most_free[*block]));
        blocks
            .flat_map(move |block| {
                let lowest_cleared = |bits: &u64| Some(bits & (bits - 1)).filter(|rest| *rest != 0);
                let bits = std::iter::successors(Some(admitting[block]).filter(|bits| *bits != 0), lowest_cleared);
                bits.map(move |bits| block * BLOCK + bits.trailing_zeros() as usize)
            })
            .filter(move |place| holds(&among.free[*place]))
    }

    fn admitting(&self, tolerance: Tolerance<'a>, demand: &Constraints) -> Rc<Vec<u64>> {
        let mut selected = self.selected.borrow_mut();
        let (bits, asked) = selected.entry((tolerance, demand.clone())).or_default();
        for place in std::mem::replace(asked, self.all.len())..self.all.len() {
            let (room, bits) = (&self.all[place], Rc::make_mut(bits));
            bits.resize(place / BLOCK + 1, 0);
            bits[place / BLOCK] |=
                u64::from(room.is_tolerated(tolerance) && demand.hold_for(&room.node.labels)) << (place % BLOCK);
        }
        bits.clone()
    }

    fn add(&mut self, room: Room<'a>) {
        self.places.insert(&room.node.name, self.all.len());
        self.vacancies.push(room.outline());
        self.all.push(room);
    }
}
