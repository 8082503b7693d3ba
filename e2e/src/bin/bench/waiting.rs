//! The cost of judging many waiting pods against many pools and every instance type.

use anyhow::Result;
use e2e::{Rig, World, wait};
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::sheet::Sheet;

const WORKLOADS: usize = 50;
const POOLS: usize = 100;

pub fn measure(sheet: &mut Sheet) -> Result<()> {
    let rig = Rig::start(&World::default())?;
    rig.aws.offer_every_instance_type()?;
    rig.cluster.plant((1..POOLS).filter_map(|number| rig.scene().node_pool(&format!("pool-{number}"))))?;
    rig.install_crd()?;
    let (tenth, _) = judge(&rig, 0..500)?;
    let (seconds, kib) = judge(&rig, 500..5000)?;
    let (tenfold, _) = judge(&rig, 5000..50_000)?;
    let mib = kib as f64 / 1024.0;
    sheet.note("500 pods: CPU", format!("{tenth:.2} s"));
    sheet.judge("5,000 pods: CPU", format!("{seconds:.2} s"), "at most 2 s", seconds <= 2.0);
    sheet.judge("5,000 pods: peak memory", format!("{mib:.1} MiB"), "at most 64 MiB", mib <= 64.0);
    sheet.judge("50,000 pods: CPU", format!("{tenfold:.2} s"), "at most ten times as long", tenfold <= 10.0 * seconds);
    Ok(())
}

/// Adds these pods, and returns a new operator's CPU seconds and peak KiB up to its first verdict on them all.
fn judge(rig: &Rig, pods: std::ops::Range<usize>) -> Result<(f64, u64)> {
    let (total, last) = (pods.end, format!("/api/v1/namespaces/default/pods/pod-{}?resourceVersion=0", pods.end - 1));
    rig.cluster.plant(pods.map(|number| pod(rig, number)))?;
    wait::until("the last pod", || rig.cluster.get(&last))?;
    // The simulated account is slow only the first time that it lists the types.
    wait::until_true("the instance types", || Ok(!rig.diagnose(&[])?.warnings().is_empty()))?;
    let _ = rig.cluster.delete(e2e::product::DEFAULT_HEALTH);
    rig.create_health("default", json!({}))?;
    let mut operator = rig.operator()?;
    let counted = |findings: &Value| {
        findings.as_array().into_iter().flatten().filter_map(|finding| finding["count"].as_u64()).sum::<u64>()
    };
    // A status has room for only some of the workloads.
    rig.wait_for("the verdict", |status| counted(&status.json["findings"]) >= (total / WORKLOADS) as u64)?;
    let costs = crate::cost::cpu_and_memory(&operator.process)?;
    operator.process.terminate()?;
    Ok(costs)
}

/// It is too large for every type, so that each one has to be tried.
fn pod(rig: &Rig, number: usize) -> Value {
    let workload = number % WORKLOADS;
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": format!("job-{workload}"), "uid": workload.to_string()});
    let requests = json!({"cpu": (2000 + workload).to_string(), "memory": "8Gi"});
    let since = rig.scene().ago(SignedDuration::from_mins(20));
    let waits =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": since});
    let body = json!({
        "metadata": {"ownerReferences": [owner]},
        "spec": {"containers": [{"name": "job", "image": "example.com/job:1", "resources": {"requests": requests}}]},
        "status": {"phase": "Pending", "conditions": [waits]},
    });
    rig.scene().object("v1", "Pod", &format!("default/pod-{number}"), body)
}
