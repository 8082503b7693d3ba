//! Karpenter's decision for a set of nodes.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
};

use jiff::Timestamp;
use karpenter_disruption::{duration, eviction_cost};
use karpenter_health_cluster::{Fleet, ManagedNode, Member, Node, NodeClaim};
use karpenter_scheduling::{Plan, Pool, Scheduler, Site, Trial, Waiver};

use crate::{Decision, Doubt, Keep, Lever, Market, Move, Obstacle, Offering, Replacement};

/// How the controller's release and options bear on consolidation.
#[derive(Clone, Debug)]
pub struct Behaviour {
    /// The feature gate `SpotToSpotConsolidation` is on.
    pub replaces_spot_by_spot: bool,
    /// It tries first the nodes that save most for their disruption, overlooks pods that cost nothing to evict, and
    /// knows the policy `Balanced`.
    pub weighs_savings: bool,
    /// A node within its own `consolidateAfter` takes no pod of another.
    pub spares_recent_nodes: bool,
    pub waives_min_values: bool,
}

/// A node that may be consolidated.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub node: &'a Node,
    pub pool: Pool<'a>,
    /// None for a node that a forecast has launched.
    pub claim: Option<&'a NodeClaim>,
    /// Karpenter's word outranks the list prices: it has no replacement for this node.
    pub is_refused_a_replacement: bool,
}

pub struct Consolidator<'a> {
    pub scheduler: Scheduler<'a>,
    /// None if the prices are not known.
    pub market: Option<Market<'a>>,
    pub(crate) behaviour: Behaviour,
    pub(crate) now: Timestamp,
    /// The pods that wait, and those of nodes that are being deleted. They are in every simulation.
    pub(crate) bystanders: Vec<Member<'a>>,
    /// Those within their own `consolidateAfter`.
    pub(crate) recent: HashSet<*const Node>,
    /// Those that an annotation or a PodDisruptionBudget holds, in a pool that is `Balanced`.
    pub(crate) blocked: HashSet<*const Node>,
    /// A claim whose Node has not come yet.
    pub(crate) awaited: Option<&'a NodeClaim>,
    /// By pool, every node that has initialized and is not being deleted.
    pub(crate) pools: HashMap<&'a str, Vec<Candidate<'a>>>,
    /// By pool, its price and its disruption. None if a price is not known.
    pub(crate) totals: RefCell<HashMap<&'a str, Option<(f64, f64)>>>,
}

