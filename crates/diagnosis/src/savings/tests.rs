use std::sync::Arc;

use super::*;
use crate::testing::*;

fn of(change: impl FnOnce(&mut Snapshot)) -> Savings {
    let mut world = priced(1);
    change(&mut world);
    savings(&world, &[])
}

fn ranking(savings: &Savings) -> Vec<(&str, usize, Option<f64>)> {
    savings.holders.iter().map(|it| (it.subject.as_str(), it.nodes.len(), it.saving)).collect()
}

/// Each of the first three has one pod, and the last has room for just one of them.
fn three_for_one_place(world: &mut Snapshot) {
    ["a", "b", "c"].into_iter().for_each(|name| _ = world.add_node(name, 2));
    world.add_node("d", 2).pool = None;
    world.kubernetes.fleet.edit().claims.pop();
    world.add_workload("web", 1500, &["a", "b", "c"]);
}

#[test]
fn free_room_is_counted_once() {
    let held = of(|world| {
        three_for_one_place(world);
        world.guard("web");
    });
    assert_eq!(ranking(&held), [("PodDisruptionBudget/apps/web", 1, Some(0.1))]);
    assert_eq!(
        (held.cost, held.saving, held.holders[0].owner.as_deref()),
        (Some(0.3), Some(0.1), Some("Deployment/apps/web"))
    );
    let free = of(three_for_one_place);
    assert_eq!((ranking(&free), free.under_way.saving), (vec![], Some(0.1)));
}

#[test]
fn a_node_with_two_holders_counts_for_the_narrower_and_names_the_other() {
    let savings = of(|world| {
        world.pool().disruption.consolidation_policy = "WhenEmpty".into();
        [("a", 8), ("b", 4)].into_iter().for_each(|(name, cpus)| _ = world.add_node(name, cpus));
        world.add_workload("job", 1500, &["a"]).guards.do_not_disrupt = Some("true".into());
        world.add_workload("web", 3500, &["b"]);
    });
    assert_eq!(savings.saving, Some(0.3));
    assert!(
        savings.holders.iter().any(|it| it.kind == Kind::Annotation && it.needs_also == ["NodePool/default"]),
        "{savings:#?}"
    );
    assert!(savings.holders.iter().any(|it| it.kind == Kind::Policy && it.fix.contains("WhenEmptyOrUnderutilized")));
}

#[test]
fn only_the_preference_that_matters_is_listed() {
    let savings = of(|world| {
        ["a", "b", "c"].into_iter().for_each(|name| _ = world.add_node(name, 2));
        world.add_workload("alone", 100, &["a"]);
        world.keep_apart(Some(1));
        world.add_workload("web", 300, &["a", "b", "c"]);
        world.keep_apart(Some(1));
    });
    assert_eq!(ranking(&savings), [("Deployment/apps/web", 2, Some(0.2))]);
}

#[test]
fn the_gates_steps_close_the_budgets_before_the_restart() {
    let mut world = priced(8);
    world.add_node("a", 8);
    world.add_workload("web", 1500, &["a"]);
    world.buy_spot();
    let holders = savings(&world, &[]).holders;
    let (kind, fix) = (holders[0].kind, &holders[0].fix);
    let [budgets, restart] = ["budgets", "SpotToSpotConsolidation=true"].map(|words| fix.find(words));
    assert!(kind == Kind::Gate && budgets.is_some() && budgets < restart, "{holders:#?}");
}

#[test]
fn a_pod_that_has_moved_repels_from_its_new_node() {
    let savings = of(|world| {
        three_for_one_place(world);
        world.kubernetes.placed_pods.edit().0.clear();
        world.add_workload("web", 100, &["a", "b", "c"]);
        world.keep_apart(None);
    });
    assert_eq!(savings.under_way.nodes.len(), 1);
}

#[test]
fn a_pod_with_resource_claims_leaves_only_its_own_node_undecided() {
    let savings = of(|world| {
        ["a", "b"].into_iter().for_each(|name| _ = world.add_node(name, 2));
        Arc::make_mut(&mut world.add_workload("gpu", 100, &["a"]).needs).has_resource_claims = true;
        world.add_workload("web", 100, &["b"]);
    });
    assert_eq!(
        (&savings.under_way.nodes[..], &savings.unknown[0].nodes[..]),
        (&["b".to_owned()][..], &["a".to_owned()][..])
    );
    assert!(savings.unknown[0].message.contains("apps/gpu-0"));
}

#[test]
fn what_was_not_read_is_never_a_saving_of_nothing() {
    let gap = Gap::failed(Source::Ec2, "pricing:GetProducts was denied");
    let unpriced = of(|world| {
        three_for_one_place(world);
        world.guard("web");
        world.baseline.prices = Fact::Unreadable(gap.clone());
    });
    assert_eq!((unpriced.saving, ranking(&unpriced)), (None, vec![("PodDisruptionBudget/apps/web", 1, None)]));
    assert!(unpriced.unknown[0].message.contains("pricing:GetProducts"));
    let without_pdbs = of(|world| {
        three_for_one_place(world);
        world.kubernetes.pdbs = Fact::Unreadable(gap);
    });
    assert_eq!((without_pdbs.judged, without_pdbs.saving), (false, None));
}

#[test]
fn a_reservation_is_idle_only_if_a_pool_could_use_it() {
    let in_zone = |zone: &str, available| {
        let reservation = Reservation {
            instance_type: "m5.large".into(),
            availability_zone: Some(zone.into()),
            id: Some("cr-1".into()),
            available,
        };
        of(|world| world.baseline.reservations = Fact::Present(vec![reservation]))
            .idle_reservations
            .first()
            .and_then(|it| it.cost)
    };
    assert_eq!(
        [in_zone("us-west-2a", Some(4)), in_zone("us-west-2a", Some(0)), in_zone("us-west-2c", Some(4))],
        [Some(0.4), None, None]
    );
}

