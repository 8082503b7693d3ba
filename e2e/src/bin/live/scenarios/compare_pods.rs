//! Seeded pools and pods, decided by the scheduling model and then by the real Karpenter.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use e2e::{
    World,
    live::{
        CLAIMS, Live, NODES, POOLS,
        decisions::{Decisions, Tally, prediction},
        is_ready, text,
    },
    objects::merged,
};
use fastrand::Rng;
use karpenter_health_cluster::{PodState, Snapshot};
use karpenter_health_diagnosis::why::{Answer, Verdict, why_pod};
use karpenter_health_fixture::EditFact;
use kube_quantity::ParsedQuantity;
use serde_json::{Value, json};

use super::{conclude, one_of};
use crate::{fault::start_healthy, scenario::Scenario};

const PARTS: u64 = 3;
const SETS: u64 = 5;
const PODS: usize = 35;
const APPS: &str = "/api/v1/namespaces/apps/pods";
const ZONE: &str = "topology.kubernetes.io/zone";
const FAMILY: &str = "karpenter.k8s.aws/instance-family";
const CPU: &str = "karpenter.k8s.aws/instance-cpu";

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    let world = healthy.clone().with(|world| {
        world.edit_pool_template(json!({"taints": [taint("unused")]}));
        world.extra.extend([class(world, "reserving"), class(world, "dense"), daemons()]);
    });
    let part = |part| Scenario::new(&format!("compare-pods-{part}"), world.clone(), move |live| compare(live, part));
    (0..PARTS).map(part).collect()
}

fn compare(live: &mut Live, part: u64) -> Result<()> {
    start_healthy(live)?;
    live.operator = None;
    for node in live.list(NODES)? {
        live.rig.cluster.patch(
            &format!("{NODES}/{}", text(&node, "/metadata/name")),
            &json!({"spec": {"taints": [taint("system")]}}),
        )?;
    }
    let (release, mut tally) = (live.rig.world().controller.version.clone(), Tally::default());
    // Each release gets sets of its own.
    let first = release.bytes().fold(0, |seed, byte| seed * 31 + u64::from(byte)) + part * SETS;
    for seed in first..first + SETS {
        let decisions = decide(live, seed)?;
        decisions.compare(&mut tally)?;
        if seed == first && std::env::var_os("RECORD").is_some() {
            decisions.record(&format!("{release}-pods-{part}"))?;
        }
    }
    conclude(live, &format!("compare-pods-{part}"), &tally)
}

fn decide(live: &mut Live, seed: u64) -> Result<Decisions> {
    let mut random = Rng::with_seed(seed);
    let pools = Vec::from_iter((0..random.usize(2..=4)).map(|number| pool(&mut random, &format!("s{seed}-{number}"))));
    let names = Vec::from_iter((0..PODS).map(|number| format!("s{seed}-pod-{number:02}")));
    pools.iter().try_for_each(|pool| live.rig.cluster.apply(pool))?;
    let mut for_neighbours = Rng::with_seed(!seed);
    place_neighbours(live, &mut for_neighbours)?;
    for name in &names {
        live.rig.cluster.post(APPS, &merged(pod(&mut random, name), pod_affinity(&mut for_neighbours, name)))?;
    }
    live.reach("the pools to be ready", |live| Ok(live.list(POOLS)?.iter().all(is_ready)))?;

    // The pods are gated until the snapshot is taken, and are judged as they will be once they are not.
    let mut snapshot = Snapshot::from_json(live.snapshot()?.as_bytes())?;
    snapshot.kubernetes.asked_pods.edit().retain(|pod| pod.name.starts_with("apps/"));
    snapshot.kubernetes.asked_pods.edit().iter_mut().for_each(|pod| pod.state = PodState::Untried);
    let answers =
        names.iter().map(|name| Ok((name, why_pod(&snapshot, &format!("apps/{name}")).context("a pod is lost")?)));
    let answers = answers.collect::<Result<Vec<_>>>()?;
    // A refused pod may share a node that comes for another, if that one only negates a label or contradicts itself.
    // So each kind is decided before the next is let in.
    let (refused, others): (Vec<_>, Vec<_>) = answers.iter().partition(|(_, answer)| prediction(answer) == Some(false));
    let (contradictory, refused) = refused.into_iter().partition(|(_, answer)| contradicts_itself(answer));
    let mut pods = BTreeMap::new();
    for (number, wave) in [refused, contradictory, others].iter().enumerate() {
        pods.extend(decide_wave(live, wave, &format!("s{seed}-marker-{number}"))?);
    }
    let sizes = sizes(live)?;

    live.rig.cluster.delete(&format!("{APPS}?gracePeriodSeconds=0"))?;
    pools
        .iter()
        .try_for_each(|pool| live.rig.cluster.delete(&format!("{POOLS}/{}", text(pool, "/metadata/name"))).map(drop))?;
    live.rig.cluster.delete(CLAIMS)?;
    live.reach("the nodes to go", |live| Ok(live.list(CLAIMS)?.is_empty()))?;
    Ok(Decisions { snapshot, pods, sizes, ..Decisions::default() })
}

