//! A verdict for some pools alone, what it costs, and what a pod's owners are told.

use karpenter_health_api::{KarpenterHealthSpec, Severity};

use super::{History, Verdict, judge};
use crate::testing::*;

/// A pod waits for the pool `gpu`, and `default` has ten nodes.
fn two_pools(class: &str) -> Snapshot {
    let mut world = healthy();
    let gpu = NodePool { name: "gpu".into(), class: class.into(), ..world.pool().clone() };
    world.kubernetes.pools.edit().push(gpu);
    world.kubernetes.claims.edit().by_pool =
        Some([("default".into(), ClaimCount { count: 10, examples: Vec::new() })].into());
    world.leave_pod_pending_for("ml/train", Some("gpu"));
    world
}

fn of(world: &Snapshot, pools: &[&str], history: &History) -> Verdict {
    judge(
        world,
        &KarpenterHealthSpec { node_pools: pools.iter().map(|name| (*name).into()).collect(), ..Default::default() },
        history,
    )
}

fn ready(world: &Snapshot, pools: &[&str]) -> String {
    let ready = of(world, pools, &History::default()).status.conditions.remove(0);
    format!("{}/{}", ready.status, ready.reason)
}

#[test]
fn a_gate_minds_its_own_pools_and_all_that_they_rest_on() {
    let mut world = two_pools("gone");
    assert_eq!(
        [&[][..], &["gpu"], &["default"], &["typo"]].map(|pools| ready(&world, pools)),
        ["False/NodeClassNotFound", "False/NodeClassNotFound", "True/Healthy", "False/NoNodePool"]
    );
    (world.controller().replicas, *world.kubernetes.pods.edit()) = (0, Vec::new());
    assert_eq!(ready(&world, &["default"]), "False/ControllerScaledToZero");
}

#[test]
fn an_error_says_what_it_costs_and_each_pool_has_its_verdict() {
    let Verdict { status, waiting, .. } = of(&two_pools("gone"), &[], &History::default());
    let finding = &status.findings[0];
    assert_eq!(
        (&finding.pools[..], finding.waiting_pods, &finding.namespaces[..]),
        (&["gpu".into()][..], Some(1), &["ml".into()][..])
    );
    let pools = Vec::from_iter(
        status
            .pools
            .iter()
            .map(|it| (it.name.as_str(), it.can_launch, it.reason.as_deref(), it.nodes, it.waiting_pods)),
    );
    assert_eq!(
        pools,
        [
            ("gpu", Some(false), Some("NodeClassNotFound"), Some(0), Some(1)),
            ("default", Some(true), None, Some(10), Some(0))
        ]
    );
    assert!(waiting[0].note.contains("platform") && !waiting[0].note.contains("gone"), "{waiting:?}");
}

#[test]
fn no_pool_is_said_to_launch_while_the_verdict_is_unknown() {
    let mut world = healthy();
    world.make_unreadable(&Gap::failed(Source::Iam, "denied"));
    assert_eq!(of(&world, &[], &History::default()).status.pools[0].can_launch, None);
}

#[test]
fn a_pods_own_fault_is_spelt_out_for_its_owners() {
    let mut world = two_pools("default");
    world.kubernetes.pools.edit()[1].taints =
        vec![Taint { key: "dedicated".into(), effect: "NoSchedule".into(), ..Taint::default() }];
    let told = |pools| of(&world, pools, &History::default()).waiting;
    assert!(told(&["gpu"])[0].note.contains("dedicated") && told(&["default"]).is_empty());
}

#[test]
fn a_sold_out_pool_is_an_error_only_if_it_is_much_of_what_is_judged() {
    let mut world = two_pools("default");
    world.logs("failed launching nodeclaim: insufficient capacity, with fleet error(s), InsufficientInstanceCapacity: none (NodePool=gpu)");
    world.logs.edit("karpenter-0")[0].last_seen_about = vec![(Subject::Pool("gpu".into()), ago(0))];
    let severity = |world: &Snapshot, pools| {
        Vec::from_iter(of(world, pools, &History::default()).findings.iter().map(|it| it.severity))
    };
    assert_eq!(
        [severity(&world, &[]), severity(&world, &["gpu"]), severity(&world, &["default"])],
        [vec![Severity::Warning], vec![Severity::Error], vec![]]
    );
    world
        .kubernetes
        .claims
        .edit()
        .by_pool
        .as_mut()
        .unwrap()
        .insert("gpu".into(), ClaimCount { count: 10, examples: Vec::new() });
    assert_eq!(severity(&world, &[]), [Severity::Error]);
}

#[test]
fn a_finding_is_resolved_by_its_repair_and_not_by_a_narrower_scope() {
    let broken = two_pools("gone");
    let history = History { previous: of(&broken, &[], &History::default()).status, ..History::default() };
    assert_eq!(of(&broken, &["default"], &history).status.resolved, []);
    let previous = of(&healthy(), &[], &history).status;
    let resolved = of(&healthy(), &[], &History { previous, ..History::default() }).status.resolved;
    assert!(
        resolved.len() == 1 && resolved[0].reason == "NodeClassNotFound" && resolved[0].proof.is_some(),
        "{resolved:?}"
    );
}
