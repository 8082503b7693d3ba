//! The seeded pools and pods.

use e2e::{World, live::text, objects::merged};
use fastrand::Rng;
use serde_json::{Value, json};

use super::super::one_of;

const ZONE: &str = "topology.kubernetes.io/zone";

const HOST: &str = "kubernetes.io/hostname";
const FAMILY: &str = "karpenter.k8s.aws/instance-family";

const CPU: &str = "karpenter.k8s.aws/instance-cpu";

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

/// Each is kept with a chance of one in `odds`.
fn some(random: &mut Rng, odds: u32, choices: impl IntoIterator<Item = Value>) -> Vec<Value> {
    choices.into_iter().filter(|_| random.u32(..odds) == 0).collect()
}

pub fn taint(key: &str) -> Value {
    json!({"key": key, "value": "yes", "effect": "NoSchedule"})
}

fn demand(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

pub fn class(world: &World, name: &str) -> Value {
    let own = match name {
        "reserving" => json!({"kubelet": {
            "kubeReserved": {"cpu": "300m"},
            "systemReserved": {"cpu": "100m", "memory": "700Mi"},
            "evictionHard": {"memory.available": "5%"},
        }}),
        _ => {
            json!({"kubelet": {"maxPods": 110, "podsPerCore": 10}, "blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "60Gi"}}]})
        }
    };
    json!({"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": name}, "spec": merged(world.node_class.clone(), own)})
}

/// They run only on the nodes of one team's pools.
pub fn daemons() -> Value {
    let labels = json!({"app": "agent"});
    let container = json!({"name": "agent", "image": "example.com/agent:1", "resources": {"requests": {"cpu": "250m", "memory": "512Mi"}}});
    let pod =
        json!({"nodeSelector": {"team": "a"}, "tolerations": [{"operator": "Exists"}], "containers": [container]});
    json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"namespace": "kube-system", "name": "agent"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })
}

pub fn pool(random: &mut Rng, name: &str) -> Value {
    let varied = merged(one_of(FAMILY, &["c5", "m5", "r5"]), json!({"minValues": 2}));
    let choices = [
        pick(
            random,
            &[one_of(FAMILY, &["c5"]), one_of(FAMILY, &["m5", "r5"]), demand(FAMILY, "NotIn", &["r5"]), varied],
        ),
        pick(random, &[demand(CPU, "Lt", &["5"]), demand(CPU, "Lt", &["9"]), demand(CPU, "Gt", &["4"])]),
        one_of(ZONE, &[pick(random, &["us-west-2a", "us-west-2b"])]),
        one_of("karpenter.sh/capacity-type", &[pick(random, &["spot", "on-demand"])]),
        pick(random, &[one_of("tier", &["gold", "silver"]), demand("tier", "Exists", &[])]),
    ];
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": pick(random, &["default", "reserving", "dense"])});
    let template = json!({
        "metadata": {"labels": pick(random, &[json!({}), json!({"team": "a"}), json!({"team": "b"})])},
        "spec": {"nodeClassRef": class, "requirements": some(random, 2, choices), "taints": some(random, 5, [taint("batch"), taint("gpu"), json!({"key": "spare", "effect": "PreferNoSchedule"})])},
    });
    // With a limit that leaves some room, each pod's fate would depend on the others'.
    let limits = if random.u32(..10) == 0 { json!({"cpu": "1"}) } else { json!({}) };
    let spec = json!({"template": template, "limits": limits, "weight": pick(random, &[1, 1, 50]), "disruption": {"consolidateAfter": "Never"}});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec})
}

