//! Where the pods are that a pod's spreads and affinities name, and those whose anti-affinity names it.

mod bond;
mod moves;
mod offered;

pub(crate) use bond::{Bond, Census, Openings};

use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeSet, HashMap, HashSet},
    rc::Rc,
};

use karpenter_health_cluster::{
    Constraints, Kubernetes, LabelIndex, Member, Node, Place, Pod, PodGroup, Relation, SelectorIndex, Taint,
    TopologyTerm, labels,
};

use crate::{Behaviour, Waiver, tolerance::Tolerance};

pub(crate) use moves::{Host, Moves};
pub(crate) use offered::Offered;

/// The nodes whose pods a spread counts. None of the two is every node.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct NodeFilter<'a> {
    selected: Option<Vec<Constraints>>,
    tolerated: Option<Tolerance<'a>>,
    /// Whose taints a pool must have for its domains to be listed. An affinity has this too, and never relaxes it.
    of_pools: Option<Tolerance<'a>>,
    /// What a pod has left once it has given something up. Karpenter then counts its spread anew, from the cluster alone.
    relaxed_to: Option<(Tolerance<'a>, usize)>,
}

/// None if they are not known.
type Domains = Option<Rc<BTreeSet<String>>>;

/// A term, and the namespace of the pod that has it.
type Stated<'a> = (&'a TopologyTerm, &'a str);

/// The pods that have one term of anti-affinity.
struct Repulsion<'a> {
    stated: Stated<'a>,
    owners: Vec<&'a PodGroup>,
    census: OnceCell<Rc<Census<'a>>>,
}

/// Every count is made when a pod first needs it, and is shared by the pods that have the same term.
pub(crate) struct Topology<'a> {
    cluster: &'a Kubernetes,
    offered: Offered<'a>,
    minds_taints_of_pools: bool,
    placed: OnceCell<Option<LabelIndex<'a, &'a PodGroup>>>,
    waiting: OnceCell<LabelIndex<'a, &'a PodGroup>>,
    repulsions: OnceCell<SelectorIndex<'a, Repulsion<'a>>>,
    /// The terms of affinity whose domains depend on which of the pending pods that have them Karpenter comes to first.
    contested: OnceCell<HashSet<Stated<'a>>>,
    domains: RefCell<HashMap<(&'a str, NodeFilter<'a>), Domains>>,
    censuses: RefCell<HashMap<(Stated<'a>, NodeFilter<'a>), Rc<Census<'a>>>>,
    /// The censuses that count each group's pods.
    counting: RefCell<HashMap<*const PodGroup, Vec<Rc<Census<'a>>>>>,
    /// Where the pods are that a plan has moved for good.
    relocated: RefCell<HashMap<*const Pod, &'a Node>>,
}

fn index<'a>(groups: impl Iterator<Item = &'a PodGroup>) -> LabelIndex<'a, &'a PodGroup> {
    LabelIndex::of(groups.map(|group| (group.namespace.as_str(), &group.labels, group)))
}

fn is_waiting(group: &&PodGroup) -> bool {
    group.pods.first().is_some_and(|pod| pod.waiting_since().is_some())
}

impl NodeFilter<'_> {
    fn tolerates(&self, taints: &[Taint]) -> bool {
        self.tolerated.is_none_or(|tolerance| taints.iter().all(|taint| tolerance.passes(taint)))
    }

    fn admits(&self, node: &Node) -> bool {
        self.tolerates(&node.taints)
            && self.selected.as_ref().is_none_or(|choices| choices.iter().any(|it| it.hold_for(&node.labels)))
    }
}

impl<'a> Topology<'a> {
    pub fn new(cluster: &'a Kubernetes, offered: Offered<'a>, behaviour: &Behaviour) -> Self {
        let (placed, waiting, repulsions, contested, domains, censuses, counting, relocated) = Default::default();
        Self {
            cluster,
            offered,
            minds_taints_of_pools: behaviour.reads_spread_policies,
            placed,
            waiting,
            repulsions,
            contested,
            domains,
            censuses,
            counting,
            relocated,
        }
    }

