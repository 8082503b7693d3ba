//! Nodes end in every way that the rig can bring about, and the record tells each cause once all else is forgotten.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, ensure};
use e2e::{
    World,
    live::{CLAIMS, CLASSES, Live, NODES, POOLS, Verdict, condition, is_ready, items, text},
    objects::merged,
    process,
    world::{NODE_ROLE, role_arn},
};
use serde_json::{Value, json};

use super::{one_of, set};
use crate::{fault::start_healthy, scenario::Scenario};

const APPS: &str = "/api/v1/namespaces/apps/pods";
const PATIENCE: Duration = Duration::from_mins(8);

/// Each pool is named for the way in which its node ends. With it are the cause, and words of the message.
const WAYS: [(&str, &str, &str); 17] = [
    ("empty", "Empty", "empty"),
    ("underutilized", "Underutilized", "cheaply"),
    ("drift-pool", "Drifted", "NodePoolDrifted: labels changed"),
    ("drift-requirement", "Drifted", "requirement on topology.kubernetes.io/zone"),
    ("drift-class", "Drifted", "NodeClassDrift: tags changed"),
    ("drift-subnet", "Drifted", "SubnetDrift"),
    ("drift-group", "Drifted", "SecurityGroupDrift"),
    ("drift-image", "Drifted", "al2023@latest"),
    ("spot", "SpotInterrupted", "Spot"),
    ("retired", "Unhealthy", "health event"),
    ("lost", "InstanceLost", "instance"),
    ("deleted-pool", "PoolDeleted", "NodePool"),
    ("by-hand", "Deleted", "audit log"),
    ("static", "ScaledDown", "replicas"),
    ("missed", "Unknown", "not watching"),
    ("expired", "Expired", "budgets"),
    ("never-registered", "NeverRegistered", "never joined"),
];

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    vec![Scenario::new("endings", healthy.clone().with(set("FEATURE_GATES", "StaticCapacity=true")), play)]
}

fn play(live: &mut Live) -> Result<()> {
    start_healthy(live)?;
    // The faults that are to come are not what this is about.
    live.rig.patch_spec(json!({"suspend": true}))?;
    live.expect(Verdict::without_findings("Unknown/Suspended"))?;
    let mut claims = BTreeMap::new();
    for (way, ..) in &WAYS[..WAYS.len() - 1] {
        launch(live, way)?;
    }
    live.reach_within(PATIENCE, "a node in each pool", |live| {
        Ok(live.list(CLAIMS)?.iter().filter(|it| is_ready(it)).count() >= WAYS.len() - 1)
    })?;
    claims.extend(live.list(CLAIMS)?.into_iter().map(|claim| (pool_of(&claim).to_owned(), claim)));
    live.reach("the pods to run", |live| Ok(live.list(APPS)?.iter().all(is_ready)))?;

    let at_once = &WAYS[..WAYS.len() - 3];
    at_once.iter().try_for_each(|(way, ..)| end(live, way, &claims[*way]))?;
    wait_for_record(live, at_once.iter().map(|(way, ..)| &claims[*way]))?;

    live.operator = None;
    end(live, "missed", &claims["missed"])?;
    live.reach("the node to go unseen", |live| Ok(live.list(CLAIMS)?.iter().all(|claim| pool_of(claim) != "missed")))?;
    live.start_operator()?;
    live.reach_within(PATIENCE, "the replacements", |live| Ok(live.list(CLAIMS)?.iter().all(is_ready)))?;

    live.change(|world| _ = world.account.eks.access_entries.remove(&role_arn(NODE_ROLE)))?;
    launch(live, "never-registered")?;
    let stuck = |live: &Live| {
        anyhow::Ok(
            live.list(CLAIMS)?
                .into_iter()
                .find(|it| pool_of(it) == "never-registered" && condition(it, "Launched")["status"] == "True"),
        )
    };
    live.reach("an instance that cannot join", |live| Ok(stuck(live)?.is_some()))?;
    claims.insert("never-registered".into(), stuck(live)?.context("its claim is gone")?);
    live.operator = None;
    live.signal_controller(libc::SIGSTOP)?;
    live.let_pass(61)?;
    live.start_operator()?;
    // It must outwait the Lease of the one that was killed.
    std::thread::sleep(Duration::from_secs(30));
    live.signal_controller(libc::SIGCONT)?;
    wait_for_record(live, WAYS.iter().map(|(way, ..)| &claims[*way]))?;

    forget(live)?;
    verify(live, &claims)
}

fn pool_of(claim: &Value) -> &str {
    text(claim, "/metadata/labels/karpenter.sh~1nodepool")
}

/// A pool with a class of its own, and a pod that only that pool takes.
fn launch(live: &Live, way: &str) -> Result<()> {
    let class = json!({"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": way}, "spec": live.rig.world().node_class});
    let zone = one_of("topology.kubernetes.io/zone", &["us-west-2a"]);
    let capacity = one_of("karpenter.sh/capacity-type", &[if way == "spot" { "spot" } else { "on-demand" }]);
    let template = json!({
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": way},
        "requirements": [zone, capacity],
        "expireAfter": if way == "expired" { "1h" } else { "Never" },
    });
    let mut spec = json!({"template": {"spec": template}, "disruption": {"consolidateAfter": "Never", "budgets": [{"nodes": "100%"}]}});
    if way == "static" {
        spec["replicas"] = 1.into();
    }
    live.rig.cluster.apply(&class)?;
    live.rig.cluster.apply(
        &json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": way}, "spec": spec}),
    )?;
    live.rig.cluster.post(APPS, &pod(way, json!({"nodeSelector": {"karpenter.sh/nodepool": way}}))).map(drop)
}

