//! Which of a pod's terms, and which of the pools, comes nearest.

use crate::{trials::preferring_zone, *};

fn in_zone(zone: &str) -> [Requirement; 1] {
    [requirement(ZONE, "In", &[zone])]
}

#[test]
fn mismatches_are_the_taints_and_the_labels_together() {
    let mut world = world();
    world.pool.taints = taint("NoSchedule");
    let pods = [pod(json!({"nodeSelector": {"team": "ml"}}))];
    let count = world.ask(
        |around, pods| Judge::new(around.pools[0], &around).mismatches(&Applicant::new(first(&pods[0]), &around)),
        &pods,
    );
    assert_eq!(count, 2);
}

#[test]
fn a_term_that_only_a_limit_stops_is_the_nearest() {
    let mut world = world();
    world.pool.limits = labels([("cpu", "0")]);
    let no_type = [requirement("karpenter.k8s.aws/instance-family", "In", &["z9"])];
    assert!(world.says(&with_terms(&[&no_type, &in_zone("a")])).concat().contains("its limit"));
}

#[test]
fn a_term_is_said_to_be_given_up_only_if_it_would_fit() {
    let mut world = world();
    world.pool.taints = taint("PreferNoSchedule");
    let is_given_up = |zone| world.says(&with_terms(&[&in_zone(zone), &in_zone("c")])).concat().contains("drops it");
    assert_eq!(["a", "d"].map(is_given_up), [true, false]);
}

#[test]
fn of_the_pools_that_fit_the_ready_one_that_meets_a_preference_is_first() {
    let mut world = world();
    world.add_pool("unready", Requirement::one_of(ZONE, ["a"]));
    world.add_pool("other", Requirement::one_of(ZONE, ["b"]));
    let order = world.ask(
        |around, pods| {
            let fits = Judge::fits_of_all(&Applicant::new(first(&pods[0]), &around), &around);
            Vec::from_iter(fits.into_iter().map(|(pool, fit)| format!("{} {fit:?}", pool.spec.name)))
        },
        &[pod(preferring_zone("a"))],
    );
    assert_eq!(order, ["default Fits", "other Fits", "unready Fits"]);
}
