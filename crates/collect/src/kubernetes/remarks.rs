//! What Karpenter's Events say of a claim. They only add to what objects show, so a failed read is no gap.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use karpenter_health_cluster::{
    Hold, NodeClaim,
    time::{GRACE, minutes, within},
};
use karpenter_health_objects::fields::{quote, time};
use kube::api::ListParams;

use super::api::{Api, Collection};

pub async fn add_to(api: &Api<'_>, claims: Vec<&mut NodeClaim>) {
    let (names, now) = (HashSet::<_>::from_iter(claims.iter().map(|claim| claim.name.clone())), Timestamp::now());
    let only = match &claims[..] {
        [] => return,
        [claim] => format!(",involvedObject.name={}", claim.name),
        _ => String::new(),
    };
    let mut latest = HashMap::<_, (Timestamp, Option<String>)>::new();
    let add = |event: v1::Event| {
        let (claim, seen) = (event.involved_object.name.unwrap_or_default(), time(event.last_timestamp.as_ref()));
        if names.contains(&claim) && within(seen, now, minutes(20)) {
            let known = latest.entry((claim, event.reason.unwrap_or_default())).or_default();
            if seen >= known.0 {
                *known = (seen, event.message);
            }
        }
    };
    let params = ListParams::default().fields(&format!("type=Normal,involvedObject.kind=NodeClaim{only}")).limit(250);
    api.scan(&Collection::new("v1", "events", Some("default")), params, add).await;
    for claim in claims {
        let said = |reason: &str| {
            latest.get(&(claim.name.clone(), reason.to_owned())).map(|(seen, words)| (*seen, quote(words.as_ref())))
        };
        let (blocked, unconsolidatable) = (said("DisruptionBlocked"), said("Unconsolidatable"));
        (claim.unconsolidatable_at, claim.unconsolidatable) = unconsolidatable.unzip();
        claim.unplaceable = blocked
            .clone()
            .map(|(_, words)| words)
            .filter(|words| words.to_lowercase().contains("not all pods would schedule"));
        // Karpenter repeats this Event every two minutes for as long as it holds.
        claim.hold = match blocked.filter(|(seen, _)| within(*seen, now, GRACE)).map(|(_, words)| words.to_lowercase())
        {
            Some(words) if words.contains("nominated for a pending pod") => Some(Hold::Nominated),
            Some(words) if words.contains("nodepool") && words.contains("not found") && claim.unplaceable.is_none() => {
                Some(Hold::PoolNotFound)
            }
            _ => {
                claim.unconsolidatable.as_ref().filter(|words| words.contains("has buffer pods")).map(|_| Hold::Buffer)
            }
        };
    }
}