/// Ungates these pods, and tells whether each got a node.
fn decide_wave(live: &mut Live, wave: &[&(&String, Answer)], marker: &str) -> Result<Vec<(String, bool)>> {
    for (name, _) in wave {
        live.rig.cluster.patch(&format!("{APPS}/{name}"), &json!({"spec": {"schedulingGates": null}}))?;
    }
    let mut awaited =
        Vec::from_iter(wave.iter().filter(|(_, answer)| gets_an_outcome(answer)).map(|(name, _)| name.as_str()));
    if awaited.len() < wave.len() {
        // Once Karpenter has refused a later pod, it has also seen those of which it says nothing.
        let too_large =
            json!({"name": "main", "image": "example.com/web:1", "resources": {"requests": {"cpu": "1000"}}});
        live.rig.cluster.post(APPS, &json!({"metadata": {"name": marker}, "spec": {"containers": [too_large]}}))?;
        awaited.push(marker);
    }
    live.reach("Karpenter to decide every pod", |live| {
        Ok(outcomes(live)?.iter().all(|(name, outcome)| outcome.is_some() || !awaited.contains(&name.as_str())))
    })?;
    live.reach("the nodes to be ready", |live| Ok(live.list(CLAIMS)?.iter().all(is_ready)))?;
    let of_wave = outcomes(live)?.into_iter().filter(|(name, _)| wave.iter().any(|(member, _)| *member == name));
    Ok(of_wave.map(|(name, outcome)| (format!("apps/{name}"), outcome == Some(true))).collect())
}

fn contradicts_itself(answer: &Answer) -> bool {
    answer
        .of_pod()
        .iter()
        .flat_map(|pod| &pod.pools)
        .flat_map(|pool| &pool.objections)
        .any(|objection| objection.contains("contradict each other"))
}

/// For a pod that contradicts itself, Karpenter may log nothing, and launch a node that the pod never gets.
fn gets_an_outcome(answer: &Answer) -> bool {
    ![Verdict::Ignored, Verdict::Unknown].contains(&answer.verdict) && !contradicts_itself(answer)
}

/// Whether each pod got a node or was refused. A refused pod may still slip onto a node that came for another.
fn outcomes(live: &Live) -> Result<Vec<(String, Option<bool>)>> {
    let log = live.log();
    let refusals = Vec::from_iter(log.lines().filter(|line| line.contains("could not schedule pod")));
    let outcome = |pod: Value| {
        let name = text(&pod, "/metadata/name").to_owned();
        let is_refused = refusals.iter().any(|line| line.contains(&format!(r#""Pod":{{"name":"{name}""#)));
        (name, if is_refused { Some(false) } else { pod["spec"]["nodeName"].is_string().then_some(true) })
    };
    Ok(live.list(APPS)?.into_iter().map(outcome).collect())
}

fn sizes(live: &Live) -> Result<Vec<(String, String, String, i64)>> {
    let mut sizes = Vec::new();
    for claim in live.list(CLAIMS)?.iter().filter(|claim| claim["status"]["allocatable"].is_object()) {
        let label = |key: &str| claim["metadata"]["labels"][key].as_str().unwrap_or_default().to_owned();
        for resource in ["cpu", "memory", "ephemeral-storage", "pods"] {
            let amount = ParsedQuantity::try_from(text(claim, &format!("/status/allocatable/{resource}")))?;
            let thousandths = (amount.to_bytes_f64().context("a quantity is out of range")? * 1000.0).round() as i64;
            sizes.push((
                label("karpenter.sh/nodepool"),
                label("node.kubernetes.io/instance-type"),
                resource.into(),
                thousandths,
            ));
        }
    }
    Ok(sizes)
}

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

/// Each is kept with a chance of one in `odds`.
fn some(random: &mut Rng, odds: u32, choices: impl IntoIterator<Item = Value>) -> Vec<Value> {
    choices.into_iter().filter(|_| random.u32(..odds) == 0).collect()
}

fn taint(key: &str) -> Value {
    json!({"key": key, "value": "yes", "effect": "NoSchedule"})
}

fn demand(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

fn class(world: &World, name: &str) -> Value {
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
fn daemons() -> Value {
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

fn pool(random: &mut Rng, name: &str) -> Value {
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
        "spec": {"nodeClassRef": class, "requirements": some(random, 2, choices), "taints": some(random, 4, ["batch", "gpu"].map(taint))},
    });
    // With a limit that leaves some room, each pod's fate would depend on the others'.
    let limits = if random.u32(..10) == 0 { json!({"cpu": "1"}) } else { json!({}) };
    let spec = json!({"template": template, "limits": limits, "disruption": {"consolidateAfter": "Never"}});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec})
}

/// They run outside Karpenter's pools. One group is on the first node, and the other on all of them.
fn place_neighbours(live: &Live, random: &mut Rng) -> Result<()> {
    let mut nodes = live.list(NODES)?;
    nodes.retain(|node| node["metadata"]["labels"]["karpenter.sh/nodepool"].is_null());
    random.shuffle(&mut nodes);
    let members = nodes.iter().take(1).map(|node| ("one", node)).chain(nodes.iter().map(|node| ("all", node)));
    for (number, (group, node)) in members.enumerate() {
        let metadata = json!({"name": format!("neighbour-{number}"), "labels": {"group": group}});
        let spec = json!({
            "nodeName": node["metadata"]["name"],
            "tolerations": [{"operator": "Exists"}],
            "containers": [{"name": "main", "image": "example.com/web:1"}],
        });
        live.rig.cluster.post(APPS, &json!({"metadata": metadata, "spec": spec}))?;
    }
    Ok(())
}

/// A patch for one pod in three. Each pod is a group of its own, so that its fate does not depend on the others'.
fn pod_affinity(random: &mut Rng, name: &str) -> Value {
    let mut affinity = json!({});
    for kind in some(random, 5, ["podAffinity", "podAntiAffinity"].map(Value::from)) {
        let term = json!({
            "topologyKey": pick(random, &[ZONE, ZONE, ZONE, "kubernetes.io/hostname", "team"]),
            "labelSelector": {"matchLabels": {"group": pick(random, &["one", "one", "all", "absent", name])}},
        });
        affinity[text(&kind, "")] = json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
    }
    json!({"metadata": {"labels": {"group": name}}, "spec": {"affinity": affinity}})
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

fn pod(random: &mut Rng, name: &str) -> Value {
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
