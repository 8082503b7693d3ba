//! Applies Kubernetes objects to a draft. Each stands whole in place of the object of its name.

mod add_ons;
mod controller;
mod doubtful;
mod others;
pub(crate) mod placeholders;
mod provisioning;
mod rbac;

use std::sync::LazyLock;

use karpenter_health_cluster::text::regex;
use karpenter_health_objects::fields::string;
use regex::Regex;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Draft, Fate, Id, Manifest};

/// A proposed object.
#[derive(Clone, Copy)]
pub(crate) struct Object<'o>(pub &'o Value, &'o Fate);

impl<'o> Object<'o> {
    fn of(manifest: &'o Manifest) -> Self {
        Self(&manifest.body, &manifest.fate)
    }

    pub fn kind(self) -> &'o str {
        self.0["kind"].as_str().unwrap_or_default()
    }

    pub fn name(self) -> String {
        string(&self.0["metadata"]["name"])
    }

    fn group_and_version(self) -> (&'o str, &'o str) {
        let api_version = self.0["apiVersion"].as_str().unwrap_or_default();
        api_version.split_once('/').unwrap_or(("", api_version))
    }

    /// `namespace/name`, where `usual` stands in for a namespace that is not stated.
    pub fn key(self, usual: &str) -> String {
        format!("{}/{}", self.0["metadata"]["namespace"].as_str().unwrap_or(usual), self.name())
    }

    fn namespace(self) -> Option<&'o str> {
        self.0["metadata"]["namespace"].as_str()
    }

    fn subject(self) -> String {
        Id::of(self.0).to_string()
    }

    pub fn is_deleted(self) -> bool {
        *self.1 == Fate::Deleted
    }

    fn is_unchanged(self) -> bool {
        *self.1 == Fate::Unchanged
    }
}

/// Whether an object of this kind can bear on Karpenter.
pub(crate) fn may_bear(kind: &str) -> bool {
    ORDER.contains(&kind) || crate::workloads::KINDS.contains(&kind)
}

/// Each kind comes after those that its judgement rests on.
const ORDER: [&str; 8] = [
    "CustomResourceDefinition",
    "ConfigMap",
    "Deployment",
    "ServiceAccount",
    "Service",
    "EC2NodeClass",
    "NodePool",
    "DaemonSet",
];

impl Draft<'_> {
    pub(crate) fn apply_objects(&mut self, manifests: Vec<&Manifest>) {
        let mut objects = self.set_aside_doubtful(manifests);
        // What is deleted goes first, as it may have a successor.
        objects.sort_by_key(|object| (!object.is_deleted(), ORDER.iter().position(|kind| *kind == object.kind())));
        let has_controller = objects.iter().any(|object| !object.is_deleted() && self.as_controller(*object).is_some());
        let rights = Vec::from_iter(objects.extract_if(.., |object| object.group_and_version().0 == rbac::GROUP));
        for object in objects {
            if object.kind() == "PodDisruptionBudget" && !object.is_unchanged() {
                self.note_pdb(object);
            }
            let bears = match (object.group_and_version().0, object.kind()) {
                ("apiextensions.k8s.io", "CustomResourceDefinition") => self.apply_crd(object),
                ("karpenter.sh", "NodePool") => self.apply_pool(object),
                ("karpenter.k8s.aws", "EC2NodeClass") => self.apply_class(object),
                ("", "ConfigMap") => self.apply_config_map(object, has_controller),
                ("", "ServiceAccount") => self.apply_service_account(object),
                ("", "Service") => self.apply_service(object),
                ("apps", "DaemonSet") => self.apply_daemon_set(object),
                ("apps", "Deployment") if self.apply_controller(object) => true,
                ("" | "apps" | "batch", _) => self.apply_workload(object),
                _ => false,
            };
            if !bears && !self.apply_other(object) {
                self.outcome.passed_over += 1;
            }
        }
        self.apply_rbac(&rights);
    }

    /// The controller's namespace, for the objects of its chart that state none.
    fn home(&self) -> String {
        self.after.kubernetes.controller.peek().map_or("kube-system".into(), |controller| controller.namespace.clone())
    }

    /// An object that is not of its kind's shape is left unjudged.
    pub(crate) fn typed<T: DeserializeOwned>(&mut self, object: Object, part: &Value) -> Option<T> {
        let part = quantities_as_text(part);
        let typed = T::deserialize(&part).ok().filter(|_| has_valid_quantities(&part));
        if typed.is_none() {
            let subject = format!("{}/{}", object.kind(), object.name());
            self.leave_unjudged(
                &subject,
                &match object.1 {
 Fate::Unfilled(why) => format!("{subject} could not be judged: {why}"),
 _ => format!("{subject} has a field of the wrong type, or a quantity such as 4GB for 4Gi, so the API server would refuse it"),
});
        }
        typed
    }
}

/// YAML may give a quantity as a number, such as `cpu: 0.5`.
pub(crate) fn quantities_as_text(value: &Value) -> Value {
    let as_text = |(resource, amount): (&String, &Value)| {
        (resource.clone(), if amount.is_number() { amount.to_string().into() } else { amount.clone() })
    };
    let of_field = |(name, value): (&String, &Value)| match (name.as_str(), value) {
        ("requests" | "limits" | "overhead", Value::Object(amounts)) => {
            (name.clone(), amounts.iter().map(as_text).collect())
        }
        _ => (name.clone(), quantities_as_text(value)),
    };
    match value {
        Value::Object(fields) => fields.iter().filter(|(_, value)| !value.is_null()).map(of_field).collect(),
        Value::Array(items) => items.iter().map(quantities_as_text).collect(),
        other => other.clone(),
    }
}

fn has_valid_quantities(value: &Value) -> bool {
    static QUANTITY: LazyLock<Regex> =
        LazyLock::new(|| regex(r"^\s*[+-]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?\s*$"));
    let is_valid = |amount: &Value| amount.as_str().is_none_or(|amount| QUANTITY.is_match(amount));
    match value {
        Value::Object(fields) => fields.iter().all(|(name, field)| match (name.as_str(), field) {
            ("requests" | "limits" | "overhead", Value::Object(amounts)) => amounts.values().all(is_valid),
            _ => has_valid_quantities(field),
        }),
        Value::Array(items) => items.iter().all(has_valid_quantities),
        _ => true,
    }
}