fn pod(name: &str, spec: Value) -> Value {
    json!({"metadata": {"name": name}, "spec": merged(json!({"containers": [{"name": "main", "image": "example.com/web:1"}]}), spec)})
}

fn end(live: &Live, way: &str, claim: &Value) -> Result<()> {
    let (cluster, ids) = (&live.rig.cluster, &live.rig.ids);
    let (name, node) = (text(claim, "/metadata/name"), text(claim, "/status/nodeName"));
    let instance = text(claim, "/status/providerID").rsplit('/').next().unwrap_or_default();
    let edit = |collection: &str, spec: Value| cluster.patch(&format!("{collection}/{way}"), &json!({"spec": spec}));
    let requiring =
        |zone| json!({"template": {"spec": {"requirements": [one_of("topology.kubernetes.io/zone", &[zone])]}}});
    match way {
        "empty" | "underutilized" => {
            if way == "underutilized" {
                cluster.post(APPS, &pod("fits-anywhere", json!({"nodeName": node})))?;
            }
            cluster.delete(&format!("{APPS}/{way}?gracePeriodSeconds=0"))?;
            edit(POOLS, json!({"disruption": {"consolidateAfter": "5s"}}))
        }
        "drift-pool" => edit(POOLS, json!({"template": {"metadata": {"labels": {"team": "a"}}}})),
        "drift-requirement" => edit(POOLS, requiring("us-west-2b")),
        "drift-class" => edit(CLASSES, json!({"tags": {"team": "a"}})),
        "drift-subnet" => {
            cluster.delete(&format!("{APPS}/{way}?gracePeriodSeconds=0"))?;
            edit(CLASSES, json!({"subnetSelectorTerms": [{"id": ids.subnets[1]}]}))
        }
        "drift-group" => {
            edit(CLASSES, json!({"securityGroupSelectorTerms": [{"id": ids.security_group}, {"name": "unrelated"}]}))
        }
        // The account has one image, so it is the claim that is given another.
        "drift-image" => {
            cluster.patch(&format!("{CLAIMS}/{name}/status"), &json!({"status": {"imageID": "ami-00000000000000001"}}))
        }
        "spot" => return live.interrupt(instance),
        "retired" => return live.retire(instance),
        // On EKS the Node turns NotReady, and the cloud's controller then deletes it.
        "lost" => {
            live.lose(instance)?;
            cluster.patch(
                &format!("{NODES}/{node}/status"),
                &json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}),
            )?;
            cluster.delete(&format!("{NODES}/{node}"))
        }
        "deleted-pool" => cluster.delete(&format!("{POOLS}/{way}")),
        "static" => edit(POOLS, json!({"replicas": 0})),
        _ => cluster.delete(&format!("{NODES}/{node}")),
    }
    .map(drop)
}

fn ask(live: &Live, arguments: &[&str]) -> Result<Value> {
    Ok(serde_json::from_str(&process::run(live.product()?.args(arguments).arg("--output=json"))?.success()?)?)
}

fn wait_for_record<'c>(live: &mut Live, claims: impl Iterator<Item = &'c Value>) -> Result<()> {
    let names = Vec::from_iter(claims.map(|claim| text(claim, "/metadata/name")));
    e2e::wait::within(PATIENCE, "the endings", || {
        std::thread::sleep(Duration::from_secs(3));
        let (history, present) = (ask(live, &["history"])?, live.list(CLAIMS)?);
        let is_over = |name: &str| {
            items(&history, "/endings").iter().any(|it| it["node"]["claim"] == name)
                && present.iter().all(|it| it["metadata"]["name"] != name)
        };
        let awaited = Vec::from_iter(names.iter().filter(|name| !is_over(name)));
        ensure!(awaited.is_empty(), "{awaited:?} have not ended");
        Ok(())
    })
}

/// The morning after: the Events have expired, the log has gone, and the operator is another.
fn forget(live: &mut Live) -> Result<()> {
    live.signal_controller(libc::SIGSTOP)?;
    live.operator = None;
    for namespace in ["default", "apps"] {
        live.rig.cluster.delete(&format!("/api/v1/namespaces/{namespace}/events"))?;
    }
    live.controller_pods()?.iter().for_each(|pod| {
        live.rig.cluster.kubelet.rotate(&format!(
            "{}/{}",
            text(pod, "/metadata/namespace"),
            text(pod, "/metadata/name")
        ))
    });
    live.start_operator()?;
    std::thread::sleep(Duration::from_secs(30));
    live.signal_controller(libc::SIGCONT)
}

fn verify(live: &Live, claims: &BTreeMap<String, Value>) -> Result<()> {
    let (history, mut wrong) = (ask(live, &["history"])?, Vec::new());
    for (way, cause, words) in WAYS {
        let name = text(&claims[way], "/metadata/name");
        let recorded = Vec::from_iter(items(&history, "/endings").iter().filter(|it| it["node"]["claim"] == name));
        let is_right =
            matches!(recorded[..], [ending] if ending["cause"] == cause && text(ending, "/message").contains(words));
        wrong.extend((!is_right).then(|| format!("{way}: {}", json!(recorded))));
    }
    for (object, verdict) in
        [(["node", text(&claims["spot"], "/status/nodeName")], "Gone"), (["pod", "apps/spot"], "Evicted")]
    {
        let answer = ask(live, &["why", object[0], object[1]])?;
        wrong.extend(
            (answer["verdict"] != verdict || answer["ending"]["cause"] != "SpotInterrupted")
                .then(|| answer.to_string()),
        );
    }
    ensure!(wrong.is_empty(), "{}", wrong.join("\n"));
    Ok(())
}
