//! Faults of the controller's own Deployment, and of its CRDs.

use e2e::World;
use e2e::world::Crds;
use serde_json::{Value, json};

use super::set;
use crate::fault::{Nudge, Shows, UNSCHEDULABLE, fault};
use crate::scenario::Scenario;

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    [
        fault("fault-karpenter-is-not-installed", healthy, |world| world.controller.installed = false)
            .shows(Shows::NoController)
            .error("KarpenterNotFound", &["NodePool default"]),
        fault("fault-the-controller-is-scaled-to-zero", healthy, |world| world.controller.pods.clear())
            .while_running()
            .shows(Shows::NoController)
            .error("ControllerScaledToZero", &["kube-system/karpenter"]),
        fault("fault-no-node-has-room-for-the-controller", healthy, |world| world.controller.cpu_request = "16")
            .shows(UNSCHEDULABLE)
            .error("ControllerUnschedulable", &["Insufficient cpu"]),
        fault("fault-the-memory-limit-is-too-low", healthy, |world| world.controller.memory_limit = "16Mi")
            .shows(Shows::Pod("/status/containerStatuses/0/lastState/terminated/reason", "OOMKilled"))
            .error("ControllerOutOfMemory", &["16Mi"]),
        fault("fault-the-cluster-name-is-wrong", healthy, set("CLUSTER_NAME", "staging"))
            .shows(Shows::Logs("failed detecting cluster endpoint"))
            .error("ControllerSettingsInvalid", &["staging"]),
        fault("fault-a-feature-gate-does-not-parse", healthy, set("FEATURE_GATES", "SpotToSpotConsolidation=yes"))
            .shows(Shows::Logs("panic"))
            .error("ControllerSettingsInvalid", &["SpotToSpotConsolidation"]),
        fault("fault-the-crds-are-not-installed", healthy, |world| world.crds = Crds::Absent)
            .shows(Shows::Logs("no matches for kind"))
            .error("CrdMissing", &["nodepools.karpenter.sh"])
            .in_passing("NoNodePool")
            .then(Nudge::Restart),
        fault("fault-an-old-admission-webhook-is-left", healthy, |world| world.extra.push(old_webhook()))
            .while_running()
            .shows(Shows::Logs("failed calling webhook"))
            .error("StaleAdmissionWebhook", &["validation.webhook.karpenter.sh"]),
    ]
    .map(Into::into)
    .into()
}

fn old_webhook() -> Value {
    let name = "validation.webhook.karpenter.sh";
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [{
            "name": name,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"service": {"namespace": "karpenter", "name": "karpenter", "port": 8443}},
            "rules": [{"operations": ["CREATE"], "apiGroups": ["karpenter.sh"], "apiVersions": ["*"], "resources": ["*"]}],
        }],
    })
}
