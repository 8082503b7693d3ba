use karpenter_health_api::Source::Logs;
use karpenter_health_cluster::PodRefusal;

use super::{ignored, no_match, too_large, topology, volume_zone};
use crate::{
    model::{Overruling, WaitingPod},
    rules::prelude::*,
};

pub const RULE: Rule = Rule {
    reason: "PodRefused",
    area: Area::Scheduling,
    page: Page {
        meaning: "Karpenter refuses a workload's pods, for a reason that no other finding names. It is a Warning.",
        proof: "Its Event on the pod or its log, from after the last change of any pool that could take the pod.",
        fix: "Act on Karpenter's words, which the finding quotes.",
        example: pinned!("PodRefused"),
    },
    needs: needs![Pools, PendingPods, Refusals],
    prove: Some(prove),
    infer: Some(infer),
};

const HEADLINE: &str = "Karpenter refuses its pods.";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    cx.pools()?;
    cx.k8s.pending_pods.require()?;
    prove_by_karpenters_word(cx, proof, &RULE, HEADLINE);
    Ok(())
}

/// The pod was left to its pool's finding, and that pool turned out to have none.
fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let (Sign::PodsPending, Subject::Pod(name)) = (symptom.sign, &symptom.subject) else { return None };
    let waiting = cx.waiting_pod(name)?;
    Some(refused(cx, waiting, waiting.overruling.as_ref()?, HEADLINE).beyond_state_if(true))
}

/// The reason and the advice for each kind of objection.
pub fn rule_and_fix(sign: Sign) -> (&'static Rule, &'static str) {
    match sign {
        Sign::PodIgnored => (&ignored::RULE, "Correct the pod's selector or affinity, or its volume claim."),
        Sign::PodTooLarge => (
            &too_large::RULE,
            "Request less, or admit larger types. Karpenter's figure includes DaemonSets, and a pool near its limits \
             drops its large types.",
        ),
        Sign::PodVolumeElsewhere => (&volume_zone::RULE, "Let the pool launch in the volume's zone."),
        Sign::PodCannotSpread => {
            (&topology::RULE, "Let the pod's pool offer the domain that it needs, or make the constraint a preference.")
        }
        Sign::PodUnmatched => {
            (&no_match::RULE, "Correct the pod's tolerations or selector, or the pool that it is meant for.")
        }
        _ => (&RULE, "Act on Karpenter's words."),
    }
}

/// Adds the workloads that Karpenter alone refuses, with an objection that belongs to this rule.
pub(super) fn prove_by_karpenters_word(cx: &Context, proof: &mut Proof, rule: &Rule, headline: &str) {
    for waiting in cx.waiting_pods().iter().filter(|waiting| waiting.pools.is_empty()) {
        let own = waiting.overruling.as_ref().filter(|it| rule_and_fix(it.sign).0.reason == rule.reason);
        proof.causes.extend(own.map(|overruling| refused(cx, waiting, overruling, headline)));
    }
}

fn refused(cx: &Context, waiting: &WaitingPod, overruling: &Overruling, headline: &str) -> Cause {
    let words = karpenter_health_cluster::text::shorten(&overruling.refusal.words, 350);
    let why = format!("{headline} Karpenter says: {words}.{}", disagreement(overruling));
    quoting(super::of_workload(waiting.first, &why), overruling.refusal)
        .likely_if(is_uncertain(cx, overruling))
        .fix(rule_and_fix(overruling.sign).1)
        .fix("This shows every pool's objections:")
        .run(why_pod(&waiting.first.pod.name))
}

/// Karpenter also calls a pod too large for a pool that is near its limits, which only the instance types rule out.
pub fn is_uncertain(cx: &Context, overruling: &Overruling) -> bool {
    overruling.sign == Sign::PodTooLarge && cx.aws.catalogue.peek().is_none()
}

/// A sentence to follow another. It is empty unless the model would, or might, have given the pod to a pool.
pub fn disagreement(overruling: &Overruling) -> String {
    let perhaps = match overruling.sign {
        Sign::PodTooLarge if overruling.disputed.is_none() && overruling.turns_on_learnt_memory => {
            " It would fit but for the memory overhead that Karpenter assumes, VM_MEMORY_OVERHEAD_PERCENT."
        }
        _ if overruling.disputed.is_none() => "",
        Sign::PodTooLarge if overruling.refusal.words.contains("enough resources") => {
            " Karpenter may have seen less memory on a real node than its overhead setting predicts."
        }
        _ => "",
    };
    let Some(pool) = overruling.disputed else { return perhaps.into() };
    format!(" Our model disagrees, and would give it to NodePool {}; Karpenter's word stands.{perhaps}", pool.name)
}

