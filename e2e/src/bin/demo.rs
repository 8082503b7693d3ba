//! `make demo`: breaks a local cluster as the first public report did, and shows the operator name the cause.

use std::io::IsTerminal;

use anyhow::{Result, ensure};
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

fn kubectl(rig: &Rig, arguments: &[&str]) -> Result<()> {
    println!("\n{}", styled("1", &format!("$ kubectl {}", arguments.join(" "))));
    print!("{}", rig.kubectl(arguments)?);
    Ok(())
}

/// Runs on the demo's own terminal, so that the report has its colours and its width.
fn diagnose(rig: &Rig) -> Result<()> {
    println!("\n{}", styled("1", "$ karpenter-health diagnose"));
    let terminal = ["TERM", "NO_COLOR"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    let end = rig.product()?.envs(terminal).arg("diagnose").status()?;
    ensure!(end.code() == Some(1), "diagnose should have found the fault, but ended with {end}");
    Ok(())
}

fn narrate(text: &str) {
    println!("\n{}", styled("36", &format!("# {text}")));
}

fn styled(code: &str, text: &str) -> String {
    let plain = !std::io::stdout().is_terminal() || std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    if plain { text.to_owned() } else { format!("\x1b[{code}m{text}\x1b[0m") }
}
