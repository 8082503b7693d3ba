//! NodeClaims, summed up page by page, and those that vanished without registering.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
};

use jiff::Timestamp;
use karpenter_health_diagnosis::{
    Fact, Facts,
    karpenter::crds::NODE_CLAIMS,
    snapshot::{Claims, Condition, Crd, Kubernetes, Labels, Launches, NodeClaim, condition},
    time::{EVIDENCE_WINDOW, GRACE, within},
};
use kube::api::ListParams;
use serde::Deserialize;

use super::{
    api::{Api, Wanted},
    resources::{ClassReference, collection, redacted},
};

const SAMPLED: usize = 20;

#[derive(Deserialize)]
struct Claim {
    metadata: Metadata,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    creation_timestamp: Timestamp,
    #[serde(default)]
    labels: Labels,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    node_class_ref: ClassReference,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    #[serde(rename = "providerID")]
    provider_id: String,
    node_name: Option<String>,
    conditions: Vec<Condition>,
}

pub async fn read(api: &Api<'_>, crds: &Facts<Crd>) -> Fact<Claims> {
    let all = match collection(crds, NODE_CLAIMS) {
        Ok(all) => all,
        Err(fact) => return fact,
    };
    let mut claims = Claims::default();
    let scanned = api.scan(&all, ListParams::default().limit(250), |claim| {
        add(&mut claims, claim);
        Wanted::More
    });
    scanned.await.map(|()| claims)
}

fn add(claims: &mut Claims, Claim { mut metadata, spec, status }: Claim) {
    if spec.node_class_ref.is_foreign() {
        return;
    }
    let pool = metadata.labels.remove("karpenter.sh/nodepool").unwrap_or_default();
    let reached = |stage| {
        condition(&status.conditions, stage).filter(|state| state.is_true()).map(|state| state.last_transition_time)
    };
    claims.total += 1;
    claims.last_launch = claims.last_launch.max(reached("Launched"));
    let joined = reached("Registered").and(reached("Launched"));
    let is_spot = metadata.labels.get("karpenter.sh/capacity-type").is_some_and(|capacity| capacity == "spot");
    let launches = Launches { last: reached("Launched"), joined, joined_on_spot: joined.filter(|_| is_spot) };
    claims.launches.entry(pool.clone()).or_default().keep_latest(&launches);
    if let Some(joined) = reached("Registered") {
        let last = claims.last_registration.entry(pool.clone()).or_insert(joined);
        *last = joined.max(*last);
    }
    let place = claims.unfinished.partition_point(|older| older.created <= metadata.creation_timestamp);
    if reached("Initialized").is_none() && place < SAMPLED {
        let claim = NodeClaim {
            name: metadata.name,
            created: metadata.creation_timestamp,
            pool,
            class: spec.node_class_ref.name,
            instance_id: status.provider_id.rsplit('/').next().filter(|id| id.starts_with("i-")).map(Into::into),
            node: status.node_name,
            conditions: redacted(status.conditions),
            vanished: None,
        };
        claims.unfinished.insert(place, claim);
        claims.unfinished.truncate(SAMPLED);
    }
}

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
        gone.truncate(SAMPLED / 2);
        claims.unfinished.extend(gone);
        remembered
            .extend(claims.unfinished.iter().filter(|claim| claim.is("Launched") && !claim.is("Registered")).cloned());
    }
}

#[cfg(test)]
mod tests {
    use karpenter_health_diagnosis::fixture::{ago, healthy};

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
