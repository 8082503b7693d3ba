//! Pods against pools and nodes, each pod written as its manifest has it.

mod batches;
mod counts;
mod fit;
mod ignored;
mod nearness;
mod sizes;
mod topology;
mod trials;
mod words;

use std::rc::Rc;

use karpenter_health_cluster::*;
use karpenter_scheduling::*;
use serde_json::{Value, json};

const ZONE: &str = "topology.kubernetes.io/zone";
const HOST: &str = "kubernetes.io/hostname";

/// One pool, whose class has the zones `a` and `b`, and no node.
struct World {
    pool: NodePool,
    other_pools: Vec<NodePool>,
    class: NodeClass,
    cluster: Kubernetes,
    behaviour: Behaviour,
    catalogue: Option<Vec<InstanceType>>,
    daemons: Vec<PodGroup>,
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

fn labels<const N: usize>(pairs: [(&str, &str); N]) -> Labels {
    pairs.map(|(key, value)| (key.into(), value.into())).into()
}

fn world() -> World {
    let resolved = Resolved { zones: vec!["a".into(), "b".into()], ..Resolved::default() };
    let fleet = Fact::Present(Fleet { has_every_node: true, ..Fleet::default() });
    World {
        pool: NodePool { name: "default".into(), ..NodePool::default() },
        other_pools: Vec::new(),
        class: NodeClass { resolved, ..NodeClass::default() },
        cluster: Kubernetes { fleet, placed_pods: Fact::Present(Pods::default()), ..Kubernetes::default() },
        behaviour: Behaviour::default(),
        catalogue: Some(vec![
            instance_type("m5.large", 2, 0),
            instance_type("m5.2xlarge", 8, 0),
            instance_type("g5.xlarge", 4, 1),
        ]),
        daemons: Vec::new(),
    }
}

/// Beside a spec's fields it takes `requests` for one container, and `app`, which is `web` unless it is given.
fn pod(mut spec: Value) -> PodGroup {
    let [requests, app] = ["requests", "app"].map(|name| spec.as_object_mut().unwrap().remove(name));
    if spec["containers"].is_null() {
        spec["containers"] = json!([{"name": "app", "resources": {"requests": requests}}]);
    }
    let app = app.unwrap_or("web".into());
    let metadata = json!({"namespace": "apps", "name": app, "labels": {"app": app}});
    karpenter_health_objects::pod::describe(
        &serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap(),
    )
    .unwrap()
}

fn first(group: &PodGroup) -> Member<'_> {
    group.members().next().unwrap()
}

fn ignored(pod: &PodGroup, behaviour: &Behaviour) -> Option<Ignored> {
    Ignored::of(first(pod), &Facts::default(), behaviour)
}

fn with_claim(name: &str) -> Value {
    json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]})
}

/// `kind` is `podAffinity` or `podAntiAffinity`.
fn required(kind: &str, key: &str, app: &str) -> Value {
    json!({kind: {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}]}})
}

fn spread(key: &str, more: Value) -> Value {
    let mut stated = json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "web"}}});
    stated.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!([stated])
}

fn taint(effect: &str) -> Vec<Taint> {
    vec![Taint { key: "gpu".into(), value: String::new(), effect: effect.into() }]
}

fn requirement(key: &str, operator: &str, values: &[&str]) -> Requirement {
    Requirement { operator: operator.into(), ..Requirement::one_of(key, values.iter().copied()) }
}

fn with_terms(terms: &[&[Requirement]]) -> PodGroup {
    let terms = Vec::from_iter(terms.iter().map(|term| json!({"matchExpressions": term})));
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
    pod(json!({"affinity": {"nodeAffinity": required}}))
}

impl World {
    fn ask<T>(&self, question: impl for<'a> FnOnce(Rc<Surroundings<'a>>, &'a [PodGroup]) -> T, pods: &[PodGroup]) -> T {
        let pools = self.other_pools.iter().chain([&self.pool]).map(|spec| Pool {
            spec,
            class: Some(&self.class),
            is_static: false,
            is_ready: spec.name != "unready",
        });
        let daemons = Pods(self.daemons.clone());
        question(
            Surroundings::new(
                &self.cluster,
                pools.collect(),
                self.catalogue.as_deref(),
                Some(&daemons),
                self.behaviour.clone(),
            ),
            pods,
        )
    }

    /// The first pool's answer in words, which are empty for a fit.
    fn says(&self, pod: &PodGroup) -> Vec<String> {
        let fit = self.ask(
            |around, pods| {
                let pool = around.pools.iter().find(|pool| pool.spec.name == "default").unwrap();
                Judge::new(*pool, &around).fit(&Applicant::new(first(&pods[0]), &around))
            },
            std::slice::from_ref(pod),
        );
        match fit {
            Fit::Fits => Vec::new(),
            Fit::Refused(objections) => objections.iter().map(ToString::to_string).collect(),
            Fit::CannotTell(what) => vec![format!("cannot tell {what}")],
        }
    }

    fn fits(&self, pod: &PodGroup) -> bool {
        self.says(pod).is_empty()
    }

    /// It has 2 CPUs, and lies in the zone with which its name begins.
    fn node(&mut self, name: &str) -> &mut Node {
        let Fact::Present(Fleet { nodes, .. }) = &mut self.cluster.fleet else { panic!("there is no fleet") };
        let place = nodes.binary_search_by(|node| node.name.as_str().cmp(name)).unwrap_or_else(|place| {
            let (labels, allocatable) =
                (labels([(ZONE, &name[..1])]), labels([("cpu", "2"), ("memory", "8Gi"), ("pods", "9")]));
            nodes.insert(place, Node { name: name.into(), labels, allocatable, ..Node::default() });
            place
        });
        &mut nodes[place]
    }

    fn run(&mut self, node: &str, mut spec: Value) -> &mut PodGroup {
        spec["nodeName"] = self.node(node).name.clone().into();
        let Fact::Present(Pods(groups)) = &mut self.cluster.placed_pods else { panic!("there are no pods") };
        groups.push(pod(spec));
        groups.last_mut().unwrap()
    }

    fn add_volume(&mut self, name: &str, zones: &[&str]) {
        let terms = zones.iter().map(|zone| vec![requirement("topology.ebs.csi.aws.com/zone", "In", &[zone])]);
        let volume = Volume {
            placement: VolumePlacement::Within(terms.collect()),
            driver: Some("ebs".into()),
            ..Volume::default()
        };
        self.cluster.volumes.set(format!("apps/{name}"), Fact::Present(volume));
    }

    fn add_pool(&mut self, name: &str, requirement: Requirement) -> &mut NodePool {
        self.other_pools.push(NodePool { name: name.into(), requirements: vec![requirement], ..NodePool::default() });
        self.other_pools.last_mut().unwrap()
    }
}
