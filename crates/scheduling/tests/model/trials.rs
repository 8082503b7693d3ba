//! What consolidation asks of the scheduler: why a pod stays, what a waiver changes, and plans that are carried out.

use crate::{
    batches::{cpu, sites, with_nodes},
    *,
};

impl World {
    pub fn scheduler<'a>(&'a self, daemons: &'a Pods) -> Scheduler<'a> {
        let pools = vec![Pool { spec: &self.pool, class: Some(&self.class), is_static: false, is_ready: true }];
        let around =
            Surroundings::new(&self.cluster, pools, self.catalogue.as_deref(), Some(daemons), self.behaviour.clone());
        Scheduler::new(around).unwrap()
    }

    pub fn named(&self, name: &str) -> &Node {
        self.cluster.fleet.peek().unwrap().node_named(name).unwrap()
    }

    /// The pods of this node are the batch.
    pub fn tries(&self, name: &str, trial: Trial, show: fn(Plan) -> String) -> String {
        let daemons = Pods::default();
        let scheduler = self.scheduler(&daemons);
        let Trial { is_closed, waivers, ends_at, explains, is_in_earnest, chance, .. } = trial;
        let (leaving, batch, waivers) = (&[self.named(name)], scheduler.pods_on(name), &waivers.to_vec());
        show(scheduler.simulate(Trial { leaving, batch, is_closed, waivers, ends_at, explains, is_in_earnest, chance }))
    }

    fn hindrance(&self, name: &str) -> String {
        self.tries(name, Trial { explains: true, ..Trial::default() }, hindrances)
    }

    fn waiving(&self, waiver: Waiver) -> String {
        self.tries("a1", Trial { waivers: &[waiver], ..Trial::default() }, sites)
    }
}

fn hindrances(plan: Plan) -> String {
    plan.hindrances.iter().map(|(_, it)| it.to_string()).collect()
}

