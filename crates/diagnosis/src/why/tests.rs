use super::{Verdict::*, *};
use crate::testing::*;

fn of_pod(change: impl FnOnce(&mut Snapshot)) -> Answer {
    let mut world = healthy();
    world.leave_any_pod_pending();
    world.waiting_group().pods[0].scheduler_says = Some("0/2 nodes are available".into());
    world.kubernetes.asked_pods = Fact::Present(Pods::default());
    change(&mut world);
    assert!(world.kubernetes.asked_pods.peek().is_none() || why_pod(&world, "apps/other").is_none());
    why_pod(&world, "apps/web").unwrap()
}

fn of_node(change: impl FnOnce(&mut Snapshot)) -> Answer {
    let mut world = healthy();
    world.claim();
    change(&mut world);
    why_node(&world, "worker-0").unwrap()
}

#[test]
fn each_verdict_of_a_pod() {
    assert_eq!(of_pod(|_| {}).verdict, Fits);
    assert_eq!(of_pod(|world| world.waiting_group().pods[0].place = Place::On("worker-0".into())).verdict, Scheduled);
    assert_eq!(of_pod(|world| world.stick_claim("Registered", "NodeNotFound", 1)).verdict, Launching);
    assert_eq!(of_pod(|world| world.pending_pod().matches_fields = true).verdict, Ignored);
    assert_eq!(of_pod(|world| world.class_fails("Ready", "SubnetsNotFound")).verdict, Unschedulable);
    assert_eq!(
        of_pod(|world| (world.kubernetes.asked_pods, world.kubernetes.pending_pods) = Default::default()).verdict,
        Unknown
    );
    let with_claims = of_pod(|world| world.pending_pod().has_resource_claims = true);
    assert!(with_claims.verdict == Unknown && with_claims.message.contains("resource claims"), "{with_claims:?}");
}

#[test]
fn every_pool_is_listed_with_every_objection_and_the_nearest_first() {
    let answer = of_pod(|world| {
        let taints = vec![Taint { key: "training".into(), value: String::new(), effect: "NoSchedule".into() }];
        let tainted = NodePool { name: "a-gpu".into(), taints, ..world.pool().clone() };
        world.kubernetes.pools.edit().insert(0, tainted);
        world.pending_pod().requests = Resources::default().with("cpu", 2);
    });
    assert_eq!((answer.verdict, answer.reason), (Unschedulable, Some("PodFitsNoInstanceType")));
    assert!(answer.fix.contains("at most 1.93 cpu"), "{}", answer.fix);
    let pools = &answer.of_pod().unwrap().pools;
    assert_eq!(
        Vec::from_iter(pools.iter().map(|pool| (&*pool.name, pool.objections.len()))),
        [("default", 1), ("a-gpu", 2)]
    );
}

#[test]
fn each_verdict_of_a_node() {
    let spend_budget = |world: &mut Snapshot| {
        world.pool().disruption.budgets = Some(vec![Budget { nodes: "0".into(), ..Budget::default() }])
    };
    assert_eq!(of_node(|_| {}).verdict, Stays);
    assert_eq!(of_node(|world| world.drift_for(5)).verdict, Leaving);
    assert_eq!(of_node(|world| world.claim().deleted = Some(ago(1))).verdict, Leaving);
    assert_eq!(of_node(spend_budget).verdict, Blocked);
    assert_eq!(of_node(|world| world.kubernetes.fleet.edit().claims.clear()).verdict, Unmanaged);
    assert_eq!(of_node(|world| world.kubernetes.fleet = Fact::NotRead).verdict, Unknown);
    let held = of_node(|world| {
        world.guard_with_a_pdb();
        world.tenant().guards.do_not_disrupt = Some("true".into());
        spend_budget(world);
    });
    let subjects = Vec::from_iter(held.of_node().unwrap().blockers.iter().map(|blocker| blocker.subject.as_str()));
    assert_eq!(held.verdict, Blocked);
    assert_eq!(subjects, ["Pod/apps/web-1", "PodDisruptionBudget/apps/web", "NodePool/default"]);
}

