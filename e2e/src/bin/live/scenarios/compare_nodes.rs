//! Nodes with seeded blockers and budgets, judged by the disruption model and then drifted under the real Karpenter.

use anyhow::Result;
use e2e::{
    World,
    live::{
        CLAIMS, Live, NODES, POOLS, condition,
        decisions::{Decisions, Tally, prediction},
        is_ready, text,
    },
};
use fastrand::Rng;
use karpenter_health_cluster::Snapshot;
use karpenter_health_diagnosis::why::why_node;
use karpenter_health_fixture::EditFact;
use serde_json::{Value, json};

use super::{conclude, one_of};
use crate::{fault::start_healthy, scenario::Scenario};

const NAME: &str = "compare-nodes";
const NODES_PER_POOL: usize = 5;
const PDBS: &str = "/apis/policy/v1/namespaces/apps/poddisruptionbudgets";
/// Karpenter looks for nodes to disrupt every ten seconds.
const QUIET_TIME: std::time::Duration = std::time::Duration::from_secs(25);

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    vec![Scenario::new(NAME, healthy.clone(), compare)]
}

/// One for each pool.
fn budgets() -> [Value; 10] {
    let window = |schedule: &str, duration: &str| json!([{"nodes": "100%"}, {"nodes": "0", "schedule": schedule, "duration": duration}]);
    let in_twelve_hours = (jiff::Timestamp::now().as_second() / 3600 + 12) % 24;
    [
        json!([{"nodes": "100%"}]),
        json!([{"nodes": "50%"}]),
        json!([{"nodes": "2"}]),
        json!([{"nodes": "5"}]),
        json!([{"nodes": "0"}]),
        json!([{"nodes": "0", "reasons": ["Empty", "Underutilized"]}]),
        json!([{"nodes": "100%"}, {"nodes": "0", "reasons": ["Drifted"]}]),
        window("@hourly", "2h"),
        window(&format!("0 {in_twelve_hours} * * sun-sat"), "1h"),
        window("0 0 1 1 7", "1m"),
    ]
}

fn compare(live: &mut Live) -> Result<()> {
    start_healthy(live)?;
    live.operator = None;
    let release = live.rig.world().controller.version.clone();
    let mut random = Rng::with_seed(release.bytes().map(u64::from).sum());
    let pools = launch(live, &mut random)?;
    for claim in live.list(CLAIMS)? {
        hold(live, &mut random, text(&claim, "/status/nodeName"), text(&claim, "/metadata/name"))?;
    }

    // Karpenter acts on drift at once, so the snapshot is taken first and then given the condition.
    let mut snapshot = Snapshot::from_json(live.snapshot()?.as_bytes())?;
    let drift = Some(("RequirementsDrifted".to_owned(), snapshot.taken_at));
    snapshot.kubernetes.fleet.edit().claims.iter_mut().for_each(|node| node.drift.clone_from(&drift));
    let claims = Vec::from_iter(snapshot.kubernetes.fleet.edit().claims.iter().map(|node| node.name.clone()));
    for pool in &pools {
        let requirements = json!({"spec": {"template": {"spec": {"requirements": [one_of("generation", &["new"])]}}}});
        live.rig.cluster.patch(&format!("{POOLS}/{pool}"), &requirements)?;
    }
    let has_left = |all: &[Value], name: &str| {
        all.iter().all(|claim| claim["metadata"]["name"] != name || claim["metadata"]["deletionTimestamp"].is_string())
    };
    let should_leave = Vec::from_iter(
        claims.iter().filter(|name| why_node(&snapshot, name).as_ref().and_then(prediction) == Some(true)),
    );
    live.reach("every node to drift", |live| {
        Ok(live.list(CLAIMS)?.iter().all(|claim| {
            condition(claim, "Drifted")["status"] == "True"
                || !claims.iter().any(|name| claim["metadata"]["name"] == *name)
        }))
    })?;
    live.comes_within(12 * QUIET_TIME, |live| {
        live.list(CLAIMS).map(|all| should_leave.iter().all(|name| has_left(&all, name)))
    })?;
    std::thread::sleep(QUIET_TIME);

    let (all, mut tally) = (live.list(CLAIMS)?, Tally::default());
    let nodes = claims.iter().map(|name| (name.clone(), has_left(&all, name))).collect();
    let decisions = Decisions { snapshot, nodes, ..Decisions::default() };
    decisions.compare(&mut tally)?;
    if std::env::var_os("RECORD").is_some() {
        decisions.record(&format!("{release}-nodes"))?;
    }
    conclude(live, NAME, &tally)
}

