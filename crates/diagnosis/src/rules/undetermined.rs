mod hints;

use karpenter_health_cluster::{
    Lack,
    time::{GRACE, minutes, within},
};

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "Undetermined",
    area: Area::Controller,
    page: Page {
        meaning: "Something is lastingly wrong, and no rule explains it. It is an Error for a controller that does \
                  not come up, a class or pool that stays unready, launches that keep failing, or a node that has not \
                  joined in 12 minutes; otherwise a Warning. It may appear in any area.",
        proof: "The symptom itself, and the list of causes that were checked and ruled out.",
        fix: "Follow the finding's pointer. If you find the cause, please report it with `karpenter-health snapshot`.",
        example: pinned!("Undetermined"),
    },
    needs: needs![],
    prove: None,
    infer: None,
};

/// A crash goes first and takes its last words with it. What merely follows from a fault goes last.
pub fn rank(symptom: &Symptom) -> impl Ord + use<> {
    let rank = match symptom.sign {
        Sign::CrashLoop | Sign::ControllerUnready => 0,
        _ if symptom.fatal => 1,
        Sign::Unregistered | Sign::LaunchFailing => 2,
        sign if sign.is_stall() => 4,
        _ => 3,
    };
    (rank, symptom.detail != Detail::Overdue, symptom.sign == Sign::PodsPending)
}

pub fn describe(cx: &Context, symptom: &Symptom, ruled_out: &[&Rule]) -> Option<Cause> {
    let (sign, scope) = (symptom.sign, &symptom.subject);
    let is_outage = is_outage(cx, symptom)?;
    let subject = match (scope, cx.class_behind(scope)) {
        _ if symptom.last_seen.is_some() => cx.deployment_subject(),
        (Subject::Pool(_), _) if symptom.activity.is_none() => scope.clone(),
        (_, Some(class)) => Subject::Class(class.into()),
        _ => cx.deployment_subject(),
    };
    let what = if sign == Sign::Unrecognised {
        "The controller logs an error of no known kind".into()
    } else {
        capitalized(&symptom.summary)
    };
    let related = related_areas(sign);
    let cleared: Vec<&str> =
        ruled_out.iter().filter(|rule| related.contains(&rule.area)).map(|rule| rule.reason).collect();
    let last_words: Vec<&Symptom> =
        cx.other_symptoms.iter().filter(|said| said.fatal && sign == Sign::CrashLoop).collect();
    let is_down = matches!(sign, Sign::CrashLoop | Sign::ControllerUnready);
    let cause = Cause::likely(subject, format!("{what}, and no known cause was found."))
        .warning_if(!is_outage)
        .shown_by(symptom)
        .ruling_out(&cleared)
        .causing([Effect::like(symptom)])
        .causing(last_words.iter().map(|said| Effect::Shows(said.sign)))
        .causing(is_down.then_some(Effect::Shows(Sign::ProbeFailing)))
        .causing(is_outage.then(|| Effect::Stalls(scope.clone())))
        .causing((is_outage && sign == Sign::Unregistered).then(|| Effect::NodesCannotJoin(scope.clone())))
        .hiding(if is_down { needs![Pods] } else { needs![] });
    Some(hints::add(cx, last_words.first().unwrap_or(&symptom), cause))
}

