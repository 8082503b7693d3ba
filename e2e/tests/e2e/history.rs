//! The record of endings under the operator, and the answers without one. The live tests have every cause.

use anyhow::{Result, ensure};
use e2e::{
    Rig, World,
    objects::merged,
    product::HISTORIES,
    wait,
    world::{Claim, log},
};
use serde_json::{Value, json};

const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";

fn ask(rig: &Rig, arguments: &[&str]) -> Result<Value> {
    Ok(serde_json::from_str(&rig.run(&[arguments, &["--output=json"]].concat())?.success()?)?)
}

/// A claim of the pool `default` on the node `node-NAME`, with a pod of the Job `report`.
pub fn plant(rig: &Rig, name: &str, status: Value) -> Result<()> {
    let (scene, node) = (rig.scene(), format!("node-{name}"));
    let claim = scene
        .node_claim(&format!("default-{name}"), "default", &rig.ids.instances[2], Claim::Ready)
        .unwrap_or_default();
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "report", "uid": "1"});
    let pod = json!({"metadata": {"ownerReferences": [owner]}, "spec": {"nodeName": node, "containers": [{"name": "a", "image": "a"}]}, "status": {"phase": "Running"}});
    let mut claim = merged(claim, json!({"status": {"nodeName": node}}));
    claim["status"]["conditions"]
        .as_array_mut()
        .into_iter()
        .for_each(|all| all.extend(status.as_array().into_iter().flatten().cloned()));
    rig.cluster.plant([claim, scene.object("v1", "Pod", &format!("default/report-{name}"), pod)])
}

pub fn wait_for_roster(rig: &Rig, claim: &str) -> Result<()> {
    wait::until_true("the roster", || Ok(rig.cluster.get(&format!("{HISTORIES}/nodes"))?.to_string().contains(claim)))
}

fn wait_for_causes(rig: &Rig, causes: &[&str]) -> Result<Value> {
    wait::until("the endings", || {
        let history = ask(rig, &["history"])?;
        ensure!(
            history["endings"].as_array().into_iter().flatten().map(|it| &it["cause"]).eq(causes),
            "it has {history:#}"
        );
        Ok(history)
    })
}

#[test]
fn an_ending_is_recorded_once_and_one_that_was_missed_is_unknown() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let chosen = json!([{"type": "DisruptionReason", "status": "True", "reason": "Underutilized", "lastTransitionTime": "2026-01-01T00:00:00Z"}]);
    plant(&rig, "seen", chosen)?;
    plant(&rig, "missed", json!([]))?;
    let mut operator = rig.watch(json!({}))?;
    wait_for_roster(&rig, "default-missed")?;
    rig.cluster.delete(&format!("{CLAIMS}/default-seen"))?;
    rig.cluster.delete("/api/v1/namespaces/default/pods/report-seen?gracePeriodSeconds=0")?;
    let history = wait_for_causes(&rig, &["Underutilized"])?;
    assert_eq!(history["endings"][0]["workloads"], json!(["Job/default/report"]));
    let labels = [("pool", "default"), ("cause", "Underutilized")];
    assert_eq!(operator.metric("karpenter_health_node_endings_total", &labels)?, Some(1.0));
    assert_eq!(operator.process.log().matches("a node ended").count(), 1);

    operator.process.terminate()?;
    rig.cluster.delete(&format!("{CLAIMS}/default-missed"))?;
    let _operator = rig.operator()?;
    let history = wait_for_causes(&rig, &["Underutilized", "Unknown"])?;
    assert_eq!(history["gaps"][0]["why"], "The operator was not running");
    for (object, verdict) in [(["node", "node-seen"], "Gone"), (["pod", "default/report-seen"], "Evicted")] {
        let answer = ask(&rig, &["why", object[0], object[1]])?;
        assert!(answer["verdict"] == verdict && answer["fix"].to_string().contains("do-not-disrupt"), "{answer:#}");
    }
    assert_eq!(rig.run(&["why", "node", "node-never"])?.code, 2);
    for (flags, count) in
        [(["-n", "default"], 1), (["-n", "other"], 0), (["--node-pools", "gpu"], 0), (["--since", "7d"], 2)]
    {
        assert_eq!(
            ask(&rig, &["history", flags[0], flags[1]])?["endings"].as_array().map(Vec::len),
            Some(count),
            "{flags:?}"
        );
    }
    let text = rig.run(&["history"])?.success()?;
    assert!(text.starts_with("2 nodes ended") && text.contains("█ 1") && text.contains("Job/default/report"), "{text}");

    rig.cluster.patch(&format!("{HISTORIES}/endings-00000001"), &json!({"spec": {"content": "{}"}}))?;
    plant(&rig, "later", json!([]))?;
    wait_for_roster(&rig, "default-later")?;
    rig.cluster.delete(&format!("{CLAIMS}/default-later"))?;
    wait::until_true("the record to go on", || {
        Ok(ask(&rig, &["history"])?["endings"][0]["node"]["name"] == "node-later")
    })?;
    assert!(ask(&rig, &["history"])?["gaps"].to_string().contains("was edited"));
    Ok(())
}

