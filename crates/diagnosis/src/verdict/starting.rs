//! Whether it is too early to judge the controller.

use karpenter_health_api::Source;
use karpenter_health_cluster::{NodeClass, SystemPod, condition};
use karpenter_health_symptoms::{Area, Symptom};

use super::History;
use crate::{correlate::Correlation, model::Context, rules::undetermined};

pub fn is_starting(cx: &Context, today: &Correlation, history: &History) -> bool {
    let (Ok(controller), Ok(pods)) = (cx.controller(), cx.pods()) else { return false };
    let is_coming_up = controller.replicas > 0
        && !pods.iter().any(|pod| pod.ready)
        && cx.symptoms.iter().all(|symptom| !symptom.lasting || symptom.sign.area() != Area::Controller);
    let is_new = |pod: &SystemPod| pod.is_starting(cx.now) || pod.has_only_just_started(cx.now);
    let is_put_off = |symptom: &Symptom| {
        symptom.lasting && undetermined::awaits_the_controller(cx, symptom) && !today.explains(cx, symptom)
    };
    is_coming_up
        || cx.principal_pod().is_ok_and(|pod| is_new(pod) && has_more_to_show(cx, pod, today, history))
        || cx.symptoms.iter().any(is_put_off)
}

/// A new pod is past starting once it has launched an instance, or is quiet and has resolved its classes.
fn has_more_to_show(cx: &Context, pod: &SystemPod, today: &Correlation, history: &History) -> bool {
    let ready = history.previous.condition("Ready").filter(|ready| ready.status == "True");
    let was_passed = ready.is_some_and(|ready| ready.last_transition_time.0 >= pod.created);
    // What healthy controllers also log now and then does not take a verdict back.
    let is_telling = |symptom: &Symptom| !was_passed || symptom.sign.counts_at_once();
    let is_open = |symptom: &Symptom| {
        symptom.source == Source::Logs && !symptom.lasting && is_telling(symptom) && !today.explains(cx, symptom)
    };
    let is_judged =
        |class: &&&NodeClass| cx.judged.is_empty() || cx.judged_pools().any(|pool| pool.class == class.name);
    let is_unresolved = |class: &&NodeClass| match condition(&class.conditions, "Ready") {
        Some(ready) => !ready.is_true(),
        None => class.resolved.images.is_empty(),
    };
    !cx.k8s.has_launched(pod)
        && (cx.symptoms.iter().any(is_open)
            || (!was_passed && cx.k8s.classes_in_use().iter().filter(is_judged).any(is_unresolved)))
}
