//! A command that edits a Kubernetes object, as the Helm value or the YAML that would.

use serde_json::{Value, json};

use super::Command;

pub fn of(command: &Command) -> Option<String> {
    let (place, content) = match command.0.first()?.as_str() {
        "kubectl" if command.has("deployment") || command.has("serviceaccount") => {
            ("In the values of Karpenter's Helm release".into(), helm_values(command)?)
        }
        "kubectl" if command.has("patch") => (
            format!("In {}", command.values("patch").join(" ")),
            serde_json::from_str::<Value>(command.value("-p")?).ok()?,
        ),
        "eksctl" if command.has("iamidentitymapping") => {
            let groups = Vec::from_iter(command.0.windows(2).filter(|pair| pair[0] == "--group").map(|pair| &pair[1]));
            let mapping =
                json!({"rolearn": command.value("--arn")?, "username": command.value("--username")?, "groups": groups});
            ("In data.mapRoles of the ConfigMap kube-system/aws-auth".into(), json!([mapping]))
        }
        _ => return None,
    };
    Some(format!("# {place}:\n{}", serde_saphyr::to_string(&content).ok()?))
}

/// None for a command that changes no value, such as a restart.
fn helm_values(command: &Command) -> Option<Value> {
    if let Some(patch) = command.value("-p") {
        return serde_json::from_str::<Value>(patch).ok()?.pointer("/spec/template/spec").cloned();
    }
    Some(match command.0.last()?.split_once('=')? {
        ("--replicas", count) => json!({"replicas": count.parse::<u32>().ok()?}),
        ("--limits", limit) => {
            json!({"controller": {"resources": {"limits": {"memory": limit.strip_prefix("memory=")?}}}})
        }
        ("CLUSTER_ENDPOINT", endpoint) => json!({"settings": {"clusterEndpoint": endpoint}}),
        ("CLUSTER_NAME", name) => json!({"settings": {"clusterName": name}}),
        ("FEATURE_GATES", gates) if gates.ends_with("StaticCapacity=true") => {
            json!({"settings": {"featureGates": {"staticCapacity": true}}})
        }
        (key @ "eks.amazonaws.com/role-arn", role) => json!({"serviceAccount": {"annotations": {key: role}}}),
        _ => return None,
    })
}
