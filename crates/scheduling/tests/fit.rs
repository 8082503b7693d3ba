//! Pods against pools, each written as its manifest has it.

use karpenter_scheduling::*;
use serde_json::{Value, json};

const ZONE: &str = "topology.kubernetes.io/zone";

struct World {
    pool: Pool,
    other_pools: Vec<Pool>,
    behaviour: Behaviour,
    catalogue: Option<Vec<InstanceType>>,
    daemons: Vec<PodNeeds>,
}

fn instance_type(name: &str, cpus: u32, gpus: u32) -> InstanceType {
    InstanceType {
        name: name.into(),
        architecture: "amd64".into(),
        cpus,
        memory_mib: 4096 * cpus,
        interfaces: 3,
        addresses_per_interface: 10,
        capacity_types: vec!["on-demand".into(), "spot".into()],
        zones: ["a", "b", "c"].map(Into::into).into(),
        devices: Resources::default().with("nvidia.com/gpu", gpus),
        traits: (gpus > 0).then(|| ("gpu-count".into(), gpus.to_string())).into_iter().collect(),
        ..InstanceType::default()
    }
}

fn world() -> World {
    let types = [instance_type("m5.large", 2, 0), instance_type("m5.2xlarge", 8, 0), instance_type("g5.xlarge", 4, 1)];
    World {
        pool: Pool { name: "default".into(), zones: Some(vec!["a".into(), "b".into()]), ..Pool::default() },
        other_pools: Vec::new(),
        behaviour: Behaviour::default(),
        catalogue: Some(types.into()),
        daemons: Vec::new(),
    }
}

fn pod(mut spec: Value) -> PodNeeds {
    let requests = spec.as_object_mut().unwrap().remove("requests");
    if spec["containers"].is_null() {
        spec["containers"] = json!([{"name": "app", "resources": {"requests": requests}}]);
    }
    PodNeeds::of("web-0", &serde_json::from_value(spec).unwrap())
}

fn requirement(key: &str, operator: &str, values: &[&str]) -> Requirement {
    Requirement { operator: operator.into(), ..Requirement::one_of(key, values.iter().copied()) }
}

fn with_terms(terms: &[&[Requirement]]) -> PodNeeds {
    let terms = Vec::from_iter(terms.iter().map(|term| json!({"matchExpressions": term})));
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
    pod(json!({"affinity": {"nodeAffinity": required}}))
}

impl World {
    /// The answer in words, which are empty for a fit.
    fn says(&self, pod: &PodNeeds) -> Vec<String> {
        let domains = Domains::of(self.other_pools.iter().chain([&self.pool]));
        let around = Surroundings {
            behaviour: &self.behaviour,
            catalogue: self.catalogue.as_deref(),
            daemons: Some(&self.daemons),
            domains: &domains,
        };
        match Judge::new(&self.pool, around).fit(pod) {
            Fit::Fits => Vec::new(),
            Fit::Refused(objections) => objections.iter().map(ToString::to_string).collect(),
            Fit::CannotTell(what) => vec![format!("cannot tell {what}")],
        }
    }

    fn fits(&self, pod: &PodNeeds) -> bool {
        self.says(pod).is_empty()
    }
}

#[test]
fn every_objection_is_given() {
    let mut world = world();
    world.pool.taints = vec![Taint { key: "team".into(), value: "ml".into(), effect: "NoSchedule".into() }];
    world.daemons = vec![pod(json!({"requests": {"cpu": "200m"}, "tolerations": [{"operator": "Exists"}]}))];
    assert_eq!(
        world.says(&pod(json!({"requests": {"cpu": "8"}, "nodeSelector": {"taem": "web", ZONE: "c"}}))),
        [
            "the pod does not tolerate team=ml:NoSchedule",
            "the pod needs web for taem, a label that the pool lacks",
            "the pod needs c for topology.kubernetes.io/zone, and the pool has a, b",
            "the pod needs 8 cpu; the nearest type, m5.2xlarge, has 7.91 after reserves, and DaemonSets take 0.2",
        ]
    );
}

