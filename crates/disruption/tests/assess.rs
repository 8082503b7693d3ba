//! What holds a node, case by case.

use jiff::{SignedDuration, Timestamp};
use karpenter_disruption::*;
use karpenter_health_cluster::*;

fn ago(minutes: i64) -> Timestamp {
    Timestamp::from_second(1_790_000_000).unwrap() - SignedDuration::from_mins(minutes)
}

#[derive(Default)]
struct Case {
    claim: NodeClaim,
    node: Option<Node>,
    /// The pod is there once for each of these.
    copies: usize,
    group: PodGroup,
    pod: Pod,
    policy: Policy,
    headcount: Headcount,
    pdbs: Vec<Pdb>,
    attachments: Vec<Attachment>,
    sizing: Sizing,
    is_before_1_0: bool,
    repairs_nodes: bool,
}

/// A drifted node with one pod, in a pool of five.
fn assess(change: impl FnOnce(&mut Case)) -> (Want, String) {
    let mut case = Case::default();
    case.headcount.nodes = 5;
    case.claim = NodeClaim {
        node: Some("node".into()),
        initialized: Some(ago(100)),
        drift: Some(("AMIDrift".into(), ago(50))),
        ..NodeClaim::default()
    };
    (case.node, case.copies, case.group.namespace) = (Some(Node::default()), 1, "apps".into());
    case.pod = Pod { name: "apps/web".into(), started: Some(ago(90)), ..Pod::default() };
    change(&mut case);
    let Case { claim, node, policy, headcount, attachments, group, pod, .. } = &case;
    let (pods, pdbs) = (&vec![Member { group, pod }; case.copies], &Pdb::index(&case.pdbs));
    let behaviour = &Behaviour {
        pins_for_a_duration: true,
        honours_older_annotations: case.is_before_1_0,
        has_budgets: true,
        expires_gently: case.is_before_1_0,
        overlooks_free_pods: !case.is_before_1_0,
        repairs_nodes: case.repairs_nodes,
    };
    let (policy, sizing) = (Some(policy), case.sizing);
    let assessed = Judge { behaviour, policy, sizing, headcount, pods, pdbs, attachments, now: ago(0) }
        .assess(ManagedNode { claim, node: node.as_ref() });
    let kinds =
        assessed.blockers.iter().map(|blocker| format!("{blocker:?}").split([' ', '(']).next().unwrap().to_owned());
    (assessed.want, Vec::from_iter(kinds).join(" "))
}

fn pin(case: &mut Case, value: &str) {
    case.group.guards.do_not_disrupt = Some(value.into());
}

fn guard(case: &mut Case, name: &str, disruptions_allowed: u32) {
    case.pdbs.push(Pdb { name: name.into(), disruptions_allowed, ..Pdb::default() });
}

fn block_in_every_way(case: &mut Case) {
    pin(case, "true");
    guard(case, "apps/web", 0);
    case.node = Some(Node { do_not_disrupt: true, ..Node::default() });
    case.headcount.disrupted = 1;
}

#[test]
fn every_blocker_is_given_and_a_grace_period_overrides_only_those_of_pods() {
    assert_eq!(assess(|_| {}), (Want::Disrupt(Reason::Drifted), String::new()));
    assert_eq!(assess(block_in_every_way).1, "PinnedNode PinnedPod Pdb Budget");
    let with_grace = |case: &mut Case| {
        block_in_every_way(case);
        case.claim.termination_grace_period = Some("1h".into());
    };
    assert_eq!(assess(with_grace).1, "PinnedNode Budget");
}

#[test]
fn a_pin_holds_only_as_true_or_as_a_duration_that_has_not_run_out() {
    let held = ["true", "True", "false", "2h", "1h"].map(|value| assess(|case| pin(case, value)).1);
    assert_eq!(held, ["PinnedPod", "", "", "PinnedPod", ""]);
}

#[test]
fn a_pdb_holds_unless_it_allows_an_eviction_or_the_pod_is_exempt() {
    let with = |change: fn(&mut Case)| {
        let guarded = |case: &mut Case| {
            guard(case, "apps/web", 0);
            change(case);
        };
        assess(guarded).1
    };
    assert_eq!(with(|case| case.pdbs[0].disruptions_allowed = 1), "");
    assert_eq!(with(|case| case.group.guards.stays_through_a_drain = true), "");
    assert_eq!(with(|case| case.pod.is_unready = true), "Pdb");
    assert_eq!(with(|case| (case.pod.is_unready, case.pdbs[0].lets_unready_pods_go) = (true, true)), "");
    assert_eq!(with(|case| guard(case, "apps/all", 9)), "SeveralPdbs");
}

#[test]
fn consolidation_follows_the_pools_policy_and_timer() {
    let current = |policy: &str, wait: &str, movable_pods| {
        assess(|case| {
            (case.claim.drift, case.copies, case.claim.last_pod_event) = (None, movable_pods, Some(ago(3)));
            (case.policy.consolidation_policy, case.policy.consolidate_after) = (policy.into(), Some(wait.into()));
        })
    };
    assert_eq!(current("WhenEmpty", "5m", 0), (Want::Disrupt(Reason::Empty), "ConsolidationTimer".into()));
    assert_eq!(current("WhenEmptyOrUnderutilized", "0s", 1), (Want::Disrupt(Reason::Underutilized), String::new()));
    assert_eq!([current("WhenEmpty", "0s", 1).0, current("WhenEmpty", "Never", 0).0], [Want::Keep; 2]);
}

