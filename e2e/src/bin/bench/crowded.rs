//! A cluster in which nothing is alike: many pools, workloads, budgets and DaemonSets.

use std::{fs, time::Duration};

use anyhow::Result;
use e2e::{Rig, World, wait};
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::{
    cost::{cpu_and_memory, peak_memory_kib, time},
    sheet::{Sheet, Timings},
};

const RUNNING: usize = 5000;
const WAITING: usize = 2000;
const POOLS: usize = 100;
const DAEMON_SETS: usize = 60;
const NODES: usize = 200;

struct Costs {
    operator_seconds: f64,
    operator_mib: f64,
    check: Duration,
    check_mib: f64,
}

pub fn measure(sheet: &mut Sheet) -> Result<()> {
    let whole = costs(POOLS, 1)?;
    sheet.judge(
        "a check by the operator: CPU",
        format!("{:.2} s", whole.operator_seconds),
        "at most 2 s",
        whole.operator_seconds <= 2.0,
    );
    sheet.judge(
        "its peak memory",
        format!("{:.1} MiB", whole.operator_mib),
        "at most 64 MiB",
        whole.operator_mib <= 64.0,
    );
    sheet.judge(
        "check of one pool, from a snapshot",
        format!("{:.2?}", whole.check),
        "at most 3 s",
        whole.check.as_secs_f64() <= 3.0,
    );
    sheet.judge("its peak memory", format!("{:.1} MiB", whole.check_mib), "at most 200 MiB", whole.check_mib <= 200.0);
    for (what, tenth) in [("pools", costs(POOLS / 10, 1)?), ("workloads", costs(POOLS, 10)?)] {
        let ratios = [whole.operator_seconds / tenth.operator_seconds, whole.check.div_duration_f64(tenth.check)];
        let shown = format!("{:.1} and {:.1} times", ratios[0], ratios[1]);
        sheet.judge(
            &format!("ten times the {what}: operator and check"),
            shown,
            "at most 12 times",
            ratios.iter().all(|it| *it <= 12.0),
        );
    }
    Ok(())
}

/// The cluster has one in `thinning` of the workloads.
fn costs(pools: usize, thinning: usize) -> Result<Costs> {
    let rig = Rig::start(&World::default())?;
    let (running, waiting) = (RUNNING / thinning, WAITING / thinning);
    rig.aws.offer_every_instance_type()?;
    crate::fleet::Fleet { rig: &rig, nodes: NODES }.plant_nodes()?;
    rig.cluster.plant((1..pools).filter_map(|number| pool(&rig, number)))?;
    let nodes = rig.cluster.get("/api/v1/nodes?labelSelector=karpenter.sh/nodepool")?["items"].take();
    rig.cluster.plant((0..DAEMON_SETS).map(|number| daemon_set(&rig, number)))?;
    rig.cluster.plant((0..running * 3 / 5).map(|number| budget(&rig, number)))?;
    rig.cluster.plant((0..running + waiting).map(|number| {
        pod(&rig, number, pools, (number < running).then(|| &nodes[number % NODES]["metadata"]["name"]))
    }))?;
    let last = running + waiting - 1;
    wait::until("the last pod", || {
        rig.cluster.get(&format!("/api/v1/namespaces/default/pods/app-{last}?resourceVersion=0"))
    })?;
    // The simulated account is slow only the first time that it lists the types.
    wait::until_true("the instance types", || Ok(rig.diagnose(&[])?.warnings().contains(&"PodFitsNoInstanceType")))?;

    rig.install_crd()?;
    rig.create_health("default", json!({}))?;
    let mut operator = rig.operator()?;
    rig.wait_for("the verdict", |status| status.warnings().contains(&"PodFitsNoInstanceType"))?;
    let (operator_seconds, _) = cpu_and_memory(&operator.process)?;
    // A later check runs beside what is kept of the first.
    rig.reconcile()?;
    let (_, kib) = cpu_and_memory(&operator.process)?;
    operator.process.terminate()?;

    let [snapshot, proposal, report] = ["snapshot.json", "pool.json", "report"].map(|name| rig.folder().join(name));
    time(rig.product()?.args(["snapshot", "-o"]).arg(&snapshot), 0)?;
    let mut edited = pool(&rig, 1).unwrap_or_default();
    edited["spec"]["template"]["spec"]["taints"] = json!([{"key": "reserved", "effect": "NoSchedule"}]);
    fs::write(&proposal, edited.to_string())?;
    let check = || {
        let mut command = rig.product()?;
        command.args(["check", "-f"]).arg(&proposal).arg("--from").arg(&snapshot);
        anyhow::Ok(command)
    };
    let (timings, check_kib) = (Timings::of(|| time(&mut check()?, 1))?, peak_memory_kib(&mut check()?, &report)?);
    Ok(Costs {
        operator_seconds,
        operator_mib: kib as f64 / 1024.0,
        check: timings.median(),
        check_mib: check_kib as f64 / 1024.0,
    })
}

fn pool(rig: &Rig, number: usize) -> Option<Value> {
    let mut pool = rig.scene().node_pool(&format!("pool-{number}"))?;
    pool["spec"]["template"]["metadata"] = json!({"labels": {"team": format!("team-{number}")}});
    Some(pool)
}

fn container(cpu: &str, mebibytes: usize) -> Value {
    json!([{"name": "main", "image": "example.com/web:1", "resources": {"requests": {"cpu": cpu, "memory": format!("{mebibytes}Mi")}}}])
}

fn daemon_set(rig: &Rig, number: usize) -> Value {
    let labels = json!({"app": format!("agent-{number}")});
    let pod = json!({"containers": container("2m", 2), "tolerations": [{"operator": "Exists"}]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    rig.scene().object("apps/v1", "DaemonSet", &format!("default/agent-{number}"), json!({"spec": spec}))
}

fn budget(rig: &Rig, number: usize) -> Value {
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": format!("app-{number}")}}});
    rig.scene().object("policy/v1", "PodDisruptionBudget", &format!("default/app-{number}"), json!({"spec": spec}))
}

/// No two have the same needs. Half select one team's pool, and those that wait are too large for every type.
fn pod(rig: &Rig, number: usize, pools: usize, node: Option<&Value>) -> Value {
    let name = format!("app-{number}");
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": number.to_string()});
    let team = number.is_multiple_of(2).then(|| json!({"team": format!("team-{}", 1 + number / 2 % (pools - 1))}));
    let since = rig.scene().ago(SignedDuration::from_mins(20));
    let waits =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": since});
    let (cpu, status) = match node {
        Some(_) => ("10m", json!({"phase": "Running"})),
        None => ("2000", json!({"phase": "Pending", "conditions": [waits]})),
    };
    let body = json!({
        "metadata": {"labels": {"app": name}, "ownerReferences": [owner]},
        "spec": {"nodeName": node, "nodeSelector": team, "containers": container(cpu, 16 + number)},
        "status": status,
    });
    rig.scene().object("v1", "Pod", &format!("default/{name}"), body)
}
