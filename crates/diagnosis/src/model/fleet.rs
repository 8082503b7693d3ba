//! What holds each of the nodes that Karpenter manages, by the disruption model.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use karpenter_disruption::{Assessment, Blocker, Judge, Reason, Sizing};
use karpenter_health_api::Source;
use karpenter_health_cluster::{
    Fact, Fleet, Gap, Headcount, Known, ManagedNode, Member, NodePool, Pdb, Pods, SelectorIndex, Trouble, Unknown,
};
use karpenter_health_releases::behaviour::{self, NEWEST};

use super::Context;

pub struct Holders<'a> {
    /// By node.
    pods: HashMap<&'a str, Vec<Member<'a>>>,
    pdbs: SelectorIndex<'a, &'a Pdb>,
}

impl<'a> Context<'a> {
    pub fn fleet(&self) -> Known<&'a Fleet> {
        match &self.k8s.fleet {
            Fact::NotRead if self.k8s.claims.peek().is_some() => Err(Unknown::out_of_sight(
                Source::Kubernetes,
                "the nodes that Karpenter manages, which are not in this snapshot",
            )),
            fleet => fleet.require(),
        }
    }

    /// The nodes in this trouble, by pool, the oldest first.
    pub fn troubled(&self, trouble: Trouble) -> Known<BTreeMap<&'a str, Vec<ManagedNode<'a>>>> {
        let mut by_pool = BTreeMap::<_, Vec<_>>::new();
        for node in self.fleet()?.managed().filter(|node| node.trouble(self.now) == Some(trouble)) {
            by_pool.entry(node.claim.pool.as_str()).or_default().push(node);
        }
        by_pool.values_mut().for_each(|nodes| nodes.sort_by_key(|node| (node.claim.created, &node.claim.name)));
        Ok(by_pool)
    }

    fn holders(&self) -> &Holders<'a> {
        self.holders.get_or_init(|| Holders {
            pods: self.k8s.or_all_placed(&self.k8s.tenants).peek().map(Pods::by_node).unwrap_or_default(),
            pdbs: Pdb::index(self.k8s.pdbs.items()),
        })
    }

    /// For a verdict, only those that could hold it.
    pub fn pods_on(&self, node: ManagedNode) -> Known<&[Member<'a>]> {
        if let Some(gap) = self.k8s.or_all_placed(&self.k8s.tenants).gap() {
            return Err(Unknown::Gap(gap.clone()));
        }
        Ok(node.claim.node.as_ref().and_then(|name| self.holders().pods.get(name.as_str())).map_or(&[], Vec::as_slice))
    }

    pub fn termination_due(&self, node: ManagedNode) -> Known<Option<Timestamp>> {
        Ok(Judge::termination_due(node, self.pods_on(node)?))
    }

    /// While the controller is down, that is why no node leaves, and another rule says so.
    pub fn needs_a_working_controller(&self) -> Known<()> {
        let is_down =
            !self.has_ready_pod() || self.lasting_symptom(karpenter_health_symptoms::Sign::NoLeader).is_some();
        let gap =
            || Gap::skipped(Source::Kubernetes, "Nodes that do not leave are not judged while the controller is down");
        if is_down { Err(Unknown::Gap(gap())) } else { Ok(()) }
    }

    pub fn assess(&self, node: ManagedNode) -> Known<Assessment> {
        let attachments = self.k8s.attachments.gap().filter(|_| node.deleted().is_some());
        if let Some(gap) = self.k8s.pdbs.gap().or(attachments) {
            return Err(Unknown::Gap(gap.clone()));
        }
        self.with_judge(&node.claim.pool, self.pods_on(node)?, |judge| judge.assess(node))
    }

    pub fn budget_blocker(&self, pool: &NodePool, reason: Reason) -> Known<Option<Blocker>> {
        self.with_judge(&pool.name, &[], |judge| judge.budget(&pool.disruption, reason))
    }

    fn with_judge<T>(&self, pool: &str, pods: &[Member], ask: impl FnOnce(&Judge) -> T) -> Known<T> {
        let own = self.k8s.pools.require()?.iter().find(|own| own.name == pool && !own.foreign);
        let settings = self.controller().map(|controller| controller.settings.clone()).unwrap_or_default();
        Ok(ask(&Judge {
            behaviour: &behaviour::disruption_behaviour(self.version().unwrap_or(NEWEST), &settings),
            policy: own.map(|own| &own.disruption),
            sizing: own.filter(|own| self.is_static(own)).map_or(Sizing::ByPods, |own| {
                let limit = own.limits.get("nodes").and_then(|limit| limit.parse::<u64>().ok());
                Sizing::Fixed { has_spare_node: limit.is_none() || limit > own.replicas }
            }),
            headcount: self.fleet()?.headcounts.get(pool).unwrap_or(&Headcount::default()),
            pods,
            pdbs: &self.holders().pdbs,
            attachments: self.k8s.attachments.peek().map_or(&[], Vec::as_slice),
            now: self.now,
        }))
    }
}
