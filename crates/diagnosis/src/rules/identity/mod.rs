pub mod agent_unavailable;
pub mod association_mismatch;
pub mod irsa_trust;
pub mod missing;
pub mod oidc_provider;
pub mod on_fargate;
pub mod other_account;
pub mod pod_identity_trust;
pub mod pod_predates;
pub mod role_not_found;

use karpenter_health_cluster::{Controller, Credentials, SystemPod};

use super::prelude::*;

/// Completes a cause that leaves the pod without a role of its own.
fn without_identity(cx: &Context, pod: &SystemPod, cause: Cause) -> Cause {
    let cause = cause.hiding(needs![Associations]);
    if pod.credentials == Credentials::PodIdentity {
        let detail = format!("Pod {} asks the Pod Identity agent, which has no role for it", pod.name);
        return cause.seen(Kubernetes, detail).causing([Effect::NoCredentials]);
    }
    let logged =
        || cx.symptoms.iter().filter_map(Symptom::denial).find(|denial| denial.is_node_role())?.role.as_deref();
    let role = cx.fallback_role().ok().map(|role| role.name.as_str()).or_else(logged).unwrap_or("of its node");
    let works = cx.works_on_node_role();
    let outcome = match cx.reaches_node_role() {
        Ok(false) => "and cannot reach its node's role either".into(),
        _ if works => format!(
            "so it acts as the node's role {role}, which works only because every pod there has Karpenter's rights"
        ),
        _ => format!("so it acts as the node's role {role}"),
    };
    cause
        .warning_if(works)
        .seen(Kubernetes, format!("Pod {} has neither Pod Identity nor IRSA variables, {outcome}", pod.name))
        .fix(if works { format!("Then take Karpenter's permissions off {role}.") } else { keep_node_role_narrow(role) })
        .causing([Effect::ActsAsNode])
}

fn associate(cx: &Context, controller: &Controller, role: &str) -> AwsCall {
    AwsCall::new("eks", "create-pod-identity-association")
        .with("cluster-name", cx.cluster_name())
        .with("namespace", &controller.namespace)
        .with("service-account", &controller.service_account)
        .with("role-arn", role)
        .in_region(cx.known_region())
}

fn role_subject(cx: &Context) -> Subject {
    let name = cx.binding().ok().and_then(|binding| binding.first_role().rsplit('/').next());
    Subject::Role(name.unwrap_or("controller").to_string())
}
