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
        let volume = Volume { claim: "data".into(), placement: VolumePlacement::Within(terms.collect()) };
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