#[test]
fn a_toleration_must_match_and_a_preference_needs_none() {
    let tainted = |effect: &str, toleration: Value| {
        let mut world = world();
        world.pool.taints = vec![Taint { key: "team".into(), value: "ml".into(), effect: effect.into() }];
        world.fits(&pod(json!({"tolerations": [toleration]})))
    };
    assert!(tainted("NoSchedule", json!({"key": "team", "value": "ml"})));
    assert!(tainted("PreferNoSchedule", json!({"key": "other"})));
    assert!(!tainted("NoSchedule", json!({"key": "team", "value": "web"})));
    assert!(!tainted("NoExecute", json!({"key": "team", "operator": "Exists", "effect": "NoSchedule"})));
}

#[test]
fn one_affinity_term_is_enough_and_a_negative_needs_no_label() {
    let (absent, negative) = ([requirement("team", "In", &["ml"])], [requirement("team", "NotIn", &["ml"])]);
    assert!(!world().fits(&with_terms(&[&absent])));
    assert!(world().fits(&with_terms(&[&absent, &negative])));
}

#[test]
fn bounds_and_absent_labels_select_instance_types() {
    let cpu = |operator, bound| requirement("karpenter.k8s.aws/instance-cpu", operator, &[bound]);
    let gpus = |operator| requirement("karpenter.k8s.aws/instance-gpu-count", operator, &[]);
    assert!(world().fits(&with_terms(&[&[cpu("Gt", "2"), cpu("Lt", "8"), gpus("Exists")]])));
    let without_gpu = with_terms(&[&[cpu("Gt", "2"), cpu("Lt", "8"), gpus("DoesNotExist")]]);
    assert_eq!(world().says(&without_gpu), ["no instance type meets the requirements"]);
}

#[test]
fn a_device_must_be_on_the_same_type_as_the_rest() {
    assert!(world().fits(&pod(json!({"requests": {"cpu": "3", "nvidia.com/gpu": "1"}}))));
    assert!(world().says(&pod(json!({"requests": {"cpu": "5", "nvidia.com/gpu": "1"}})))[0].contains("g5.xlarge"));
}

#[test]
fn init_containers_run_beside_the_sidecars_before_them() {
    let container = |cpu: &str, policy: Option<&str>| json!({"name": "c", "restartPolicy": policy, "resources": {"limits": {"cpu": cpu}}});
    let with = |first, second| pod(json!({"initContainers": [first, second], "containers": [container("1", None)]}));
    assert!(world().fits(&with(container("6", None), container("2", Some("Always")))));
    assert!(!world().fits(&with(container("2", Some("Always")), container("6", None))));
}

#[test]
fn a_limit_blocks_before_it_is_reached_and_only_what_needs_the_resource() {
    let mut world = world();
    world.pool.limits = Resources::default().with("cpu", 10);
    world.pool.usage = Resources::default().with("cpu", 7);
    assert!(world.fits(&pod(json!({"requests": {"cpu": "1"}}))));
    assert!(world.says(&pod(json!({"requests": {"cpu": "2"}})))[0].contains("7 of its limit of 10 cpu"));

    world.pool.limits = Resources::parse([(&"nvidia.com/gpu".into(), &"0".into())]);
    assert!(world.fits(&pod(json!({"requests": {"cpu": "5"}}))));
}

#[test]
fn min_values_count_the_types_that_hold_the_pod() {
    let mut world = world();
    let families = requirement("karpenter.k8s.aws/instance-family", "Exists", &[]);
    world.pool.requirements = vec![Requirement { min_values: Some(2), ..families }];
    let large = pod(json!({"requests": {"cpu": "5"}}));
    assert!(world.fits(&pod(json!({"requests": {"cpu": "3"}}))) && !world.fits(&large));
    world.behaviour.waives_min_values = true;
    assert!(world.fits(&large));
}

#[test]
fn a_daemon_counts_by_type_only_on_newer_releases() {
    let mut world = world();
    let on_g5 = json!({"karpenter.k8s.aws/instance-family": "g5"});
    world.daemons = vec![pod(json!({"requests": {"cpu": "1"}, "nodeSelector": on_g5}))];
    let large = pod(json!({"requests": {"cpu": "7500m"}}));
    assert!(world.fits(&large));
    world.behaviour.counts_daemons_by_type = false;
    assert!(!world.fits(&large));
}