fn requirements(random: &mut Rng) -> Vec<Value> {
    let negates = random.u32(..3) == 0;
    let choices = [
        demand("team", if negates { "NotIn" } else { "In" }, &[pick(random, &["a", "b", "c"])]),
        pick(
            random,
            &if negates {
                [demand("tier", "NotIn", &["gold"]), demand("team", "DoesNotExist", &[])]
            } else {
                [one_of("tier", &["gold"]), demand("tier", "Exists", &[])]
            },
        ),
        one_of(pick(random, &[ZONE, "topology.ebs.csi.aws.com/zone"]), &["us-west-2c"]),
        demand(ZONE, pick(random, &["In", "NotIn"]), &[pick(random, &["us-west-2a", "us-west-2b"])]),
        demand(FAMILY, pick(random, &["In", "NotIn"]), &[pick(random, &["c5", "r5", "g5"])]),
        demand(CPU, pick(random, &["Gt", "Lt"]), &[pick(random, &["3", "8"])]),
        one_of("karpenter.sh/capacity-type", &[pick(random, &["spot", "on-demand"])]),
        one_of("kubernetes.io/arch", &[pick(random, &["amd64", "amd64", "arm64"])]),
    ];
    some(random, 4, choices)
}

pub fn pod(random: &mut Rng, name: &str) -> Value {
    let requests = match random.u32(..20) {
        0..=2 => json!({"cpu": pick(random, &["1930m", "3700m", "4", "7500m", "8", "15600m", "16"])}),
        3..=4 => json!({"memory": pick(random, &["5Gi", "12Gi", "40Gi", "100Gi", "200Gi"])}),
        5 => json!({"ephemeral-storage": pick(random, &["16Gi", "18Gi", "52Gi", "54Gi"])}),
        6 => json!({"nvidia.com/gpu": "1"}),
        _ => json!({"cpu": "50m", "memory": "32Mi"}),
    };
    let container =
        json!({"name": "main", "image": "example.com/web:1", "resources": {"requests": requests, "limits": requests}});
    let tolerations =
        ["batch", "gpu"].map(|key| pick(random, &[taint(key), json!({"key": key, "operator": "Exists"})]));
    let mut spec = json!({"schedulingGates": [{"name": "example.com/wait"}], "containers": [container], "tolerations": some(random, 2, tolerations)});
    let terms = (0..random.usize(..3)).map(|_| requirements(random)).filter(|term| !term.is_empty());
    let terms = Vec::from_iter(terms.map(|term| json!({"matchExpressions": term})));
    if !terms.is_empty() {
        spec["affinity"] =
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    }
    match random.u32(..20) {
        0 => spec["nodeSelector"] = json!({"karpenter.sh/team": "a"}),
        1..=3 => spec["nodeSelector"] = json!({"team": pick(random, &["a", "b"])}),
        _ => {}
    }
    json!({"metadata": {"name": name}, "spec": spec})
}

fn selecting(group: &str) -> Value {
    json!({"matchLabels": {"group": group}})
}

fn spread(random: &mut Rng, keys: &[&str], groups: &[&str]) -> Value {
    let is_required = random.u32(..4) > 0;
    json!({
    "topologyKey": pick(random, keys),
    "labelSelector": selecting(pick(random, groups)),
    "maxSkew": pick(random, &[1, 1, 2]),
    "minDomains": pick(random, &[None, None, Some(3)]).filter(|_| is_required),
    "whenUnsatisfiable": if is_required { "DoNotSchedule" } else { "ScheduleAnyway" },
    "nodeTaintsPolicy": pick(random, &[None, None, Some("Honor")]),
    "nodeAffinityPolicy": pick(random, &[None, None, Some("Ignore")]),
    })
}

fn affinity(random: &mut Rng, odds: u32, keys: &[&str], groups: &[&str]) -> Value {
    let mut affinity = json!({});
    for kind in some(random, odds, ["podAffinity", "podAntiAffinity"].map(Value::from)) {
        let term = json!({"topologyKey": pick(random, keys), "labelSelector": selecting(pick(random, groups))});
        affinity[text(&kind, "")] = match random.u32(..3) {
            0 => json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 10, "podAffinityTerm": term}]}),
            _ => json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]}),
        };
    }
    affinity
}

