//! A seeded cluster: pools, nodes of chosen types, and workloads that fill them in part.

use std::time::Duration;

use anyhow::Result;
use e2e::{
    live::{CLAIMS, Live, NODES, PODS, POOLS, is_ready, text},
    objects::merged,
};
use fastrand::Rng;
use karpenter_health_diagnosis::{savings::Kind, why::Change};
use serde_json::{Value, json};

use crate::scenarios::one_of;

pub const APPS: &str = "/api/v1/namespaces/apps/pods";
const REPLICA_SETS: &str = "/apis/apps/v1/namespaces/apps/replicasets";
pub const OVERLAYS: &str = "/apis/karpenter.sh/v1alpha1/nodeoverlays";
pub const PATIENCE: Duration = Duration::from_mins(6);
/// On a busy machine, more would not be Ready within the rig's patience.
const LAUNCHED_AT_ONCE: usize = 35;
const ZONE: &str = "topology.kubernetes.io/zone";
const HOST: &str = "kubernetes.io/hostname";
const CAPACITY: &str = "karpenter.sh/capacity-type";
const FAMILY: &str = "karpenter.k8s.aws/instance-family";

pub struct Cluster {
    pub pools: Vec<Value>,
    /// The name of each, and the spec of its pods.
    workloads: Vec<(String, Value)>,
}

/// What a pool allows.
struct Shape {
    capacity: &'static [&'static str],
    families: &'static [&'static str],
    least_cpus: u32,
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

pub fn pool(name: &str, requirements: Vec<Value>) -> Value {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let spec = json!({
        "weight": 10,
        "template": {"spec": {"nodeClassRef": class, "requirements": requirements}},
        "disruption": {"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "0s", "budgets": [{"nodes": "0"}]},
    });
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec})
}

pub fn claim(name: &str, pool: &str, requirements: Vec<Value>) -> Value {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let metadata = json!({"name": name, "labels": {"karpenter.sh/nodepool": pool}});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": metadata, "spec": {"nodeClassRef": class, "requirements": requirements}})
}

pub fn requesting(millicores: u32, mebibytes: u32) -> Value {
    let requests = json!({"cpu": format!("{millicores}m"), "memory": format!("{mebibytes}Mi")});
    json!({"terminationGracePeriodSeconds": 1, "containers": [{"name": "main", "image": "example.com/web:1", "resources": {"requests": requests}}]})
}

fn seeded_pool(random: &mut Rng, name: &str, knows_balanced: bool) -> (Value, Shape) {
    let shape = Shape {
        capacity: pick(random, &[&["on-demand"][..], &["on-demand"], &["on-demand", "spot"], &["spot"]]),
        families: pick(
            random,
            &[&["c5", "m5", "r5", "c5a", "m5a", "r5a", "c6i", "m6i", "r6i"][..], &["c5", "m5"], &["m5", "m6i", "r5a"]],
        ),
        least_cpus: pick(random, &[2, 2, 4]),
    };
    let mut families = one_of(FAMILY, shape.families);
    if random.u32(..5) == 0 {
        families["minValues"] = 2.into();
    }
    let cpus = json!({"key": "karpenter.k8s.aws/instance-cpu", "operator": "Gt", "values": [(shape.least_cpus - 1).to_string()]});
    let mut pool = pool(name, vec![one_of(CAPACITY, shape.capacity), families, cpus]);
    pool["spec"]["weight"] = pick(random, &[10, 10, 20]).into();
    if random.u32(..5) == 0 && knows_balanced {
        pool["spec"]["disruption"]["consolidationPolicy"] = "Balanced".into();
    }
    (pool, shape)
}

