//! NodeClaims, summed up page by page.

use std::collections::BTreeMap;

use jiff::Timestamp;
use karpenter_health_cluster::{
    ClaimCount, Claims, Crd, Fact, Facts, Labels, Launches, NodeClaim, Question, condition, labels,
    time::{EVIDENCE_WINDOW, within},
};
use karpenter_health_objects::{claim, fields::redacted};
use karpenter_health_releases::crds::NODE_CLAIMS;
use kube::api::ListParams;

use super::{api::Api, resources::collection};

const STAGES: [&str; 3] = ["Launched", "Registered", "Initialized"];
const EXAMPLES: usize = 3;

/// With each claim. A verdict keeps them without their labels.
pub async fn read(api: &Api<'_>, crds: &Facts<Crd>, question: &Question) -> (Fact<Claims>, Vec<NodeClaim>) {
    let all = match collection(crds, NODE_CLAIMS) {
        Ok(all) => all,
        Err(fact) => return (fact, Vec::new()),
    };
    let (mut claims, mut kept) = (Claims { by_pool: Some(BTreeMap::new()), ..Claims::default() }, Vec::new());
    let each = |listed| {
        let Some(mut claim) = claim::describe(listed) else { return };
        add(&mut claims, &claim);
        if !question.is_about_the_fleet() {
            (claim.labels, claim.image, claim.instance_id) = Default::default();
        }
        kept.push(NodeClaim { conditions: Vec::new(), ..claim });
    };
    let scanned = api.scan(&all, ListParams::default().limit(250), each).await;
    keep_examples(&mut claims);
    (scanned.map(|()| claims), kept)
}

fn count(of: &mut ClaimCount, name: &str) {
    of.count += 1;
    if of.examples.len() < EXAMPLES {
        of.examples.push(name.into());
    }
}

fn add(claims: &mut Claims, claim: &NodeClaim) {
    let registered =
        condition(&claim.conditions, "Registered").filter(|it| it.is_true()).map(|it| it.last_transition_time);
    claims.total += 1;
    count(claims.by_pool.get_or_insert_default().entry(claim.pool.clone()).or_default(), &claim.name);
    count(claims.by_class.entry(claim.class.clone()).or_default(), &claim.name);
    claims.last_launch = claims.last_launch.max(claim.launched);
    let joined = registered.and(claim.launched);
    let is_spot = claim.labels.get(labels::CAPACITY_TYPE).is_some_and(|capacity| capacity == "spot");
    let launches = Launches { last: claim.launched, joined, joined_on_spot: joined.filter(|_| is_spot) };
    claims.launches.entry(claim.pool.clone()).or_default().keep_latest(&launches);
    if let Some(joined) = registered {
        let last = claims.last_registration.entry(claim.pool.clone()).or_insert(joined);
        *last = joined.max(*last);
    }
    let lately = claim.initialized.filter(|time| within(*time, Timestamp::now(), EVIDENCE_WINDOW));
    claims.lately_initialized.extend(lately.map(|time| (claim.name.clone(), time)));
    claims.unfinished.extend(claim.initialized.is_none().then(|| NodeClaim { labels: Labels::new(), ..claim.clone() }));
}

/// Keeps the oldest few claims that are stuck in each way in each pool.
fn keep_examples(claims: &mut Claims) {
    let mut unfinished = std::mem::take(&mut claims.unfinished);
    unfinished.sort_by(|a, b| (a.created, &a.name).cmp(&(b.created, &b.name)));
    let mut seen = BTreeMap::new();
    let example = |claim: NodeClaim| {
        let stage = STAGES.into_iter().find(|stage| !claim.is(stage));
        let reason = stage.and_then(|stage| condition(&claim.conditions, stage)).map(|state| state.reason.clone());
        // A claim from before its pool's last success says less, and must not stand in for those that came after.
        let is_current = claims.last_registration.get(&claim.pool).is_none_or(|joined| *joined < claim.created);
        let rank: usize =
            *seen.entry((claim.pool.clone(), stage, reason, is_current)).and_modify(|rank| *rank += 1).or_default();
        (rank < EXAMPLES).then(|| NodeClaim { conditions: redacted(claim.conditions), ..claim })
    };
    claims.unfinished = unfinished.into_iter().filter_map(example).collect();
}

#[cfg(test)]
mod tests {
    use karpenter_health_fixture::ago;
    use serde_json::json;

    use super::*;

    fn unregistered(pool: &str, minutes: i64) -> claim::ClaimObject {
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
        (100..600).for_each(|minutes| add(&mut claims, &claim::describe(unregistered("old", minutes)).unwrap()));
        add(&mut claims, &claim::describe(unregistered("new", 9)).unwrap());
        keep_examples(&mut claims);
        let names: Vec<&str> = claims.unfinished.iter().map(|claim| claim.name.as_str()).collect();
        assert_eq!(names, ["old-599", "old-598", "old-597", "new-9"]);
        assert_eq!((claims.by_pool.unwrap()["old"].count, claims.by_class["default"].count), (500, 501));
    }

    #[test]
    fn each_of_many_pools_keeps_its_claim() {
        let mut claims = Claims::default();
        (0..500).for_each(|pool| add(&mut claims, &claim::describe(unregistered(&format!("pool{pool}"), 9)).unwrap()));
        keep_examples(&mut claims);
        assert_eq!(claims.unfinished.len(), 500);
    }
}
