//! Objects of the kinds that no rule reads.

use karpenter_health_objects::fields::{items, string};
use serde_json::json;

use super::Object;
use crate::{
    Draft,
    concerns::{Concern, names_karpenter},
};

impl Draft<'_> {
    /// Leaves it unjudged if it may bear on Karpenter, and returns whether it may.
    pub(super) fn apply_other(&mut self, object: Object) -> bool {
        let subject = object.subject();
        let message = match object.kind() {
            _ if object.is_unchanged() => None,
            "NetworkPolicy" | "ResourceQuota" | "LimitRange" if object.namespace() == Some(&self.home()) => {
                Some(format!("{subject} may apply to Karpenter's pods, and is of a kind that is not judged"))
            }
            "Namespace" => (object.is_deleted() && object.name() == self.home())
                .then(|| format!("{subject} is deleted, and Karpenter runs in it")),
            _ => self.concern_of(object).map(|concern| concern.message(&subject)),
        };
        message.inspect(|message| self.leave_unjudged(&subject, message)).is_some()
    }

    pub(super) fn concern_of(&self, object: Object) -> Option<Concern> {
        let by_name = || names_karpenter(&object.name()).then_some(Concern::Karpenter);
        let holds_nothing = ["data", "stringData"].iter().all(|part| object.0[part].is_null());
        let mut body = object.0.clone();
        body["metadata"] = json!({"name": object.name()});
        match (object.group_and_version().0, object.kind()) {
            // They watch Karpenter or guard its pods, and cannot stop it.
            ("monitoring.coreos.com" | "notification.toolkit.fluxcd.io" | "karpenterhealth.io", _)
            | ("policy", "PodDisruptionBudget")
            | ("", "Service") => None,
            // Other CRDs may have kinds of the same names.
            ("apiextensions.k8s.io", _) => by_name(),
            ("", "Secret") if holds_nothing && !object.is_deleted() => None,
            // A dashboard or a script may mention anything. Helm values are named for their release.
            ("", "ConfigMap" | "Secret") => {
                by_name().filter(|_| object.0["metadata"]["labels"].get("grafana_dashboard").is_none())
            }
            // One that is piped in among other files is not built, which matters unless it only lists those.
            ("kustomize.config.k8s.io", _) => {
                let listed = items(&body["resources"]).filter(|path| string(path).contains("://"));
                body["resources"] = listed.cloned().collect();
                self.concerns.named_in(&body)
            }
            _ => self.concerns.named_in(&body),
        }
    }
}