impl<'a> Consolidator<'a> {
    /// `waiting` has the pods that Karpenter tries to place, by group, and `draining` those that must leave their nodes.
    pub fn new(
        scheduler: Scheduler<'a>,
        fleet: &'a Fleet,
        market: Option<Market<'a>>,
        behaviour: Behaviour,
        (waiting, draining): (Vec<Vec<Member<'a>>>, Vec<Member<'a>>),
        now: Timestamp,
    ) -> Self {
        let by_name: HashMap<&str, Pool> =
            scheduler.surroundings().pools.iter().map(|it| (it.spec.name.as_str(), *it)).collect();
        let (mut pools, mut recent) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
        for managed @ ManagedNode { claim, node } in fleet.managed().filter(|it| it.deleted().is_none()) {
            let (Some(node), Some(pool), Some(initialized)) =
                (node, by_name.get(claim.pool.as_str()), claim.initialized)
            else {
                continue;
            };
            let wait =
                pool.spec.disruption.consolidate_after.as_deref().and_then(duration).filter(|it| it.is_positive());
            if behaviour.spares_recent_nodes
                && wait.is_some_and(|wait| now.duration_since(claim.last_pod_event.unwrap_or(initialized)) < wait)
            {
                recent.insert(std::ptr::from_ref(node));
            }
            let candidate =
                Candidate { node, pool: *pool, claim: Some(managed.claim), is_refused_a_replacement: false };
            pools.entry(pool.spec.name.as_str()).or_default().push(candidate);
        }
        // A pod that nothing takes even without limits changes no decision, and one in doubt must not spread its doubt.
        let limited = by_name.values().filter(|it| !it.spec.limits.is_empty());
        let waivers = Vec::from_iter(limited.map(|it| Waiver::Limits(&it.spec.name)));
        let matters = |group: &Vec<Member<'a>>| {
            let plan = scheduler.simulate(Trial {
                batch: &group[..group.len().min(1)],
                waivers: &waivers,
                ..Trial::default()
            });
            plan.unplaced.is_empty() && plan.doubt.is_none()
        };
        let draining = draining.into_iter().filter(|member| scheduler.place(&[*member]).doubt.is_none());
        let bystanders = waiting.into_iter().filter(matters).flatten().chain(draining).collect();
        let awaited = fleet.claims.iter().find(|it| it.node.is_none() && it.launched.is_some() && it.deleted.is_none());
        Self {
            scheduler,
            market,
            behaviour,
            now,
            bystanders,
            recent,
            blocked: HashSet::new(),
            awaited,
            pools,
            totals: RefCell::default(),
        }
    }

    /// In the order of their names. Those of a static pool are among them.
    pub fn candidates(&self) -> Vec<Candidate<'a>> {
        let mut all = Vec::from_iter(self.pools.values().flatten().copied());
        all.sort_by_key(|it| &it.node.name);
        all
    }

    pub fn movable(&self, of: &Candidate) -> impl Iterator<Item = Member<'a>> + use<'_, 'a> {
        self.scheduler.pods_on(&of.node.name).iter().copied().filter(|member| member.is_movable())
    }

    pub fn offering(&self, of: &Candidate<'a>) -> Option<Offering<'a>> {
        self.market.as_ref()?.offering_of(of.pool, of.node)
    }

    /// It counts one for the node itself.
    pub(crate) fn disruption(&self, of: &Candidate) -> f64 {
        1.0 + self.movable(of).map(|member| eviction_cost(&member.group.guards).max(0.0)).sum::<f64>()
    }

    pub fn is_empty(&self, of: &Candidate) -> bool {
        if self.behaviour.weighs_savings { self.disruption(of) <= 1.0 } else { self.movable(of).next().is_none() }
    }

    /// With why each pod that needs a new node fits on no other.
    pub fn explain(&self, node: Candidate<'a>) -> Decision<'a> {
        self.judge(&[node], &[], true)
    }

    /// As it would be with these levers pulled.
    pub fn decide(&self, nodes: &[Candidate<'a>], levers: &[Lever<'a>]) -> Decision<'a> {
        self.judge(nodes, levers, false)
    }

    /// Plays `trial` with these nodes leaving, and with their pods added to its batch.
    pub(crate) fn evict(&self, nodes: &[Candidate<'a>], levers: &[Lever<'a>], trial: Trial<'_, 'a>) -> Plan<'a> {
        self.scheduler.simulate(Trial {
            batch: &Vec::from_iter(trial.batch.iter().copied().chain(nodes.iter().flat_map(|it| self.movable(it)))),
            leaving: &Vec::from_iter(nodes.iter().map(|it| it.node)),
            waivers: &Vec::from_iter(levers.iter().filter_map(Lever::waiver).cloned()),
            ..trial
        })
    }

    fn judge(&self, nodes: &[Candidate<'a>], levers: &[Lever<'a>], explains: bool) -> Decision<'a> {
        if nodes.iter().all(|it| self.is_empty(it)) {
            return self.go(nodes, Plan::default(), None);
        }
        let own = Vec::from_iter(nodes.iter().flat_map(|it| self.movable(it)));
        let is_closed =
            |node: &Node| self.recent.contains(&std::ptr::from_ref(node)) && !levers.contains(&Lever::Patience);
        let trial = Trial {
            batch: &self.bystanders,
            is_closed: Some(&is_closed),
            ends_at: Some(2),
            explains,
            ..Trial::default()
        };
        let mut plan = self.evict(nodes, levers, trial);
        let is_own = |member: &Member| own.iter().any(|it| std::ptr::eq(it.pod, member.pod));
        let with_claims = own.iter().find(|it| it.needs().has_resource_claims);
        let of_claims = with_claims.map(|it| (*it, "which nodes can serve its resource claims".into()));
        if let Some((member, what)) = of_claims.or(plan.doubt.take()) {
            return Decision::Unknown(Doubt::Pod(member, what));
        }
        let stranded = plan.unplaced.iter().find(|it| it.pod.node().is_some()).map(|it| Obstacle::Unplaced(*it));
        let too_early = plan.placements.iter().find_map(|(member, site)| match site {
            Site::Existing { node, is_initialized: false } if is_own(member) => Some(Obstacle::Starting(*member, node)),
            _ => None,
        });
        if let Some(claim) = self.awaited.filter(|_| stranded.is_some() || !plan.new_nodes.is_empty()) {
            return Decision::Unknown(Doubt::Other(format!(
                "what the node of {} will take, which has not joined yet",
                claim.name
            )));
        }
        if let Some(obstacle) = stranded.or(too_early).or((plan.new_nodes.len() > 1).then_some(Obstacle::SeveralNodes))
        {
            return Decision::Keep(Keep { plan, obstacle });
        }
        let replacement = match plan.new_nodes.first().map(|_| self.price_test(nodes, &plan, levers)).transpose() {
            Ok(replacement) => replacement,
            Err(failure) => return failure.into_decision(plan),
        };
        match self.balance_test(nodes, replacement.as_ref(), levers) {
            Ok(()) => self.go(nodes, plan, replacement),
            Err(failure) => failure.into_decision(plan),
        }
    }

    fn go(&self, nodes: &[Candidate<'a>], plan: Plan<'a>, replacement: Option<Replacement<'a>>) -> Decision<'a> {
        let present: Option<f64> = nodes.iter().map(|it| Some(self.offering(it)?.list_price)).sum();
        let saving = present.map(|present| present - replacement.as_ref().map_or(0.0, |it| it.cheapest().1.list_price));
        Decision::Go(Move { nodes: nodes.to_vec(), plan, replacement, saving })
    }
}
