//! Holds a node against its pool's policy.

use jiff::{SignedDuration, Timestamp};
use karpenter_health_cluster::{Attachment, Headcount, Hold, ManagedNode, Member, Pdb, Policy, SelectorIndex};

use crate::{Blocker, Budgets, Reason, after, duration, pod};

/// How the controller's release bears on disruption.
#[derive(Clone, Debug)]
pub struct Behaviour {
    /// A pod's `do-not-disrupt` may be a duration.
    pub pins_for_a_duration: bool,
    /// `do-not-evict` on a pod, and `do-not-consolidate` on a Node.
    pub honours_older_annotations: bool,
    pub has_budgets: bool,
    /// A node expires by its pool's `expireAfter`, and whatever holds drift holds that too.
    pub expires_gently: bool,
    /// A node is empty if its pods cost nothing to evict.
    pub overlooks_free_pods: bool,
    /// The feature gate `NodeRepair` is on.
    pub repairs_nodes: bool,
}

/// How a pool's number of nodes is decided.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Sizing {
    #[default]
    ByPods,
    /// It is static. `has_spare_node` is whether its limit allows one more than its replicas.
    Fixed { has_spare_node: bool },
}

/// For how long node repair tolerates a node that is not ready.
const REPAIR_TIME: SignedDuration = SignedDuration::from_mins(30);

pub struct Judge<'a> {
    pub behaviour: &'a Behaviour,
    /// None if the node's pool is gone.
    pub policy: Option<&'a Policy>,
    pub sizing: Sizing,
    pub headcount: &'a Headcount,
    /// Those on the node that is assessed.
    pub pods: &'a [Member<'a>],
    pub pdbs: &'a SelectorIndex<'a, &'a Pdb>,
    pub attachments: &'a [Attachment],
    pub now: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Assessment {
    pub want: Want,
    pub blockers: Vec<Blocker>,
    /// When Karpenter deletes the claim, whatever holds it.
    pub expires: Option<Timestamp>,
}

/// What Karpenter wants of a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Want {
    /// The pool's policy or its fixed size rules consolidation out.
    Keep,
    /// Node repair deletes it at this time, by force.
    Repair(Timestamp),
    /// If it is underutilized, that is only if a cheaper arrangement exists.
    Disrupt(Reason),
    /// Before 1.0, a node that expired at this time is replaced as gently as one that drifted.
    Expire(Timestamp),
    Terminate(Stage),
}