/// Each workload has its own size, since Karpenter breaks a tie by the pods' ids.
fn seeded_workload(random: &mut Rng, name: &str, number: u32) -> (Value, u32, u32) {
    let (millicores, mebibytes) =
        (pick(random, &[300, 700, 1200, 1600, 2600, 3300]) + number, pick(random, &[256, 1024, 2500]));
    let selector = json!({"matchLabels": {"app": name}});
    let term = json!({"topologyKey": HOST, "labelSelector": selector});
    let spread = |key, policy| json!({"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": policy, "labelSelector": selector}]});
    let rule = match random.u32(..11) {
        0 | 1 => {
            json!({"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 50, "podAffinityTerm": term}]}}})
        }
        2 => json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}),
        3 => spread(HOST, "ScheduleAnyway"),
        4 => spread(ZONE, "DoNotSchedule"),
        5 => json!({"nodeSelector": {CAPACITY: "on-demand"}}),
        _ => json!({}),
    };
    (merged(requesting(millicores, mebibytes), rule), millicores, mebibytes)
}

impl Cluster {
    /// Every budget is `0`. `tag` keeps its names apart from those of earlier clusters.
    pub fn launch(live: &mut Live, random: &mut Rng, tag: &str, nodes: usize) -> Result<Self> {
        let knows_balanced = live.rig.world().controller.version == "1.15.0";
        let pools = Vec::from_iter(
            (0..random.usize(1..=2)).map(|it| seeded_pool(random, &format!("{tag}-pool-{it}"), knows_balanced)),
        );
        pools.iter().try_for_each(|(pool, _)| live.rig.cluster.apply(pool))?;
        for number in 0..nodes {
            let (pool, shape) = &pools[random.usize(..pools.len())];
            let size =
                pick(random, &["large", "xlarge", "xlarge", "2xlarge"][if shape.least_cpus > 2 { 1 } else { 0 }..]);
            let requirements = vec![
                one_of("node.kubernetes.io/instance-type", &[&format!("{}.{size}", pick(random, shape.families))]),
                one_of(CAPACITY, &[pick(random, shape.capacity)]),
                one_of(ZONE, &[pick(random, &["us-west-2a", "us-west-2b"])]),
            ];
            live.rig.cluster.apply(&claim(&format!("{tag}-{number}"), text(pool, "/metadata/name"), requirements))?;
            if (number + 1) % LAUNCHED_AT_ONCE == 0 {
                settle(live)?;
            }
        }
        let mut cluster = Self { pools: pools.into_iter().map(|(pool, _)| pool).collect(), workloads: Vec::new() };
        settle(live)?;
        let mut rooms = Vec::from_iter(live.list(CLAIMS)?.into_iter().map(|claim| {
            let cpus: u32 = text(&claim, "/metadata/labels/karpenter.k8s.aws~1instance-cpu").parse().unwrap_or(0);
            let memory: u32 = text(&claim, "/metadata/labels/karpenter.k8s.aws~1instance-memory").parse().unwrap_or(0);
            (claim, cpus * 1000 - 400, memory * 3 / 4)
        }));
        for number in 0..nodes as u32 * 3 / 4 {
            let name = format!("{tag}-app-{number}");
            let ((spec, millicores, mebibytes), mut hosts) = (seeded_workload(random, &name, number), Vec::new());
            random.shuffle(&mut rooms);
            rooms.sort_by_key(|(claim, ..)| claim["used"] == true);
            let is_selected =
                |claim: &Value| spec["nodeSelector"].is_null() || claim["metadata"]["labels"][CAPACITY] == "on-demand";
            let fitting = rooms
                .iter_mut()
                .filter(|(claim, cpu, memory)| *cpu >= millicores && *memory >= mebibytes && is_selected(claim));
            for (claim, cpu, memory) in fitting.take(random.usize(2..=5)) {
                (*cpu, *memory, claim["used"]) = (*cpu - millicores, *memory - mebibytes, true.into());
                hosts.push(text(claim, "/status/nodeName").to_owned());
            }
            cluster.run(live, &name, spec, &hosts)?;
        }
        settle(live).map(|()| cluster)
    }

