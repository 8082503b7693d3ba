use std::sync::Arc;

use super::{Decision::*, *};
use crate::{savings::Kind, testing::*};

/// Of the node `a`.
fn ask(families: u32, change: impl FnOnce(&mut Snapshot)) -> (Answer, Consolidation) {
    let mut world = priced(families);
    change(&mut world);
    let mut answer = why_node(&world, "a").unwrap();
    let Some(Details::Node(details)) = &mut answer.details else { panic!("{answer:?}") };
    let consolidation = details.consolidation.take().unwrap();
    (answer, consolidation)
}

/// Its one pod would fit on a quarter of it.
fn half_empty(world: &mut Snapshot) {
    world.add_node("a", 8);
    world.add_workload("web", 1500, &["a"]);
}

fn then(first: fn(&mut Snapshot), second: impl FnOnce(&mut Snapshot)) -> impl FnOnce(&mut Snapshot) {
    move |world| {
        first(world);
        second(world);
    }
}

fn kinds(of: &Consolidation) -> (Decision, Vec<Kind>) {
    (of.decision, of.changes.iter().map(|it| it.kind).collect())
}

fn with_room(world: &mut Snapshot) {
    half_empty(world);
    world.add_node("b", 8).do_not_disrupt = true;
}

fn deny_prices(world: &mut Snapshot) {
    world.baseline.prices = Fact::Unreadable(Gap::failed(Source::Ec2, "pricing:GetProducts was denied"));
}

#[test]
fn a_node_whose_pods_fit_elsewhere_is_deleted_with_or_without_prices() {
    let (answer, it) = ask(1, with_room);
    assert_eq!((answer.verdict, it.decision, it.saving), (Verdict::Leaving, Delete, Some(0.4)));
    assert_eq!((it.placements[0].pod.as_str(), it.placements[0].node.as_deref()), ("apps/web-0", Some("b")));
    let (_, it) = ask(1, then(with_room, deny_prices));
    assert_eq!((it.decision, it.saving), (Delete, None));
}

#[test]
fn a_replacement_must_be_strictly_cheaper_and_needs_prices() {
    let (_, it) = ask(2, half_empty);
    assert_eq!((it.decision, it.saving, it.confidence), (Replace, Some(0.3), None));
    assert_eq!(it.replacement.unwrap().instance_types, ["m5.large", "m6.large", "m5.xlarge", "m6.xlarge"]);
    let (answer, it) = ask(2, then(half_empty, |world| _ = world.add_workload("big", 5000, &["a"])));
    assert_eq!((answer.verdict, kinds(&it)), (Verdict::Stays, (Keep, vec![Kind::Requirement])));
    assert!(
        it.because.contains("nothing that holds the pods under $0.400 (m5.2xlarge)") && it.because.contains("buy Spot"),
        "{}",
        it.because
    );
    let (answer, it) = ask(2, then(half_empty, deny_prices));
    assert!(
        answer.verdict == Verdict::Stays && it.decision == Unknown && it.because.contains("pricing:GetProducts"),
        "{it:?}"
    );
}

#[test]
fn the_least_change_is_the_preference_and_not_the_pool() {
    let (answer, it) = ask(1, |world| {
        ["a", "b"].into_iter().for_each(|name| _ = world.add_node(name, 8));
        world.pool().requirements.push(Requirement::one_of("karpenter.k8s.aws/instance-cpu", ["8"]));
        world.add_workload("web", 500, &["a", "b"]);
        world.keep_apart(Some(100));
    });
    assert_eq!((kinds(&it), it.saving), ((Keep, vec![Kind::Preference]), Some(0.4)));
    assert!(
        answer.message.contains("Deployment/apps/web prefers a host without another pod of app"),
        "{}",
        answer.message
    );
}