#[test]
fn without_its_crd_the_verdict_stands_and_says_what_to_install() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    rig.install_crd()?;
    rig.cluster
        .delete("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/karpenterhistories.karpenterhealth.io")?;
    wait::until_true("the CRD to go", || Ok(rig.cluster.get(HISTORIES).is_err()))?;
    rig.create_health("default", json!({"interval": "2s"}))?;
    let _operator = rig.operator()?;
    let status =
        rig.wait_for("the gap", |status| status.json["unchecked"].to_string().contains("karpenter-health crd"))?;
    assert_eq!(status.condition("Ready").reason, "Healthy");
    Ok(())
}

#[test]
fn without_an_operator_the_events_and_the_log_answer() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let (object, now) =
        (json!({"kind": "NodeClaim", "name": "default-gone"}), format!("{:.0}", jiff::Timestamp::now()));
    let event =
        json!({"involvedObject": object, "reason": "SpotInterrupted", "firstTimestamp": now, "lastTimestamp": now});
    rig.cluster.plant([rig.scene().object("v1", "Event", "default/warning", event)])?;
    let names = r#","NodeClaim":{"name":"default-gone"},"Node":{"name":"node-gone"}}"#;
    rig.log(&format!("{}{names}", log::line("INFO", "deleted nodeclaim", &[]).trim_end_matches('}')));
    assert_eq!(ask(&rig, &["why", "node", "node-gone"])?["ending"]["cause"], "SpotInterrupted");
    assert_eq!(wait_for_causes(&rig, &["SpotInterrupted"])?["source"], "Traces");
    Ok(())
}

#[test]
fn a_finding_that_cleared_is_still_in_the_status_and_on_the_time_line() -> Result<()> {
    let mut rig = Rig::shared(&World::default().with(|world| world.point_pool_at("retired")))?;
    let _operator = rig.watch(json!({}))?;
    rig.wait_for_errors(&["NodeClassNotFound"])?;
    rig.change(|world| world.point_pool_at("default"))?;
    rig.wait_for("the repair", |status| status.json["resolved"][0]["reason"] == "NodeClassNotFound")?;
    assert!(ask(&rig, &["history"])?["findings"][0]["resolvedAt"].is_string());
    Ok(())
}

#[test]
fn a_pasted_log_gives_the_first_time_the_last_and_the_count() -> Result<()> {
    let line = |minute| {
        format!(
            r#"{{"level":"ERROR","time":"2026-01-01T00:0{minute}:00.000Z","message":"creating instance, VcpuLimitExceeded: no"}}"#
        )
    };
    let output = e2e::process::run_with_input(
        e2e::product::offline()?.args(["diagnose", "--logs=-", "-o=json"]),
        [1, 2, 5].map(line).join("\n"),
    )?;
    let wanted = json!({"count": 3, "first": "2026-01-01T00:01:00Z", "last": "2026-01-01T00:05:00Z"});
    assert_eq!(serde_json::from_str::<Value>(&output.stdout)?["findings"][0]["occurrences"], wanted);
    Ok(())
}
