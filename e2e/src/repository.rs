//! Folders as they lie in Git, and a stand-in for Karpenter's chart.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{Rig, objects::merged, tools};

pub fn write(root: &Path, files: &[(impl AsRef<Path>, String)]) -> Result<()> {
    for (name, text) in files {
        let path = root.join(name);
        fs::create_dir_all(path.parent().context("a file needs a folder")?)?;
        fs::write(path, text)?;
    }
    Ok(())
}

/// The world's own object of this kind. Of a Deployment or a ServiceAccount, it is Karpenter's.
pub fn object(rig: &Rig, kind: &str) -> Result<Value> {
    let is_it = |object: &Value| {
        object["kind"] == kind && ["karpenter", "default"].iter().any(|name| object["metadata"]["name"] == *name)
    };
    let object = rig.scene().objects().into_iter().find(is_it).with_context(|| format!("the world has no {kind}"))?;
    Ok(merged(object, json!({"status": null, "metadata": {"uid": null}})))
}

/// As in the real one, the release names the ServiceAccount and the Deployment.
pub fn chart(rig: &Rig) -> Result<Vec<(&'static str, String)>> {
    let names = json!({"name": "{{ .Release.Name }}", "namespace": "{{ .Release.Namespace }}"});
    let pod = json!({"template": {"spec": {"serviceAccountName": "{{ .Release.Name }}"}}});
    let mut deployment = merged(object(rig, "Deployment")?, json!({"metadata": names, "spec": pod}));
    let variables = deployment.pointer_mut("/spec/template/spec/containers/0/env").and_then(Value::as_array_mut);
    variables.context("the controller has no variables")?.extend([
        json!({"name": "CLUSTER_NAME", "value": "{{ required `clusterName is required` .Values.settings.clusterName }}"}),
        json!({"name": "LOG_LEVEL", "value": "{{ .Values.logLevel }}"}),
    ]);
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": names});
    Ok(vec![
        ("Chart.yaml", "apiVersion: v2\nname: karpenter\nversion: 1.14.1\n".into()),
        ("values.yaml", "logLevel: info\nsettings: {}\n".into()),
        ("templates/all.yaml", format!("---\n{account:#}\n---\n{deployment:#}\n")),
    ])
}

pub fn helm_release(spec: Value) -> Value {
    let chart = json!({"spec": {"chart": "karpenter", "version": "1.14.1", "sourceRef": {"kind": "HelmRepository", "name": "karpenter"}}});
    let usual = json!({"interval": "1h", "chart": chart, "values": {"settings": {"clusterName": "demo"}}});
    let metadata = json!({"name": "karpenter", "namespace": "kube-system"});
    json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": metadata, "spec": merged(usual, spec)})
}

/// `karpenter-health check`, with the real `helm` and `kubectl` at hand.
pub fn check(rig: &Rig) -> Result<Command> {
    let [helm, kubectl] = [tools::tool("helm")?, tools::tool("kubectl")?];
    let mut command = rig.product()?;
    command
        .env("PATH", std::env::join_paths([&helm, &kubectl].into_iter().filter_map(|tool| tool.parent()))?)
        .arg("check");
    Ok(command)
}