#[test]
fn a_required_anti_affinity_is_dropped_for_every_replica() {
    let (_, it) = ask(1, |world| {
        ["a", "b"].into_iter().for_each(|name| _ = world.add_node(name, 2));
        world.add_workload("web", 500, &["a", "b"]);
        world.keep_apart(None);
    });
    assert_eq!(kinds(&it), (Keep, vec![Kind::Affinity]));
}

#[test]
fn spot_replaces_spot_only_under_the_gate_and_with_fifteen_types() {
    let gated =
        |world: &mut Snapshot| world.controller().settings.feature_gates = Some("SpotToSpotConsolidation=true".into());
    let on_spot = || then(half_empty, |world| world.buy_spot());
    assert_eq!(kinds(&ask(8, on_spot()).1), (Keep, vec![Kind::Gate]));
    let [enough, too_few] = [8, 7].map(|families| ask(families, then(gated, on_spot())).1);
    assert_eq!((enough.decision, enough.replacement.unwrap().instance_types.len()), (Replace, 15));
    assert!(too_few.decision == Keep && too_few.because.contains("has 14"), "{too_few:?}");
}

#[test]
fn a_type_counts_at_its_dearest_zone() {
    let with_price = |dear: f64| {
        ask(
            1,
            then(half_empty, |world| {
                world.add_workload("big", 5000, &["a"]);
                world.pool().requirements = vec![Requirement::one_of(labels::INSTANCE_TYPE, ["m5.2xlarge"])];
                Arc::make_mut(world.baseline.prices.edit())
                    .spot
                    .get_mut("m5.2xlarge")
                    .unwrap()
                    .insert("us-west-2b".into(), dear);
            }),
        )
    };
    assert_eq!([0.39, 0.41].map(|dear| with_price(dear).1.decision), [Replace, Keep]);
}

#[test]
fn min_values_must_hold_among_the_cheaper_types() {
    let wanting = |count| {
        let all = Requirement {
            key: labels::INSTANCE_TYPE.into(),
            operator: "Exists".into(),
            values: Vec::new(),
            min_values: Some(count),
        };
        kinds(&ask(1, then(half_empty, |world| world.pool().requirements.push(all))).1)
    };
    assert_eq!([2, 3].map(wanting), [(Replace, vec![]), (Keep, vec![Kind::MinValues])]);
}

#[test]
fn an_overlay_changes_the_decision_and_not_the_list_price() {
    let with = |overlays: Fact<Vec<Overlay>>| {
        ask(
            1,
            then(half_empty, |world| {
                (world.controller().settings.feature_gates, world.baseline.overlays) =
                    (Some("NodeOverlay=true".into()), overlays);
            }),
        )
        .1
    };
    let on = |types: &[&str]| {
        let requirements = vec![Requirement::one_of(labels::INSTANCE_TYPE, types.iter().copied())];
        Fact::Present(vec![Overlay { requirements, price: Some("9".into()), ..Overlay::default() }])
    };
    assert_eq!(with(on(&["m5.large", "m5.xlarge"])).decision, Keep);
    assert_eq!([with(on(&["m5.large"])).saving, with(on(&["m5.2xlarge"])).saving], [Some(0.2), Some(0.3)]);
    assert_eq!(with(Fact::NotRead).decision, Unknown);
}

#[test]
fn a_free_slot_of_a_reservation_attracts_a_full_node() {
    let with = |slots: Option<u32>| {
        ask(
            1,
            then(half_empty, |world| {
                world.add_workload("big", 5000, &["a"]);
                let reservation = Reservation {
                    instance_type: "m5.4xlarge".into(),
                    availability_zone: Some("us-west-2a".into()),
                    id: Some("cr-1".into()),
                    available: slots,
                };
                (world.class().uses_reservations, world.class().resolved.reservations) =
                    (true, Some(vec![reservation.clone()]));
                world.baseline.reservations = slots.map_or(Fact::NotRead, |_| Fact::Present(vec![reservation]));
                world.pool().requirements[0].values.push("reserved".into());
            }),
        )
        .1
        .decision
    };
    assert_eq!([Some(1), Some(0), None].map(with), [Replace, Keep, Unknown]);
}

