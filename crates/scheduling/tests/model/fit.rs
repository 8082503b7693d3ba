//! Pods against pools, each written as its manifest has it.

use crate::*;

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
    world.pool.limits = labels([("cpu", "10")]);
    world.pool.usage = labels([("cpu", "7")]);
    assert!(world.fits(&pod(json!({"requests": {"cpu": "1"}}))));
    assert!(world.says(&pod(json!({"requests": {"cpu": "2"}})))[0].contains("7 of its limit of 10 cpu"));

    world.pool.limits = labels([("nvidia.com/gpu", "0")]);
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
fn a_pod_that_contradicts_itself_is_refused_and_casts_doubt_on_its_other_terms() {
    let contradiction = |key| [requirement(key, "In", &["a"]), requirement(key, "In", &["b"])];
    let fitting = [requirement(ZONE, "In", &["a"])];
    let refusal = world().says(&with_terms(&[&contradiction("team")]));
    assert_eq!(refusal, ["the pod's own requirements contradict each other on team"]);
    assert!(world().says(&with_terms(&[&contradiction("team"), &fitting]))[0].starts_with("cannot tell"));
    // Karpenter sees that no zone is left, and tries the next term.
    assert_eq!(world().says(&with_terms(&[&contradiction(ZONE), &fitting])), [""; 0]);
}

#[test]
fn a_pool_is_held_to_the_zones_of_its_ids() {
    let mut world = world();
    world.class.resolved.zone_ids = [("a".into(), "az1".into()), ("b".into(), "az2".into())].into();
    world.pool.requirements.push(Requirement::one_of("topology.k8s.aws/zone-id", ["az1"]));
    assert_eq!(["a", "b"].map(|zone| world.fits(&pod(json!({"nodeSelector": {ZONE: zone}})))), [true, false]);
}

