//! What a check knows of claims that are gone, because an earlier check saw them.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
};

use jiff::Timestamp;
use karpenter_health_cluster::{
    Fact, Kubernetes, Launches, NodeClaim,
    time::{EVIDENCE_WINDOW, GRACE, within},
};

const KEPT_PER_POOL: usize = 3;

/// What leaves the cluster with a claim.
#[derive(Default)]
pub struct ClaimMemory {
    /// Karpenter deletes a claim that does not register, and with it the only sign that nodes do not join.
    unregistered: Mutex<Vec<NodeClaim>>,
    /// A node may be consolidated away while the failure that it refuted is still in the log.
    launches: Mutex<BTreeMap<String, Launches>>,
}

impl ClaimMemory {
    pub fn recall(&self, cluster: &mut Kubernetes, now: Timestamp) {
        let Fact::Present(claims) = &mut cluster.claims else { return };
        let mut launches = self.launches.lock().unwrap_or_else(PoisonError::into_inner);
        launches.retain(|_, known| known.last.is_some_and(|last| within(last, now, EVIDENCE_WINDOW)));
        launches.iter().for_each(|(pool, known)| claims.launches.entry(pool.clone()).or_default().keep_latest(known));
        launches.clone_from(&claims.launches);

        let mut remembered = self.unregistered.lock().unwrap_or_else(PoisonError::into_inner);
        // A claim also leaves the sample by finishing, and then its pool has a later registration.
        let is_gone = |old: &NodeClaim| {
            !claims.unfinished.iter().any(|claim| claim.name == old.name)
                && claims.last_registration.get(&old.pool).is_none_or(|joined| *joined < old.created)
        };
        let gone =
            remembered.drain(..).filter(is_gone).map(|old| NodeClaim { vanished: old.vanished.or(Some(now)), ..old });
        let mut gone: Vec<NodeClaim> =
            gone.filter(|old| old.vanished.is_some_and(|at| within(at, now, EVIDENCE_WINDOW))).collect();
        // Those that had outstayed the grace period say the most.
        gone.sort_by_key(|old| old.vanished.is_some_and(|at| within(old.created, at, GRACE)));
        let mut counts = BTreeMap::<String, usize>::new();
        gone.retain(|old| {
            *counts.entry(old.pool.clone()).and_modify(|count| *count += 1).or_insert(1) <= KEPT_PER_POOL
        });
        claims.unfinished.extend(gone);
        remembered
            .extend(claims.unfinished.iter().filter(|claim| claim.is("Launched") && !claim.is("Registered")).cloned());
    }
}

#[cfg(test)]
mod tests {
    use karpenter_health_fixture::*;

    use super::*;

    fn after_a_claim_went(memory: &ClaimMemory, registration: Option<Timestamp>, now: Timestamp) -> Vec<NodeClaim> {
        let mut before = healthy();
        before.launch_without_joining();
        memory.recall(&mut before.kubernetes, ago(1));
        let mut after = healthy().kubernetes;
        after.claims.edit().last_registration.extend(registration.map(|joined| ("default".into(), joined)));
        memory.recall(&mut after, now);
        after.claims.edit().unfinished.clone()
    }

    #[test]
    fn a_claim_that_vanished_is_remembered_for_a_while() {
        let memory = ClaimMemory::default();
        assert_eq!(after_a_claim_went(&memory, None, ago(0))[0].vanished, Some(ago(0)));
        let mut later = healthy().kubernetes;
        memory.recall(&mut later, ago(-16));
        assert_eq!(later.claims.edit().unfinished, []);
    }

    #[test]
    fn a_launch_is_remembered_after_its_node_is_gone() {
        let (memory, mut before, mut after) = (ClaimMemory::default(), healthy().kubernetes, healthy().kubernetes);
        let launches = Launches { last: Some(ago(3)), joined: Some(ago(3)), joined_on_spot: None };
        before.claims.edit().launches.insert("default".into(), launches.clone());
        memory.recall(&mut before, ago(2));
        memory.recall(&mut after, ago(0));
        assert_eq!(after.claims.edit().launches["default"], launches);
    }

    #[test]
    fn a_claim_that_finished_is_not() {
        assert_eq!(after_a_claim_went(&ClaimMemory::default(), Some(ago(0)), ago(0)), []);
    }
}
