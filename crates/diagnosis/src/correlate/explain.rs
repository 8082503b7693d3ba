//! Whether a cause explains a symptom, by all of its effects together.

use karpenter_health_cluster::Subject;
use karpenter_health_symptoms::{Sign, Symptom};

use super::reach;
use crate::{
    cause::Cause,
    model::{Context, Effect},
};

pub fn explains(cx: &Context, cause: &Cause, symptom: &Symptom) -> bool {
    if symptom.is(Sign::PodsPending) && cause.pods.contains(&symptom.subject) {
        return true;
    }
    if cause.effects.is_empty() {
        return false;
    }
    let is_exact = |effect: &&Effect| matches!(effect, Effect::Shows(_) | Effect::ShowsFor(..) | Effect::Names(..));
    if cause.effects.iter().filter(is_exact).any(|effect| effect.explains(cx, symptom)) {
        return true;
    }
    // A Warning means that Karpenter works, so it cannot be why Karpenter does not.
    let is_outage = symptom.sign.is_stall()
        || matches!(
            symptom.sign,
            Sign::CrashLoop | Sign::ControllerUnready | Sign::NoLeader | Sign::Unregistered | Sign::AuthCheckFailed
        );
    if is_outage && !cause.stops_nodes() {
        return false;
    }
    let directly = |symptom: &Symptom| cause.effects.iter().any(|effect| effect.explains(cx, symptom));
    // A crash is explained by whatever explains its last words, if it had any.
    let mut last_words = cx.other_symptoms.iter().filter(|symptom| symptom.fatal).peekable();
    if symptom.is(Sign::CrashLoop) && last_words.peek().is_some() {
        return last_words.any(directly);
    }
    let follows_a_crash = symptom.sign.is_stall() || matches!(symptom.sign, Sign::NoLeader | Sign::ProbeFailing);
    let stopped_it = |crash: &Symptom| crash.is(Sign::CrashLoop) && explains(cx, cause, crash);
    (directly(symptom) && !may_be_elsewhere(cx, cause, symptom))
        || (follows_a_crash && cx.other_symptoms.iter().any(stopped_it))
}

/// A failed launch that names no pool belongs to a pool that is ready and in use, if there is one.
fn may_be_elsewhere(cx: &Context, cause: &Cause, symptom: &Symptom) -> bool {
    if symptom.subject != Subject::Unnamed || !symptom.is(Sign::LaunchFailing) {
        return false;
    }
    let reached = reach::pools_reached(cx, cause);
    let is_reached = |name: &str| reached.iter().any(|pool| pool.name == name);
    let is_asked = |pool: &&_| cx.is_needed(pool);
    let asked: Vec<_> = cx.k8s.own_pools().filter(is_asked).collect();
    !asked.is_empty()
        && !asked.iter().any(|pool| is_reached(&pool.name) && cx.can_launch(pool))
        && !asked.iter().all(|pool| is_reached(&pool.name))
}
