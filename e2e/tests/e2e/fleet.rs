//! `status`, and several contexts at once.

use std::fs;

use anyhow::Result;
use e2e::{Rig, Status, World, process, scenarios, wait};
use serde_json::{Value, json};

use crate::expect;

#[test]
fn status_prints_the_operators_verdict_and_asks_aws_nothing() -> Result<()> {
    let rig = Rig::shared(&scenarios::renamed_release())?;
    expect::refusal(&rig.run(&["status"])?, &["not installed", "diagnose"]);
    let operator = rig.watch(json!({}))?;
    let stored = rig.wait_for_ready("False")?;
    let subject = [("subject", stored.findings[0].subject.as_str()), ("reason", "PodIdentityAssociationMismatch")];
    wait::until_true("the subject's series", || {
        Ok(operator.metric("karpenter_health_finding_info", &subject)?.is_some())
    })?;
    assert_eq!(operator.metric("karpenter_health_karpenter_info", &[("version", "1.14.1")])?, Some(1.0));
    assert_eq!(operator.metric("karpenter_health_build_info", &[("version", env!("CARGO_PKG_VERSION"))])?, Some(1.0));
    drop(operator);

    rig.aws.forget_calls()?;
    let output = rig.run(&["status", "-o", "json"])?;
    assert_eq!((output.code, Status::parse(&output.stdout)?.errors()), (1, stored.errors()));
    assert!(rig.run(&["status"])?.stdout.contains("kubectl --context rig "));
    assert!(rig.aws.calls()?.is_empty());
    Ok(())
}

#[test]
fn an_unreachable_cluster_costs_only_its_line() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let mut config: Value = serde_json::from_str(&fs::read_to_string(rig.cluster.product_kubeconfig())?)?;
    let user = config["users"][0]["name"].clone();
    config["clusters"] = json!([config["clusters"][0], {"name": "gone", "cluster": {"server": "https://127.0.0.1:1"}}]);
    config["contexts"] = json!([{"name": "gone", "context": {"cluster": "gone", "user": user}}, config["contexts"][0]]);
    let file = rig.folder().join("fleet.kubeconfig");
    fs::write(&file, config.to_string())?;

    let output = process::run(rig.product()?.env("KUBECONFIG", file).args(["diagnose", "--all-contexts"]))?;
    let line_of = |context| output.stdout.lines().find(|line| line.starts_with(context)).unwrap_or_default();
    assert_eq!(output.code, 3, "{output:#?}");
    assert!(line_of("rig").contains("Healthy") && line_of("gone").contains("Unknown"), "{}", output.stdout);
    Ok(())
}

#[test]
fn a_credential_plugin_that_hangs_costs_only_its_line() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let mut config: Value = serde_json::from_str(&fs::read_to_string(rig.cluster.product_kubeconfig())?)?;
    // It ends with its parent, so that the test leaves no process behind.
    let hang = "exec 2>/dev/null; while kill -0 $PPID; do /bin/sleep 1; done";
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": ["-c", hang]});
    let context = json!({"name": "sso", "context": {"cluster": config["clusters"][0]["name"], "user": "sso"}});
    config["users"] = json!([config["users"][0], {"name": "sso", "user": {"exec": plugin}}]);
    config["contexts"] = json!([context, config["contexts"][0]]);
    let file = rig.folder().join("hung.kubeconfig");
    fs::write(&file, config.to_string())?;

    let output = process::run(rig.product()?.env("KUBECONFIG", file).args(["diagnose", "--all-contexts"]))?;
    assert_eq!(output.code, 3, "{output:#?}");
    assert!(output.stdout.contains("Healthy") && output.stdout.contains("credential plugin"), "{}", output.stdout);
    Ok(())
}
