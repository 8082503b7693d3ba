//! What pods that leave and arrive do to the counts of spreads and affinities.

use crate::{
    batches::{cpu, sites, with_nodes},
    *,
};

fn apart(key: &str, app: &str) -> Value {
    json!({"affinity": required("podAntiAffinity", key, app)})
}

fn db_that_repels_web() -> Value {
    json!({"app": "db", "requests": {"cpu": "1"}, "affinity": required("podAntiAffinity", HOST, "web")})
}

#[test]
fn only_the_pods_that_have_an_anti_affinity_repel_by_it_wherever_they_go() {
    let mut world = with_nodes(&["b1"]);
    world.run("a1", db_that_repels_web());
    assert_eq!(world.places(&[json!({}), json!({})]), "b1 b1");
    world.run("a1", json!({}));
    assert_eq!(world.empties("a1"), "b1 default#0");
}

#[test]
fn a_pod_that_repels_its_like_knows_only_the_zones_of_the_pools() {
    let mut world = with_nodes(&["c1"]);
    world.run("a1", db_that_repels_web());
    assert_eq!([apart(ZONE, "cache"), apart(ZONE, "web")].map(|it| world.places(&[it])), ["c1", "default#0"]);
}

#[test]
fn the_only_pod_of_a_group_may_move_to_any_zone() {
    let mut world = with_nodes(&["b1"]);
    world.run("a1", json!({"affinity": required("podAffinity", ZONE, "web")}));
    assert_eq!(world.empties("a1"), "b1");
}

#[test]
fn a_pod_that_was_not_counted_frees_no_place_in_its_spread() {
    let mut world = with_nodes(&["b1"]);
    world.run("a1", json!({"topologySpreadConstraints": spread(ZONE, json!({"nodeTaintsPolicy": "Honor"}))}));
    world.node("a1").taints = taint("NoSchedule");
    world.run("a2", json!({}));
    assert_eq!(world.empties("a1"), "b1");
}

#[test]
fn a_new_node_counts_only_in_the_spreads_that_select_it() {
    let mut world = world();
    world.pool.requirements = vec![Requirement::one_of(ZONE, ["a"]), Requirement::one_of("team", ["x"])];
    world.add_pool("other", Requirement::one_of("team", ["ml"]));
    let elsewhere = json!({"requests": {"cpu": "1"}, "nodeSelector": {"team": "ml", ZONE: "a"}});
    let spreading = json!({"nodeSelector": {"team": "x"}, "topologySpreadConstraints": spread(ZONE, json!({}))});
    assert_eq!(world.places(&[elsewhere, spreading]), "other#0 default#1");
}

#[test]
fn a_new_node_closes_every_zone_that_it_may_land_in() {
    let mut world = world();
    world.pool.requirements = vec![Requirement::one_of(ZONE, ["a", "b"])];
    assert_eq!(world.places(&[json!({"app": "db", "requests": {"cpu": "1"}}), apart(ZONE, "db")]), "default#0 none");
}

#[test]
fn a_spread_whose_pod_gave_nothing_up_remembers_the_batch() {
    let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [requirement(ZONE, "In", &["a", "b"])]}]});
    let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
    let spreading = json!({"affinity": affinity, "topologySpreadConstraints": spread(HOST, json!({}))});
    assert_eq!(with_nodes(&["a1", "b1"]).places(&[cpu("1"), spreading]), "a1 b1");
}

#[test]
fn a_choice_among_equal_zones_is_left_to_chance() {
    let certain = |world: &World| {
        let pods = [pod(json!({"topologySpreadConstraints": spread(ZONE, json!({}))}))];
        world.ask(|around, pods| Scheduler::new(around).unwrap().place(&[first(&pods[0])]).certain_placements, &pods)
    };
    let mut world = world();
    assert_eq!(certain(&world), Some(1));
    world.run("a1", json!({}));
    assert_eq!(certain(&world), None);
}

#[test]
fn a_pod_that_has_moved_counts_only_where_it_is_now() {
    let mut world = with_nodes(&["b1"]);
    world.run("a1", json!({"app": "db"}));
    let (daemons, later, leaving) = (Pods::default(), pod(apart(ZONE, "db")), [world.named("a1")]);
    let mut scheduler = world.scheduler(&daemons);
    assert_eq!(sites(scheduler.place(&[first(&later)])), "b1");
    let plan = scheduler.simulate(Trial { leaving: &leaving, batch: scheduler.pods_on("a1"), ..Trial::default() });
    scheduler.carry_out(&leaving, &plan, &[]);
    assert_eq!(sites(scheduler.place(&[first(&later)])), "default#0");
}
