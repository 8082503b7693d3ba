//! NodeClaims, summed up page by page.

use std::collections::BTreeMap;

use jiff::Timestamp;
use karpenter_disruption::ManagedNode;
use karpenter_health_cluster::{
    ClaimCount, Claims, Condition, Crd, Fact, Facts, Labels, Launches, NodeClaim, condition,
    time::{EVIDENCE_WINDOW, within},
};
use karpenter_health_objects::fields::{ClassReference, redacted};
use karpenter_health_releases::crds::NODE_CLAIMS;
use kube::api::ListParams;
use serde::Deserialize;

use super::{api::Api, resources::collection};

const STAGES: [&str; 3] = ["Launched", "Registered", "Initialized"];
const EXAMPLES: usize = 3;
/// With the nodes, their instances fit into one EC2 filter.
const MAX_UNFINISHED: usize = 120;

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
    deletion_timestamp: Option<Timestamp>,
    #[serde(default)]
    labels: Labels,
    #[serde(default)]
    finalizers: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    node_class_ref: ClassReference,
    expire_after: Option<String>,
    termination_grace_period: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    #[serde(rename = "providerID")]
    provider_id: String,
    node_name: Option<String>,
    last_pod_event_time: Option<Timestamp>,
    conditions: Vec<Condition>,
}

/// With each claim as the disruption model sees it, before its Node and its pods are read.
pub async fn read(api: &Api<'_>, crds: &Facts<Crd>) -> (Fact<Claims>, Vec<ManagedNode>) {
    let all = match collection(crds, NODE_CLAIMS) {
        Ok(all) => all,
        Err(fact) => return (fact, Vec::new()),
    };
    let (mut claims, mut managed) = (Claims { by_pool: Some(BTreeMap::new()), ..Claims::default() }, Vec::new());
    let each = |claim| {
        managed.extend(describe_node(&claim));
        add(&mut claims, claim);
    };
    let scanned = api.scan(&all, ListParams::default().limit(250), each).await;
    if !keep_examples(&mut claims) {
        api.reach_limit(MAX_UNFINISHED, "kinds of unfinished NodeClaim");
    }
    (scanned.map(|()| claims), managed)
}

fn describe_node(Claim { metadata, spec, status }: &Claim) -> Option<ManagedNode> {
    let held = |name| condition(&status.conditions, name).filter(|state| state.is_true());
    (!spec.node_class_ref.is_foreign()).then(|| ManagedNode {
        claim: metadata.name.clone(),
        pool: metadata.labels.get("karpenter.sh/nodepool").cloned().unwrap_or_default(),
        name: status.node_name.clone().filter(|name| !name.is_empty()),
        created: metadata.creation_timestamp,
        initialized: held("Initialized").map(|state| state.last_transition_time),
        deleted: metadata.deletion_timestamp,
        drift: held("Drifted").map(|state| (state.reason.clone(), state.last_transition_time)),
        is_consolidatable: held("Consolidatable").is_some(),
        last_pod_event: status.last_pod_event_time,
        expire_after: spec.expire_after.clone(),
        termination_grace_period: spec.termination_grace_period.clone(),
        is_drained: held("Drained").is_some(),
        has_detached_volumes: held("VolumesDetached").is_some(),
        is_instance_terminating: held("InstanceTerminating").is_some(),
        other_finalizers: others_than_karpenters(&metadata.finalizers).collect(),
        ..ManagedNode::default()
    })
}

pub fn others_than_karpenters(finalizers: &[String]) -> impl Iterator<Item = String> {
    finalizers.iter().filter(|name| *name != "karpenter.sh/termination").cloned()
}

