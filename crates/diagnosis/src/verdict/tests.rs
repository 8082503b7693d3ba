use karpenter_health_api::{ControllerRef, Ignore, KarpenterHealthSpec, KarpenterHealthStatus};
use karpenter_health_cluster::Gap;
use karpenter_health_symptoms::Area;

use super::{History, Verdict, diagnose, judge, suspended};
use crate::{
    rules::{identity::association_mismatch, nodes::not_authorized},
    testing::*,
};

fn renamed(world: &mut Snapshot) {
    association_mismatch::tests::fault(world);
    world.logs(&denial(AS_NODE, "ec2:DescribeImages", NO_ALLOW));
}

fn next(previous: &KarpenterHealthStatus, change: impl FnOnce(&mut Snapshot)) -> Checked {
    let mut world = healthy();
    change(&mut world);
    world.taken_at = ago(-1);
    Checked(diagnose(
        &world,
        &KarpenterHealthSpec::default(),
        &History { previous: previous.clone(), ..History::default() },
    ))
}

#[test]
fn a_healthy_cluster_has_every_condition_true() {
    let checked = check(|_| ());
    Area::every().for_each(|area| assert_eq!(checked.condition(&area.condition()), ("True", "Healthy")));
    assert_eq!((checked.0.conditions.len(), checked.0.unchecked.len()), (11, 0));
}

#[test]
fn an_area_shows_whose_fault_it_is() {
    let checked = check(renamed);
    assert_eq!(checked.condition("IdentityReady"), ("False", "PodIdentityAssociationMismatch"));
    assert_eq!(checked.condition("PermissionsReady"), ("False", "CausedByOtherFinding"));
    assert_eq!(
        check(|world| world.kubernetes.controller = Fact::Absent).condition("NodesReady"),
        ("Unknown", "Blocked")
    );
}

#[test]
fn a_new_controller_is_starting_until_it_has_resolved_its_classes() {
    let new = |world: &mut Snapshot| world.pod().created = ago(1);
    let unresolved = check(|world| {
        new(world);
        world.class().resolved.images.clear();
    });
    assert_eq!(unresolved.condition("Ready"), ("Unknown", "Starting"));
    check(new).is_quiet();
}

#[test]
fn a_new_controller_that_has_launched_is_past_starting() {
    let noisy = |launched| {
        check(|world| {
            (world.pod().created, world.pod().running_since) = (ago(3), Some(ago(3)));
            world.logs("cluster is waiting on sync for extended duration");
            world.kubernetes.claims.edit().last_launch = Some(ago(launched));
        })
    };
    assert_eq!(noisy(60).condition("Ready"), ("Unknown", "Starting"));
    noisy(1).is_quiet();
}

#[test]
fn a_new_controller_that_has_passed_is_starting_again_only_for_a_telling_error() {
    let new = |world: &mut Snapshot| world.pod().created = ago(1);
    let after = |error: &str| {
        next(&check(new).0, |world| {
            new(world);
            world.logs(error);
        })
    };
    after("cluster is waiting on sync for extended duration").is_quiet();
    assert_eq!(after("VcpuLimitExceeded").condition("Ready"), ("Unknown", "Starting"));
}

#[test]
fn symptoms_that_outlast_a_repair_stay_with_their_cause_for_a_while() {
    let previous = check(|world| {
        not_authorized::tests::fault(world);
        world.launch_without_joining();
    });
    let mut repaired = healthy();
    repaired.launch_without_joining();
    let ready = |previous: &KarpenterHealthStatus, recent| {
        let history = History { previous: previous.clone(), recent, ..History::default() };
        Checked(diagnose(&repaired, &KarpenterHealthSpec::default(), &history))
    };
    let key = || vec![previous.0.findings[0].key()];

    let waiting = ready(&ready(&previous.0, key()).0, key());
    waiting.proves(&not_authorized::RULE);
    assert!(waiting.0.findings[0].stale);
    assert_eq!(waiting.0.findings[0].message.matches("looks repaired").count(), 1);
    assert_eq!(ready(&waiting.0, Vec::new()).condition("Ready"), ("False", "Undetermined"));
}

#[test]
fn a_skipped_source_is_no_failure() {
    let checked = check(|world| world.make_unreadable(&Gap::skipped(Source::Iam, "skipped")));
    assert_eq!(
        [checked.condition("Ready"), checked.condition("PermissionsReady")],
        [("True", "PartiallyChecked"), ("Unknown", "SourceSkipped")]
    );
}

#[test]
fn a_read_that_only_enriches_does_not_count() {
    check_without(Source::Sts, |_| ()).is_quiet();
}

#[test]
fn an_ignored_finding_takes_its_symptoms_with_it() {
    let ignore = vec![Ignore { reason: "NodeRoleNotAuthorized".into(), ..Ignore::default() }];
    let checked = check_with(&KarpenterHealthSpec { ignore, ..Default::default() }, |world| {
        not_authorized::tests::fault(world);
        world.launch_without_joining();
    });
    assert_eq!(
        (checked.0.findings.len(), checked.0.findings[0].ignored, checked.condition("Ready").0),
        (1, true, "True")
    );
}