impl Want {
    /// The reason whose budgets apply, if any do. Where expiry is gentle, budgets name no reasons.
    pub fn budgeted_as(self) -> Option<Reason> {
        match self {
            Self::Disrupt(reason) => Some(reason),
            Self::Expire(_) => Some(Reason::Drifted),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Drain,
    Volumes,
    Instance,
    Finalizers,
}

impl Judge<'_> {
    pub fn assess(&self, node: ManagedNode) -> Assessment {
        let expires = node.claim.expire_after.as_deref().and_then(duration).map(|life| after(node.claim.created, life));
        let (want, blockers) = match node.deleted() {
            Some(_) => self.termination(node),
            None if let Some(due) = self.repair_due(node) => (Want::Repair(due), Vec::new()),
            None => {
                let want = self.want(node);
                (want, self.blockers(node, want))
            }
        };
        Assessment { want, blockers, expires }
    }

    /// When its pods' grace periods, or its own, should have let its termination end.
    pub fn termination_due(node: ManagedNode, pods: &[Member]) -> Option<Timestamp> {
        let drained = pods.iter().map(|member| &member.group.guards).filter(|guards| !guards.stays_through_a_drain);
        let of_pods = SignedDuration::from_secs(drained.map(|guards| guards.grace_seconds).max().unwrap_or(0));
        Some(after(
            node.deleted()?,
            node.claim.termination_grace_period.as_deref().and_then(duration).unwrap_or(of_pods),
        ))
    }

    /// Repair stops while over a fifth of a pool's nodes are unhealthy.
    fn repair_due(&self, node: ManagedNode) -> Option<Timestamp> {
        let since = node.unready().filter(|_| node.claim.initialized.is_some())?.last_transition_time;
        let is_allowed = self.behaviour.repairs_nodes && self.headcount.disrupted <= self.headcount.nodes.div_ceil(5);
        is_allowed.then(|| after(since, REPAIR_TIME))
    }

    fn gentle_expiry(&self, node: ManagedNode) -> Option<Timestamp> {
        let life = self.policy.filter(|_| self.behaviour.expires_gently)?.expire_after.as_deref().and_then(duration)?;
        Some(after(node.claim.created, life))
    }

    fn want(&self, node: ManagedNode) -> Want {
        let consolidates =
            self.sizing == Sizing::ByPods && self.policy.is_some_and(|policy| !policy.never_consolidates());
        let only_if_empty = self.policy.is_some_and(Policy::removes_only_empty_nodes);
        let counts = |it: &Member| {
            it.is_movable() && (!self.behaviour.overlooks_free_pods || pod::eviction_cost(&it.group.guards) > 0.0)
        };
        match self.pods.iter().any(counts) {
            _ if let Some(time) = self.gentle_expiry(node).filter(|time| *time <= self.now) => Want::Expire(time),
            _ if node.claim.drift.is_some() => Want::Disrupt(Reason::Drifted),
            false if consolidates && node.claim.hold != Some(Hold::Buffer) => Want::Disrupt(Reason::Empty),
            _ if consolidates && !only_if_empty => Want::Disrupt(Reason::Underutilized),
            _ => Want::Keep,
        }
    }

    fn blockers(&self, node: ManagedNode, want: Want) -> Vec<Blocker> {
        let mut blockers = Vec::new();
        let is_replaced = want.budgeted_as() == Some(Reason::Drifted);
        match (node.node, node.claim.initialized) {
            (None, _) if node.claim.node.is_some() => blockers.push(Blocker::NoNode),
            (_, None) => blockers.push(Blocker::Starting),
            _ => {}
        }
        blockers.extend(node.node.filter(|node| node.do_not_disrupt).map(|_| Blocker::PinnedNode));
        let is_unconsolidated = node.node.is_some_and(|node| node.do_not_consolidate);
        if is_unconsolidated && self.behaviour.honours_older_annotations && !is_replaced {
            blockers.push(Blocker::UnconsolidatedNode);
        }
        match node.claim.hold {
            Some(Hold::Nominated) => blockers.push(Blocker::Nominated),
            Some(Hold::PoolNotFound) if self.policy.is_some() => blockers.push(Blocker::TypesUnlisted),
            _ => {}
        }
        if node.claim.drift.is_some() && self.sizing == (Sizing::Fixed { has_spare_node: false }) {
            blockers.push(Blocker::NoSpareNode);
        }
        // With a grace period, drift overrides the pods' blockers. Consolidation never does.
        if node.claim.drift.is_none() || node.claim.termination_grace_period.is_none() {
            blockers.extend(
                self.pods.iter().flat_map(|member| pod::blockers(*member, self.pdbs, self.behaviour, self.now)),
            );
        }
        blockers.extend(node.claim.unplaceable.clone().filter(|_| is_replaced).map(Blocker::NoReplacement));
        match (self.policy, want.budgeted_as()) {
            (None, _) => blockers.push(Blocker::PoolGone),

            (Some(policy), Some(reason)) => {
                blockers.extend(self.budget(policy, reason));
                blockers.extend(self.timer(policy, node).filter(|_| reason != Reason::Drifted));
            }
            _ => {}
        }
        blockers
    }

    pub fn budget(&self, policy: &Policy, reason: Reason) -> Option<Blocker> {
        if !self.behaviour.has_budgets {
            return None;
        }
        if let Some((budget, why)) = policy.invalid_budget(self.now) {
            return Some(Blocker::InvalidBudget { budget: budget.clone(), why });
        }
        let (budget, allowed) = policy.tightest(reason, self.headcount.nodes, self.now)?;
        (allowed <= self.headcount.disrupted).then(|| Blocker::Budget {
            budget,
            allowed,
            headcount: self.headcount.clone(),
        })
    }

    fn timer(&self, policy: &Policy, node: ManagedNode) -> Option<Blocker> {
        let wait = policy.consolidate_after.as_deref().and_then(duration)?;
        let until = after(node.claim.last_pod_event.or(node.claim.initialized)?, wait);
        (!node.claim.is_consolidatable && self.now < until).then_some(Blocker::ConsolidationTimer { until })
    }

    /// Gives the first stage that is unfinished, and what holds that one and each later one.
    fn termination(&self, node: ManagedNode) -> (Want, Vec<Blocker>) {
        let is_forced =
            node.claim.termination_grace_period.is_some() && Self::termination_due(node, self.pods) <= Some(self.now);
        let waits = node.node.is_some() && !node.claim.is_instance_terminating && !is_forced;
        let holding = |member: Member| {
            let mut blockers = pod::blockers(member, self.pdbs, self.behaviour, self.now);
            blockers.retain(|blocker| !pod::is_evicted_despite(member.pod, blocker));
            if blockers.is_empty() { vec![Blocker::Draining { pod: member.pod.name.clone() }] } else { blockers }
        };
        let pods = self
            .pods
            .iter()
            .copied()
            .filter(|member| waits && !node.claim.is_drained && pod::is_awaited_by_a_drain(*member, self.now));
        let mut blockers: Vec<Blocker> = pods.flat_map(holding).collect();
        // Pods are evicted in order, so those that merely wait their turn are not what holds the drain.
        if !blockers.iter().all(Blocker::passes) {
            blockers.retain(|blocker| !blocker.passes());
        }
        let waits = waits && !node.claim.has_detached_volumes;
        let attached =
            self.attachments.iter().filter(|attachment| waits && Some(&attachment.node) == node.claim.node.as_ref());
        let stage = if !blockers.is_empty() {
            Stage::Drain
        } else if attached.clone().next().is_some() {
            blockers.extend(attached.cloned().map(Blocker::Attachment));
            Stage::Volumes
        } else if node.other_finalizers().next().is_none() {
            blockers.push(Blocker::Instance { is_accepted: node.claim.is_instance_terminating });
            Stage::Instance
        } else {
            Stage::Finalizers
        };
        blockers.extend(node.other_finalizers().cloned().map(Blocker::Finalizer));
        (Want::Terminate(stage), blockers)
    }
}

impl std::fmt::Display for Stage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Drain => "the drain",
            Self::Volumes => "the detachment of volumes",
            Self::Instance => "the instance's termination",
            Self::Finalizers => "the finalizers",
        })
    }
}
