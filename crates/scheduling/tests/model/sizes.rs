//! What a pool's nodes have to give, whichever pod asks.

use crate::*;

impl World {
    pub fn judged<T>(&self, question: impl FnOnce(&Judge) -> T) -> T {
        self.ask(|around, _| question(&Judge::new(around.pools[0], &around)), &[])
    }

    /// Of its first type: CPU in thousandths, memory in MiB, storage in GiB, and pods.
    fn allocatable(&self) -> [i64; 4] {
        let of = |(resource, unit)| self.judged(|judge| judge.allocatable("m5.large", resource)).unwrap() / unit;
        [(CPU, 1), (MEMORY, MIB), (STORAGE, GIB), (PODS, ONE)].map(of)
    }
}

fn allocatable(settings: Value, behaviour: Behaviour) -> [i64; 4] {
    let m5_large = InstanceType { local_storage_gb: 75, ..instance_type("m5.large", 2, 0) };
    let mut world = World { behaviour, catalogue: Some(vec![m5_large]), ..world() };
    world.class.node = serde_json::from_value(settings).unwrap();
    world.allocatable()
}

#[test]
fn the_defaults_give_karpenters_published_figures() {
    assert_eq!(allocatable(json!({}), Behaviour::default()), [1930, 6903, 17, 29]);
    assert_eq!(world().judged(|judge| judge.allocatable("c5.large", CPU)), None);
}

#[test]
fn max_pods_changes_the_reserved_memory_only_on_bottlerocket() {
    assert_eq!(allocatable(json!({"maxPods": 110}), Behaviour::default()), [1930, 6903, 17, 110]);
    let bottlerocket = json!({"maxPods": 110, "podsPerCore": 2, "family": "Bottlerocket"});
    assert_eq!(allocatable(bottlerocket, Behaviour::default()), [1930, 6012, 17, 110]);
}

#[test]
fn kube_reserved_replaces_the_default_and_system_reserved_adds_to_it() {
    let settings = json!({"kubeReserved": {"cpu": "200m"}, "systemReserved": {"cpu": "100m", "memory": "1Gi"}});
    assert_eq!(allocatable(settings, Behaviour::default()), [1700, 5879, 17, 29]);
}

#[test]
fn a_soft_threshold_counts_only_on_older_releases() {
    let settings = json!({"evictionHard": {"memory.available": "200Mi"}, "evictionSoft": {"memory.available": "10%"}});
    assert_eq!(allocatable(settings.clone(), Behaviour::default())[1], 6803);
    assert_eq!(allocatable(settings, Behaviour { counts_soft_eviction: true, ..Behaviour::default() })[1], 6245);
}

#[test]
fn a_threshold_of_all_the_memory_is_none() {
    assert_eq!(allocatable(json!({"evictionHard": {"memory.available": "100%"}}), Behaviour::default())[1], 7003);
}

#[test]
fn storage_and_pods_follow_their_settings() {
    let reserving = |reserved_interfaces| Behaviour { reserved_interfaces, ..Behaviour::default() };
    assert_eq!(allocatable(json!({"disk": "100Gi"}), reserving(1))[2..], [89, 20]);
    assert_eq!(allocatable(json!({"usesInstanceStore": true, "podsPerCore": 4}), reserving(0))[2..], [61, 8]);
    assert_eq!(allocatable(json!({"podsPerCore": 0}), reserving(0))[3], 29);
    assert_eq!(allocatable(json!({}), reserving(3))[3], 0);
    assert_eq!(allocatable(json!({"family": "Windows"}), reserving(0))[2..], [44, 110]);
    let mut without_a_store = world();
    without_a_store.class.node.uses_instance_store = true;
    assert_eq!(without_a_store.allocatable()[2], 17);
}

#[test]
fn graviton_keeps_some_memory_for_its_firmware() {
    let graviton = InstanceType { architecture: "arm64".into(), ..instance_type("m5.large", 2, 0) };
    let world = World { catalogue: Some(vec![graviton]), ..world() };
    assert_eq!(world.allocatable()[1], 6844);
    assert_eq!(world.judged(|judge| judge.architectures()), Some(["arm64".into()].into()));
}

#[test]
fn a_pool_may_refuse_even_the_smallest_pod() {
    let says = |change: fn(&mut World)| {
        let mut world = world();
        change(&mut world);
        world.judged(|judge| judge.objection_to_every_pod()).map(|it| it.to_string()).unwrap_or_default()
    };
    fn crowd(world: &mut World) {
        world.daemons = vec![pod(json!({"requests": {"cpu": "8"}}))];
    }
    assert!(says(crowd).contains("DaemonSets take 8"));
    let too_varied = |world: &mut World| {
        let families = requirement("karpenter.k8s.aws/instance-family", "Exists", &[]);
        world.pool.requirements = vec![Requirement { min_values: Some(3), ..families }];
    };
    assert!(says(too_varied).contains("demands 3 values"));
    let quiet: [fn(&mut World); 4] = [
        |_| (),
        |world| world.catalogue = Some(Vec::new()),
        |world| {
            crowd(world);
            world.class.node.is_incomplete = true;
        },
        |world| {
            crowd(world);
            world.pool.configures_kubelet = true;
        },
    ];
    assert_eq!(quiet.map(says), [""; 4]);
}