#[test]
fn only_a_reserved_type_can_be_reserved_and_its_room_is_hidden() {
    let says = |types: &[&str]| {
        let mut world = world();
        let reservations = types.iter().map(|name| Reservation {
            instance_type: (*name).into(),
            availability_zone: Some("a".into()),
            ..Reservation::default()
        });
        (world.class.uses_reservations, world.class.resolved.reservations) = (true, Some(reservations.collect()));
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
    world.pool.limits = labels([("nodes", "0")]);
    let large = pod(json!({"resources": {"requests": {"cpu": "64"}}, "nodeSelector": {tenancy: "default"}}));
    assert!(!world.fits(&large) && !world.fits(&pod(json!({}))) && ignored(&large, &world.behaviour).is_none());
    (world.behaviour.counts_pod_level_requests, world.behaviour.stops_at_node_limit) = (false, false);
    world.behaviour.later_labels = vec![tenancy];
    assert!(world.fits(&large) && ignored(&large, &world.behaviour).is_some());
}

#[test]
fn a_volume_ties_its_pod_to_a_zone() {
    let in_zones = |zones: &[&str], reads_every_volume_term| {
        let mut world = world();
        world.behaviour.reads_every_volume_term = reads_every_volume_term;
        world.add_volume("data", zones);
        world.says(&pod(with_claim("data")))
    };
    assert_eq!(in_zones(&["c", "a"], true), [""; 0]);
    assert_eq!(in_zones(&["c", "a"], false), ["the volume of data needs c for topology.kubernetes.io/zone"]);
}

#[test]
fn a_class_leaves_out_the_types_that_cannot_run_as_it_says() {
    let fits = |name: &str, change: fn(&mut World)| {
        let mut world = World { catalogue: Some(vec![instance_type(name, 2, 0)]), ..world() };
        change(&mut world);
        world.fits(&pod(json!({})))
    };
    let al2023 = |world: &mut World| world.class.ami_family = Some("AL2023".into());
    assert_eq!([fits("a1.large", |_| ()), fits("a1.large", al2023), fits("m5.large", al2023)], [true, false, true]);
    assert!(!fits("m5.large", |world| world.class.node.nests_virtual_machines = true));
    assert!(!fits("m5.large", |world| world.class.node.tracks_connections = true));
    assert!(fits("m5.large", |world| (world.class.node.tracks_connections, world.behaviour.narrows_types_by_class) =
        (true, false)));
    assert_eq!(
        ["t3.large", "m5.large"].map(|name| fits(name, |world| world.class.uses_placement_group = true)),
        [false, true]
    );
}

#[test]
fn a_term_is_given_up_before_a_preference() {
    let says = |zones: [&str; 2], ignores_preferences| {
        let mut pod = with_terms(&[&[requirement(ZONE, "In", &zones[..1])], &[requirement(ZONE, "In", &zones[1..])]]);
        std::sync::Arc::make_mut(&mut pod.needs).preferences = vec![vec![requirement("team", "In", &["ml"])]];
        World { behaviour: Behaviour { ignores_preferences, ..Behaviour::default() }, ..world() }.says(&pod).concat()
    };
    assert!(says(["a", "c"], false).contains("drops it before a preference"));
    assert_eq!([says(["c", "a"], false), says(["a", "c"], true)], ["", ""]);
}

#[test]
fn a_pod_may_select_a_zone_by_its_id() {
    let mut world = world();
    let selecting = |id: &str| pod(json!({"nodeSelector": {"topology.k8s.aws/zone-id": id}}));
    assert!(world.says(&selecting("az1"))[0].starts_with("cannot tell"));
    world.class.resolved.zone_ids = labels([("a", "az1"), ("b", "az2")]);
    assert_eq!(["az1", "az3"].map(|id| world.fits(&selecting(id))), [true, false]);
}

#[test]
fn a_term_that_contradicts_itself_may_keep_a_pod_from_the_pool_of_its_next_term() {
    let contradiction = [requirement("team", "In", &["x"]), requirement("team", "In", &["y"])];
    let own = [requirement("team", "In", &["z"])];
    let mut world = world();
    world.add_pool("other", own[0].clone());
    let nearest = |pod: PodGroup| {
        world.ask(
            |around, pods| Judge::fits_of_all(&Applicant::new(first(&pods[0]), &around), &around).remove(0).1,
            &[pod],
        )
    };
    assert_eq!(nearest(with_terms(&[&own, &contradiction])), Fit::Fits);
    assert!(matches!(nearest(with_terms(&[&contradiction, &own])), Fit::CannotTell(_)));
}

#[test]
fn a_pod_gives_in_to_a_preferring_taint_even_where_preferences_are_ignored() {
    let mut world = world();
    (world.pool.taints, world.behaviour.ignores_preferences) = (taint("PreferNoSchedule"), true);
    assert!(world.fits(&pod(json!({}))));
}

#[test]
fn a_daemon_that_does_not_tolerate_the_pool_takes_nothing_of_it() {
    let mut world = world();
    (world.pool.taints, world.daemons) = (taint("NoSchedule"), vec![pod(json!({"requests": {"cpu": "8"}}))]);
    assert!(world.fits(&pod(json!({"requests": {"cpu": "1"}, "tolerations": [{"operator": "Exists"}]}))));
}

#[test]
fn only_a_later_release_may_set_the_gpu_label_by_itself() {
    let (mut world, selecting) = (world(), pod(json!({"nodeSelector": {"nvidia.com/gpu.present": "true"}})));
    assert!(world.says(&selecting)[0].contains("a label that the pool lacks"));
    world.behaviour.sets_gpu_present = true;
    assert!(world.says(&selecting)[0].starts_with("cannot tell"));
}

#[test]
fn a_reservation_is_of_one_type_in_one_zone_and_troubles_no_other_pod() {
    let mut world = world();
    let reservation =
        Reservation { instance_type: "m5.large".into(), availability_zone: Some("a".into()), ..Reservation::default() };
    (world.class.uses_reservations, world.class.resolved.reservations) = (true, Some(vec![reservation]));
    let may_have = |(name, zone): (&str, &str)| {
        let selector =
            json!({"karpenter.sh/capacity-type": "reserved", "node.kubernetes.io/instance-type": name, ZONE: zone});
        world.says(&pod(json!({"nodeSelector": selector})))[0].starts_with("cannot tell")
    };
    assert_eq!([("m5.large", "a"), ("m5.large", "b"), ("m5.2xlarge", "a")].map(may_have), [true, false, false]);
    assert!(world.fits(&pod(json!({}))));
}

#[test]
fn a_request_of_nothing_raises_no_doubt() {
    assert!(world().fits(&pod(json!({"requests": {"vpc.amazonaws.com/pod-eni": "0"}}))));
}

#[test]
fn a_spent_limit_refuses_any_pod_even_without_the_catalogue() {
    for resource in ["nodes", "cpu", "memory"] {
        let mut blind = World { catalogue: None, ..world() };
        blind.pool.limits = labels([(resource, "0")]);
        assert!(blind.says(&pod(json!({})))[0].contains("its limit"), "{resource}");
    }
}

#[test]
fn a_nitro_type_can_track_connections() {
    let nitro = InstanceType { traits: labels([("hypervisor", "nitro")]), ..instance_type("m5.large", 2, 0) };
    let mut world = World { catalogue: Some(vec![nitro]), ..world() };
    world.class.node.tracks_connections = true;
    assert!(world.fits(&pod(json!({}))));
}
