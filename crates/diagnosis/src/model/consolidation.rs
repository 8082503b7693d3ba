//! The model of consolidation, with what it needs of a snapshot.

use karpenter_consolidation::{Consolidator, Market};
use karpenter_disruption::Blocker;
use karpenter_health_api::Source;
use karpenter_health_cluster::{Fact, Gap, Known, ManagedNode, NodeClaim, PodGroup, Unknown, aws_names::partition_of};
use karpenter_health_releases::behaviour::{self, NEWEST};
use karpenter_health_symptoms::Sign;
use karpenter_scheduling::Scheduler;

use super::Context;

/// How Karpenter's Events begin when it has simulated a node's removal, and decided against it.
const REFUSALS: [&str; 5] = [
    "can't replace with",
    "can't remove without",
    "not all pods would",
    "filtering by price",
    "spottospotconsolidation",
];

fn lacking<T>(fact: &Fact<T>, source: Source, what: &str) -> Unknown {
    Unknown::Gap(
        fact.gap().cloned().unwrap_or_else(|| Gap::out_of_sight(source, format!("Not in this snapshot: {what}"))),
    )
}

impl<'a> Context<'a> {
    pub fn consolidator(&self) -> Known<Consolidator<'a>> {
        let (fleet, settings) = (self.fleet()?, &self.controller()?.settings);
        self.k8s.pools.require()?;
        self.k8s.classes.require()?;
        self.k8s.pending_pods.require()?;
        let daemons = self.snapshot.daemon_sets();
        daemons.peek().ok_or_else(|| lacking(daemons, Source::Kubernetes, "the DaemonSets"))?;
        let scheduler = Scheduler::new(self.surroundings_with(self.snapshot.catalogue(), daemons));
        let scheduler =
            scheduler.ok_or_else(|| lacking(&self.k8s.placed_pods, Source::Kubernetes, "the pods that run"))?;
        let waiting = self.k8s.waiting_pods().filter(|first| self.why_ignored(*first).is_none());
        let waiting = waiting.map(|first| PodGroup::members(first.group).collect()).collect();
        let mut draining = Vec::new();
        for node in fleet.managed().filter(|node| node.deleted().is_some()) {
            // Karpenter makes no room for a pod that it cannot evict.
            let blockers = self.assess(node)?.blockers;
            let is_stuck = |name: &str| blockers.iter().any(|it| !it.passes() && it.pod() == Some(name));
            draining
                .extend(scheduler.pods_on(node.name()).iter().filter(|it| it.is_movable() && !is_stuck(&it.pod.name)));
        }
        let behaviour = behaviour::consolidation_behaviour(self.version().unwrap_or(NEWEST), settings);
        let mut model =
            Consolidator::new(scheduler, fleet, self.market().ok(), behaviour, (waiting, draining), self.now);
        model.note_blocked(|it| {
            let assessed = it.claim.and_then(|claim| self.assess(ManagedNode { claim, node: Some(it.node) }).ok());
            assessed.is_none_or(|it| !it.blockers.iter().all(Blocker::passes))
        });
        Ok(model)
    }

    pub fn market(&self) -> Known<Market<'a>> {
        let (baseline, catalogue) = (&self.snapshot.baseline, self.snapshot.catalogue());
        let prices = baseline.prices.peek().ok_or_else(|| lacking(&baseline.prices, Source::Ec2, "the prices"))?;
        let types = catalogue.peek().ok_or_else(|| lacking(catalogue, Source::Ec2, "the instance types"))?;
        let overlays = match &baseline.overlays {
            _ if self.controller()?.settings.gate("NodeOverlay") != Some(true) => &[][..],
            Fact::Present(overlays) => overlays,
            Fact::Absent => &[],
            unread => return Err(lacking(unread, Source::Kubernetes, "the NodeOverlays")),
        };
        Ok(Market::new(prices, types, overlays, baseline.reservations.peek().map(Vec::as_slice)))
    }

    /// Why Karpenter reckons with the on-demand prices that were built into it, if it does.
    pub fn why_prices_may_differ(&self) -> Option<&'static str> {
        let skips_govcloud = behaviour::skips_prices_in_govcloud(self.version().unwrap_or(NEWEST));
        if self.controller().is_ok_and(|it| it.settings.isolated_vpc) {
            Some("In an isolated VPC, Karpenter reckons with the on-demand prices that were built into it.")
        } else if skips_govcloud && partition_of(self.region()) == "aws-us-gov" {
            Some("In GovCloud, Karpenter reckons with the on-demand prices that were built into it.")
        } else {
            let has_failed = self.other_symptoms.iter().any(|symptom| symptom.is(Sign::PricingFailed));
            has_failed.then_some("Karpenter's own read of the prices fails, so it reckons with older ones.")
        }
    }

    /// What Karpenter has said against consolidating the node, unless its pods or its pool have changed since.
    pub fn refusal_to_consolidate(&self, claim: &'a NodeClaim) -> Option<&'a str> {
        let words = claim.unconsolidatable.as_deref()?;
        let edited = self.k8s.own_pools().find(|pool| pool.name == claim.pool).and_then(|pool| pool.edited);
        let is_outdated = claim.unconsolidatable_at.is_some_and(|said| Some(said) < claim.last_pod_event.max(edited));
        (!is_outdated && REFUSALS.iter().any(|start| words.to_lowercase().starts_with(start))).then_some(words)
    }
}