    /// The pods come first, so that each is where it is wanted, and their ReplicaSet then adopts them.
    fn run(&mut self, live: &Live, name: &str, spec: Value, hosts: &[String]) -> Result<()> {
        let labels = json!({"app": name});
        for host in hosts {
            let metadata = json!({"generateName": format!("{name}-"), "labels": labels});
            live.rig
                .cluster
                .post(APPS, &json!({"metadata": metadata, "spec": merged(spec.clone(), json!({"nodeName": host}))}))?;
        }
        let template = json!({"metadata": {"labels": labels}, "spec": spec});
        let set = json!({"replicas": hosts.len(), "selector": {"matchLabels": labels}, "template": template});
        live.rig.cluster.post(REPLICA_SETS, &json!({"metadata": {"name": name}, "spec": set}))?;
        self.workloads.retain(|(known, _)| known != name);
        self.workloads.push((name.into(), spec));
        Ok(())
    }

    /// Its pods come back on the nodes that they had.
    fn edit_workload(&mut self, live: &mut Live, name: &str, patch: &Value) -> Result<()> {
        let (pods, set) = (format!("{APPS}?labelSelector=app%3D{name}"), format!("{REPLICA_SETS}/{name}"));
        let hosts = Vec::from_iter(
            live.list(&pods)?.iter().map(|pod| text(pod, "/spec/nodeName").to_owned()).filter(|it| !it.is_empty()),
        );
        let mut spec =
            self.workloads.iter().find(|(known, _)| known == name).map(|(_, spec)| spec.clone()).unwrap_or_default();
        json_patch::merge(&mut spec, patch);
        live.rig.cluster.delete(&set)?;
        live.reach("the old pods to go", |live| Ok(live.list(&pods)?.is_empty()))?;
        self.run(live, name, spec, &hosts)
    }

    /// Returns whether it could, which takes no restart of Karpenter.
    pub fn make(&mut self, live: &mut Live, Change { kind, subject, key, .. }: &Change) -> Result<bool> {
        let name = subject.rsplit('/').next().unwrap_or_default();
        let Some(pool) = self.pools.iter_mut().find(|pool| pool["metadata"]["name"] == name) else {
            let is_of_a_workload = self.workloads.iter().any(|(known, _)| known == name);
            // A workload has at most one rule.
            let no_rule = json!({"affinity": null, "topologySpreadConstraints": null, "nodeSelector": null});
            return if is_of_a_workload { self.edit_workload(live, name, &no_rule).map(|()| true) } else { Ok(false) };
        };
        let mut requirements = pool["spec"]["template"]["spec"]["requirements"].as_array().cloned().unwrap_or_default();
        match kind {
            Kind::Policy => pool["spec"]["disruption"]["consolidationPolicy"] = "WhenEmptyOrUnderutilized".into(),
            Kind::MinValues => {
                requirements.iter_mut().filter_map(Value::as_object_mut).for_each(|it| _ = it.remove("minValues"))
            }
            _ => requirements.retain(|it| it["key"].as_str() != key.as_deref()),
        }
        pool["spec"]["template"]["spec"]["requirements"] = requirements.into();
        live.rig.cluster.patch(&format!("{POOLS}/{name}"), &json!({"spec": pool["spec"]})).map(|_| true)
    }

    pub fn set_budgets(&self, live: &Live, nodes: &str) -> Result<()> {
        let patch = json!({"spec": {"disruption": {"budgets": [{"nodes": nodes}]}}});
        self.pools.iter().try_for_each(|pool| {
            live.rig.cluster.patch(&format!("{POOLS}/{}", text(pool, "/metadata/name")), &patch).map(drop)
        })
    }