#[test]
fn balanced_weighs_the_saving_against_the_disruption() {
    let on = |release: &'static str| {
        kinds(
            &ask(1, |world| {
                world.run_version(release);
                world.pool().disruption.consolidation_policy = "Balanced".into();
                world.add_node("a", 2);
                world.add_node("b", 32).do_not_disrupt = true;
                world.add_workload("web", 100, &["a"; 5]);
            })
            .1,
        )
    };
    assert_eq!(["1.14.1", "1.13.0"].map(on), [(Keep, vec![Kind::Policy]), (Delete, vec![])]);
}

#[test]
fn balanced_is_in_doubt_where_the_pods_of_a_blocked_node_decide() {
    let beside = |is_pinned: bool| {
        ask(1, |world| {
            world.run_version("1.14.1");
            world.pool().disruption =
                Policy { consolidation_policy: "Balanced".into(), budgets: None, ..world.pool().disruption.clone() };
            world.add_node("a", 2);
            world.add_node("b", 8).do_not_disrupt = is_pinned;
            world.add_workload("web", 100, &["a"]);
            world.add_workload("api", 100, &["b"; 9]);
        })
        .1
        .decision
    };
    assert_eq!([false, true].map(beside), [Delete, Unknown]);
}

#[test]
fn a_recent_node_takes_no_pod_from_1_14_on() {
    let on = |release: &'static str| {
        ask(
            1,
            then(with_room, |world| {
                world.run_version(release);
                world.pool().disruption.consolidate_after = Some("10m".into());
                world.kubernetes.fleet.edit().claims[1].last_pod_event = Some(ago(1));
            }),
        )
        .1
        .decision
    };
    assert_eq!(["1.14.1", "1.13.0"].map(on), [Replace, Delete]);
}

#[test]
fn two_nodes_that_each_stay_go_together_if_the_budget_allows_two() {
    let allowing = |nodes: &str| {
        ask(1, |world| {
            world.pool().disruption.budgets = Some(vec![Budget { nodes: nodes.into(), ..Budget::default() }]);
            Arc::make_mut(world.baseline.prices.edit()).on_demand.insert("m5.xlarge".into(), 0.15);
            ["a", "b"].into_iter().for_each(|name| _ = world.add_node(name, 2));
            world.add_workload("web", 1500, &["a", "b"]);
        })
        .1
    };
    let together = allowing("2");
    assert_eq!((together.decision, together.saving, together.together.unwrap().nodes.len()), (Replace, Some(0.05), 2));
    assert_eq!(allowing("1").decision, Keep);
}

#[test]
fn a_node_that_was_lately_nominated_still_goes_with_another() {
    let (_, answer) = ask(1, |world| {
        Arc::make_mut(world.baseline.prices.edit()).on_demand.insert("m5.xlarge".into(), 0.15);
        ["a", "b"].into_iter().for_each(|name| _ = world.add_node(name, 2));
        world.add_workload("web", 1500, &["a", "b"]);
        world.kubernetes.fleet.edit().claims[1].hold = Some(karpenter_health_cluster::Hold::Nominated);
    });
    assert_eq!(answer.together.map(|it| it.nodes), Some(vec!["b".into(), "a".into()]));
}

#[test]
fn a_node_that_goes_with_either_of_two_alike_names_neither() {
    let (_, answer) = ask(1, |world| {
        world.pool().disruption.budgets = Some(vec![Budget { nodes: "2".into(), ..Budget::default() }]);
        Arc::make_mut(world.baseline.prices.edit()).on_demand.insert("m5.xlarge".into(), 0.15);
        ["a", "b", "c"].into_iter().for_each(|name| _ = world.add_node(name, 2));
        world.add_workload("web", 1500, &["a", "b", "c"]);
        world.add_workload("side", 10, &["b", "c"]);
    });
    assert!(answer.decision == Replace && answer.together.is_none(), "{answer:#?}");
    assert!(answer.placements.is_empty() && answer.saving.is_none(), "{answer:#?}");
}