pub(super) fn quoting(cause: Cause, refusal: &PodRefusal) -> Cause {
    cause.seen(if refusal.is_logged { Logs } else { Kubernetes }, format!("Karpenter says: {}", refusal.words))
}

#[cfg(test)]
pub mod tests {
    use karpenter_health_cluster::Gap;

    use super::{RULE, too_large, topology};
    use crate::{
        rules::provisioning::{capacity, pool_limit, stalled},
        testing::*,
    };

    const TOO_LARGE: &str = r#"no instance type has enough resources, resources={"memory":"6880Mi"}"#;
    const REPELLED: &str = "unsatisfiable topology constraint for pod anti-affinity, key=zone (counts = a: 1)";

    pub fn fault(world: &mut Snapshot) {
        world.leave_any_pod_pending();
        world.refuse("the pod's resource claims cannot be allocated");
    }

    fn refused(words: &str, change: impl FnOnce(&mut Snapshot)) -> Checked {
        check(|world| {
            world.leave_any_pod_pending();
            world.refuse(words);
            change(world);
        })
    }

    #[test]
    fn a_refusal_is_a_warning_with_karpenters_reason_and_never_a_stall() {
        check(fault).warns(&RULE).mentions(&["resource claims", "model disagrees"]);
        refused(TOO_LARGE, |_| ()).warns(&too_large::RULE).mentions(&["6880Mi", "overhead"]);
        refused(REPELLED, |_| ()).warns(&topology::RULE).mentions(&["anti-affinity"]);
    }

    #[test]
    fn it_settles_what_the_model_cannot_tell() {
        let checked = refused(REPELLED, |world| world.pending_pod().has_resource_claims = true);
        assert!(!checked.warns(&topology::RULE).0.findings[0].message.contains("disagrees"));
        assert_eq!(
            [checked.condition("Ready"), checked.condition("SchedulingReady")].map(|it| it.0),
            ["True", "False"]
        );
    }

    #[test]
    fn one_from_before_a_change_or_from_before_the_pod_does_not_count() {
        let before = |change: fn(&mut Snapshot)| {
            refused(TOO_LARGE, |world| {
                world.kubernetes.refusals.edit("apps/web").time = ago(18);
                change(world);
            })
        };
        before(|_| ()).warns(&too_large::RULE);
        before(|world| world.pool().edited = Some(ago(15))).suspects(&stalled::RULE);
        before(|world| world.class().edited = Some(ago(15))).suspects(&stalled::RULE);
        before(|world| world.wait_for(15)).suspects(&stalled::RULE);
    }

    #[test]
    fn one_from_the_second_of_a_change_does_not_count() {
        let checked = refused(TOO_LARGE, |world| {
            world.pool().edited = Some(ago(15));
            world.kubernetes.refusals.edit("apps/web").time = ago(15) + jiff::SignedDuration::from_millis(47);
        });
        checked.lacks(&too_large::RULE);
    }

    #[test]
    fn one_about_offerings_ends_with_a_restart() {
        let started = |minutes| {
            refused("nodepool requirements filtered out all available instance types", |world| {
                world.kubernetes.refusals.edit("apps/web").time = ago(3);
                world.pod().running_since = Some(ago(minutes));
            })
        };
        started(4).warns(&RULE);
        started(3).lacks(&RULE);
        started(2).lacks(&RULE);
    }

    #[test]
    fn one_that_follows_from_the_pool_keeps_the_pools_cause() {
        let sold_out = "no instance type met the scheduling requirements or had a required offering";
        assert_eq!(refused(sold_out, capacity::tests::fault).suspects(&capacity::RULE).0.findings.len(), 1);
        refused(TOO_LARGE, capacity::tests::fault).suspects(&capacity::RULE);
        refused(REPELLED, capacity::tests::fault).warns(&topology::RULE);
        let full = refused("all available instance types exceed limits for nodepool (NodePool=default)", |world| {
            world.pool().limits = labels([("cpu", "100")]);
        });
        assert_eq!(full.warns(&pool_limit::RULE).0.findings.len(), 1);
    }

    #[test]
    fn without_karpenters_word_a_stall_is_not_proven() {
        let unread = Fact::Unreadable(Gap::failed(Source::Kubernetes, "list events timed out"));
        refused("", |world| world.kubernetes.refusals.set("apps/web", unread)).is_unknown();
    }
}