pub fn preferring_zone(zone: &str) -> Value {
    let term = json!({"weight": 1, "preference": {"matchExpressions": [requirement(ZONE, "In", &[zone])]}});
    json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

fn leaving_a1(spec: Value, change: impl FnOnce(&mut World)) -> World {
    let mut world = with_nodes(&["b1"]);
    world.run("a1", spec);
    change(&mut world);
    world
}

#[test]
fn a_pod_that_needs_a_new_node_is_told_what_the_other_has_against_it() {
    let says = |spec, change: fn(&mut World), words: &str| {
        let said = leaving_a1(spec, change).hindrance("a1");
        assert!(said.contains(words), "{said}");
    };
    let port = || json!({"containers": [{"name": "a", "ports": [{"containerPort": 80, "hostPort": 80}]}]});
    says(json!({}), |world| world.node("b1").taints = taint("NoSchedule"), "does not tolerate");
    says(json!({}), |world| world.node("b1").deleted = Some(Default::default()), "no other node to go to");
    says(json!({"nodeSelector": {ZONE: "a"}}), |_| (), "selects labels");
    says(preferring_zone("a"), |_| (), "prefers labels");
    says(
        cpu("2"),
        |world| _ = world.run("b1", cpu("500m")),
        "requests 2 cpu, where the nearest other node has 1.5 left",
    );
    says(with_claim("data"), |world| world.add_volume("data", &["a"]), "no other node with room can reach");
    says(
        json!({"affinity": required("podAntiAffinity", HOST, "db")}),
        |world| _ = world.run("b1", json!({"app": "db"})),
        "requires a host without another pod of app=db",
    );
    says(
        json!({"affinity": required("podAffinity", ZONE, "db")}),
        |world| _ = world.run("a2", json!({"app": "db", "requests": {"pods": "8"}})),
        "requires a zone that has a pod",
    );
    says(
        json!({}),
        |world| _ = world.run("b1", json!({"app": "db", "affinity": required("podAntiAffinity", HOST, "web")})),
        "anti-affinity of Pod/apps/db",
    );
    assert!(leaving_a1(port(), |world| _ = world.run("b1", port())).hindrance("a1").contains("host port"));
    assert_eq!(leaving_a1(json!({}), |_| ()).hindrance("a1"), "");
    assert_eq!(leaving_a1(cpu("3"), |_| ()).tries("a1", Trial::default(), hindrances), "");
}

#[test]
fn the_hindrance_is_that_of_the_node_that_came_nearest() {
    let world = leaving_a1(cpu("2"), |world| {
        world.run("b1", cpu("1500m"));
        world.run("b2", cpu("250m"));
        world.run("b3", cpu("1"));
        world.node("b4").taints = taint("NoSchedule");
    });
    assert!(world.hindrance("a1").contains("has 1.75 left"), "{}", world.hindrance("a1"));
    let mut both = preferring_zone("a");
    both["requests"] = json!({"cpu": "3"});
    assert!(leaving_a1(both, |_| ()).hindrance("a1").starts_with("requests 3 cpu"));
}

#[test]
fn a_closed_node_takes_no_pod_that_must_move() {
    let (world, is_closed) = (leaving_a1(json!({}), |_| ()), |node: &Node| node.name == "b1");
    let trial = Trial { is_closed: Some(&is_closed), explains: true, ..Trial::default() };
    assert_eq!(world.tries("a1", trial, sites), "default#0");
    assert!(world.tries("a1", trial, hindrances).starts_with("would fit on b1"));
    let (daemons, waiting) = (Pods::default(), pod(json!({})));
    let trial = Trial {
        batch: &[first(&waiting)],
        is_closed: Some(&is_closed),
        leaving: &[world.named("a1")],
        ..Trial::default()
    };
    assert_eq!(sites(world.scheduler(&daemons).simulate(trial)), "b1");
}

#[test]
fn a_trial_may_end_at_its_first_new_node() {
    let world = leaving_a1(cpu("5"), |world| _ = world.run("a1", cpu("6")));
    let until = |ends_at| world.tries("a1", Trial { ends_at, ..Trial::default() }, sites);
    assert_eq!([None, Some(1)].map(until), ["default#0 default#1", "default#0"]);
}

#[test]
fn a_waiver_frees_only_the_workload_that_it_names() {
    let [own, other] = ["apps/web", "apps/db"].map(|name| Subject::Pod(name.into()));
    let preferring = leaving_a1(preferring_zone("a"), |_| ());
    assert_eq!([&own, &other].map(|it| preferring.waiving(Waiver::Preferences(it.clone()))), ["b1", "default#0"]);

    let mut selecting = leaving_a1(json!({"nodeSelector": {ZONE: "a"}}), |_| ());
    assert_eq!([ZONE, HOST].map(|key| selecting.waiving(Waiver::Selector(own.clone(), key))), ["b1", "default#0"]);
    selecting.run("a1", json!({"nodeSelector": {ZONE: "a"}})).workload = Subject::Job("apps/a".into());
    let of_job = |name: &str| selecting.waiving(Waiver::Selector(Subject::Job(name.into()), ZONE));
    assert_eq!(["apps/a", "apps/b"].map(of_job), ["default#0 b1", "default#0 default#0"]);
}

#[test]
fn a_term_is_waived_in_both_directions() {
    let [by_host, by_zone] = [HOST, ZONE].map(|key| json!({"affinity": required("podAntiAffinity", key, "web")}));
    let [term, another] = [&by_host, &by_zone].map(|spec| pod(spec.clone()).needs.topology[0].clone());
    let world = leaving_a1(by_host.clone(), |world| _ = world.run("b1", by_host));
    let waiving = |name: &str, term| world.waiving(Waiver::Term(Subject::Pod(name.into()), term));
    assert_eq!(
        [waiving("apps/web", &term), waiving("apps/web", &another), waiving("apps/db", &term)],
        ["b1", "default#0", "default#0"]
    );
}

#[test]
fn a_pools_limit_requirement_and_min_values_can_each_be_waived() {
    const FAMILY: &str = "karpenter.k8s.aws/instance-family";
    let large = |change: fn(&mut World)| leaving_a1(cpu("5"), change);
    let limited = large(|world| world.pool.limits = labels([("cpu", "1")]));
    assert_eq!(["default", "other"].map(|pool| limited.waiving(Waiver::Limits(pool))), ["default#0", "none"]);
    let narrow = large(|world| world.pool.requirements = vec![Requirement::one_of(FAMILY, ["g5"])]);
    assert_eq!([FAMILY, ZONE].map(|key| narrow.waiving(Waiver::Requirement("default", key))), ["default#0", "none"]);
    let varied = large(|world| {
        world.pool.requirements = vec![Requirement { min_values: Some(2), ..requirement(FAMILY, "Exists", &[]) }]
    });
    assert_eq!(
        [Waiver::MinValues("default"), Waiver::Limits("default")].map(|it| varied.waiving(it)),
        ["default#0", "none"]
    );
}

#[test]
fn in_earnest_a_pod_goes_to_the_emptiest_node_and_opens_none_for_a_preference() {
    let both = |world: World| {
        [false, true].map(|is_in_earnest| world.tries("a1", Trial { is_in_earnest, ..Trial::default() }, sites))
    };
    let filled = |on_b1: Value, on_b2: Value| {
        leaving_a1(json!({"requests": {"cpu": "200m", "memory": "819Mi"}}), |world| {
            world.run("b1", json!({"requests": on_b1}));
            world.run("b2", json!({"requests": on_b2}));
        })
    };
    let using = |cpu: &str, memory: &str| json!({"cpu": cpu, "memory": memory});
    assert_eq!(both(filled(using("1", "4Gi"), using("500m", "2Gi"))), ["b1", "b2"]);
    assert_eq!(both(filled(using("500m", "2Gi"), using("1", "4Gi"))), ["b1", "b1"]);
    // Of two that are as empty, the one with the more even use wins.
    assert_eq!(both(filled(using("1500m", "2Gi"), using("1", "4Gi"))), ["b1", "b2"]);
    assert_eq!(both(filled(using("1", "4Gi"), using("500m", "6Gi"))), ["b1", "b1"]);
    assert_eq!(both(filled(using("1", "4Gi"), using("800m", "0"))), ["b1", "b2"]);
    assert_eq!(both(filled(using("1", "4Gi"), using("0", "4506Mi"))), ["b1", "b1"]);
    let lopsided = leaving_a1(cpu("1"), |world| {
        world.run("b1", json!({"requests": using("800m", "819Mi")}));
        world.run("b2", json!({"requests": using("200m", "4Gi")}));
    });
    assert_eq!(both(lopsided), ["b1", "b2"]);
    assert_eq!(both(leaving_a1(preferring_zone("a"), |_| ())), ["default#0", "b1"]);
    assert_eq!(both(leaving_a1(cpu("3"), |_| ())), ["default#0", "default#0"]);
}

#[test]
fn among_many_nodes_the_one_with_room_is_found_wherever_it_is() {
    let names = Vec::from_iter((0..200).map(|number| format!("b{number:03}")));
    for (free, leaving) in [(0, 199), (63, 64), (64, 130), (130, 1), (199, 70)] {
        let mut world = world();
        names.iter().for_each(|name| world.node(name).taints = taint("NoSchedule"));
        world.node(&names[free]).taints.clear();
        world.run(&names[leaving], cpu("2"));
        for is_in_earnest in [false, true] {
            assert_eq!(world.tries(&names[leaving], Trial { is_in_earnest, ..Trial::default() }, sites), names[free]);
        }
    }
}

#[test]
fn a_plan_that_is_carried_out_holds_for_every_later_question() {
    let apart = json!({"requests": {"cpu": "1500m"}, "affinity": required("podAntiAffinity", ZONE, "db")});
    let mut world = leaving_a1(apart, |_| ());
    world.pool.requirements = vec![Requirement::one_of(ZONE, ["b"])];
    let (daemons, later) = (Pods::default(), [pod(cpu("1")), pod(json!({"app": "db"}))]);
    let mut scheduler = world.scheduler(&daemons);

    assert_eq!(later.each_ref().map(|it| sites(scheduler.place(&[first(it)]))), ["b1", "b1"]);
    let leaving = [world.named("a1")];
    let plan = scheduler.simulate(Trial { leaving: &leaving, batch: scheduler.pods_on("a1"), ..Trial::default() });
    scheduler.carry_out(&leaving, &plan, &[]);
    assert_eq!((scheduler.pods_on("a1").len(), scheduler.pods_on("b1").len()), (0, 1));
    assert_eq!(later.each_ref().map(|it| sites(scheduler.place(&[first(it)]))), ["default#0", "none"]);
}

#[test]
fn a_node_that_a_plan_launches_has_its_types_room_and_uses_the_limits() {
    let mut world = leaving_a1(json!({"requests": {"cpu": "5"}, "nodeSelector": {"team": "ml"}}), |_| ());
    (world.pool.limits, world.pool.labels) = (labels([("cpu", "9")]), labels([("team", "ml")]));
    let (daemons, launched) = (Pods::default(), std::cell::OnceCell::new());
    let later = [json!({"requests": {"cpu": "2900m"}, "nodeSelector": {"team": "ml", ZONE: "a"}}), cpu("3")].map(pod);
    let (mut scheduler, leaving) = (world.scheduler(&daemons), [world.named("a1")]);
    let plan = scheduler.simulate(Trial { leaving: &leaving, batch: scheduler.pods_on("a1"), ..Trial::default() });
    let new = &plan.new_nodes[0];
    assert_eq!(Vec::from_iter(new.types.iter().map(|it| &it.name)), ["m5.2xlarge"]);
    let node = launched.get_or_init(|| new.launched_as("fresh".into(), new.types[0], labels([(ZONE, "a")])));
    scheduler.add_node(node);
    scheduler.carry_out(&leaving, &plan, &[node]);
    assert_eq!(later.each_ref().map(|it| sites(scheduler.place(&[first(it)]))), ["fresh", "none"]);
    scheduler.carry_out(&[node], &Plan::default(), &[]);
    assert_eq!(sites(scheduler.place(&[first(&later[1])])), "default#0");
}

#[test]
fn room_is_found_behind_many_full_nodes() {
    let mut world = world();
    for number in (0..200).filter(|number| ![66, 199].contains(number)) {
        world.node(&format!("b{number:03}")).allocatable.clear();
    }
    world.run("b066", cpu("500m"));
    world.run("b070", cpu("1"));
    world.node("b199");
    let site = |is_in_earnest| world.tries("b070", Trial { is_in_earnest, ..Trial::default() }, sites);
    assert_eq!([false, true].map(site), ["b066", "b199"]);
}

#[test]
fn a_node_is_short_of_what_it_has_the_least_share_of() {
    let world = leaving_a1(json!({"requests": {"cpu": "2", "memory": "4Gi"}}), |world| {
        world.run("b1", json!({"requests": {"cpu": "500m", "memory": "6Gi"}}));
    });
    assert!(world.hindrance("a1").starts_with("requests 4Gi memory"));
}

#[test]
fn a_closed_node_takes_the_pod_of_a_node_that_is_not_in_the_trial() {
    let world = leaving_a1(json!({}), |world| world.node("a1").deleted = Some(Default::default()));
    let daemons = Pods::default();
    let scheduler = world.scheduler(&daemons);
    let trial = Trial { batch: scheduler.pods_on("a1"), is_closed: Some(&|_| true), ..Trial::default() };
    assert_eq!(sites(scheduler.simulate(trial)), "b1");
}

#[test]
fn a_launched_node_has_its_pools_taints() {
    let (mut world, daemons, tolerant) =
        (world(), Pods::default(), pod(json!({"tolerations": [{"operator": "Exists"}]})));
    world.pool.taints = taint("NoSchedule");
    let new = world.scheduler(&daemons).place(&[first(&tolerant)]).new_nodes.remove(0);
    assert_eq!(new.launched_as("fresh".into(), new.types[0], Labels::new()).taints, world.pool.taints);
}