#[test]
fn a_node_that_is_one_of_three_alike_may_or_may_not_be_in_the_pair() {
    let (_, answer) = ask(1, |world| {
        world.pool().disruption.budgets = Some(vec![Budget { nodes: "2".into(), ..Budget::default() }]);
        Arc::make_mut(world.baseline.prices.edit()).on_demand.insert("m5.xlarge".into(), 0.15);
        ["a", "b", "c"].into_iter().for_each(|name| _ = world.add_node(name, 2));
        world.add_workload("web", 1500, &["a", "b", "c"]);
    });
    assert!(answer.decision == super::Decision::Unknown && answer.together.is_none(), "{answer:#?}");
}

#[test]
fn karpenters_refusal_outranks_the_list_prices_until_the_pods_change() {
    let said = |world: &mut Snapshot| {
        let claim = &mut world.kubernetes.fleet.edit().claims[0];
        (claim.unconsolidatable, claim.unconsolidatable_at) =
            (Some("Can't replace with a cheaper node".into()), Some(ago(5)));
    };
    assert_eq!(
        [half_empty, with_room]
            .map(|world| ask(1, then(world, said)).1)
            .map(|it| (it.decision, it.confidence.is_some())),
        [(Keep, false), (Keep, true)]
    );
    let outdated = ask(
        1,
        then(half_empty, |world| {
            said(world);
            world.kubernetes.fleet.edit().claims[0].last_pod_event = Some(ago(1));
        }),
    );
    assert_eq!(outdated.1.decision, Replace);
}

#[test]
fn only_what_turns_on_a_price_is_likely_in_an_isolated_vpc() {
    let isolate = |world: &mut Snapshot| world.controller().settings.isolated_vpc = true;
    assert_eq!([half_empty, with_room].map(|world| ask(1, then(world, isolate)).1.confidence.is_some()), [true, false]);
}

#[test]
fn a_budget_of_zero_blocks_for_good_and_a_window_only_until_it_ends() {
    let under = |schedule: Option<&str>| {
        let budget = Budget {
            nodes: "0".into(),
            schedule: schedule.map(Into::into),
            duration: schedule.map(|_| "23h59m".into()),
            reasons: None,
        };
        let (answer, it) = ask(1, then(with_room, |world| world.pool().disruption.budgets = Some(vec![budget])));
        (
            answer.verdict,
            it.decision,
            answer.of_node().unwrap().windows[1].next.map(|time| time.strftime("%R").to_string()),
        )
    };
    assert_eq!(
        [None, Some("@daily")].map(under),
        [(Verdict::Blocked, Delete, None), (Verdict::Waiting, Delete, Some("23:59".into()))]
    );
}

#[test]
fn the_launch_says_why_a_node_is_on_demand() {
    let why = |allowed_spot: bool, pool_allows: bool| {
        let (answer, _) = ask(
            1,
            then(half_empty, |world| {
                world.pool().requirements.retain(|_| !pool_allows);
                world.kubernetes.fleet.edit().claims[0].order =
                    Some(Order { cpu: 6000, memory: GIB, types: 3, allowed_spot });
            }),
        );
        let launch = answer.of_node().unwrap().launch.as_ref().unwrap();
        assert_eq!((launch.price, launch.requested.cpu), (Some(0.4), 0.19));
        assert!(launch.why_size.contains("6 cpu and 1Gi memory"), "{}", launch.why_size);
        launch.why_capacity_type.clone()
    };
    assert!(
        why(true, true).contains("to be had as Spot")
            && why(false, true).contains("claim did not allow")
            && why(false, false).contains("does not allow")
    );
}
