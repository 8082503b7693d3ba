//! Several pods at once, on the nodes that exist and on new ones.

use crate::*;

/// Where each pod goes, in the order in which they are placed: a node's name, or a new node's pool and number.
pub fn sites(plan: Plan) -> String {
    let site = |(_, site): &(Member, Site)| match site {
        Site::Existing { node, .. } => node.name.clone(),
        Site::New(place) => format!("{}#{place}", plan.new_nodes[*place].pool.spec.name),
    };
    let ending = plan.unplaced.iter().map(|_| "none").chain(plan.doubt.as_ref().map(|_| "?")).map(String::from);
    Vec::from_iter(plan.placements.iter().map(site).chain(ending)).join(" ")
}

impl World {
    pub fn places(&self, specs: &[Value]) -> String {
        let pods = Vec::from_iter(specs.iter().cloned().map(pod));
        self.ask(
            |around, pods| sites(Scheduler::new(around).unwrap().place(&Vec::from_iter(pods.iter().map(first)))),
            &pods,
        )
    }

    pub fn empties(&self, name: &str) -> String {
        self.tries(name, Trial::default(), sites)
    }
}

pub fn cpu(amount: &str) -> Value {
    json!({"requests": {"cpu": amount}})
}

pub fn with_nodes(names: &[&str]) -> World {
    let mut world = world();
    for name in names {
        world.node(name);
    }
    world
}

#[test]
fn the_largest_pod_goes_first_to_the_first_node_with_room() {
    let mut world = with_nodes(&["a1", "b1"]);
    world.run("a1", cpu("1"));
    assert_eq!(world.places(&["500m", "2", "1", "1500m"].map(cpu)), "b1 default#0 a1 default#0");
    assert_eq!(world.places(&["5", "5", "64"].map(cpu)), "default#0 default#1 none");
    assert_eq!(
        world.places(&[json!({"requests": {"memory": "9Gi"}}), json!({"requests": {"memory": "8Gi"}})]),
        "default#0 a1"
    );
}

#[test]
fn a_node_that_leaves_is_tainted_or_awaits_a_daemon_has_less_to_give() {
    let place = |change: fn(&mut World)| {
        let mut world = with_nodes(&["a1"]);
        change(&mut world);
        world.places(&[cpu("1")])
    };
    assert_eq!(place(|_| ()), "a1");
    assert_eq!(place(|world| world.node("a1").deleted = Some(Default::default())), "default#0");
    assert_eq!(place(|world| world.node("a1").taints = taint("PreferNoSchedule")), "default#0");
    assert_eq!(place(|world| world.daemons = vec![pod(cpu("1500m"))]), "default#0");
    assert_eq!(
        place(|world| world.daemons = vec![pod(json!({"requests": {"cpu": "1500m"}, "nodeSelector": {ZONE: "b"}}))]),
        "a1"
    );
    let arrived = |world: &mut World| {
        world.daemons = vec![pod(cpu("1"))];
        world.run("a1", cpu("1")).workload = Subject::DaemonSet("apps/agent".into());
    };
    assert_eq!(place(arrived), "a1");
}

#[test]
fn a_node_that_is_starting_comes_last_and_its_passing_taints_do_not_count() {
    let mut world = with_nodes(&["a1", "b1"]);
    world.node("a1").taints =
        vec![Taint { key: "node.kubernetes.io/not-ready".into(), ..taint("NoSchedule").remove(0) }];
    assert_eq!(world.places(&["2", "2"].map(cpu)), "b1 default#0");
    if let Fact::Present(fleet) = &mut world.cluster.fleet {
        fleet.claims.push(NodeClaim { node: Some("a1".into()), ..NodeClaim::default() });
    }
    assert_eq!(world.places(&["2", "2"].map(cpu)), "b1 a1");
    world.node("a1").taints[0].key = "readiness.k8s.io/network".into();
    assert_eq!(world.places(&["2", "2"].map(cpu)), "b1 a1");
    world.behaviour.waits_for_readiness_rules = false;
    assert_eq!(world.places(&["2", "2"].map(cpu)), "b1 default#0");
}

#[test]
fn the_heaviest_pool_is_taken_unless_another_meets_a_preference() {
    let mut world = world();
    world.pool.weight = 10;
    world.add_pool("light", Requirement::one_of("team", ["ml"]));
    let term = json!({"weight": 1, "preference": {"matchExpressions": [requirement("team", "In", &["ml"])]}});
    let preferring = json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}});
    assert_eq!([world.places(&[cpu("1")]), world.places(&[preferring])], ["default#0", "light#0"]);
    world.pool.taints = taint("PreferNoSchedule");
    assert_eq!(
        [world.places(&[cpu("1")]), world.places(&[json!({"nodeSelector": {"karpenter.sh/nodepool": "default"}})])],
        ["light#0", "default#0"]
    );
}

#[test]
fn a_new_node_counts_against_the_limits_as_the_largest_that_it_may_be() {
    let places = |limit| {
        World { pool: NodePool { limits: labels([("cpu", limit)]), ..world().pool }, ..world() }
            .places(&["5", "3"].map(cpu))
    };
    assert_eq!(["11", "12"].map(places), ["default#0 none", "default#0 default#1"]);
}