/// Returns the pools' names, once each has its nodes.
fn launch(live: &mut Live, random: &mut Rng) -> Result<Vec<String>> {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let mut pools = Vec::new();
    for (number, budgets) in budgets().into_iter().enumerate() {
        let pool = format!("pool-{number}");
        let template = json!({"spec": {"nodeClassRef": class, "requirements": []}});
        let spec = json!({"template": template, "disruption": {"consolidateAfter": "Never", "budgets": budgets}});
        live.rig.cluster.apply(
            &json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": pool}, "spec": spec}),
        )?;
        for node in 0..NODES_PER_POOL {
            let mut spec = json!({"nodeClassRef": class, "requirements": [one_of("node.kubernetes.io/instance-type", &["c5.large"])]});
            if random.u32(..5) == 0 {
                spec["terminationGracePeriod"] = json!("5s");
            }
            let metadata = json!({"name": format!("{pool}-n{node}"), "labels": {"karpenter.sh/nodepool": pool}});
            live.rig.cluster.apply(
                &json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": metadata, "spec": spec}),
            )?;
        }
        pools.push(pool);
        live.reach("a pool's nodes", |live| {
            Ok(live.list(CLAIMS)?.iter().filter(|claim| !is_ready(claim)).count() <= NODES_PER_POOL)
        })?;
    }
    live.reach("every node", |live| Ok(live.list(CLAIMS)?.iter().all(is_ready)))?;
    Ok(pools)
}

/// Gives the node a pod, and at random one blocker or something that only looks like one.
fn hold(live: &Live, random: &mut Rng, node: &str, name: &str) -> Result<()> {
    let cluster = &live.rig.cluster;
    let pin = |value: &str| json!({"karpenter.sh/do-not-disrupt": value});
    let containers = json!([{"name": "main", "image": "example.com/web:1"}]);
    let mut pod = json!({"metadata": {"name": name, "labels": {"app": name}}, "spec": {"nodeName": node, "containers": containers}});
    let allowances: &[u32] = match random.u32(..11) {
        0 => cluster
            .patch(&format!("{NODES}/{node}"), &json!({"metadata": {"annotations": pin("true")}}))
            .map(|_| &[])?,
        kind @ 1..=3 => {
            pod["metadata"]["annotations"] = pin(["true", "false", "4h"][kind as usize - 1]);
            &[]
        }
        4 => &[0],
        5 => &[1],
        6 => &[1, 1],
        7 => {
            pod["spec"]["tolerations"] = json!([{"key": "karpenter.sh/disrupted", "operator": "Exists"}]);
            &[0]
        }
        _ => &[],
    };
    for (number, allowed) in allowances.iter().enumerate() {
        let (pdb, spec) = (
            format!("{name}-{number}"),
            json!({"maxUnavailable": allowed, "selector": {"matchLabels": {"app": name}}}),
        );
        cluster.post(PDBS, &json!({"metadata": {"name": pdb}, "spec": spec}))?;
        // The controller that keeps this status does not run here.
        let status = json!({"observedGeneration": 1, "disruptionsAllowed": allowed, "currentHealthy": 1, "desiredHealthy": 1 - allowed, "expectedPods": 1});
        cluster.patch(&format!("{PDBS}/{pdb}/status"), &json!({"status": status}))?;
    }
    cluster.post("/api/v1/namespaces/apps/pods", &pod).map(drop)
}