#[test]
fn karpenters_refusal_outranks_the_model_and_both_words_are_quoted() {
    let answer = of_pod(|world| world.refuse("no instance type has enough resources"));
    assert_eq!((answer.verdict, answer.reason), (Unschedulable, Some("PodFitsNoInstanceType")));
    assert!(
        answer.of_pod().unwrap().karpenter_says.is_some() && answer.of_pod().unwrap().scheduler_says.is_some(),
        "{answer:?}"
    );
    let unread = Fact::Unreadable(karpenter_health_cluster::Gap::failed(Source::Kubernetes, "it timed out"));
    assert_eq!(of_pod(|world| world.kubernetes.refusals.set("apps/web", unread)).verdict, Unknown);
}

#[test]
fn nothing_is_promised_while_the_controller_is_down() {
    let of_drifted = of_node(|world| {
        world.drift_for(5);
        world.crash(None);
    });
    for (answer, verdict) in [(of_pod(|world| world.crash(None)), Unschedulable), (of_drifted, Blocked)] {
        assert!(answer.verdict == verdict && answer.message.contains("controller"), "{answer:?}");
    }
}

#[test]
fn a_claim_that_failed_or_cannot_join_is_not_on_its_way() {
    assert_eq!(of_pod(|world| world.stick_claim("Launched", "LaunchFailed", 1)).verdict, Unschedulable);
    let unauthorized = |world: &mut Snapshot| {
        crate::rules::nodes::not_authorized::tests::fault(world);
        world.stick_claim("Registered", "NodeNotFound", 1);
    };
    let of_starting = of_node(|world| {
        unauthorized(world);
        (world.claim().initialized, world.claim().created) = (None, ago(1));
    });
    assert_eq!([of_pod(unauthorized).reason, of_starting.reason], [Some("NodeRoleNotAuthorized"); 2]);
}

#[test]
fn only_a_young_start_passes_with_time() {
    let started = |minutes| of_node(|world| (world.claim().initialized, world.claim().created) = (None, ago(minutes)));
    assert!(started(1).fix.contains("passes with time"));
    assert!(started(600).verdict == Blocked && !started(600).fix.contains("passes with time"));
}

#[test]
fn a_drain_that_evicts_nothing_needs_a_restart() {
    let draining =
        |evicted| of_node(|world| (world.claim().deleted, world.tenant().pods[0].deleted) = (Some(ago(420)), evicted));
    assert_eq!([None, Some(ago(0))].map(|evicted| draining(evicted).fix.contains("restart")), [true, false]);
}

#[test]
fn the_heaviest_pool_comes_first_and_then_the_last_by_name() {
    let answer = of_pod(|world| {
        let named = |(name, weight): (&str, _)| NodePool { name: name.into(), weight, ..healthy().pool().clone() };
        world.kubernetes.pools.edit().extend([("zeta", 0), ("b-heavy", 10)].map(named));
    });
    assert_eq!(
        Vec::from_iter(answer.of_pod().unwrap().pools.iter().map(|pool| pool.name.as_str())),
        ["b-heavy", "zeta", "default"]
    );
}

#[test]
fn a_static_pool_is_told_to_grow_only_once_it_has_its_replicas() {
    let [lacking, full] = [1, 2].map(|nodes| {
        let answer = of_pod(|world| {
            world.pool().replicas = Some(2);
            world.controller().settings.feature_gates = Some("StaticCapacity=true".into());
            let headcount = Headcount { nodes, ..Headcount::default() };
            world.kubernetes.fleet.edit().headcounts.insert("default".into(), headcount);
        });
        format!("{:?}", answer.fix)
    });
    assert!(lacking.contains("has 1 of its 2 replicas"), "{lacking}");
    assert!(full.contains("Raise spec.replicas"), "{full}");
}