/// A patch that binds a pod to its surroundings. It is a group of its own, so that its fate does not depend on the others'.
pub fn bonds(random: &mut Rng, name: &str) -> Value {
    let groups = ["one", "one", "all", "absent", name];
    let mut spec = json!({"affinity": affinity(random, 6, &[ZONE, ZONE, ZONE, HOST, "team"], &groups)});
    if random.u32(..4) == 0 {
        let keys = [ZONE, ZONE, ZONE, HOST, "karpenter.sh/capacity-type", "topology.k8s.aws/zone-id", "team"];
        spec["topologySpreadConstraints"] = json!([spread(random, &keys, &groups)]);
    }
    if let Some(preferred) = Some(requirements(random)).filter(|term| !term.is_empty() && random.u32(..4) == 0) {
        spec["affinity"]["nodeAffinity"] = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 5, "preference": {"matchExpressions": preferred}}]});
    }
    if random.u32(..6) == 0 {
        spec["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": pick(random, &["a", "a", "b", "c", "ca", "absent"])}}]);
    }
    json!({"metadata": {"labels": {"group": name, "repelled-by": pick(random, &["one", "one", "all", "", "", "", "", "", "", "", "", "", "", ""])}}, "spec": spec})
}

/// A bound claim for each of these names, whose letters are the zones of its volume's terms.
pub fn volumes() -> Vec<Value> {
    let of_name = |name: &str| {
        let terms = Vec::from_iter(
            name.chars().map(|zone| json!({"matchExpressions": [one_of(ZONE, &[&format!("us-west-2{zone}")])]})),
        );
        let (size, modes) = (json!({"storage": "1Gi"}), ["ReadWriteMany"]);
        let volume = json!({"capacity": size, "accessModes": modes, "csi": {"driver": "example.com", "volumeHandle": name}, "claimRef": {"namespace": "apps", "name": name}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}});
        let metadata =
            json!({"namespace": "apps", "name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
        let claim = json!({"volumeName": name, "accessModes": modes, "resources": {"requests": size}});
        [
            json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume}),
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim}),
        ]
    };
    ["a", "b", "c", "ca"].into_iter().flat_map(of_name).collect()
}

/// They run outside Karpenter's pools. One group is on the first node, and the other on all of them.
pub fn neighbours(random: &mut Rng, mut nodes: Vec<Value>) -> Vec<Value> {
    nodes.retain(|node| node["metadata"]["labels"]["karpenter.sh/nodepool"].is_null());
    random.shuffle(&mut nodes);
    let members = nodes.iter().take(1).map(|node| ("one", node)).chain(nodes.iter().map(|node| ("all", node)));
    let neighbour = |(number, (group, node)): (usize, (&str, &Value))| {
        let term = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"repelled-by": group}}});
        let spec = json!({
        "nodeName": node["metadata"]["name"],
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
        "containers": [{"name": "main", "image": "example.com/web:1"}],
        });
        json!({"metadata": {"name": format!("neighbour-{number}"), "labels": {"group": group}}, "spec": spec})
    };
    members.enumerate().map(neighbour).collect()
}

/// A pod of a batch, whose pods name each other. No scheduler takes it, and no other pod has its size.
pub fn batch_pod(random: &mut Rng, name: &str, number: usize) -> Value {
    let (groups, keys) = (["red", "blue"], [HOST, HOST, ZONE]);
    let requests = json!({"cpu": format!("{}m", pick(random, &[100, 100, 600, 1500]) + number)});
    let ports = some(random, 6, [json!({"containerPort": 80, "hostPort": 80})]);
    let spreads = [spread(random, &keys, &groups)];
    let spec = json!({
    "schedulerName": "none",
    "containers": [{"name": "main", "image": "example.com/web:1", "resources": {"requests": requests}, "ports": ports}],
    "tolerations": some(random, 2, ["batch", "gpu"].map(|key| json!({"key": key, "operator": "Exists"}))),
    "affinity": affinity(random, 4, &keys, &groups),
    "topologySpreadConstraints": some(random, 3, spreads),
    });
    json!({"metadata": {"name": name, "labels": {"group": pick(random, &groups)}}, "spec": spec})
}