/// None for what is not worth a finding.
fn is_outage(cx: &Context, symptom: &Symptom) -> Option<bool> {
    let is_current = symptom
        .last_seen
        .is_none_or(|last| cx.is_pasted() || (within(last, cx.now, GRACE) && last > symptom.first_seen));
    let is_awaited = cx.has_pods_waiting_for(&symptom.subject);
    let has_launched = cx.launched_since(symptom, symptom.first_seen);
    match symptom.sign {
        Sign::CrashLoop | Sign::ControllerUnready => Some(!cx.has_ready_pod()),
        // Some releases complain of versions that they support.
        Sign::KubernetesVersion if !symptom.fatal => None,
        _ if symptom.fatal && cx.is_pasted() => Some(true),
        _ if !is_current => None,
        _ if cx.is_pasted() => Some(symptom.is(Sign::Denied) && symptom.activity.is_some_and(Activity::is_launch)),
        // Karpenter says these of pools that work, and the pools' own state tells better.
        Sign::PoolLimit | Sign::PoolEmpty | Sign::NoReadyPool | Sign::PodTooLarge => None,
        Sign::PodsPending => names_a_pool_and_nothing_else(cx, symptom).then_some(false),
        Sign::Unregistered => Some(symptom.detail == Detail::Overdue),
        Sign::NodeNotReady | Sign::RegistrationHeld => {
            Some(is_awaited && !within(symptom.first_seen, cx.now, minutes(12)))
        }
        Sign::LaunchFailing | Sign::ClaimUnlaunched => Some(!has_launched),
        // A denial that names nothing cannot be checked against a fix.
        Sign::Denied if symptom.denied_action().is_none() && symptom.activity.is_some_and(Activity::is_launch) => {
            Some(!has_launched)
        }
        Sign::Panic => Some(is_awaited && symptom.activity.is_some_and(Activity::is_launch)),
        Sign::UnknownCondition | Sign::SyncWaiting => Some(false),
        _ if symptom.last_seen.is_some() || symptom.subject == Subject::Unnamed => Some(false),
        Sign::Uninitialized => Some(is_awaited),
        _ if awaits_the_controller(cx, symptom) => None,
        // A new controller has not had time to bring old conditions up to date.
        _ => Some(is_awaited || !cx.principal_pod().is_ok_and(|pod| pod.is_starting(cx.now))),
    }
}

/// A snapshot of 0.1 has no more of a pod than the pool that it names, so the scheduling rules cannot judge it.
fn names_a_pool_and_nothing_else(cx: &Context, symptom: &Symptom) -> bool {
    let Subject::Pod(name) = &symptom.subject else { return false };
    cx.waiting_pod(name).is_some_and(|waiting| {
        waiting.first.needs().lacks == Some(Lack::AllButItsPool) && waiting.first.needs().named_pool().is_some()
    })
}

/// An object's first conditions are dated from its creation, however lately the controller came to write them.
pub fn awaits_the_controller(cx: &Context, symptom: &Symptom) -> bool {
    matches!(symptom.sign, Sign::ClassNotReady | Sign::PoolNotReady)
        && symptom.last_seen.is_none()
        && cx.principal_pod().is_ok_and(|pod| pod.has_only_just_started(cx.now))
}

fn related_areas(sign: Sign) -> Vec<Area> {
    match sign.area() {
        Area::Controller => vec![Area::Controller, Area::Crds, Area::Identity, Area::Permissions, Area::Network],
        Area::Provisioning => vec![Area::Provisioning, Area::Permissions, Area::Network],
        Area::Nodes => vec![Area::Nodes, Area::Network],
        area => vec![area],
    }
}

