use karpenter_health_api::{Step, Target};
use karpenter_health_cluster::time::{EVIDENCE_WINDOW, within};
use serde_json::json;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "ControllerOutOfMemory",
    area: Area::Controller,
    page: Page {
        meaning: "The kernel kills the controller for using more memory than its limit. A Warning if it has stayed up \
                  since.",
        proof: "The container's last exit was `OOMKilled`, in the last 15 minutes or in a crash loop.",
        fix: "Raise `controller.resources`. Its need grows with the number of pods and nodes.",
        example: pinned!("ControllerOutOfMemory"),
    },
    needs: needs![Pods],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.each(cx.pods()?, |pod| {
        let Some(exit) = pod.last_exit.as_ref().filter(|exit| exit.reason == "OOMKilled") else { return Ok(None) };
        // A restart alone does not show that a container killed at its start will stay up.
        let may_die_again = pod.restarts > 1 || pod.just_died_young(cx.now);
        let is_down = pod.is_crash_looping(cx.now) || (!pod.ready && may_die_again);
        Ok((is_down || within(exit.finished, cx.now, EVIDENCE_WINDOW)).then(|| {
            killed(cx)
                .warning_if(!is_down)
                .seen(Kubernetes, format!("Pod {} last exited with {} (OOMKilled)", pod.name, exit.code))
        }))
    })
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::OutOfMemory).then(|| killed(cx).likely_if(true))
}

/// The request stays, since a larger one may leave the pod without a node.
fn raise_limit(cx: &Context, limit: &str) -> Option<Step> {
    let (number, unit) = limit.split_at(limit.find(char::is_alphabetic).unwrap_or(limit.len()));
    let doubled = format!("{}{unit}", 2.0 * number.parse::<f64>().ok()?);
    let ((namespace, name), container) = (cx.deployment_key(), &cx.pods().ok()?.first()?.container);
    let raise = sh!(
        "kubectl -n {} set resources deployment {} -c {} {}",
        namespace,
        name,
        container,
        format!("--limits=memory={doubled}")
    );
    Some(raise.declared_as(Target::HelmValues, json!({"controller": {"resources": {"limits": {"memory": doubled}}}})))
}

fn killed(cx: &Context) -> Cause {
    let limit = cx.controller().ok().and_then(|controller| controller.memory_limit.as_ref());
    let raise = limit.and_then(|limit| raise_limit(cx, limit));
    let limit = limit.map_or("the memory that it can get".into(), |limit| format!("its memory limit of {limit}"));
    Cause::confirmed(cx.deployment_subject(), format!("The controller is killed for exceeding {limit}."))
        .edit(
            "Double the Helm values controller.resources.requests.memory and controller.resources.limits.memory, then \
             watch its use.",
        )
        .run_if(raise)
        .causing([Effect::Shows(Sign::OutOfMemory), Effect::Shows(Sign::CrashLoop), Effect::CannotStart])
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.crash(None);
        let exit = world.pod().last_exit.as_mut().unwrap();
        (exit.reason, exit.code) = ("OOMKilled".into(), 137);
    }

    #[test]
    fn it_explains_the_crash_loop() {
        check(fault).proves(&RULE).mentions(&["1Gi", "crash-looping"]);
    }

    /// The container runs again after its first kill, which came this many minutes after its start.
    fn restarted_once(lived: i64, is_ready: bool) -> impl Fn(&mut Snapshot) {
        move |world| {
            let pod = world.pod();
            (pod.ready, pod.restarts, pod.running_since) = (is_ready, 1, Some(ago(0)));
            pod.last_exit = Some(Exit { reason: "OOMKilled".into(), code: 137, started: ago(lived), finished: ago(0) });
        }
    }

    #[test]
    fn a_kill_at_start_stays_an_error_until_the_restarted_container_is_ready() {
        assert_eq!(check(restarted_once(1, false)).condition("Ready"), ("False", RULE.reason));
        assert_ne!(check(restarted_once(1, true)).condition("Ready").0, "False");
    }

    #[test]
    fn the_restart_after_one_kill_of_a_long_run_is_no_error() {
        assert_ne!(check(restarted_once(600, false)).condition("Ready").0, "False");
    }

    #[test]
    fn a_kill_long_ago_is_over() {
        check(|world| {
            world.pod().last_exit =
                Some(Exit { reason: "OOMKilled".into(), code: 137, started: ago(900), finished: ago(119) })
        })
        .is_quiet();
    }
}
