//! One spread, affinity or anti-affinity as it binds one pod, and the domains that it leaves open.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
};

use karpenter_health_cluster::{Allowed, Labels, Member, Node, PodGroup, Relation, Spread, TopologyTerm, labels};

use super::{Moves, NodeFilter, Stated};

/// The pods in each domain of one term, before anything moves.
pub(crate) struct Census<'a> {
    pub(super) stated: Stated<'a>,
    pub(super) filter: NodeFilter<'a>,
    /// It counts the pods that have the term, and not those that the term names.
    pub(super) is_of_owners: bool,
    pub(super) namespaces: Option<&'a BTreeMap<String, Labels>>,
    /// None of either is not known. Hosts are not listed.
    pub(super) domains: Option<Rc<BTreeSet<String>>>,
    pub(super) counts: Option<RefCell<HashMap<&'a str, i64>>>,
}

#[derive(Clone)]
pub(crate) struct Bond<'a> {
    pub(super) census: Rc<Census<'a>>,
    pub selects_itself: bool,
    /// It names other pods that have no node yet.
    pub has_waiting_pods: bool,
    /// The pod whose term it is, if that is not this pod.
    pub repeller: Option<Member<'a>>,
}

/// Where a bond lets its pod go.
pub(crate) enum Openings {
    Anywhere,
    /// The node may end up in any of these.
    Among(Vec<String>),
    /// Karpenter ties the node to one of these by chance, and tries again if that fails.
    OneOf(Vec<String>),
    /// With the domains that would have done.
    Closed(Vec<String>),
    Unknown,
}

impl<'a> Census<'a> {
    fn counted_domains(&self) -> Vec<&'a str> {
        self.counts.iter().flat_map(|counts| Vec::from_iter(counts.borrow().keys().copied())).collect()
    }

    /// A pod that it names has come to the node, or has left it.
    pub(super) fn shift(&self, node: &'a Node, change: i64) {
        if let Some((counts, domain)) = self.counts.as_ref().zip(node.label(&self.stated.0.key))
            && self.filter.admits(node)
        {
            *counts.borrow_mut().entry(domain).or_default() += change;
        }
    }

    pub(super) fn names(&self, group: &PodGroup) -> bool {
        let (term, own) = self.stated;
        if self.is_of_owners {
            group.namespace == own && group.needs.repulsions().any(|its| its == term)
        } else {
            term.selects(own, group, self.namespaces)
        }
    }
}

impl<'a> Bond<'a> {
    pub fn term(&self) -> &'a TopologyTerm {
        self.census.stated.0
    }

    /// The domains that hold a pod. None if that is not known.
    pub fn occupied(&self, moves: &Moves<'a>) -> Option<BTreeMap<String, i64>> {
        let known = self.census.counts.as_ref()?.borrow();
        let mut counts = BTreeMap::from_iter(known.iter().map(|(domain, count)| ((*domain).to_owned(), *count)));
        moves
            .changes(&self.census)
            .iter()
            .for_each(|(domain, change)| *counts.entry(domain.clone()).or_default() += change);
        counts.retain(|_, count| *count > 0);
        Some(counts)
    }

    /// `wanted` is what the pod requires of the label, and `offered` says which values the node may have.
    pub fn openings(&self, wanted: Option<&Allowed>, offered: &dyn Fn(&str) -> bool, moves: &Moves<'a>) -> Openings {
        let Some(listed) = &self.census.domains else { return Openings::Unknown };
        let is_wanted = |domain: &str| wanted.is_none_or(|wanted| wanted.has(domain));
        let counted = self.census.counted_domains();
        let eligible =
            BTreeSet::from_iter(listed.iter().map(String::as_str).chain(counted).filter(|domain| is_wanted(domain)));
        let Some(occupied) = self.occupied(moves) else {
            // The emptiest domain can always take one more.
            let is_open =
                matches!(self.term().relation, Relation::Spread(it) if eligible.len() >= it.min_domains as usize);
            return if is_open && eligible.iter().all(|domain| offered(domain)) {
                Openings::Anywhere
            } else {
                Openings::Unknown
            };
        };
        let count = |domain: &str| occupied.get(domain).copied().unwrap_or(0);
        let those = |holds: &dyn Fn(&str) -> bool| {
            Vec::from_iter(eligible.iter().filter(|it| holds(it)).map(ToString::to_string))
        };
        let (open, make): (_, fn(_) -> _) = match self.term().relation {
            Relation::Apart => (those(&|domain| count(domain) == 0), Openings::Among),
            Relation::Beside if self.selects_itself && !occupied.keys().any(|it| is_wanted(it)) => {
                (those(&|_| true), Openings::OneOf)
            }
            Relation::Beside => (those(&|domain| count(domain) > 0), Openings::Among),
            Relation::Spread(Spread { max_skew, min_domains, .. }) => {
                let least =
                    eligible.iter().map(|it| count(it)).min().filter(|_| eligible.len() >= min_domains as usize);
                let most = least.unwrap_or(0) + i64::from(max_skew) - i64::from(self.selects_itself);
                let emptiest =
                    eligible.iter().filter(|it| offered(it)).map(|it| count(it)).min().filter(|it| *it <= most);
                (those(&|domain| emptiest.map_or(count(domain) <= most, |it| count(domain) == it)), Openings::OneOf)
            }
        };
        let (reachable, others): (Vec<_>, Vec<_>) = open.into_iter().partition(|domain| offered(domain));
        if reachable.is_empty() { Openings::Closed(others) } else { make(reachable) }
    }

    /// Whether Karpenter knows of any such domain for this term.
    pub fn lists_any(&self, offered: impl Fn(&str) -> bool) -> bool {
        let counted = self.census.counted_domains();
        self.census.domains.iter().flat_map(|all| all.iter().map(String::as_str)).chain(counted).any(offered)
    }

    pub fn is_by_host(&self) -> bool {
        self.term().key == labels::HOSTNAME
    }

    /// For a bond by host. None if that is not known, which it always is for a node that has no pod yet.
    pub fn admits_host(&self, host: &str, is_new: bool, moves: &Moves<'a>) -> Option<bool> {
        let before = if is_new { 0 } else { self.census.counts.as_ref()?.borrow().get(host).copied().unwrap_or(0) };
        let count = before + moves.changes(&self.census).get(host).unwrap_or(&0);
        Some(match self.term().relation {
            Relation::Apart => count == 0,
            Relation::Beside => count > 0 || (self.selects_itself && self.occupied(moves)?.is_empty()),
            Relation::Spread(spread) => count + i64::from(self.selects_itself) <= i64::from(spread.max_skew),
        })
    }
}
