//! Spreads, and affinity in both directions, for a new node.

use crate::*;

/// A pod of `app` runs on each of these nodes.
fn running(app: &str, nodes: &[&str]) -> World {
    let mut world = world();
    for node in nodes {
        world.run(node, json!({"app": app}));
    }
    world
}

fn spreading(more: Value) -> PodGroup {
    pod(json!({"topologySpreadConstraints": spread(ZONE, more)}))
}

fn near(kind: &str, key: &str, app: &str) -> PodGroup {
    pod(json!({"affinity": required(kind, key, app)}))
}

#[test]
fn another_pools_zone_can_hold_a_spread_back() {
    let says = |nodes: &[&str], more| {
        let mut world = running("web", nodes);
        world.add_pool("other", Requirement::one_of(ZONE, ["c"])).taints = taint("NoSchedule");
        world.says(&spreading(more)).concat()
    };
    assert_eq!(says(&["a1"], json!({})), "");
    assert_eq!(says(&["a1", "b1"], json!({})), "the pod's spread needs c for topology.kubernetes.io/zone");
    assert_eq!(says(&["a1", "b1"], json!({"nodeTaintsPolicy": "Honor"})), "");
    assert_eq!(says(&["a1", "b1"], json!({"whenUnsatisfiable": "ScheduleAnyway"})), "");
    // The skew would allow its own zones, but Karpenter picks the emptiest of those that the pool does not rule out.
    assert!(says(&["a1", "b1"], json!({"maxSkew": 2})).contains("needs c"));
}

#[test]
fn a_spread_counts_from_the_emptiest_domain_and_counts_the_pod_only_if_it_selects_it() {
    let fits = |nodes: &[&str], app: &str, more| {
        let mut world = running("web", nodes);
        world.pool.requirements = vec![Requirement::one_of(ZONE, ["a"])];
        world.node("b1");
        world.fits(&pod(json!({"app": app, "topologySpreadConstraints": spread(ZONE, more)})))
    };
    assert!(
        !fits(&["a1"], "web", json!({}))
            && fits(&["a1"], "other", json!({}))
            && fits(&["a1"], "web", json!({"maxSkew": 2}))
    );
    assert!(
        fits(&["a1", "b1"], "web", json!({"minDomains": 2})) && !fits(&["a1", "b1"], "web", json!({"minDomains": 3}))
    );
}

#[test]
fn a_spread_counts_only_the_pods_that_stay_on_nodes_that_its_policies_admit() {
    let fits = |more, change: fn(&mut World)| {
        let mut world = running("web", &["a1"]);
        (world.pool.requirements, world.pool.labels) =
            (vec![Requirement::one_of(ZONE, ["a"])], labels([("team", "x")]));
        world.node("b1").labels.extend(labels([("team", "x")]));
        change(&mut world);
        world.fits(&pod(json!({"nodeSelector": {"team": "x"}, "topologySpreadConstraints": spread(ZONE, more)})))
    };
    let ignoring = || json!({"nodeAffinityPolicy": "Ignore"});
    assert!(fits(json!({}), |_| ()) && !fits(ignoring(), |_| ()));
    assert!(fits(json!({"nodeAffinityPolicy": "Ignore", "nodeTaintsPolicy": "Honor"}), |world| world
        .node("a1")
        .taints =
        taint("NoSchedule")));
    assert!(!fits(ignoring(), |world| world.run("b1", json!({})).pods[0].deleted = Some(Default::default())));
    assert!(!fits(ignoring(), |world| world.run("b1", json!({})).namespace = "other".into()));
}

#[test]
fn a_volume_narrows_a_spread_only_in_older_releases() {
    let says = |narrows, nodes: &[&str], min_domains| {
        let (mut world, mut spec) = (running("web", nodes), with_claim("data"));
        world.behaviour.narrows_spreads_by_volume = narrows;
        world.add_volume("data", &["a"]);
        spec["topologySpreadConstraints"] = spread(ZONE, json!({"minDomains": min_domains}));
        world.says(&pod(spec)).concat()
    };
    assert!(says(false, &["a1"], 1).contains("volume lies where") && says(true, &["a1"], 1).is_empty());
    assert!(says(true, &["a1", "b1"], 2).contains("minDomains") && says(false, &["a1", "b1"], 2).is_empty());
}

#[test]
fn a_spread_may_be_over_what_only_the_types_have() {
    let over = |key: &str| world().says(&pod(json!({"topologySpreadConstraints": spread(key, json!({}))}))).concat();
    assert_eq!(
        [HOST, "karpenter.sh/capacity-type", "kubernetes.io/os", "karpenter.k8s.aws/instance-family"].map(over),
        [""; 4]
    );
    assert!(
        over("topology.k8s.aws/zone-id").starts_with("cannot tell") && over("rack").contains("needs a value for rack")
    );
}

