//! Whether a change stops consolidation, or lets it start.

use std::sync::Arc;

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use karpenter_health_cluster::{Fact, Fleet, NodePool, Pdb, Pods, Snapshot, Subject};
use karpenter_health_diagnosis::savings::shifts;
use karpenter_health_objects::pod;
use serde_json::Value;

use crate::{Draft, objects::Object};

/// A PodDisruptionBudget of the input.
pub(crate) struct ProposedPdb {
    name: String,
    /// None if it is deleted, or selects nothing.
    stated: Option<(Pdb, Value)>,
}

impl Draft<'_> {
    /// It bears on no finding, so it is noted beside whatever else becomes of the object.
    pub(crate) fn note_pdb(&mut self, object: Object) {
        let (name, typed) =
            (object.key("default"), serde_json::from_value::<PodDisruptionBudget>(object.0.clone()).ok());
        if typed.is_some() || object.is_deleted() {
            let pdb = typed
                .filter(|_| !object.is_deleted())
                .and_then(pod::budget)
                .map(|pdb| Pdb { name: name.clone(), ..pdb });
            self.pdbs.push(ProposedPdb { name, stated: pdb.map(|pdb| (pdb, object.0["spec"].clone())) });
        }
    }

    /// Only then are the prices worth reading.
    pub fn may_shift_consolidation(&self) -> bool {
        let is_changed = |proposed: &&karpenter_health_cluster::PodGroup| {
            let mut running =
                self.running.items().filter(|it| it.workload == proposed.workload && it.is_on_karpenters_nodes);
            running.any(|it| {
                it.guards.do_not_disrupt != proposed.guards.do_not_disrupt
                    || it.needs.topology != proposed.needs.topology
            })
        };
        self.changes_how_pools_consolidate() || !self.pdbs.is_empty() || self.workloads.iter().any(|it| is_changed(&it))
    }

    fn changes_how_pools_consolidate(&self) -> bool {
        let settings = |side: &Snapshot| {
            side.kubernetes.controller.peek().map(|it| {
                (
                    it.settings.gate("SpotToSpotConsolidation") == Some(true),
                    it.settings.preference_policy.as_deref() == Some("Ignore"),
                )
            })
        };
        let differs = |old: &NodePool| {
            let mut new = self.after.kubernetes.pools.items().filter(|new| new.name == old.name);
            new.any(|new| (&new.disruption, &new.requirements) != (&old.disruption, &old.requirements))
        };
        settings(&self.before) != settings(&self.after) || self.before.kubernetes.own_pools().any(differs)
    }

    pub(crate) fn predict_consolidation(&mut self) {
        let has_no_nodes = self.claims.as_ref().is_some_and(Vec::is_empty);
        if has_no_nodes || !self.may_shift_consolidation() {
            return;
        }
        let whole = |side: &Snapshot| {
            let mut side = side.clone();
            let cluster = &mut side.kubernetes;
            if let (Fact::Present(fleet), Some(claims), Some(nodes)) = (&mut cluster.fleet, &self.claims, &self.nodes) {
                *fleet = Fleet {
                    claims: claims.clone(),
                    nodes: nodes.clone(),
                    has_every_claim: true,
                    has_every_node: true,
                    headcounts: fleet.headcounts.clone(),
                };
                (cluster.placed_pods, cluster.tenants) = (self.running.clone(), Fact::NotRead);
            }
            side
        };
        let (before, mut after) = (whole(&self.before), whole(&self.after));
        if let (Fact::Present(pods), Fact::Present(pdbs)) =
            (&mut after.kubernetes.placed_pods, &mut after.kubernetes.pdbs)
        {
            self.restate_workloads(pods);
            pdbs.retain(|known| self.pdbs.iter().all(|proposed| proposed.name != known.name));
            pdbs.extend(
                self.pdbs
                    .iter()
                    .filter_map(|it| it.stated.as_ref())
                    .map(|(pdb, spec)| with_its_status(pdb, spec, pods)),
            );
        }
        match shifts(&before, &after) {
            Ok(found) => self.outcome.consolidation = found,
            Err(why) => self.outcome.consolidation_unknown = self.changes_how_pools_consolidate().then_some(why),
        }
    }

    /// Each pod is taken to come back where it is.
    fn restate_workloads(&self, Pods(groups): &mut Pods) {
        let proposed: std::collections::HashMap<&Subject, _> =
            self.workloads.iter().filter(|it| !it.pods.is_empty()).map(|it| (&it.workload, it)).collect();
        for group in groups {
            if let Some(new) = proposed.get(&group.workload) {
                group.guards.do_not_disrupt.clone_from(&new.guards.do_not_disrupt);
                Arc::make_mut(&mut group.needs).topology.clone_from(&new.needs.topology);
            }
        }
    }
}

/// As the disruption controller would count it, with the pods that run now.
fn with_its_status(pdb: &Pdb, spec: &Value, pods: &Pods) -> Pdb {
    let groups = pods
        .0
        .iter()
        .filter(|group| pdb.name.split('/').next() == Some(&group.namespace) && pdb.selector.matches(&group.labels));
    let running = Vec::from_iter(
        groups.flat_map(|group| &group.pods).filter(|pod| pod.node().is_some() && pod.deleted.is_none()),
    );
    let [expected, healthy] =
        [running.len(), running.iter().filter(|pod| !pod.is_unready).count()].map(|count| count as u32);
    let amount = |stated: &Value| match stated.as_str() {
        Some(share) => Some(expected.saturating_mul(share.strip_suffix('%')?.parse().ok()?).div_ceil(100)),
        None => stated.as_u64()?.try_into().ok(),
    };
    let desired_healthy = amount(&spec["maxUnavailable"])
        .map(|most| expected.saturating_sub(most))
        .or(amount(&spec["minAvailable"]))
        .unwrap_or(0);
    Pdb { healthy, desired_healthy, disruptions_allowed: healthy.saturating_sub(desired_healthy), ..pdb.clone() }
}
