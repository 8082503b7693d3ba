//! `make demo`: breaks a local cluster as the first public report did, and shows the operator name the cause.

use anyhow::{Result, ensure};
use e2e::narration::{diagnose, kubectl, narrate};
use e2e::{Rig, scenarios, wait};
use serde_json::json;

const CAUSE: &str = "PodIdentityAssociationMismatch";

fn main() -> Result<()> {
    narrate("Starting kube-apiserver and a simulated AWS account on loopback.");
    let mut rig = Rig::start(&scenarios::renamed_release())?;

    narrate("Karpenter launches no nodes. Its log suggests that the nodes' role needs more permissions:");
    let controller = &rig.world().controller;
    kubectl(&rig, &["logs", "-n", &controller.namespace, &controller.pod_name(controller.leader), "--tail=1"])?;

    narrate("Starting the operator, with a KarpenterHealth whose spec is empty.");
    let mut operator = rig.watch(json!({}))?;
    rig.wait_for_errors(&[CAUSE])?;
    kubectl(&rig, &["get", "karpenterhealth"])?;
    wait_for_event(&rig, "Warning")?;
    kubectl(&rig, &["events", "--for", "karpenterhealth/default"])?;

    narrate("The finding, with its proof and its fix, is in the status. The same check from a terminal:");
    diagnose(&rig)?;

    narrate("Applying the fix: an association for the real ServiceAccount, then new pods.");
    rig.apply(&scenarios::renamed_release_fixed())?;
    rig.wait_for_ready("True")?;
    kubectl(&rig, &["get", "karpenterhealth"])?;
    wait_for_event(&rig, "Normal")?;
    kubectl(&rig, &["events", "--for", "karpenterhealth/default"])?;

    narrate("Stopping the operator and removing the cluster.");
    let end = operator.process.terminate()?;
    ensure!(end.success(), "the operator ended with {end}:\n{}", operator.process.log_tail());
    Ok(())
}

fn wait_for_event(rig: &Rig, kind: &str) -> Result<()> {
    wait::until_true(&format!("a {kind} Event"), || Ok(rig.events()?.iter().any(|event| event.kind == kind)))
}