#[test]
fn affinity_needs_a_domain_of_the_pool_that_has_such_a_pod() {
    let beside = |key, nodes: &[&str]| running("db", nodes).says(&near("podAffinity", key, "db")).concat();
    assert_eq!(beside(ZONE, &["b1", "c1"]), "");
    assert!(beside(ZONE, &["c1"]).contains("beside pods with app=db, which run only in c"));
    assert!(beside(ZONE, &[]).contains("none runs") && beside("rack", &["a1"]).contains("a label that the pool lacks"));
    assert!(beside(HOST, &["a1"]).contains("only in a1"));
}

#[test]
fn the_first_pod_of_a_group_goes_anywhere() {
    for key in [ZONE, HOST] {
        let says = |nodes: &[&str]| running("web", nodes).says(&near("podAffinity", key, "web")).concat();
        assert!(says(&[]).is_empty() && says(&["c1"]).contains("only in c"));
    }
}

#[test]
fn anti_affinity_needs_a_domain_without_such_a_pod() {
    let apart = |key, nodes: &[&str]| running("db", nodes).says(&near("podAntiAffinity", key, "db")).concat();
    assert_eq!([apart(ZONE, &["a1", "c1"]), apart(HOST, &["a1", "b1"])], ["", ""]);
    assert!(apart(ZONE, &["a1", "b1"]).contains("away from pods with app=db, which hold a and b"));
}

#[test]
fn another_pods_anti_affinity_keeps_the_pod_away() {
    let says = |nodes: &[&str], app: &str| {
        let mut world = world();
        for node in nodes {
            world.run(node, json!({"app": "db", "affinity": required("podAntiAffinity", ZONE, "web")}));
        }
        world.says(&pod(json!({"app": app}))).concat()
    };
    assert!(says(&["a1", "b1"], "web").contains("anti-affinity of Pod/apps/db keeps the pod out"));
    assert_eq!([says(&["a1"], "web"), says(&["a1", "b1"], "other")], ["", ""]);
}

