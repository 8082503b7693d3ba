//! What Karpenter's Events say of a claim. They only add to what objects show, so a failed read is no gap.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1;
use karpenter_health_cluster::{
    Hold, NodeClaim,
    time::{GRACE, minutes, within},
};
use karpenter_health_objects::fields::{quote, time};
use kube::api::ListParams;

use super::api::{Api, Collection};

const NOMINATED: &str = "nominated for a pending pod";

/// A nomination lasts 20 seconds. One that is renewed has its Event repeated every two minutes.
fn is_a_past_nomination(event: &v1::Event, now: Timestamp) -> bool {
    let lasts = if event.count > Some(1) { minutes(3) } else { SignedDuration::from_secs(20) };
    event.message.as_ref().is_some_and(|words| words.to_lowercase().contains(NOMINATED))
        && !within(time(event.last_timestamp.as_ref()), now, lasts)
}

pub async fn add_to(api: &Api<'_>, claims: Vec<&mut NodeClaim>) {
    let (names, now) = (HashSet::<_>::from_iter(claims.iter().map(|claim| claim.name.clone())), Timestamp::now());
    let only = match &claims[..] {
        [] => return,
        [claim] => format!(",involvedObject.name={}", claim.name),
        _ => String::new(),
    };
    let mut latest = HashMap::<_, (Timestamp, Option<String>)>::new();
    let add = |event: v1::Event| {
        // It still shows that whatever was said before it has ended.
        let words = event.message.clone().filter(|_| !is_a_past_nomination(&event, now));
        let (claim, seen) = (event.involved_object.name.unwrap_or_default(), time(event.last_timestamp.as_ref()));
        if names.contains(&claim) && within(seen, now, minutes(20)) {
            let known = latest.entry((claim, event.reason.unwrap_or_default())).or_default();
            if seen >= known.0 {
                *known = (seen, words);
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
            Some(words) if words.contains(NOMINATED) => Some(Hold::Nominated),
            Some(words) if words.contains("nodepool") && words.contains("not found") && claim.unplaceable.is_none() => {
                Some(Hold::PoolNotFound)
            }
            _ => {
                claim.unconsolidatable.as_ref().filter(|words| words.contains("has buffer pods")).map(|_| Hold::Buffer)
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;

    #[test]
    fn a_nomination_ends_in_seconds_unless_it_is_renewed() {
        let is_past = |(words, count, seconds): (&str, i32, i64)| {
            let last_timestamp = Some(Time(Timestamp::UNIX_EPOCH));
            let event =
                v1::Event { message: Some(words.into()), count: Some(count), last_timestamp, ..Default::default() };
            is_a_past_nomination(&event, Timestamp::from_second(seconds).unwrap())
        };
        let words = "Node is nominated for a pending pod";
        assert_eq!([(words, 1, 10), (words, 2, 130), ("NodePool not found", 1, 200)].map(is_past), [false; 3]);
        assert_eq!([(words, 1, 30), (words, 2, 200)].map(is_past), [true; 2]);
    }
}
