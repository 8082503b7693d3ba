//! Advice that several rules give.

use karpenter_health_api::{Command, Step, Target};
use karpenter_health_cluster::condition;
use serde_json::{Value, json};

use crate::{cause::Cause, command::sh, model::Context};

/// A command for the cluster's region: the reader's default region may hold a cluster of the same name.
macro_rules! regional {
    ($cx:expr, $($command:tt)+) => {
        $crate::command::sh!($($command)+).with("--region", $cx.known_region())
    };
}
pub(crate) use regional;

pub fn restart(cx: &Context) -> Command {
    let (namespace, name) = cx.deployment_key();
    sh!("kubectl -n {} rollout restart deployment {}", namespace, name)
}

/// `setting` is what stands for the variable among the chart's `settings`.
pub fn set_variable(cx: &Context, name: &str, value: &str, setting: Value) -> Step {
    let (namespace, deployment) = cx.deployment_key();
    let set = sh!("kubectl -n {} set env deployment {} {}", namespace, deployment, format!("{name}={value}"));
    set.declared_as(Target::HelmValues, json!({"settings": setting}))
}

pub fn set_cluster_name(cx: &Context, name: &str) -> Step {
    set_variable(cx, "CLUSTER_NAME", name, json!({"clusterName": name}))
}

pub fn set_cluster_endpoint(cx: &Context, endpoint: &str) -> Step {
    set_variable(cx, "CLUSTER_ENDPOINT", endpoint, json!({"clusterEndpoint": endpoint}))
}

pub fn show_logs(cx: &Context) -> Command {
    let (namespace, name) = cx.deployment_key();
    sh!("kubectl -n {} logs {} --tail=50", namespace, format!("deployment/{name}"))
}

/// `pod` is `namespace/name`.
pub fn describe_pod(pod: &str) -> Command {
    let (namespace, name) = pod.split_once('/').unwrap_or_default();
    sh!("kubectl -n {} describe pod {}", namespace, name)
}

pub fn why_pod(pod: &str) -> Command {
    sh!("karpenter-health why pod {}", pod)
}

pub fn keep_node_role_narrow(role: &str) -> String {
    format!(
        "Do not widen the node's role {role}: that hides the fault, and gives every pod on those nodes Karpenter's \
         rights."
    )
}

/// Ends a fix of permissions, which Karpenter does not notice in a class that it has already refused.
pub fn revalidate(cx: &Context, cause: Cause) -> Cause {
    let refused = cx.classes().unwrap_or_default().into_iter().filter(|class| {
        condition(&class.conditions, "ValidationSucceeded").is_some_and(|validation| validation.status == "False")
    });
    let names = Vec::from_iter(refused.map(|class| &class.name));
    if names.is_empty() {
        return cause.fix(
            "Karpenter caches a failed validation for up to 30 minutes; change any annotation on the EC2NodeClass to \
             clear it.",
        );
    }
    // A validation that runs before IAM has spread the change would be cached as failed again.
    cause.fix("Then clear Karpenter's cached refusal, which can last 30 minutes:").run(sh!("sleep 10")).run(
        sh!("kubectl annotate")
            .with("ec2nodeclass", names.into_iter().map(String::as_str).chain(["--overwrite"]))
            .stamping("revalidated-at"),
    )
}