#[test]
fn a_change_of_policy_stops_consolidation_or_lets_it_start() {
    let mut open = priced(1);
    three_for_one_place(&mut open);
    let mut shut = open.clone();
    shut.pool().disruption.consolidate_after = Some("Never".into());
    let summary = |before, after| {
        Vec::from_iter(shifts(before, after).unwrap().into_iter().map(|it| (it.starts, it.nodes, it.cost, it.saving)))
    };
    assert_eq!(summary(&open, &shut), [(false, 3, Some(0.3), Some(0.1))]);
    assert_eq!(summary(&shut, &open), [(true, 3, Some(0.3), Some(0.1))]);
    assert_eq!(summary(&open, &open), []);
}

#[test]
fn a_node_that_comes_for_what_kube_scheduler_leaves_over_is_taken_off_the_saving() {
    let saving = |first_by_name: &str| {
        let found = of(|world| {
            world.add_node("a", 8);
            for name in ["b", "c"] {
                world.add_node(name, 4).pool = None;
                world.kubernetes.fleet.edit().claims.pop();
            }
            world.add_workload("resident", 1800, &["c"]);
            // The smaller pod takes the emptier node if it comes first, and then the larger fits on neither.
            world.add_workload(first_by_name, 2000, &["a"]);
            world.add_workload("large", 3000, &["a"]);
        });
        found.under_way.saving
    };
    assert_eq!(["small", "early"].map(saving), [Some(0.4), Some(0.2)]);
}

/// It is tried first and cannot go, so no nodes go together.
fn add_a_full_node(world: &mut Snapshot) {
    world.add_node("brimful", 32);
    world.add_workload("brimful", 31_800, &["brimful"]);
}

#[test]
fn the_pools_take_turns_at_the_free_room() {
    let freed = |pool_of_small: &str| {
        let found = of(|world| {
            let other = NodePool { name: "other".into(), ..world.pool().clone() };
            world.kubernetes.pools.edit().push(other);
            add_a_full_node(world);
            for (name, cpus, pool) in [("large", 4, "default"), ("small", 2, pool_of_small)] {
                world.add_node(name, cpus).pool = Some(pool.into());
                world.kubernetes.fleet.edit().claims.last_mut().unwrap().pool = pool.into();
                world.add_workload(name, 750 * i64::from(cpus), &[name]);
            }
            world.add_node("spare", 4).pool = None;
            world.kubernetes.fleet.edit().claims.pop();
        });
        found.under_way.nodes
    };
    assert_eq!(["default", "other"].map(freed), [["large"], ["small"]]);
}

#[test]
fn after_a_move_the_first_node_that_was_kept_gets_the_new_room() {
    let found = of(|world| {
        add_a_full_node(world);
        world.add_node("first", 2);
        world.add_workload("first", 1650, &["first"]);
        // The taint keeps its room from the others until it is replaced.
        let taint = Taint { key: "old".into(), effect: "NoSchedule".into(), ..Taint::default() };
        world.add_node("second", 8).taints.push(taint);
        world.add_workload("second", 275, &["second"; 8]);
        world.add_node("third", 2);
        world.add_workload("third", 825, &["third"; 2]);
    });
    assert_eq!(found.under_way.nodes, ["second", "first"]);
}

#[test]
fn a_snapshot_whose_nodes_were_renamed_frees_the_same() {
    let mut world = priced(1);
    ["first", "second", "third"].into_iter().for_each(|name| _ = world.add_node(name, 2));
    world.add_workload("web", 300, &["first", "second", "third"]);
    let renamed = Snapshot::from_json(world.to_json().replace("\"first\"", "\"unnamed\"").as_bytes()).unwrap();
    assert_eq!([&world, &renamed].map(|it| savings(it, &[]).under_way.saving), [Some(0.2); 2]);
}

fn left_to_chance() -> Snapshot {
    let mut world = priced(1);
    let (mut random, names) = (fastrand::Rng::with_seed(2), Vec::from_iter((0..20).map(|it| format!("node-{it:02}"))));
    for name in &names {
        world.add_node(name, 4);
        for number in 0..3 {
            world.add_workload(&format!("{name}-{number}"), 100 * random.i64(3..=13), &[name]);
        }
    }
    world
}

#[test]
fn the_range_is_given_only_where_chance_moves_the_figure() {
    let held = |mut world: Snapshot| {
        world.pool().disruption.consolidation_policy = "WhenEmpty".into();
        savings(&world, &[])
    };
    let Savings { saving: Some(saving), range: Some(SavingRange { least, most }), .. } = held(left_to_chance()) else {
        panic!("there is no range");
    };
    assert!(least < most && (least..=most).contains(&saving), "{least} {saving} {most}");
    let mut certain = priced(1);
    three_for_one_place(&mut certain);
    let certain = held(certain);
    assert_eq!((certain.saving, certain.range), (Some(0.1), None));
}

#[test]
fn the_figure_is_that_of_the_median_draw() {
    let world = left_to_chance();
    let launches = Vec::from_iter(std::iter::repeat_with(Launched::new).take(MOST_DRAWS));
    let cx = Context::new(&world, None);
    let freed = |(draw, launched)| judge(&cx, launched, Chance(draw), |_| true).unwrap().under_way.saving.unwrap();
    let mut draws = Vec::from_iter(launches.iter().enumerate().map(freed));
    let first = draws[0];
    draws.sort_by(f64::total_cmp);
    assert_ne!(first, draws[MOST_DRAWS / 2], "chance must matter in this cluster: {draws:?}");
    assert_eq!(savings(&world, &[]).under_way.saving, Some(draws[MOST_DRAWS / 2]));
}
