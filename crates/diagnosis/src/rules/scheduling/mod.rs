//! Pods that wait because no pool can take them. A finding is about a workload, however many of its pods wait.

pub mod daemon_crowded_out;
pub mod ignored;
pub mod no_match;
pub mod node_refused;
pub mod refused;
pub mod too_large;
pub mod topology;
pub mod volume_zone;

use karpenter_health_cluster::{Lack, Member, NodePool};
use karpenter_scheduling::{Fit, Objection};

use super::prelude::*;
use crate::model::WaitingPod;

/// The rule that an objection belongs to. A pool's first objection decides, as the later ones may follow from it.
pub fn rule_of(objection: &Objection) -> &'static Rule {
    match objection {
        Objection::Taint(_)
        | Objection::Label { .. }
        | Objection::Contradiction { .. }
        | Objection::HostPort(_)
        | Objection::TermGivenUp
        | Objection::Static => &no_match::RULE,
        Objection::Volume { .. } => &volume_zone::RULE,
        Objection::Spread { .. }
        | Objection::VolumeAgainstSpread { .. }
        | Objection::Neighbours(_)
        | Objection::HiddenByTaints { .. }
        | Objection::Repelled { .. } => &topology::RULE,
        Objection::NoInstanceType | Objection::TooLarge(_) | Objection::MinValues { .. } => &too_large::RULE,
        Objection::Limit { .. } => &super::provisioning::pool_limit::RULE,
    }
}

/// Finds the workloads that every pool refuses, and whose nearest pool's objection belongs to this rule.
fn prove_refusals(cx: &Context, proof: &mut Proof, rule: &Rule, headline: &str) -> Known<()> {
    cx.pools()?;
    cx.k8s.pending_pods.require()?;
    refused::prove_by_karpenters_word(cx, proof, rule, headline);
    let left_to_the_model = |waiting: &&WaitingPod| waiting.is_lasting(cx.now) && waiting.overruling.is_none();
    proof.each(cx.waiting_pods().iter().filter(left_to_the_model), |waiting| {
        let mut fits = Vec::from_iter(&waiting.fits);
        fits.sort_by_key(|(_, fit)| fit.distance());
        let needs = waiting.first.needs();
        let Some((pool, nearest)) = fits.first().filter(|_| needs.lacks != Some(Lack::AllButItsPool)) else {
            return Ok(None);
        };
        let objections = match nearest {
            Fit::Refused(objections) if waiting.pools.is_empty() && !cx.is_for_a_node_group(needs, nearest) => {
                objections
            }
            Fit::CannotTell(what) => return Err(doubt(cx, waiting, what)),
            _ => return Ok(None),
        };
        if rule_of(&objections[0]).reason != rule.reason {
            return Ok(None);
        }
        let why = format!("{headline} The nearest is NodePool {}: {}.", pool.name, join(objections));
        let cause = of_workload(waiting.first, &why).seen_all(Kubernetes, by_objection(&fits));
        let cause = cx.k8s.refusals.peek(&waiting.first.pod.name).into_iter().fold(cause, refused::quoting);
        let cause = objections.iter().fold(cause, |cause, objection| cause.fix(remedy(cx, pool, objection)));
        Ok(Some(cause.fix("This shows every pool's objections:").run(why_pod(&waiting.first.pod.name))))
    })
}

/// More replicas are no help to a static pool that has yet to get those that it asks for.
pub fn remedy(cx: &Context, pool: &NodePool, objection: &Objection) -> String {
    let nodes = cx.k8s.fleet.peek().map(|fleet| fleet.headcounts.get(&pool.name).map_or(0, |it| u64::from(it.nodes)));
    match (objection, nodes.zip(pool.replicas)) {
        (Objection::Static, Some((nodes, replicas))) if nodes < replicas => format!(
            "NodePool {} has {nodes} of its {replicas} replicas, and a node that is still to come may take the pod. \
             If none comes, look at its NodeClaims.",
            pool.name
        ),
        _ => objection.remedy(&pool.name),
    }
}

/// Pools that have the same against a pod share one line.
fn by_objection(fits: &[&(&NodePool, Fit)]) -> Vec<String> {
    let mut lines = Vec::<(&Vec<Objection>, Vec<&str>)>::new();
    for (pool, fit) in fits {
        let Fit::Refused(objections) = fit else { continue };
        match lines.iter_mut().find(|(known, _)| *known == objections) {
            Some((_, pools)) => pools.push(&pool.name),
            None => lines.push((objections, vec![&pool.name])),
        }
    }
    let line = |(objections, pools): (&Vec<Objection>, Vec<&str>)| {
        format!("NodePool{} {}: {}", if pools.len() == 1 { "" } else { "s" }, pools.join(", "), join(objections))
    };
    lines.into_iter().map(line).collect()
}

fn join(objections: &[Objection]) -> String {
    Vec::from_iter(objections.iter().map(ToString::to_string)).join("; ")
}

fn doubt(cx: &Context, waiting: &WaitingPod, what: &str) -> Unknown {
    if let Some(gap) = cx.gap_in_judging(waiting.first) {
        Unknown::Gap(gap.clone())
    } else {
        Unknown::out_of_sight(
            Kubernetes,
            format!("whether a pool can serve {}, as it is not known {what}", waiting.first.pod.name),
        )
    }
}

fn of_workload(first: Member, why: &str) -> Cause {
    let name = &first.pod.name;
    let state = match first.pod.waiting_since() {
        Some(since) => format!("Pod {name} has waited since {since:.0}"),
        None => format!("Pod {name} is judged as if it had to find a new node"),
    };
    Cause::confirmed(first.subject(), why)
        .warning()
        .counting(first.group.count())
        .seen(Kubernetes, state)
        .holding([name])
}

/// For pasted text. Karpenter gives only each pool's first objection, so its words are less than the objects would show.
fn from_words(symptom: &Symptom, sign: Sign, headline: &str) -> Option<Cause> {
    let why = format!("{headline} Karpenter says: {}.", symptom.refusal().filter(|_| symptom.is(sign))?);
    let cause = Cause::likely(Subject::Pod("unnamed".into()), why).warning().fix(refused::rule_and_fix(sign).1);
    let cause = cause.fix("This shows every pool's objections:").run(why_pod("NAMESPACE/NAME"));
    Some(cause.causing([Effect::like(symptom), Effect::Shows(Sign::PodUnschedulable)]))
}