#[test]
fn a_volume_ties_its_pod_to_a_zone() {
    let in_zones = |zones: &[&str], reads_every_volume_term| {
        let terms = zones.iter().map(|zone| vec![requirement("topology.ebs.csi.aws.com/zone", "In", &[zone])]);
        let volume =
            Volume { claim: "data".into(), placement: VolumePlacement::Within(terms.collect()), ..Volume::default() };
        let world = World { behaviour: Behaviour { reads_every_volume_term, ..Behaviour::default() }, ..world() };
        world.says(&PodNeeds { volumes: vec![volume], ..pod(json!({})) })
    };
    assert_eq!(in_zones(&["c", "a"], true), [""; 0]);
    assert_eq!(in_zones(&["c", "a"], false), ["the volume of data needs c for topology.kubernetes.io/zone"]);
}

#[test]
fn another_pools_zone_can_hold_a_spread_back() {
    let constraint = json!({"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"});
    let (mut world, mut spread) = (world(), pod(json!({"topologySpreadConstraints": [constraint]})));
    assert!(world.fits(&spread));
    world.other_pools = vec![Pool { zones: Some(vec!["c".into()]), ..Pool::default() }];
    assert!(world.says(&spread)[0].starts_with("cannot tell"));
    spread.spreads[0].counts = Some([("a".into(), 1)].into());
    assert!(world.fits(&spread));
    spread.spreads[0].counts = Some([("a".into(), 1), ("b".into(), 1)].into());
    assert_eq!(world.says(&spread), ["the pod's spread needs c for topology.kubernetes.io/zone"]);
}

#[test]
fn hidden_state_is_never_a_refusal() {
    let doubts = |world: &World, spec| world.says(&pod(spec))[0].starts_with("cannot tell");
    assert!(doubts(&world(), json!({"requests": {"memory": "30Gi"}})));
    assert!(!doubts(&world(), json!({"requests": {"memory": "32Gi"}})));
    assert!(doubts(&world(), json!({"requests": {"vpc.amazonaws.com/pod-eni": "1"}})));
    assert!(doubts(&world(), json!({"resourceClaims": [{"name": "gpu"}]})));
    assert!(doubts(&world(), json!({"volumes": [{"name": "data", "ephemeral": {}}]})));
    let blind = World { catalogue: None, ..world() };
    assert!(doubts(&blind, json!({})) && !doubts(&blind, json!({"nodeSelector": {"team": "ml"}})));
}

#[test]
fn some_pods_are_ignored() {
    let older = Behaviour { restricts_kubernetes_labels: true, ..Behaviour::default() };
    let selecting = |key: &str| pod(json!({"nodeSelector": {key: "x"}}));
    let role = "node-role.kubernetes.io/web";
    assert_eq!(selecting(role).why_ignored(&older), Some(Ignored::RestrictedLabel(role.into())));
    assert_eq!(selecting(role).why_ignored(&Behaviour::default()), None);
    assert_eq!(selecting("node.kubernetes.io/lifecycle").why_ignored(&older), None);
    assert_eq!(selecting("karpenter.sh/capacity-type").why_ignored(&older), Some(Ignored::NoValidCapacityType));
    let elsewhere = with_terms(&[&[requirement("karpenter.sh/nodepool", "DoesNotExist", &[])]]);
    assert_eq!(elsewhere.why_ignored(&older), Some(Ignored::OptsOut));
}

#[test]
fn a_pod_that_contradicts_itself_is_refused_and_casts_doubt_on_its_other_terms() {
    let contradiction = |key| [requirement(key, "In", &["a"]), requirement(key, "In", &["b"])];
    let fitting = [requirement(ZONE, "In", &["a"])];
    let refusal = world().says(&with_terms(&[&contradiction("team")]));
    assert_eq!(refusal, ["the pod's own requirements contradict each other on team"]);
    assert!(world().says(&with_terms(&[&contradiction("team"), &fitting]))[0].starts_with("cannot tell"));
    // Karpenter sees that no zone is left, and tries the next term.
    assert_eq!(world().says(&with_terms(&[&contradiction(ZONE), &fitting])), [""; 0]);
}