#[test]
fn termination_names_its_first_unfinished_stage() {
    let deleting = |change: fn(&mut Case)| {
        assess(|case| {
            case.claim.deleted = Some(ago(60));
            case.attachments = vec![Attachment { node: "node".into(), ..Attachment::default() }];
            change(case);
        })
    };
    let stage = |stage, blockers: &str| (Want::Terminate(stage), blockers.to_owned());
    assert_eq!(deleting(|case| pin(case, "true")), stage(Stage::Drain, "PinnedPod"));
    assert_eq!(deleting(|case| case.pod.deleted = Some(ago(-5))), stage(Stage::Drain, "Draining"));
    assert_eq!(deleting(|case| case.pod.deleted = Some(ago(2))), stage(Stage::Volumes, "Attachment"));
    assert_eq!(
        deleting(|case| case.claim.termination_grace_period = Some("30m".into())),
        stage(Stage::Instance, "Instance")
    );
    let finalized =
        |case: &mut Case| (case.node, case.claim.other_finalizers) = (None, vec!["example.com/hold".into()]);
    assert_eq!(deleting(finalized), stage(Stage::Finalizers, "Finalizer"));
}

#[test]
fn a_static_pool_keeps_empty_nodes_and_needs_a_spare_one_for_drift() {
    let fixed = |has_spare_node| assess(|case| case.sizing = Sizing::Fixed { has_spare_node }).1;
    assert_eq!([true, false].map(fixed), ["", "NoSpareNode"]);
    let empty = |sizing| assess(|case| (case.claim.drift, case.copies, case.sizing) = (None, 0, sizing)).0;
    assert_eq!(
        [Sizing::ByPods, Sizing::Fixed { has_spare_node: true }].map(empty),
        [Want::Disrupt(Reason::Empty), Want::Keep]
    );
}

#[test]
fn what_only_an_event_shows_holds_it_too() {
    let held = |hold| assess(|case| case.claim.hold = Some(hold)).1;
    assert_eq!([Hold::Nominated, Hold::PoolNotFound].map(held), ["Nominated", "TypesUnlisted"]);
    let buffer = assess(|case| (case.claim.drift, case.copies, case.claim.hold) = (None, 0, Some(Hold::Buffer)));
    assert_ne!(buffer.0, Want::Disrupt(Reason::Empty));
}

#[test]
fn the_older_annotations_count_only_before_1_0() {
    let pinned = |is_before_1_0| {
        assess(|case| {
            (case.is_before_1_0, case.claim.drift, case.group.guards.do_not_evict) = (is_before_1_0, None, true);
            case.node = Some(Node { do_not_consolidate: true, ..Node::default() });
        })
    };
    assert_eq!([true, false].map(|old| pinned(old).1), ["UnconsolidatedNode UnevictablePod", ""]);
}

#[test]
fn repair_takes_an_unready_node_unless_too_many_are() {
    let unready = |repairs_nodes, disrupted| {
        let state = Some(Node {
            ready: Some(Condition { last_transition_time: ago(25), ..Condition::default() }),
            ..Node::default()
        });
        assess(|case| (case.repairs_nodes, case.headcount.disrupted, case.node) = (repairs_nodes, disrupted, state)).0
    };
    assert_eq!(unready(true, 1), Want::Repair(ago(-5)));
    assert_eq!([unready(true, 2), unready(false, 1)], [Want::Disrupt(Reason::Drifted); 2]);
}

#[test]
fn a_stage_that_the_claim_calls_done_holds_nothing() {
    let leaving = |is_done| {
        assess(|case| {
            (case.claim.deleted, case.claim.is_drained, case.claim.has_detached_volumes) =
                (Some(ago(60)), true, is_done);
            case.attachments.push(Attachment { node: "node".into(), ..Attachment::default() });
        })
    };
    assert_eq!([false, true].map(|is_done| leaving(is_done).1), ["Attachment", "Instance"]);
}

#[test]
fn a_drain_evicts_a_pod_that_takes_nothing_from_its_budget() {
    let draining = |is_unready, healthy| {
        assess(|case| {
            case.claim.deleted = Some(ago(60));
            case.pod.is_unready = is_unready;
            case.pdbs.push(Pdb { name: "apps/web".into(), healthy, desired_healthy: 2, ..Pdb::default() });
        })
    };
    assert_eq!([draining(true, 2).1, draining(true, 1).1, draining(false, 2).1], ["Draining", "Pdb", "Pdb"]);
}

#[test]
fn newer_releases_take_a_node_for_empty_if_its_pods_cost_nothing_to_evict() {
    let want = |deletion_cost, is_before_1_0| {
        assess(|case| {
            (case.claim.drift, case.group.guards.deletion_cost, case.is_before_1_0) =
                (None, deletion_cost, is_before_1_0)
        })
        .0
    };
    assert_eq!(
        [want(-(1 << 27), false), want(-1000, false), want(i32::MIN, true)],
        [Reason::Empty, Reason::Underutilized, Reason::Underutilized].map(Want::Disrupt)
    );
}

#[test]
fn before_1_0_a_node_expires_by_its_pool_and_is_held_as_a_drifted_one_is() {
    let aged = |life: &str, is_before_1_0| {
        assess(|case| {
            block_in_every_way(case);
            (case.claim.created, case.claim.drift, case.is_before_1_0) = (ago(120), None, is_before_1_0);
            (case.policy.expire_after, case.policy.consolidate_after) = (Some(life.into()), Some("Never".into()));
            case.node = Some(Node { do_not_consolidate: true, ..Node::default() });
        })
    };
    assert_eq!(aged("1h", true), (Want::Expire(ago(60)), "PinnedPod Pdb Budget".into()));
    assert_eq!([aged("3h", true).0, aged("Never", true).0, aged("1h", false).0], [Want::Keep; 3]);
}