#[test]
fn a_term_may_select_namespaces_by_their_labels() {
    let says = |selector: Value, namespaces| {
        let (mut world, mut affinity) = (world(), required("podAffinity", ZONE, "db"));
        affinity["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0]["namespaceSelector"] =
            json!({"matchLabels": selector});
        world.run("a1", json!({"app": "db"})).namespace = "data".into();
        world.cluster.namespaces = namespaces;
        world.says(&pod(json!({"affinity": affinity}))).concat()
    };
    let of_team = |team| Fact::Present([("data".into(), labels([("team", team)]))].into());
    assert_eq!(
        [says(json!({"kubernetes.io/metadata.name": "data"}), Fact::NotRead), says(json!({"team": "x"}), of_team("x"))],
        ["", ""]
    );
    assert!(says(json!({"team": "x"}), of_team("y")).contains("none runs"));
    assert!(says(json!({"team": "x"}), Fact::NotRead).starts_with("cannot tell"));
}

#[test]
fn neighbours_that_are_unread_or_still_waiting_leave_a_doubt() {
    let mut world = world();
    let mut waiting = pod(json!({"app": "db"}));
    waiting.pods[0].place = Place::Waiting(Default::default());
    world.cluster.pending_pods = Fact::Present(Pods(vec![waiting]));
    assert!(world.says(&near("podAffinity", ZONE, "db"))[0].starts_with("cannot tell"));
    world.cluster.placed_pods = Fact::NotRead;
    assert!(world.says(&near("podAntiAffinity", ZONE, "db"))[0].starts_with("cannot tell"));
    // A pool that offers every domain can take the next pod, wherever the others are.
    assert!(world.fits(&spreading(json!({}))) && !world.fits(&spreading(json!({"minDomains": 3}))));
    world.add_pool("other", Requirement::one_of(ZONE, ["c"]));
    assert!(world.says(&spreading(json!({})))[0].starts_with("cannot tell"));
}

#[test]
fn an_anti_affinity_knows_only_the_zones_of_pools_whose_taints_its_owner_tolerates() {
    let says = |tolerations: Value, reads_spread_policies| {
        let mut world = world();
        (world.pool.taints, world.behaviour.reads_spread_policies) = (taint("PreferNoSchedule"), reads_spread_policies);
        world
            .says(&pod(json!({"tolerations": tolerations, "affinity": required("podAntiAffinity", ZONE, "db")})))
            .concat()
    };
    assert!(says(json!([]), true).contains("does not tolerate every taint of the pool"));
    assert_eq!([says(json!([{"key": "gpu", "operator": "Exists"}]), true), says(json!([]), false)], ["", ""]);
}

#[test]
fn a_spread_that_honours_taints_sees_a_preferring_pool_once_the_pod_has_given_in() {
    let mut world = world();
    world.pool.taints = taint("PreferNoSchedule");
    assert!(world.fits(&spreading(json!({"nodeTaintsPolicy": "Honor"}))));
}

#[test]
fn a_term_that_pods_with_other_tolerations_share_leaves_a_doubt() {
    let (mut world, affinity) = (world(), required("podAntiAffinity", ZONE, "db"));
    world.pool.taints = taint("PreferNoSchedule");
    let pods =
        [json!([]), json!([{"operator": "Exists"}])].map(|it| pod(json!({"tolerations": it, "affinity": affinity})));
    world.cluster.pending_pods = Fact::Present(Pods(pods.to_vec()));
    assert!(world.says(&pods[0])[0].starts_with("cannot tell"));
}

#[test]
fn a_spreads_policy_is_in_doubt_on_a_release_that_does_not_read_it() {
    let mut world = world();
    world.behaviour.reads_spread_policies = false;
    assert!(world.says(&spreading(json!({"nodeTaintsPolicy": "Honor"})))[0].starts_with("cannot tell"));
}

#[test]
fn a_spread_over_a_custom_label_needs_a_pool_that_has_it() {
    let (mut world, rack) = (world(), Requirement::one_of("rack", ["r1"]));
    let over_racks = pod(json!({"topologySpreadConstraints": spread("rack", json!({}))}));
    world.add_pool("other", rack.clone());
    assert_eq!(world.says(&over_racks), ["the pod's spread needs a value for rack"]);
    (world.pool.requirements, world.other_pools[0].requirements) = (vec![rack], Vec::new());
    assert!(world.fits(&over_racks));
}

#[test]
fn zone_ids_are_domains_and_do_not_narrow_the_zones() {
    const ZONE_ID: &str = "topology.k8s.aws/zone-id";
    let mut world = running("web", &["a1"]);
    world.class.resolved.zone_ids = labels([("a", "az1"), ("b", "az2")]);
    assert!(world.fits(&pod(json!({"topologySpreadConstraints": spread(ZONE_ID, json!({}))}))));
    world.pool.requirements = vec![Requirement::one_of(ZONE_ID, ["az1"])];
    assert!(world.says(&spreading(json!({}))).concat().contains("needs b"));
}

#[test]
fn a_spread_says_what_it_lacks_and_blames_no_volume_for_it() {
    let mut world = running("web", &["a1", "b1"]);
    assert!(world.says(&spreading(json!({"minDomains": 3})))[0].contains("needs one more value"));
    world.add_pool("other", Requirement::one_of(ZONE, ["c"]));
    world.add_volume("data", &["a"]);
    let mut spec = with_claim("data");
    spec["topologySpreadConstraints"] = spread(ZONE, json!({}));
    assert!(world.says(&pod(spec))[0].contains("spread needs c"));
}

#[test]
fn a_node_that_a_spread_does_not_tolerate_adds_no_domain() {
    let mut world = running("web", &["a1", "b1"]);
    world.node("c1").taints = taint("NoSchedule");
    assert!(world.fits(&spreading(json!({"nodeTaintsPolicy": "Honor"}))) && !world.fits(&spreading(json!({}))));
}

/// Pods of `db` that keep `web` out of their zones.
fn repelling(world: &mut World, nodes: &[&str], tolerations: Value) {
    let mut affinity = required("podAntiAffinity", ZONE, "web");
    affinity["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0]["namespaces"] =
        json!(["admin", "apps"]);
    for node in nodes {
        world.run(node, json!({"app": "db", "affinity": affinity, "tolerations": tolerations}));
    }
}

#[test]
fn an_anti_affinity_repels_from_each_of_its_namespaces_whatever_the_taints_hide() {
    let mut world = world();
    world.pool.taints = taint("PreferNoSchedule");
    repelling(&mut world, &["a1", "b1"], json!([]));
    assert!(world.says(&pod(json!({}))).concat().contains("keeps the pod out"));
}

#[test]
fn owners_with_other_tolerations_leave_no_doubt_where_no_pool_is_tainted() {
    let mut world = world();
    repelling(&mut world, &["a1"], json!([]));
    repelling(&mut world, &["a2"], json!([{"operator": "Exists"}]));
    assert!(world.fits(&pod(json!({}))));
}

#[test]
fn one_obstacle_is_one_objection() {
    let mut tainted = world();
    tainted.pool.taints = taint("NoSchedule");
    assert_eq!(tainted.says(&near("podAntiAffinity", ZONE, "db")).len(), 1);
    let mut full = world();
    for node in ["a1", "b1"] {
        full.run(node, json!({"affinity": required("podAntiAffinity", ZONE, "web")}));
    }
    assert_eq!(full.says(&near("podAntiAffinity", ZONE, "web")).len(), 1);
}

#[test]
fn a_gated_neighbour_and_the_pod_itself_leave_no_doubt() {
    let (mut world, apart) = (world(), near("podAntiAffinity", ZONE, "db"));
    world.cluster.pending_pods = Fact::Present(Pods(vec![pod(json!({"app": "db"})), apart.clone()]));
    assert!(world.says(&near("podAffinity", ZONE, "db"))[0].contains("none runs") && world.fits(&apart));
}
