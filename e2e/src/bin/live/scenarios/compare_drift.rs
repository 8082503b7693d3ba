//! Edits of pools and classes. `check` predicts which nodes each replaces, and the real Karpenter then marks them.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use e2e::World;
use e2e::aws::Ids;
use e2e::live::decisions::Tally;
use e2e::live::{CLAIMS, Live, condition, is_ready, items, text};
use e2e::objects::merged;
use e2e::process;
use serde_json::{Value, json};

use super::{conclude, one_of};
use crate::fault::start_healthy;
use crate::scenario::Scenario;

const ZONE: &str = "topology.kubernetes.io/zone";
const FAMILY: &str = "karpenter.k8s.aws/instance-family";
const POOL: &str = "karpenter.sh/nodepool";
const QUIET_TIME: Duration = Duration::from_secs(15);

/// Each has a name, and a patch of the spec. A null takes a field away.
type Edits = Vec<(&'static str, Value)>;

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    let of_pools = |live: &mut Live| {
        let both = |(name, patch)| (pool(name, "default"), patch);
        compare(live, "compare-drift-pools", vec![class(live, "twin")], pool_edits().into_iter().map(both).collect())
    };
    let of_classes = |live: &mut Live| {
        let edits = class_edits(&live.rig.ids);
        let pools = edits.iter().map(|(name, _)| pool(name, name)).collect();
        let edits = edits.into_iter().map(|(name, patch)| (class(live, name), patch)).collect();
        compare(live, "compare-drift-classes", pools, edits)
    };
    vec![
        Scenario::new("compare-drift-pools", healthy.clone(), of_pools),
        Scenario::new("compare-drift-classes", healthy.clone(), of_classes),
    ]
}

fn taint(key: &str) -> Value {
    json!({"key": key, "effect": "NoSchedule"})
}

fn pool_edits() -> Edits {
    let metadata = |patch| json!({"template": {"metadata": patch}});
    let spec = |patch| json!({"template": {"spec": patch}});
    let requiring = |requirement| spec(json!({"requirements": [requirement]}));
    vec![
        ("label-added", metadata(json!({"labels": {"tier": "gold"}}))),
        ("label-changed", metadata(json!({"labels": {"team": "b"}}))),
        ("label-swapped", metadata(json!({"labels": {"team": null, "squad": "a"}}))),
        ("annotation-added", metadata(json!({"annotations": {"owner": "shop"}}))),
        ("annotations-empty", metadata(json!({"annotations": {}}))),
        ("taint-added", spec(json!({"taints": [taint("a"), taint("b"), taint("c")]}))),
        ("taints-reordered", spec(json!({"taints": [taint("b"), taint("a")]}))),
        ("taint-value-set", spec(json!({"taints": [merged(taint("a"), json!({"value": "yes"})), taint("b")]}))),
        ("startup-taint-added", spec(json!({"startupTaints": [taint("c")]}))),
        ("startup-taints-empty", spec(json!({"startupTaints": []}))),
        ("expiry-shortened", spec(json!({"expireAfter": "100h"}))),
        ("expiry-default-stated", spec(json!({"expireAfter": "720h"}))),
        ("expiry-in-minutes", spec(json!({"expireAfter": "43200m"}))),
        ("expiry-never", spec(json!({"expireAfter": "Never"}))),
        ("grace-period-added", spec(json!({"terminationGracePeriod": "1h"}))),
        ("class-swapped", spec(json!({"nodeClassRef": {"name": "twin"}}))),
        ("families-widened", requiring(one_of(FAMILY, &["c5", "m5", "r5"]))),
        ("family-excluded", requiring(one_of(FAMILY, &["r5"]))),
        ("two-zones-to-one", requiring(one_of(ZONE, &["us-west-2a"]))),
        ("label-required", requiring(json!({"key": "tier", "operator": "Exists"}))),
        ("label-negated", requiring(json!({"key": "tier", "operator": "NotIn", "values": ["gold"]}))),
        ("cpu-raised", requiring(json!({"key": "karpenter.k8s.aws/instance-cpu", "operator": "Gt", "values": ["8"]}))),
        ("weight-and-limit", json!({"weight": 10, "limits": {"cpu": "1"}})),
        ("consolidation-sooner", json!({"disruption": {"consolidateAfter": "1h"}})),
    ]
}