fn spread_over_zones(counts: [u32; 2], min_domains: u32) -> PodNeeds {
    let counts = Some(["a", "b"].map(String::from).into_iter().zip(counts).collect());
    let spread = Spread { key: ZONE.into(), max_skew: 1, min_domains, counts, ..Spread::default() };
    PodNeeds { spreads: vec![spread], ..pod(json!({})) }
}

#[test]
fn a_volume_narrows_a_spread_only_in_older_releases() {
    let says = |narrows, counts, min_domains| {
        let mut world = world();
        world.behaviour.narrows_spreads_by_volume = narrows;
        let placement = VolumePlacement::Within(vec![vec![Requirement::one_of(ZONE, ["a"])]]);
        let volumes = vec![Volume { claim: "data".into(), placement, ..Volume::default() }];
        world.says(&PodNeeds { volumes, ..spread_over_zones(counts, min_domains) }).concat()
    };
    assert!(says(false, [1, 0], 1).contains("volume lies where") && says(true, [1, 0], 1).is_empty());
    assert!(says(true, [1, 1], 2).contains("minDomains") && says(false, [1, 1], 2).is_empty());
}

#[test]
fn a_spread_that_honours_taints_leaves_out_a_tainted_pools_zone() {
    let mut world = world();
    let taints = vec![Taint { key: "gpu".into(), value: String::new(), effect: "NoSchedule".into() }];
    world.other_pools.push(Pool { zones: Some(vec!["c".into()]), taints, ..Pool::default() });
    let mut pod = spread_over_zones([1, 1], 1);
    assert!(!world.fits(&pod));
    pod.spreads[0].honours_taints = true;
    assert!(world.fits(&pod));
}

#[test]
fn a_spread_over_values_that_only_the_types_have_is_never_refused() {
    let over = |key: &str| {
        let mut pod = spread_over_zones([0, 0], 1);
        (pod.spreads[0].key, pod.spreads[0].counts) = (key.into(), Some(Default::default()));
        world().says(&pod).concat()
    };
    assert!(
        over("karpenter.sh/capacity-type").is_empty() && over("topology.k8s.aws/zone-id").starts_with("cannot tell")
    );
}

#[test]
fn a_pool_is_held_to_the_zones_of_its_ids() {
    let mut world = world();
    world.pool.zone_ids = [("a".into(), "az1".into()), ("b".into(), "az2".into())].into();
    world.pool.requirements.push(Requirement::one_of("topology.k8s.aws/zone-id", ["az1"]));
    assert_eq!(["a", "b"].map(|zone| world.fits(&pod(json!({"nodeSelector": {ZONE: zone}})))), [true, false]);
}

#[test]
fn only_a_reserved_type_can_be_reserved_and_its_room_is_hidden() {
    let says = |types: &[&str]| {
        let mut world = world();
        let reservations = types.iter().map(|name| Reservation { instance_type: (*name).into() });
        (world.pool.uses_reservations, world.pool.reservations) = (true, Some(reservations.collect()));
        world.says(&pod(json!({"nodeSelector": {"karpenter.sh/capacity-type": "reserved"}}))).concat()
    };
    assert!(says(&[]).starts_with("no instance type") && says(&["m5.large"]).starts_with("cannot tell"));
}

#[test]
fn host_ports_follow_the_hosts_network_and_their_addresses() {
    let with_port =
        |port: Value, on_host| pod(json!({"hostNetwork": on_host, "containers": [{"name": "a", "ports": [port]}]}));
    let bound = |address| with_port(json!({"containerPort": 80, "hostPort": 80, "hostIP": address}), false);
    let mut world = world();
    world.daemons = vec![bound("127.0.0.1")];
    let pods = [bound("127.0.0.2"), bound("127.0.0.1"), with_port(json!({"containerPort": 80}), true)];
    assert_eq!(pods.map(|pod| world.fits(&pod)), [true, false, false]);
}

