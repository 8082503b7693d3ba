//! A change to Kubernetes, as the Helm value or the YAML that would make it.

use karpenter_health_api::Target;
use serde_json::Value;

pub fn of(target: &Target, patch: &Value) -> Option<String> {
    let place = match target {
        Target::HelmValues => "the values of Karpenter's Helm release".into(),
        Target::MapRoles => "data.mapRoles of the ConfigMap kube-system/aws-auth".into(),
        Target::Objects { kind, names } => {
            karpenter_health_cluster::text::one_line(&format!("{kind} {}", names.join(" ")))
        }
    };
    Some(format!("# In {place}:\n{}", serde_saphyr::to_string(patch).ok()?))
}
