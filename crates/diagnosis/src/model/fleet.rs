//! What holds each of the nodes that Karpenter manages, by the disruption model.

use karpenter_disruption::{Assessment, Blocker, Headcount, Judge, ManagedNode, Reason, Sizing};
use karpenter_health_api::Source;
use karpenter_health_cluster::{Fact, Fleet, Gap, Known, NodePool, Trouble, Unknown};
use karpenter_health_releases::behaviour::{self, NEWEST};

use super::Context;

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

    /// The nodes that were kept for this trouble, by pool, with how many the pool has in all.
    pub fn troubled(&self, trouble: Trouble) -> Known<Vec<(&'a str, Vec<&'a ManagedNode>, usize)>> {
        let fleet = self.fleet()?;
        let mut nodes = Vec::from_iter(fleet.nodes.iter().filter(|node| Trouble::of(node, self.now) == Some(trouble)));
        nodes.sort_by_key(|node| (&node.pool, node.created));
        let of_pool = |nodes: &[&'a ManagedNode]| {
            let counted = fleet.troubled.get(&nodes[0].pool).and_then(|counts| counts.get(&trouble));
            (nodes[0].pool.as_str(), nodes.to_vec(), nodes.len().max(counted.map_or(0, |count| *count as usize)))
        };
        Ok(nodes.chunk_by(|a, b| a.pool == b.pool).map(of_pool).collect())
    }

    /// While the controller is down, that is why no node leaves, and another rule says so.
    pub fn needs_a_working_controller(&self) -> Known<()> {
        let is_down =
            !self.has_ready_pod() || self.lasting_symptom(karpenter_health_symptoms::Sign::NoLeader).is_some();
        let gap =
            || Gap::skipped(Source::Kubernetes, "Nodes that do not leave are not judged while the controller is down");
        if is_down { Err(Unknown::Gap(gap())) } else { Ok(()) }
    }

    pub fn assess(&self, node: &ManagedNode) -> Known<Assessment> {
        let attachments = self.k8s.attachments.gap().filter(|_| node.deleted.is_some());
        if let Some(gap) = self.k8s.pdbs.gap().or(attachments) {
            return Err(Unknown::Gap(gap.clone()));
        }
        self.with_judge(&node.pool, |judge| judge.assess(node))
    }

    pub fn budget_blocker(&self, pool: &NodePool, reason: Reason) -> Known<Option<Blocker>> {
        self.with_judge(&pool.name, |judge| judge.budget(&pool.disruption, reason))
    }

    fn with_judge<T>(&self, pool: &str, ask: impl FnOnce(&Judge) -> T) -> Known<T> {
        let own = self.pools()?.into_iter().find(|own| own.name == pool);
        let settings = self.controller().map(|controller| controller.settings.clone()).unwrap_or_default();
        Ok(ask(&Judge {
            behaviour: &behaviour::disruption_behaviour(self.version().unwrap_or(NEWEST), &settings),
            policy: own.map(|own| &own.disruption),
            sizing: own.filter(|own| self.is_static(own)).map_or(Sizing::ByPods, |own| {
                let limit = own.limits.get("nodes").and_then(|limit| limit.parse::<u64>().ok());
                Sizing::Fixed { has_spare_node: limit.is_none() || limit > own.replicas }
            }),
            headcount: self.fleet()?.headcounts.get(pool).unwrap_or(&Headcount::default()),
            pdbs: self.k8s.pdbs.peek().map_or(&[], Vec::as_slice),
            attachments: self.k8s.attachments.peek().map_or(&[], Vec::as_slice),
            now: self.now,
        }))
    }
}