#[test]
fn a_toleration_may_compare_numbers() {
    let mut world = world();
    world.pool.taints = vec![Taint { key: "tier".into(), value: "5".into(), effect: "NoSchedule".into() }];
    let tolerates =
        |operator| world.fits(&pod(json!({"tolerations": [{"key": "tier", "operator": operator, "value": "3"}]})));
    assert_eq!(["Gt", "Lt"].map(tolerates), [true, false]);
}

#[test]
fn an_older_release_knows_no_pod_level_request_node_limit_or_later_label() {
    let (mut world, tenancy) = (world(), "karpenter.k8s.aws/instance-tenancy");
    world.pool.limits = Resources::parse(
        &[("nodes".to_owned(), "0".to_owned())].into_iter().collect::<std::collections::BTreeMap<_, _>>(),
    );
    let large = pod(json!({"resources": {"requests": {"cpu": "64"}}, "nodeSelector": {tenancy: "default"}}));
    assert!(!world.fits(&large) && !world.fits(&pod(json!({}))) && large.why_ignored(&world.behaviour).is_none());
    (world.behaviour.counts_pod_level_requests, world.behaviour.stops_at_node_limit) = (false, false);
    world.behaviour.later_labels = vec![tenancy];
    assert!(world.fits(&large) && large.why_ignored(&world.behaviour).is_some());
}

#[test]
fn newer_releases_ignore_a_pod_whose_volume_is_half_bound_or_going() {
    let older = Behaviour { ignores_half_bound_claims: false, ignores_deleted_volumes: false, ..Behaviour::default() };
    for volume in
        [Volume { is_half_bound: true, ..Volume::default() }, Volume { is_being_deleted: true, ..Volume::default() }]
    {
        let pod = PodNeeds { volumes: vec![volume], ..pod(json!({})) };
        assert!(matches!(pod.why_ignored(&Behaviour::default()), Some(Ignored::UnusableVolume { .. })));
        assert_eq!(pod.why_ignored(&older), None);
    }
}

fn neighbours(key: &str, is_wanted: bool, domains: &[&str]) -> Neighbours {
    let domains = Some(domains.iter().map(ToString::to_string).collect());
    Neighbours { key: key.into(), is_wanted, selector: "app=db".into(), domains, ..Neighbours::default() }
}

fn among(terms: impl IntoIterator<Item = Neighbours>) -> String {
    world().says(&PodNeeds { neighbours: terms.into_iter().collect(), ..pod(json!({})) }).concat()
}

#[test]
fn affinity_needs_a_domain_of_the_pool_that_has_such_a_pod() {
    assert_eq!(among([neighbours(ZONE, true, &["b", "c"])]), "");
    assert!(among([neighbours(ZONE, true, &["c"])]).contains("beside pods with app=db, which run only in c"));
    assert!(among([neighbours(ZONE, true, &[])]).contains("none runs"));
    assert!(among([neighbours("rack", true, &["r1"])]).contains("rack"));
}

#[test]
fn the_first_pod_of_a_group_goes_anywhere_and_a_new_node_has_no_neighbour() {
    for key in [ZONE, "kubernetes.io/hostname"] {
        assert_eq!(among([Neighbours { selects_itself: true, ..neighbours(key, true, &[]) }]), "");
        assert!(among([Neighbours { selects_itself: true, ..neighbours(key, true, &["c"]) }]).contains("only in c"));
    }
}

#[test]
fn anti_affinity_needs_a_domain_without_such_a_pod() {
    assert_eq!(among([neighbours(ZONE, false, &["a", "c"])]), "");
    assert!(among([neighbours(ZONE, false, &["a", "b"])]).contains("away from pods with app=db"));
    assert!(among([neighbours(ZONE, true, &["a"]), neighbours(ZONE, false, &["a"])]).contains("away from"));
}

#[test]
fn neighbours_that_are_unread_or_still_waiting_leave_a_doubt() {
    assert!(among([Neighbours { domains: None, ..neighbours(ZONE, false, &[]) }]).starts_with("cannot tell"));
    assert!(among([Neighbours { has_waiting_pods: true, ..neighbours(ZONE, true, &[]) }]).starts_with("cannot tell"));
}
