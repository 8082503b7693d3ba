//! What is said of an objection, and which pool counts as the nearest.

use crate::*;

fn too_large(resource: &str, allocatable: i64) -> Objection {
    let (instance_type, resource) = ("m5.large".into(), resource.into());
    Objection::TooLarge(Shortfall { instance_type, resource, requested: 9 * GIB, allocatable, for_daemons: GIB })
}

fn limit() -> Objection {
    Objection::Limit { resource: CPU.into(), limit: ONE, used: ONE }
}

#[test]
fn a_remedy_suits_the_label_and_the_resource() {
    let spread = |key: &str| Objection::Spread { key: key.into(), wanted: "c".into() };
    let volume = |key: &str| Objection::Volume { claim: "data".into(), key: key.into(), wanted: "c".into() };
    let beside = |key: &str| {
        Objection::Neighbours(Box::new(Neighbours {
            key: key.into(),
            is_wanted: true,
            selector: "app=db".into(),
            domains: vec!["c".into()],
        }))
    };
    for (objection, words) in [
        (spread(ZONE), "needs a subnet there"),
        (volume(ZONE), "needs a subnet there"),
        (spread("rack"), "offer c for rack, or make"),
        (volume("rack"), "offer c for rack."),
        (too_large(STORAGE, 3 * GIB), "at most 2Gi ephemeral-storage, or enlarge the volume"),
        (too_large(MEMORY, 3 * GIB), "at most 2Gi memory, or let NodePool gpu admit larger"),
        (too_large(MEMORY, GIB), "admit instance types that have memory"),
        (beside(HOST), "Make room on a node"),
        (beside(ZONE), "Let NodePool gpu offer c"),
    ] {
        assert!(objection.remedy("gpu").contains(words), "{}", objection.remedy("gpu"));
    }
    let restricted = Ignored::RestrictedLabel(HOST.into());
    assert!(restricted.to_string().ends_with(HOST) && restricted.remedy().contains(HOST));
}

#[test]
fn a_pool_is_nearer_the_less_stands_in_its_way() {
    let taint = || Objection::Taint(taint("NoSchedule").remove(0));
    let refusals = [
        vec![limit()],
        vec![Objection::NoInstanceType],
        vec![Objection::Static],
        vec![Objection::NoInstanceType, Objection::TermGivenUp],
        vec![Objection::Static, Objection::TermGivenUp],
        vec![taint()],
        vec![taint(), limit()],
    ];
    let fits = [Fit::Fits, Fit::CannotTell("x".into())].into_iter().chain(refusals.map(Fit::Refused));
    let distances = Vec::from_iter(fits.map(|fit| fit.distance()));
    assert!(distances.is_sorted_by(|a, b| a < b), "{distances:?}");
}

#[test]
fn a_doubt_says_what_it_turns_on() {
    let turns_on_memory = |spec| {
        let words = world().says(&pod(spec)).concat();
        Fit::CannotTell(words.trim_start_matches("cannot tell ").into()).turns_on_learnt_memory()
    };
    assert!(
        turns_on_memory(json!({"requests": {"memory": "30Gi"}}))
            && !turns_on_memory(json!({"resourceClaims": [{"name": "gpu"}]}))
    );
    let mut world = world();
    world.cluster.placed_pods = Fact::NotRead;
    let apart = pod(json!({"affinity": required("podAntiAffinity", ZONE, "db")}));
    let spreading = pod(json!({"topologySpreadConstraints": spread(ZONE, json!({"minDomains": 3}))}));
    assert!(
        world.says(&apart)[0].contains("the pods with app=db are")
            && world.says(&spreading)[0].contains("are spread over")
    );
}