    pub fn remove(self, live: &mut Live) -> Result<()> {
        live.rig.cluster.delete(REPLICA_SETS)?;
        live.rig.cluster.delete(&format!("{APPS}?gracePeriodSeconds=0"))?;
        self.pools.iter().try_for_each(|pool| {
            live.rig.cluster.delete(&format!("{POOLS}/{}", text(pool, "/metadata/name"))).map(drop)
        })?;
        live.rig.cluster.delete(CLAIMS)?;
        live.reach_within(PATIENCE, "the cluster to go", |live| {
            Ok(live.list(CLAIMS)?.is_empty() && live.list(APPS)?.is_empty())
        })
    }
}

/// Waits until no node is coming or going, and no pod is on its way.
pub fn settle(live: &mut Live) -> Result<()> {
    let stays = |object: &Value| object["metadata"]["deletionTimestamp"].is_null();
    let is_still = |live: &Live| {
        let is_undisturbed =
            |node: &Value| stays(node) && !node["spec"]["taints"].to_string().contains("karpenter.sh/");
        let is_at_rest =
            |pod: &Value| stays(pod) && (is_ready(pod) || pod["status"]["conditions"][0]["reason"] == "Unschedulable");
        let is_full = |set: &Value| set["status"]["replicas"].as_u64().unwrap_or(0) == set["spec"]["replicas"];
        anyhow::Ok(
            live.list(CLAIMS)?.iter().all(|claim| stays(claim) && is_ready(claim))
                && live.list(NODES)?.iter().all(is_undisturbed)
                && live.list(REPLICA_SETS)?.iter().all(is_full)
                && live.list(PODS)?.iter().all(is_at_rest),
        )
    };
    live.reach_within(PATIENCE, "the cluster to settle", is_still)?;
    // Karpenter launches for a pod that waits within a few seconds, if it can.
    if live.list(APPS)?.iter().any(|pod| !is_ready(pod)) {
        live.comes_within(Duration::from_secs(15), |live| Ok(live.list(APPS)?.iter().all(is_ready)))?;
        live.reach_within(PATIENCE, "the cluster to settle", is_still)?;
    }
    Ok(())
}

/// Every other node of Karpenter's gets `do-not-disrupt`.
pub fn free_only(live: &Live, is_free: impl Fn(&str) -> bool) -> Result<()> {
    for node in live.list(&format!("{NODES}?labelSelector=karpenter.sh/nodepool"))? {
        let name = text(&node, "/metadata/name");
        let pin = (!is_free(name)).then_some("true");
        if node["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"].as_str() != pin {
            live.rig.cluster.patch(
                &format!("{NODES}/{name}"),
                &json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": pin}}}),
            )?;
        }
    }
    Ok(())
}

/// Keeps Karpenter looking. After a fruitless pass it would rest until a pod goes, or for five minutes. It also forgets
/// the pods of a pinned node until it next reads that node, which matters to a pool that is `Balanced`.
pub fn stir(live: &Live, cluster: &Cluster) -> Result<()> {
    let (pods, now) = ("/api/v1/namespaces/default/pods", jiff::Timestamp::now().to_string());
    let spec = merged(requesting(1, 1), json!({"schedulingGates": [{"name": "never"}]}));
    let pod = live.rig.cluster.post(pods, &json!({"metadata": {"generateName": "passing-"}, "spec": spec}))?;
    live.rig.cluster.delete(&format!("{pods}/{}", text(&pod, "/metadata/name")))?;
    for pool in cluster.pools.iter().filter(|pool| pool["spec"]["disruption"]["consolidationPolicy"] == "Balanced") {
        let nodes =
            live.list(&format!("{NODES}?labelSelector=karpenter.sh/nodepool%3D{}", text(pool, "/metadata/name")))?;
        for node in nodes.iter().filter(|node| node["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true")
        {
            let touch = json!({"metadata": {"annotations": {"example.com/touched": now}}});
            live.rig.cluster.patch(&format!("{NODES}/{}", text(node, "/metadata/name")), &touch)?;
        }
    }
    Ok(())
}
