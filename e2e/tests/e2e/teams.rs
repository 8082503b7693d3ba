//! What somebody sees who may read only their own namespace.

use anyhow::Result;
use e2e::{Rig, World, process, wait};
use serde_json::{Value, json};

use crate::waiting_pods::waiting_pod;

fn why_as_the_team(rig: &Rig) -> Result<Value> {
    rig.kubectl(&["create", "serviceaccount", "dev"])?;
    rig.kubectl(&["create", "role", "dev", "--verb=get,list", "--resource=pods,events"])?;
    rig.kubectl(&["create", "rolebinding", "dev", "--role=dev", "--serviceaccount=default:dev"])?;
    let mut binary = rig.product()?;
    binary.env("KUBECONFIG", rig.cluster.service_account_kubeconfig("default", "dev")?).args([
        "why",
        "pod",
        "default/web",
        "-o=json",
    ]);
    wait::until("the team's answer", || Ok(serde_json::from_str(&process::run(&mut binary)?.success()?)?))
}

fn wait_for_the_event(rig: &Rig, reason: &str) -> Result<String> {
    wait::until("the pod's Event", || {
        let described = rig.kubectl(&["describe", "pod", "web"])?;
        anyhow::ensure!(described.contains(reason), "{described}");
        Ok(described)
    })
}

#[test]
fn a_pods_own_fault_is_on_the_pod_and_in_the_metrics() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    rig.cluster.plant([waiting_pod(&rig, json!({"nodeSelector": {"taem": "web"}}))])?;
    let operator = rig.watch(json!({}))?;
    wait_for_the_event(&rig, "PodMatchesNoNodePool")?;
    assert_eq!(operator.metric("karpenter_health_waiting_pods", &[("namespace", "default")])?, Some(1.0));
    let answer = why_as_the_team(&rig)?;
    let message = answer["message"].to_string();
    assert!(
        answer["reason"] == "PodMatchesNoNodePool" && message.contains("taem") && message.contains("forbidden"),
        "{answer:#}"
    );
    rig.reconcile()?;
    assert_eq!(rig.cluster.list("/api/v1/events?fieldSelector=involvedObject.name%3Dweb")?.len(), 1);
    Ok(())
}

#[test]
fn a_fault_of_the_platform_is_named_by_its_reason_alone() -> Result<()> {
    let rig = Rig::shared(&World::default().with(|world| world.controller.release = "karpenter-prod".into()))?;
    rig.cluster.plant([waiting_pod(&rig, json!({}))])?;
    let _operator = rig.watch(json!({}))?;
    let described = wait_for_the_event(&rig, "PodIdentityAssociationMismatch")?;
    assert!(!described.contains(e2e::world::ACCOUNT) && !described.contains("karpenter-prod"), "{described}");
    Ok(())
}