#[test]
fn pods_of_one_batch_see_each_other() {
    let world = with_nodes(&["a1"]);
    let apart = |key| json!({"affinity": required("podAntiAffinity", key, "web")});
    assert_eq!(world.places(&[HOST; 3].map(apart)), "a1 default#0 default#1");
    assert_eq!(world.places(&[ZONE; 3].map(apart)), "a1 default#0 none");
    let spreading = |key| json!({"topologySpreadConstraints": spread(key, json!({}))});
    assert_eq!(world.places(&[ZONE; 4].map(spreading)), "a1 default#0 a1 default#0");
    assert_eq!(world.places(&[HOST; 3].map(spreading)), "a1 default#0 default#1");
    let port = json!({"containers": [{"name": "a", "ports": [{"containerPort": 80, "hostPort": 80}]}]});
    assert_eq!(world.places(&[port.clone(), port.clone(), port]), "a1 default#0 default#1");
}

#[test]
fn a_pod_that_fails_is_tried_again_once_its_neighbour_has_a_place() {
    let beside = json!({"requests": {"cpu": "3"}, "affinity": required("podAffinity", HOST, "db")});
    assert_eq!(world().places(&[beside, json!({"app": "db"})]), "default#0 default#0");
}

#[test]
fn a_preference_opens_a_node_before_it_is_given_up() {
    let term = json!({"weight": 1, "podAffinityTerm": {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "web"}}}});
    let preferring =
        [json!({"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}})];
    let mut world = world();
    world.run("a1", json!({}));
    assert_eq!(world.places(&preferring), "default#0");
    world.pool.limits = labels([("cpu", "0")]);
    assert_eq!(world.places(&preferring), "a1");
}

#[test]
fn a_node_takes_no_more_volumes_than_its_driver_allows() {
    let mut world = with_nodes(&["a1", "b1"]);
    ["one", "two"].iter().for_each(|name| world.add_volume(name, &["b"]));
    world.run("b1", with_claim("one"));
    assert_eq!(world.places(&[with_claim("two")]), "b1 ?");
    world.cluster.volume_limits = Fact::Present([("b1".into(), [("ebs".into(), 1)].into())].into());
    assert_eq!(["one", "two", "unread"].map(|name| world.places(&[with_claim(name)])), ["b1", "default#0", "a1 ?"]);
}

#[test]
fn a_node_that_leaves_takes_its_pods_out_of_the_counts_and_its_size_out_of_the_limits() {
    let mut world = with_nodes(&["a2"]);
    world.run("a1", json!({"affinity": required("podAntiAffinity", ZONE, "web")}));
    assert_eq!(world.empties("a1"), "a2");
    world.run("a2", cpu("2"));
    world.run("b1", json!({"app": "db", "requests": {"cpu": "1"}}));
    world.run("a1", json!({"app": "full", "requests": {"cpu": "2"}}));
    (world.pool.limits, world.pool.usage) = (labels([("cpu", "6")]), labels([("cpu", "6")]));
    assert_eq!(world.empties("b1"), "none");
    world.node("b1").labels.extend(labels([("node.kubernetes.io/instance-type", "m5.large")]));
    world.node("b1").pool = Some("default".into());
    assert_eq!(world.empties("b1"), "default#0");
}

#[test]
fn a_pod_gives_in_to_a_preferring_taint_on_a_node_only_where_a_pool_has_one() {
    let mut world = with_nodes(&["a1"]);
    (world.node("a1").taints, world.pool.taints) = (taint("PreferNoSchedule"), taint("NoSchedule"));
    assert_eq!(world.places(&[cpu("1")]), "none");
    world.pool.taints = taint("PreferNoSchedule");
    assert_eq!(world.places(&[cpu("1")]), "a1");
}

#[test]
fn a_spread_that_was_relaxed_forgets_where_the_batch_has_put_its_pods() {
    let spread = json!([{"topologyKey": HOST, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "web"}}}]);
    let batch = [cpu("1"), json!({"topologySpreadConstraints": spread})];
    let mut world = with_nodes(&["a1", "b1"]);
    assert_eq!(world.places(&batch), "a1 b1");
    ["a1", "b1"].iter().for_each(|node| world.node(node).taints = taint("PreferNoSchedule"));
    world.pool.taints = taint("PreferNoSchedule");
    assert_eq!(world.places(&batch), "a1 a1");
}

#[test]
fn a_preferred_affinity_is_given_up_before_a_preferred_anti_affinity() {
    let term =
        json!({"weight": 1, "podAffinityTerm": {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "db"}}}});
    let wish = json!({"preferredDuringSchedulingIgnoredDuringExecution": [term]});
    let mut world = world();
    world.run("a1", json!({"app": "db"}));
    assert_eq!(world.places(&[json!({"affinity": {"podAffinity": wish, "podAntiAffinity": wish}})]), "default#0");
}