#[test]
fn it_waits_for_the_expected_version() {
    let expecting = |version: &str| {
        let controller = Some(ControllerRef { expect_version: Some(version.into()), ..ControllerRef::default() });
        check_with(&KarpenterHealthSpec { controller, ..Default::default() }, |_| ())
    };
    assert_eq!(
        [expecting("1.15.0").condition("Ready").1, expecting("v1.14").condition("Ready").1],
        ["AwaitingRollout", "Healthy"]
    );
}

#[test]
fn a_newer_release_is_judged_by_the_newest_facts() {
    let checked = check(|world| {
        world.run_version("1.20.0");
        *world.kubernetes.version.edit() = "1.36".parse().unwrap();
        world.class().ami_terms.clear();
        world.aws.images.edit().clear();
    });
    checked.is_quiet();
    assert_eq!(checked.0.karpenter.unwrap().known_up_to.as_deref(), Some("1.15"));
}

#[test]
fn a_blip_neither_clears_a_finding_nor_replaces_it_with_a_guess() {
    let first = check(renamed).0;
    let blind = next(&first, |world| {
        renamed(world);
        world.make_unreadable(&Gap::failed(Source::Eks, "throttled"));
    });
    assert_eq!(
        blind.0.findings.iter().map(|finding| (finding.key(), finding.stale)).collect::<Vec<_>>(),
        [(first.findings[0].key(), true)]
    );
    assert_eq!(next(&blind.0, renamed).0.findings, first.findings, "it keeps `since`");
    next(&blind.0, |_| ()).is_quiet();
}

#[test]
fn a_guess_clears_with_its_log_line_while_aws_stays_unreadable() {
    let first = check_without(Source::Ec2, |world| world.logs(&timeout("ssm", "52.94.1.1"))).0;
    assert_eq!(first.findings.len(), 1);
    next(&first, |world| world.make_unreadable(&Gap::failed(Source::Ec2, "denied"))).is_unknown();
}

#[test]
fn an_unrelated_gap_does_not_keep_a_fixed_finding() {
    next(&check(renamed).0, |world| {
        world.kubernetes.events = Fact::Unreadable(Gap::failed(Source::Kubernetes, "forbidden"))
    })
    .is_unknown();
}

#[test]
fn suspending_keeps_the_findings() {
    let status = suspended(
        &KarpenterHealthSpec::default(),
        &History { previous: check(renamed).0, ..History::default() },
        ago(0),
    )
    .status;
    assert!(status.findings[0].stale && status.conditions.iter().all(|condition| condition.reason == "Suspended"));
}

#[test]
fn a_thousand_hostile_findings_stay_within_the_stated_size() {
    let status = check(|world| {
        let name = |number| format!("{number}{}", "\"\\\u{1b}\n'é".repeat(300));
        let pool = world.pool().clone();
        world.kubernetes.pools.edit().extend((0..1000).map(|number| NodePool {
            name: name(number),
            class: name(number),
            ..pool.clone()
        }));
    })
    .0;
    let json = serde_json::to_string(&status).unwrap();
    assert!(json.len() < 165_000 && !json.contains("\\u001b"), "{}", json.len());
    assert_eq!(status.findings.len() as i32 + status.omitted_findings.unwrap(), 1000);
}

#[test]
fn an_empty_snapshot_proves_nothing() {
    let checked = check(|world| *world = Snapshot::default());
    checked.is_unknown();
    assert!(checked.0.unchecked[0].message.contains("Karpenter's Deployment"), "{:?}", checked.0.unchecked);
}

#[test]
fn no_fact_can_go_unread_without_a_trace() {
    let unread: [fn(&mut Kubernetes); 5] = [
        |cluster| cluster.pods = Fact::NotRead,
        |cluster| cluster.classes = Fact::NotRead,
        |cluster| cluster.pools = Fact::Absent,
        |cluster| cluster.claims = Fact::NotRead,
        |cluster| cluster.pending_pods = Fact::NotRead,
    ];
    unread.iter().for_each(|forget| check(|world| forget(&mut world.kubernetes)).is_unknown());
}

#[test]
fn an_instance_that_is_newer_than_the_last_read_of_aws_hides_nothing() {
    let checked = check(|world| {
        world.aws.queue_rules.edit().clear();
        world.stick_claim("Registered", "NodeNotFound", 1);
        world.aws.instances.set("i-0b2", Fact::NotRead);
    });
    assert_eq!(checked.condition("NodesReady"), ("True", "Healthy"));
}

#[test]
fn with_a_warning_the_message_names_it_and_does_not_say_healthy() {
    let status = check(|world| world.aws.queue_rules.edit().clear()).0;
    let message = &status.condition("Ready").unwrap().message;
    assert!(message.contains("InterruptionEventsUndelivered") && !message.contains("healthy"), "{message}");
}