fn capitalized(text: &str) -> String {
    let is_prose = text.split(' ').next().is_some_and(|word| word.chars().all(|c| c.is_ascii_lowercase()));
    let mut text = text.to_owned();
    if let Some(first) = text.get_mut(..1).filter(|_| is_prose) {
        first.make_ascii_uppercase();
    }
    text
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.launch_without_joining();
    }

    #[test]
    fn a_slow_node_is_a_warning_unless_its_pool_keeps_failing() {
        let slow = |world: &mut Snapshot| world.stick_claim("Registered", "NodeNotFound", 7);
        check(slow).warns(&RULE);
        check(|world| {
            world.stick_claim("Registered", "NodeNotFound", 0);
            world.record_on_pool("RegistrationFailed", "Failed to register node");
        })
        .suspects(&RULE);
    }

    #[test]
    fn a_failing_condition_of_no_known_kind_is_quoted() {
        check(|world| world.pool_fails("FutureReady", "Novel", "new words")).suspects(&RULE).mentions(&["new words"]);
        check(|world| world.class_fails("FutureReady", "Novel")).suspects(&RULE).mentions(&["FutureReady=False"]);
    }

    #[test]
    fn a_node_that_has_joined_is_not_sent_to_its_console() {
        let checked = check(|world| world.stick_claim("Registered", "MultipleNodesFound", 20));
        checked.warns(&RULE).mentions(&["no second Node"]);
    }

    #[test]
    fn a_node_that_does_not_join_for_no_known_cause() {
        let checked = check(Snapshot::launch_without_joining);
        checked.suspects(&RULE).mentions(&["get-console-output --instance-id i-0b2", "NodeRoleNotAuthorized"]);
        assert_eq!(checked.condition("NodesReady"), ("False", "Undetermined"));
    }

    #[test]
    fn a_crash_and_its_last_words_are_one_finding() {
        let checked = check(|world| world.crash(Some("panic: runtime error: invalid memory address")));
        assert_eq!(checked.suspects(&RULE).mentions(&["invalid memory address"]).0.findings.len(), 1);
    }

    #[test]
    fn launches_that_are_refused_without_a_reason() {
        check(|world| world.logs("launching nodeclaim, with fleet error(s), UnauthorizedOperation"))
            .suspects(&RULE)
            .mentions(&["decode-authorization-message"]);
    }

    #[test]
    fn any_other_recurring_error_is_a_warning() {
        check(|world| world.logs("the flux capacitor is empty")).warns(&RULE);
    }

    #[test]
    fn a_young_node_one_among_many_and_known_noise_are_nothing() {
        check(|world| world.stick_claim("Registered", "NodeNotFound", 2)).is_quiet();
        check(|world| world.logs("the object has been modified; please apply your changes")).is_quiet();
        check(|world| {
            world.launch_without_joining();
            world.kubernetes.claims.edit().last_registration.insert("default".into(), ago(1));
        })
        .is_quiet();
    }

    #[test]
    fn what_was_not_read_is_not_ruled_out() {
        let checked = check_without(Source::Eks, Snapshot::launch_without_joining);
        assert!(!format!("{:?}", checked.suspects(&RULE).0.findings).contains("NodeRoleNotAuthorized"));
    }

    #[test]
    fn a_controller_gets_a_minute_to_make_a_pool_ready() {
        let started = |minutes| {
            check(|world| {
                world.pool_fails("NodeClassReady", "AwaitingReconciliation", "");
                world.leave_pod_pending();
                (world.pod().created, world.pod().running_since) = (ago(minutes), Some(ago(minutes)));
            })
        };
        started(0).lacks(&RULE);
        started(2).suspects(&RULE);
    }

    #[test]
    fn another_pools_launch_does_not_mute_a_stuck_claim() {
        let launched_by = |pool: &'static str| {
            check(move |world| {
                world.stick_claim("Launched", "LaunchFailed", 20);
                let claims = world.kubernetes.claims.edit();
                claims.last_launch = Some(ago(1));
                claims.launches.insert(pool.into(), Launches { last: Some(ago(1)), ..Launches::default() });
            })
        };
        launched_by("gpu").suspects(&RULE);
        launched_by("default").is_quiet();
    }

    #[test]
    fn a_restarted_container_in_an_old_pod_gets_a_minute_to_make_a_pool_ready() {
        let since = |minutes| {
            check(|world| {
                world.pod().running_since = Some(ago(minutes));
                world.pool_fails("Ready", "AwaitingReconciliation", "object is awaiting reconciliation");
            })
        };
        assert_eq!((since(0).0.findings.len(), since(0).condition("Ready")), (0, ("Unknown", "Starting")));
        since(2).suspects(&RULE);
    }

    #[test]
    fn what_the_next_container_logs_is_not_the_last_words_of_a_crash() {
        let checked = check(|world| {
            world.crash(None);
            world.pod().waiting = None;
            (world.pod().restarts, world.pod().running_since) = (1, Some(ago(1)));
            world.logs("the flux capacitor is empty");
            world.logs.edit("karpenter-0")[0].first_seen = ago(0) - jiff::SignedDuration::from_secs(5);
        });
        assert_eq!((checked.0.findings.len(), checked.condition("Ready")), (0, ("Unknown", "Starting")));
    }
}
