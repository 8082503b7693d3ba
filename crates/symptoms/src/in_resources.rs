//! Symptoms in the state of classes, pools and claims, and the pods that wait for them.

use jiff::{SignedDuration, Timestamp};
use karpenter_health_cluster::{
    Claims, Condition, Kubernetes, Member, NodeClaim, NodeClass, NodePool, Subject, condition,
    time::{GRACE, minutes, within},
};

use crate::{Activity, Detail, Sign, Symptom, classify};

/// Karpenter gives a claim up after 15 minutes.
const JOINING_TIME: SignedDuration = minutes(12);
/// From 1.7 Karpenter deletes a claim that has not launched after exactly the usual grace.
const LAUNCHING_TIME: SignedDuration = minutes(3);
/// Drivers for accelerators routinely take longer than the usual grace.
const INITIALIZING_TIME: SignedDuration = minutes(10);
const REGISTRATION_RECORD: &str = "NodeRegistrationHealthy";

pub fn observe(cluster: &Kubernetes, now: Timestamp) -> Vec<Symptom> {
    let mut symptoms: Vec<Symptom> =
        cluster.classes_in_use().into_iter().flat_map(|class| of_class(class, now)).collect();
    for pool in cluster.own_pools() {
        symptoms.extend(of_pool(pool, now));
        symptoms.extend(of_record(cluster, pool, now));
    }
    if let Some(claims) = cluster.claims.peek() {
        symptoms.extend(claims.unfinished.iter().flat_map(|claim| of_claim(claim, claims, now)));
    }
    symptoms.extend(cluster.waiting_pods().filter_map(|first| of_waiting_pod(first, now)));
    symptoms
}

fn symptoms_in(condition: &Condition, otherwise: Symptom) -> Vec<Symptom> {
    let mut symptoms = classify(&format!("{}: {}", condition.reason, condition.message));
    symptoms.retain(|symptom| !symptom.is(Sign::Unrecognised) && !symptom.sign.counts_only_if_pasted());
    if symptoms.is_empty() { vec![otherwise] } else { symptoms }
}

/// The conditions that fail, without those that only sum up others that do.
fn failing<'a>(conditions: impl Iterator<Item = &'a Condition>) -> Vec<&'a Condition> {
    let sums_up =
        |condition: &&Condition| condition.reason.ends_with("Dependents") || condition.reason == "DependenciesNotReady";
    let (summaries, own): (Vec<_>, Vec<_>) = conditions.filter(|condition| !condition.is_true()).partition(sums_up);
    if own.is_empty() { summaries } else { own }
}