fn count(of: &mut ClaimCount, name: &str) {
    of.count += 1;
    if of.examples.len() < EXAMPLES {
        of.examples.push(name.into());
    }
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
    count(claims.by_pool.get_or_insert_default().entry(pool.clone()).or_default(), &metadata.name);
    count(claims.by_class.entry(spec.node_class_ref.name.clone()).or_default(), &metadata.name);
    claims.last_launch = claims.last_launch.max(reached("Launched"));
    let joined = reached("Registered").and(reached("Launched"));
    let is_spot = metadata.labels.get("karpenter.sh/capacity-type").is_some_and(|capacity| capacity == "spot");
    let launches = Launches { last: reached("Launched"), joined, joined_on_spot: joined.filter(|_| is_spot) };
    claims.launches.entry(pool.clone()).or_default().keep_latest(&launches);
    if let Some(joined) = reached("Registered") {
        let last = claims.last_registration.entry(pool.clone()).or_insert(joined);
        *last = joined.max(*last);
    }
    let lately = reached("Initialized").filter(|time| within(*time, Timestamp::now(), EVIDENCE_WINDOW));
    claims.lately_initialized.extend(lately.map(|time| (metadata.name.clone(), time)));
    if reached("Initialized").is_none() {
        claims.unfinished.push(NodeClaim {
            name: metadata.name,
            created: metadata.creation_timestamp,
            pool,
            class: spec.node_class_ref.name,
            instance_id: status.provider_id.rsplit('/').next().filter(|id| id.starts_with("i-")).map(Into::into),
            node: status.node_name,
            conditions: status.conditions,
            vanished: None,
        });
    }
}

/// Keeps the oldest few claims that are stuck in each way in each pool. It returns whether every way has one left.
fn keep_examples(claims: &mut Claims) -> bool {
    let mut unfinished = std::mem::take(&mut claims.unfinished);
    unfinished.sort_by(|a, b| (a.created, &a.name).cmp(&(b.created, &b.name)));
    let mut seen = BTreeMap::new();
    let with_rank = |claim: NodeClaim| {
        let stage = STAGES.into_iter().find(|stage| !claim.is(stage));
        let reason = stage.and_then(|stage| condition(&claim.conditions, stage)).map(|state| state.reason.clone());
        // A claim from before its pool's last success says less, and must not stand in for those that came after.
        let is_current = claims.last_registration.get(&claim.pool).is_none_or(|joined| *joined < claim.created);
        let rank: usize =
            *seen.entry((claim.pool.clone(), stage, reason, is_current)).and_modify(|rank| *rank += 1).or_default();
        (rank < EXAMPLES).then_some((rank, claim))
    };
    let mut kept: Vec<(usize, NodeClaim)> = unfinished.into_iter().filter_map(with_rank).collect();
    kept.sort_by_key(|(rank, _)| *rank);
    kept.truncate(MAX_UNFINISHED);
    claims.unfinished =
        kept.into_iter().map(|(_, claim)| NodeClaim { conditions: redacted(claim.conditions), ..claim }).collect();
    claims.unfinished.sort_by(|a, b| (a.created, &a.name).cmp(&(b.created, &b.name)));
    seen.len() <= MAX_UNFINISHED
}

#[cfg(test)]
mod tests {
    use karpenter_health_fixture::ago;
    use serde_json::json;

    use super::*;

    fn unregistered(pool: &str, minutes: i64) -> Claim {
        let labels = json!({"karpenter.sh/nodepool": pool});
        let metadata =
            json!({"name": format!("{pool}-{minutes}"), "creationTimestamp": ago(minutes), "labels": labels});
        let status =
            json!({"conditions": [{"type": "Launched", "status": "True", "lastTransitionTime": ago(minutes)}]});
        let spec = json!({"nodeClassRef": {"name": "default"}});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
    }

    #[test]
    fn old_claims_of_one_pool_hide_none_of_another() {
        let mut claims = Claims::default();
        (100..600).for_each(|minutes| add(&mut claims, unregistered("old", minutes)));
        add(&mut claims, unregistered("new", 9));
        assert!(keep_examples(&mut claims));
        let names: Vec<&str> = claims.unfinished.iter().map(|claim| claim.name.as_str()).collect();
        assert_eq!(names, ["old-599", "old-598", "old-597", "new-9"]);
        assert_eq!((claims.by_pool.unwrap()["old"].count, claims.by_class["default"].count), (500, 501));
    }

    #[test]
    fn more_pools_than_the_limit_are_reported() {
        let mut claims = Claims::default();
        (0..=MAX_UNFINISHED).for_each(|pool| add(&mut claims, unregistered(&format!("pool{pool}"), 9)));
        assert!(!keep_examples(&mut claims));
    }
}
