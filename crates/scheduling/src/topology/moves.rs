//! The pods that a simulation has taken from their nodes or placed so far, and what that does to each count.

use std::{
    cell::{Ref, RefCell},
    collections::HashMap,
    rc::Rc,
};

use karpenter_health_cluster::{Allowed, Constraints, Member, Node, Relation, Taint, labels};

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

pub(crate) struct Arrival<'a> {
    pub member: Member<'a>,
    pub host: Host<'a>,
}

#[derive(Default)]
pub(crate) struct Moves<'a> {
    departures: Vec<(Member<'a>, &'a Node)>,
    pub arrivals: Vec<Arrival<'a>>,
    /// By census: how many arrivals it has seen, and the change in each domain.
    changes: RefCell<HashMap<*const Census<'a>, (usize, Changes)>>,
}

impl<'a> Moves<'a> {
    pub fn after(departures: Vec<(Member<'a>, &'a Node)>) -> Self {
        Self { departures, ..Self::default() }
    }

    pub(super) fn changes(&self, census: &Rc<Census<'a>>) -> Ref<'_, Changes> {
        let id = Rc::as_ptr(census);
        {
            let mut all = self.changes.borrow_mut();
            let forgotten = if census.filter.relaxed_to.is_some() { self.arrivals.len() } else { 0 };
            let (seen, changes) = all.entry(id).or_insert_with(|| (forgotten, self.departed(census)));
            for arrival in self.arrivals[*seen..].iter().filter(|arrival| census.names(arrival.member.group)) {
                arrival
                    .host
                    .domains(census)
                    .into_iter()
                    .for_each(|domain| *changes.entry(domain.into()).or_default() += 1);
            }
            *seen = self.arrivals.len();
        }
        Ref::map(self.changes.borrow(), |all| &all[&id].1)
    }

    fn departed(&self, census: &Census<'a>) -> Changes {
        let mut changes = HashMap::new();
        for (member, node) in &self.departures {
            let was_counted = (census.is_of_owners || member.pod.deleted.is_none())
                && census.names(member.group)
                && census.filter.admits(node);
            node.label(&census.stated.0.key)
                .filter(|_| was_counted)
                .into_iter()
                .for_each(|domain| *changes.entry(domain.into()).or_default() -= 1);
        }
        changes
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