/// A condition that fails while the object is ready is none that readiness rests on, so it is only quoted.
fn unready_or_unknown(sign: Sign, conditions: &[Condition], failed: &Condition) -> Symptom {
    match condition(conditions, "Ready") {
        Some(ready) if ready.is_true() => Symptom::new(Sign::UnknownCondition, Detail::Name(failed.r#type.clone())),
        _ => Symptom::bare(sign),
    }
}

fn naming_class(symptom: Symptom, class: &str) -> Symptom {
    Symptom { summary: format!("{} (EC2NodeClass {class})", symptom.summary), ..symptom }
}

fn of_class(class: &NodeClass, now: Timestamp) -> impl Iterator<Item = Symptom> {
    failing(class.conditions.iter()).into_iter().flat_map(move |failed| {
        let quote = format!("{} has {failed}", class.subject());
        let symptoms = symptoms_in(failed, unready_or_unknown(Sign::ClassNotReady, &class.conditions, failed));
        symptoms.into_iter().map(move |symptom| {
            let symptom = symptom.held(class.into(), failed.last_transition_time, now, quote.clone());
            naming_class(Symptom { activity: Some(Activity::Validation), ..symptom }, &class.name)
        })
    })
}

fn of_pool(pool: &NodePool, now: Timestamp) -> impl Iterator<Item = Symptom> {
    let conditions = pool.conditions.iter().filter(|condition| condition.r#type != REGISTRATION_RECORD);
    failing(conditions).into_iter().map(move |failed| {
        let symptom = unready_or_unknown(Sign::PoolNotReady, &pool.conditions, failed);
        let symptom = Symptom { summary: format!("{} (NodePool {})", symptom.summary, pool.name), ..symptom };
        symptom.held(pool.into(), failed.last_transition_time, now, format!("{} has {failed}", pool.subject()))
    })
}

/// Karpenter deletes the claims that fail, and keeps their reason on the pool. A later node refutes that record.
fn of_record(cluster: &Kubernetes, pool: &NodePool, now: Timestamp) -> Vec<Symptom> {
    let record = condition(&pool.conditions, REGISTRATION_RECORD).filter(|record| record.status == "False");
    let (Some(record), Some(claims)) = (record, cluster.claims.peek()) else { return Vec::new() };
    if claims.last_registration.get(&pool.name).is_some_and(|joined| *joined >= record.last_transition_time) {
        return Vec::new();
    }
    let symptoms = match record.reason.as_str() {
        "RegistrationFailed" => vec![Symptom::new(Sign::Unregistered, Detail::Overdue)],
        _ => symptoms_in(record, Symptom::bare(Sign::LaunchFailing)),
    };
    let placed = |symptom: Symptom| {
        let quote = format!("{} has {record}", pool.subject());
        let symptom = symptom.held(pool.into(), record.last_transition_time, now, quote);
        naming_class(Symptom { lasting: true, activity: Some(Activity::EarlierLaunch), ..symptom }, &pool.class)
    };
    symptoms.into_iter().map(placed).collect()
}

fn of_claim(claim: &NodeClaim, claims: &Claims, now: Timestamp) -> Vec<Symptom> {
    let stuck = ["Launched", "Registered", "Initialized"].into_iter().find(|stage| !claim.is(stage));
    let instance = claim.instance_id.as_ref().map(|id| format!(" (instance {id})")).unwrap_or_default();
    let has_waited = |since: Timestamp, span| !within(since, claim.vanished.unwrap_or(now), span);
    let placed = |symptom: Symptom, since: Timestamp, lasting: bool| {
        let tense = if claim.vanished.is_some() { "was deleted with" } else { "has" };
        let state = stuck.and_then(|stage| condition(&claim.conditions, stage));
        let state = state.map_or("no status".into(), ToString::to_string);
        let quote = format!("NodeClaim {}{instance} {tense} {state}", claim.name);
        let symptom = symptom.held(Subject::Claim(claim.name.clone()), since, now, quote);
        naming_class(Symptom { lasting, ..symptom }, &claim.class)
    };
    let last_launch = claims.launches.get(&claim.pool).and_then(|launches| launches.last);
    // A snapshot of 0.1 does not say which pool launched.
    let is_outdone = last_launch.or(claims.last_launch.filter(|_| claims.by_pool.is_none())) > Some(claim.created);
    match (stuck, stuck.and_then(|stage| condition(&claim.conditions, stage))) {
        (Some("Launched"), state) => match state.filter(|state| state.reason != "AwaitingReconciliation") {
            Some(state) => (symptoms_in(state, Symptom::bare(Sign::LaunchFailing)).into_iter())
                .map(|symptom| {
                    let lasting =
                        symptom.sign.counts_at_once() || (has_waited(claim.created, LAUNCHING_TIME) && !is_outdone);
                    placed(Symptom { activity: Some(Activity::Launch), ..symptom }, claim.created, lasting)
                })
                .collect(),
            None => {
                let lasting = has_waited(claim.created, GRACE) && !is_outdone;
                vec![placed(Symptom::bare(Sign::ClaimUnlaunched), claim.created, lasting)]
            }
        },
        (Some("Registered"), Some(state)) => {
            let others_joined = claims.last_registration.get(&claim.pool).is_some_and(|joined| *joined > claim.created);
            let symptom = match state.reason.as_str() {
                "UnregisteredTaintNotFound" => Symptom::bare(Sign::TaintMissing),
                "MultipleNodesFound" | "RegistrationHookPending" => {
                    Symptom::new(Sign::RegistrationHeld, Detail::Name(state.reason.clone()))
                }
                _ if has_waited(claim.created, JOINING_TIME) => Symptom::new(Sign::Unregistered, Detail::Overdue),
                _ => Symptom::bare(Sign::Unregistered),
            };
            vec![placed(symptom, claim.created, has_waited(claim.created, GRACE) && !others_joined)]
        }
        (_, Some(state)) => {
            let joined =
                condition(&claim.conditions, "Registered").map_or(claim.created, |joined| joined.last_transition_time);
            vec![match state.reason.as_str() {
                "NodeNotReady" | "NodeNotFound" | "AwaitingReconciliation" => {
                    placed(Symptom::bare(Sign::NodeNotReady), joined, has_waited(joined, GRACE))
                }
                reason => {
                    let symptom = Symptom::new(Sign::Uninitialized, Detail::Name(reason.into()));
                    placed(symptom, joined, has_waited(joined, INITIALIZING_TIME))
                }
            }]
        }
        (_, None) => Vec::new(),
    }
}

fn of_waiting_pod(Member { group, pod }: Member, now: Timestamp) -> Option<Symptom> {
    let quote = format!("Pod {} stays unschedulable", pod.name);
    let detail = group.needs.named_pool().map_or(Detail::None, Detail::Name);
    Some(Symptom::new(Sign::PodsPending, detail).held(Subject::Pod(pod.name.clone()), pod.waiting_since()?, now, quote))
}