    pub fn node_of(&self, pod: &Pod) -> Option<&'a Node> {
        let moved = self.relocated.borrow().get(&std::ptr::from_ref(pod)).copied();
        moved.or_else(|| self.cluster.every_node()?.node_named(pod.node()?))
    }

    pub fn relocate(&self, member: Member<'a>, to: &'a Node) {
        let Some(from) = self.node_of(member.pod) else { return };
        self.relocated.borrow_mut().insert(member.pod, to);
        let counting = self.counting.borrow();
        let censuses = counting.get(&std::ptr::from_ref(member.group)).into_iter().flatten();
        for census in censuses.filter(|census| census.is_of_owners || member.pod.deleted.is_none()) {
            census.shift(from, -1);
            census.shift(to, 1);
        }
    }

    fn following(&self, groups: &[&'a PodGroup], census: Census<'a>) -> Rc<Census<'a>> {
        let (census, mut counting) = (Rc::new(census), self.counting.borrow_mut());
        groups.iter().for_each(|group| counting.entry(*group).or_default().push(census.clone()));
        census
    }

    /// `choices` are the terms of node affinity that the pod has left.
    pub fn bond(
        &self,
        member: Member<'a>,
        term: &'a TopologyTerm,
        choices: &[Constraints],
        has_given_in: bool,
    ) -> Bond<'a> {
        let stated = (term, member.group.namespace.as_str());
        let tolerance = Tolerance { tolerations: &member.needs().tolerations, has_given_in };
        let filter = match term.relation {
            Relation::Spread(spread) => NodeFilter {
                selected: (!spread.ignores_affinity).then(|| choices.to_vec()),
                tolerated: spread.honours_taints.then_some(tolerance),
                of_pools: spread.honours_taints.then_some(tolerance),
                relaxed_to: (has_given_in || choices.len() < member.needs().terms.len())
                    .then_some((tolerance, choices.len())),
            },
            _ => self.filter_of_affinity(member.group),
        };
        let known = &mut self.censuses.borrow_mut();
        let census = known.entry((stated, filter.clone())).or_insert_with(|| self.census(stated, filter)).clone();
        let waiting = self.waiting.get_or_init(|| index(self.cluster.pending_pods.items().filter(is_waiting)));
        let is_another = |group: &&PodGroup| !std::ptr::eq(*group, member.group);
        Bond {
            selects_itself: term.counted.is_some() || census.names(member.group),
            has_waiting_pods: term.relation == Relation::Beside && self.named(waiting, stated).iter().any(is_another),
            repeller: None,
            census,
        }
    }

    fn filter_of_affinity(&self, owner: &'a PodGroup) -> NodeFilter<'a> {
        let of_pools = self.minds_taints_of_pools.then(|| Tolerance::as_written(&owner.needs.tolerations));
        NodeFilter { of_pools, ..NodeFilter::default() }
    }

    /// One for each term of another pod's anti-affinity that names this pod.
    pub fn repulsions_of(&self, member: Member<'a>, waivers: &[Waiver]) -> Vec<Bond<'a>> {
        if member.pod.place == Place::Supposed {
            return Vec::new();
        }
        let mut naming = self
            .repulsions
            .get_or_init(|| self.index_repulsions())
            .matching(&member.group.namespace, &member.group.labels);
        naming.retain(|it| it.stated.0.selects(it.stated.1, member.group, self.cluster.namespaces.peek()));
        let is_dropped = |owner: &PodGroup, term| {
            owner.members().take(1).any(|first| waivers.iter().any(|it| it.drops(first, term)))
        };
        naming.retain(|it| !it.owners.iter().all(|owner| is_dropped(owner, it.stated.0)));
        let bond = |it: &Repulsion<'a>| Bond {
            census: it.census.get_or_init(|| self.following(&it.owners, self.census_of_owners(it))).clone(),
            selects_itself: false,
            has_waiting_pods: false,
            repeller: it.owners[0].members().next(),
        };
        // A pod that does not wait yet is not among the owners, and its term binds it in this way too if it names itself.
        let is_known =
            |term: &TopologyTerm| naming.iter().any(|it| it.stated == (term, member.group.namespace.as_str()));
        let own = member.needs().repulsions().filter(|term| member.pod.place == Place::Untried && !is_known(term));
        let own = own
            .map(|term| (term, member.group.namespace.as_str()))
            .filter(|(term, own)| term.selects(own, member.group, self.cluster.namespaces.peek()));
        let own =
            Vec::from_iter(own.map(|stated| Repulsion { stated, owners: vec![member.group], census: OnceCell::new() }));
        naming.into_iter().chain(&own).map(bond).collect()
    }

    fn index_repulsions(&self) -> SelectorIndex<'a, Repulsion<'a>> {
        let placed = self.cluster.or_all_placed(&self.cluster.repellers).items();
        let placed = placed.filter(|group| group.pods.first().and_then(Pod::node).is_some());
        let (mut all, mut places) = (Vec::<Repulsion>::new(), HashMap::new());
        for group in placed.chain(self.cluster.pending_pods.items().filter(is_waiting)) {
            for stated in group.needs.repulsions().map(|term| (term, group.namespace.as_str())) {
                let place = *places.entry(stated).or_insert(all.len());
                all.extend((place == all.len()).then(|| Repulsion {
                    stated,
                    owners: Vec::new(),
                    census: OnceCell::new(),
                }));
                all[place].owners.push(group);
            }
        }
        SelectorIndex::of(all.into_iter().filter_map(|it| {
            let (term, own) = it.stated;
            let only = term.listed_namespaces(own).filter(|listed| listed.len() == 1).map(|listed| listed[0]);
            Some((only, term.selector.as_ref()?, it))
        }))
    }

    fn named(&self, among: &LabelIndex<'a, &'a PodGroup>, (term, own): Stated<'a>) -> Vec<&'a PodGroup> {
        let Some(selector) = &term.selector else { return Vec::new() };
        let namespaces =
            term.listed_namespaces(own).map_or(BTreeSet::from([None]), |listed| listed.into_iter().map(Some).collect());
        let found = namespaces.into_iter().flat_map(|namespace| among.selected(namespace, selector)).copied();
        found.filter(|group| term.selects(own, group, self.cluster.namespaces.peek())).collect()
    }

    fn census(&self, stated @ (term, _): Stated<'a>, filter: NodeFilter<'a>) -> Rc<Census<'a>> {
        let placed = self
            .placed
            .get_or_init(|| self.cluster.or_all_placed(&self.cluster.neighbours).peek().map(|all| index(all.0.iter())));
        let named = placed.as_ref().map(|placed| self.named(placed, stated));
        let counts = match &term.counted {
            Some(counted) => Some(counted.iter().map(|(domain, count)| (domain.as_str(), i64::from(*count))).collect()),
            None => named.as_ref().and_then(|named| {
                let pods = named.iter().flat_map(|group| &group.pods);
                self.count(term, pods.filter(|pod| pod.deleted.is_none()), &filter)
            }),
        };
        let is_contested = self.contested.get_or_init(|| self.find_contested()).contains(&stated);
        let domains = self.listed_domains(&term.key, &filter).filter(|_| !is_contested);
        let namespaces = self.cluster.namespaces.peek();
        self.following(
            &named.unwrap_or_default(),
            Census { stated, filter, is_of_owners: false, namespaces, domains, counts: counts.map(RefCell::new) },
        )
    }

    fn listed_domains(&self, key: &'a str, filter: &NodeFilter<'a>) -> Domains {
        let known = &mut self.domains.borrow_mut();
        known.entry((key, filter.clone())).or_insert_with(|| self.domains_of(key, filter, true)).clone()
    }

    fn find_contested(&self) -> HashSet<Stated<'a>> {
        let (mut first, mut contested) = (HashMap::new(), HashSet::new());
        for group in self.cluster.pending_pods.items().filter(|_| self.minds_taints_of_pools) {
            for term in group.needs.topology.iter().filter(|term| !matches!(term.relation, Relation::Spread(_))) {
                let (stated, domains) =
                    ((term, group.namespace.as_str()), self.listed_domains(&term.key, &self.filter_of_affinity(group)));
                if *first.entry(stated).or_insert_with(|| domains.clone()) != domains {
                    contested.insert(stated);
                }
            }
        }
        contested
    }

    fn census_of_owners(&self, Repulsion { stated, owners, .. }: &Repulsion<'a>) -> Census<'a> {
        let filter = NodeFilter::default();
        let counts = self.count(stated.0, owners.iter().flat_map(|group| &group.pods), &filter).map(RefCell::new);
        // Karpenter lists the domains for whichever owner it comes to first.
        let filters: HashSet<_> = owners.iter().map(|owner| self.filter_of_affinity(owner)).collect();
        let mut listed = filters.iter().map(|filter| self.domains_of(&stated.0.key, filter, false));
        let domains = listed.next().flatten().filter(|first| listed.all(|other| other.as_ref() == Some(first)));
        Census {
            stated: *stated,
            filter,
            is_of_owners: true,
            namespaces: self.cluster.namespaces.peek(),
            domains,
            counts,
        }
    }

    fn count(
        &self,
        term: &TopologyTerm,
        pods: impl Iterator<Item = &'a Pod>,
        filter: &NodeFilter,
    ) -> Option<HashMap<&'a str, i64>> {
        if term.needs_namespaces() && self.cluster.namespaces.peek().is_none() {
            return None;
        }
        let mut counts = HashMap::new();
        for pod in pods.filter(|pod| pod.node().is_some()) {
            self.cluster.every_node()?;
            let node = self.node_of(pod).filter(|node| filter.admits(node));
            node.and_then(|node| node.label(&term.key))
                .into_iter()
                .for_each(|domain| *counts.entry(domain).or_default() += 1);
        }
        Some(counts)
    }

    fn domains_of(&self, key: &'a str, filter: &NodeFilter, with_nodes: bool) -> Domains {
        if key == labels::HOSTNAME {
            return Some(Rc::default());
        }
        let offered = self.offered.domains(key)?;
        let is_listed =
            |taints: &&[Taint]| filter.of_pools.is_none_or(|it| taints.iter().all(|taint| it.passes(taint)));
        let of_pools = offered.iter().filter(|(_, pools)| pools.iter().any(is_listed));
        let mut domains = BTreeSet::from_iter(of_pools.map(|(domain, _)| domain.clone()));
        for node in self.cluster.every_node().filter(|_| with_nodes).into_iter().flat_map(|fleet| &fleet.nodes) {
            domains.extend(
                node.label(key).filter(|domain| !domains.contains(*domain) && filter.admits(node)).map(String::from),
            );
        }
        Some(Rc::new(domains))
    }
}
