//! The pods that a simulation has taken from their nodes or placed so far, and what that does to each count.

use std::{
    cell::{OnceCell, Ref, RefCell},
    collections::HashMap,
    rc::Rc,
};

use karpenter_health_cluster::{
    Allowed, Constraints, LabelIndex, Member, Node, Pod, PodGroup, Relation, Taint, labels,
};

use super::Census;

/// By domain.
type Changes = HashMap<String, i64>;

pub(crate) enum Host<'a> {
    Existing(&'a Node),
    /// With all that was demanded of it when the pod joined.
    New {
        name: String,
        taints: &'a [Taint],
        constraints: Constraints,
    },
}

#[derive(Default)]
pub(crate) struct Moves<'a> {
    /// Each group of the batch once.
    groups: Vec<GroupMoves<'a>>,
    places: HashMap<*const PodGroup, usize>,
    /// The same places, so that a census need not ask about each group.
    by_label: OnceCell<LabelIndex<'a, usize>>,
    arrivals: usize,
    ledgers: RefCell<HashMap<*const Census<'a>, Ledger>>,
}

struct GroupMoves<'a> {
    group: &'a PodGroup,
    departures: Vec<(&'a Pod, &'a Node)>,
    /// Each with how many of the whole batch came before it.
    arrivals: Vec<(usize, Host<'a>)>,
}

/// What the moves mean to one census.
struct Ledger {
    /// The places of the groups that it names.
    named: Vec<usize>,
    /// How many arrivals it has seen.
    seen: usize,
    changes: Changes,
}

impl<'a> Moves<'a> {
    /// Each pod comes with the node that it leaves, if it has one.
    pub fn of(batch: impl Iterator<Item = (Member<'a>, Option<&'a Node>)>) -> Self {
        let mut moves = Self::default();
        for (Member { group, pod }, node) in batch {
            let place = *moves.places.entry(group).or_insert(moves.groups.len());
            if place == moves.groups.len() {
                moves.groups.push(GroupMoves { group, departures: Vec::new(), arrivals: Vec::new() });
            }
            moves.groups[place].departures.extend(node.map(|node| (pod, node)));
        }
        moves
    }

    pub fn arrive(&mut self, member: Member<'a>, host: Host<'a>) {
        self.groups[self.places[&std::ptr::from_ref(member.group)]].arrivals.push((self.arrivals, host));
        self.arrivals += 1;
    }

    pub(super) fn changes(&self, census: &Rc<Census<'a>>) -> Ref<'_, Changes> {
        let id = Rc::as_ptr(census);
        {
            let mut all = self.ledgers.borrow_mut();
            let Ledger { named, seen, changes } = all.entry(id).or_insert_with(|| self.open_ledger(census));
            for place in named.iter().filter(|_| *seen < self.arrivals) {
                let unseen = self.groups[*place].arrivals.iter().rev().take_while(|(number, _)| number >= seen);
                for domain in unseen.flat_map(|(_, host)| host.domains(census)) {
                    *changes.entry(domain.into()).or_default() += 1;
                }
            }
            *seen = self.arrivals;
        }
        Ref::map(self.ledgers.borrow(), |all| &all[&id].changes)
    }

    fn open_ledger(&self, census: &Census<'a>) -> Ledger {
        let (term, _) = census.stated;
        let mut named = match term.selector.as_ref().filter(|_| !census.is_of_owners) {
            Some(selector) => self.index().selected(None, selector).into_iter().copied().collect(),
            None => Vec::from_iter(0..self.groups.len()),
        };
        named.retain(|place| census.names(self.groups[*place].group));
        let mut changes = Changes::new();
        for (pod, node) in named.iter().flat_map(|place| &self.groups[*place].departures) {
            let was_counted = (census.is_of_owners || pod.deleted.is_none()) && census.filter.admits(node);
            if let Some(domain) = node.label(&term.key).filter(|_| was_counted) {
                *changes.entry(domain.into()).or_default() -= 1;
            }
        }
        let forgotten = if census.filter.relaxed_to.is_some() { self.arrivals } else { 0 };
        Ledger { named, seen: forgotten, changes }
    }

    fn index(&self) -> &LabelIndex<'a, usize> {
        let groups = self.groups.iter().enumerate();
        self.by_label.get_or_init(|| {
            LabelIndex::of(groups.map(|(place, it)| (it.group.namespace.as_str(), &it.group.labels, place)))
        })
    }
}

impl Host<'_> {
    /// A node that may still land in several domains counts in none, except that anti-affinity closes them all.
    fn domains(&self, Census { stated: (term, _), filter, .. }: &Census) -> Vec<&str> {
        let (name, taints, constraints) = match self {
            Self::Existing(node) => return node.label(&term.key).filter(|_| filter.admits(node)).into_iter().collect(),
            Self::New { name, taints, constraints } => (name, taints, constraints),
        };
        let meets = |choice: &Constraints| constraints.conflicts(choice).next().is_none();
        if !filter.tolerates(taints) || filter.selected.as_ref().is_some_and(|choices| !choices.iter().any(meets)) {
            return Vec::new();
        }
        if term.key == labels::HOSTNAME {
            return vec![name];
        }
        let listed = constraints
            .get(&term.key)
            .and_then(Allowed::listed)
            .filter(|all| all.len() == 1 || term.relation == Relation::Apart);
        listed.into_iter().flatten().map(String::as_str).collect()
    }
}