#[test]
fn a_release_beyond_the_tables_does_not_pass_the_upgrade_gate() {
    let recent = |world: &mut Snapshot| {
        *world.kubernetes.version.edit() = "1.34".parse().unwrap();
        world.class().ami_terms.clear();
    };
    assert_eq!(check_upgrade("1.99", recent).condition("UpgradeReady"), ("Unknown", "UnknownRelease"));
    assert_eq!(check_upgrade("1.15", recent).condition("UpgradeReady").0, "True");
}

#[test]
fn a_list_that_was_cut_short_is_not_called_healthy() {
    let checked =
        check(|world| world.cut_short.push(Gap::out_of_sight(Source::Kubernetes, "3 workloads were left out")));
    checked.is_partly_checked("Ready");
    assert_eq!(checked.0.unchecked.len(), 1);
}

fn after(earlier: &Verdict, change: impl FnOnce(&mut Snapshot)) -> Verdict {
    let mut world = healthy();
    change(&mut world);
    let history =
        History { previous: earlier.status.clone(), unlisted: earlier.unlisted.clone(), ..History::default() };
    judge(&world, &KarpenterHealthSpec::default(), &history)
}

fn first(change: impl FnOnce(&mut Snapshot)) -> Verdict {
    after(&judge(&healthy(), &KarpenterHealthSpec::default(), &History::default()), change)
}

fn add_pools(world: &mut Snapshot, numbers: std::ops::Range<usize>, class: &str) {
    let pool = NodePool { class: class.into(), ..world.pool().clone() };
    let numbered = |number| NodePool { name: format!("pool-{number:03}"), ..pool.clone() };
    world.kubernetes.pools.edit().extend(numbers.map(numbered));
}

#[test]
fn a_finding_that_a_crowd_pushes_out_clears_only_when_it_is_gone() {
    let alone = first(|world| add_pools(world, 99..100, "gone"));
    let crowded = after(&alone, |world| add_pools(world, 0..100, "gone"));
    assert_eq!((crowded.findings.len(), crowded.cleared.len(), crowded.unlisted.len()), (100, 0, 1));
    let repaired = after(&crowded, |world| add_pools(world, 0..99, "gone"));
    assert_eq!(Vec::from_iter(repaired.cleared.iter().map(|old| &old.subject)), ["NodePool/pool-099"]);
}

#[test]
fn a_crowd_of_one_reason_leaves_room_for_another() {
    let crowded = check(|world| {
        add_pools(world, 0..100, "gone");
        world.aws.queue_rules.edit().clear();
    });
    assert_eq!(crowded.0.findings.last().unwrap().reason, "InterruptionEventsUndelivered");
}

#[test]
fn a_finding_that_another_fault_or_a_skipped_source_hides_has_not_cleared() {
    let broken = first(not_authorized::tests::fault);
    let hides: [fn(&mut Snapshot); 2] = [
        |world| world.kubernetes.controller = Fact::Absent,
        |world| world.make_unreadable(&Gap::skipped(Source::Eks, "skipped")),
    ];
    for hide in hides {
        let hidden = after(&broken, hide);
        assert_eq!(hidden.cleared, []);
        assert!(after(&hidden, |_| ()).cleared.contains(&broken.status.findings[0]));
    }
}

#[test]
fn every_listed_pool_is_a_pool() {
    let finding = check(|world| {
        add_pools(world, 0..100, "default");
        not_authorized::tests::fault(world);
    })
    .0
    .findings
    .remove(0);
    assert!(finding.pools.iter().all(|name| !name.contains(' ')) && finding.message.contains("101"), "{finding:#?}");
}

#[test]
fn two_repaired_causes_both_keep_the_symptoms_that_they_shared() {
    let symptoms = |world: &mut Snapshot| {
        world.launch_without_joining();
        world.class_fails("ValidationSucceeded", "RunInstancesAuthCheckFailed");
    };
    let broken = check(|world| {
        not_authorized::tests::fault(world);
        world.rewrite_policy(CONTROLLER_ROLE, "iam:PassRole", "s3:PutObject");
        symptoms(world);
    });
    let recent = Vec::from_iter(broken.0.findings.iter().map(|finding| finding.key()));
    let then = |previous: &Checked, change: fn(&mut Snapshot)| {
        let mut world = healthy();
        change(&mut world);
        let history = History { previous: previous.0.clone(), recent: recent.clone(), ..History::default() };
        Checked(diagnose(&world, &KarpenterHealthSpec::default(), &history))
    };
    then(&then(&broken, symptoms), Snapshot::launch_without_joining).proves(&not_authorized::RULE);
}

#[test]
fn a_line_that_was_cut_is_said_to_be() {
    let line = |length| format!("ERROR VcpuLimitExceeded {}\n", "x".repeat(length));
    let says_so = |length| paste(line(length)).0.unchecked.iter().any(|gap| gap.message.contains("64 KiB"));
    assert_eq!([60_000, 70_000, 700_000].map(says_so), [false, true, true]);
}