fn class_edits(ids: &Ids) -> Edits {
    let disk = |size| json!({"blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": size}}]});
    let subnets =
        |ids: &[String]| json!({"subnetSelectorTerms": Vec::from_iter(ids.iter().map(|id| json!({"id": id})))});
    let group = json!({"id": ids.security_group});
    vec![
        ("tag-added", json!({"tags": {"owner": "shop"}})),
        ("tags-empty", json!({"tags": {}})),
        ("user-data-added", json!({"userData": "#!/bin/bash\necho ready\n"})),
        ("max-pods-set", json!({"kubelet": {"maxPods": 20}})),
        ("kubelet-empty", json!({"kubelet": {}})),
        ("disk-grown", disk("2Ti")),
        ("disk-in-another-unit", disk("1024Gi")),
        ("hop-limit-raised", json!({"metadataOptions": {"httpPutResponseHopLimit": 2}})),
        ("metadata-default-stated", json!({"metadataOptions": {"httpTokens": "required"}})),
        ("monitoring-default-stated", json!({"detailedMonitoring": false})),
        ("family-stated", json!({"amiFamily": "AL2023"})),
        ("image-by-id", json!({"amiFamily": "AL2023", "amiSelectorTerms": [{"id": ids.image}]})),
        ("subnets-by-id", subnets(&ids.subnets)),
        ("two-zones-to-one-subnet", subnets(&ids.subnets[..1])),
        ("group-by-id", json!({"securityGroupSelectorTerms": [group]})),
        ("group-added", json!({"securityGroupSelectorTerms": [group, {"name": "unrelated"}]})),
    ]
}

/// Its budget keeps each drifted node in place, so that it can be counted.
fn pool(name: &str, class: &str) -> Value {
    let spec = json!({
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": class},
        "requirements": [one_of(FAMILY, &["c5", "m5"])],
        "taints": [taint("a"), taint("b")],
    });
    let template = json!({"metadata": {"labels": {"team": "a"}}, "spec": spec});
    let spec = json!({"template": template, "disruption": {"consolidateAfter": "Never", "budgets": [{"nodes": "0"}]}});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec})
}

fn class(live: &Live, name: &str) -> Value {
    let disk = json!({"blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "1Ti"}}]});
    let spec = merged(live.rig.world().node_class.clone(), disk);
    json!({"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": name}, "spec": spec})
}

/// Each edited object has the name of the pool whose nodes it bears on.
fn compare(live: &mut Live, name: &str, others: Vec<Value>, edits: Vec<(Value, Value)>) -> Result<()> {
    start_healthy(live)?;
    live.operator = None;
    others
        .iter()
        .chain(edits.iter().map(|(object, _)| object))
        .try_for_each(|object| live.rig.cluster.apply(object))?;
    let pools = Vec::from_iter(edits.iter().map(|(object, _)| text(object, "/metadata/name")));
    launch(live, &pools)?;

    let edited = Vec::from_iter(edits.iter().map(|(object, patch)| {
        let mut object = object.clone();
        json_patch::merge(&mut object["spec"], patch);
        object
    }));
    let proposal = json!({"apiVersion": "v1", "kind": "List", "items": edited}).to_string();
    let output = process::run_with_input(live.product()?.args(["check", "-f", "-", "-o", "json"]), proposal)?;
    let outcome: Value = serde_json::from_str(&output.stdout).with_context(|| format!("{output:#?}"))?;
    let count = |each: &Value| (text(each, "/pool").to_owned(), each["nodes"].as_u64().unwrap_or_default());
    let predicted = BTreeMap::from_iter(items(&outcome, "/replaced").iter().map(count));

    edited.iter().try_for_each(|object| live.rig.cluster.apply(object))?;
    live.comes_within(6 * QUIET_TIME, |live| Ok(drifted(live)? == predicted))?;
    std::thread::sleep(QUIET_TIME);
    let (real, mut tally) = (drifted(live)?, Tally::default());
    tally.wrong.extend(items(&outcome, "/unjudged").iter().map(|each| format!("unjudged: {each}")));
    for pool in pools {
        match (predicted.get(pool), real.get(pool)) {
            (None, None) => tally.no += 1,
            (ours, its) if ours == its => tally.yes += 1,
            (ours, its) => tally.wrong.push(format!("{pool} drifted {its:?} nodes, and not {ours:?}")),
        }
    }
    conclude(live, name, &tally)
}

/// Only a claim that Karpenter made for a pod has its pool's hash.
fn launch(live: &mut Live, pools: &[&str]) -> Result<()> {
    let mut wanted = 0;
    for pool in pools {
        for zone in &["us-west-2a", "us-west-2b"][..if pool.starts_with("two-zones") { 2 } else { 1 }] {
            let spec = json!({
                "nodeSelector": {POOL: pool, ZONE: zone},
                "tolerations": [{"key": "a", "operator": "Exists"}, {"key": "b", "operator": "Exists"}],
                "containers": [{"name": "main", "image": "example.com/web:1"}],
            });
            let pod = json!({"metadata": {"name": format!("{pool}-{zone}")}, "spec": spec});
            live.rig.cluster.post("/api/v1/namespaces/apps/pods", &pod)?;
            wanted += 1;
        }
    }
    live.reach_within(20 * QUIET_TIME, "a node for each pod", |live| {
        let claims = live.list(CLAIMS)?;
        Ok(claims.len() >= wanted && claims.iter().all(is_ready))
    })
}

/// How many claims are drifted, by pool.
fn drifted(live: &Live) -> Result<BTreeMap<String, u64>> {
    let mut counts = BTreeMap::new();
    for claim in live.list(CLAIMS)?.iter().filter(|claim| condition(claim, "Drifted")["status"] == "True") {
        *counts.entry(claim["metadata"]["labels"][POOL].as_str().unwrap_or_default().to_owned()).or_default() += 1;
    }
    Ok(counts)
}
