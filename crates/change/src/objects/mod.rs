//! Applies Kubernetes objects to a draft. Each stands whole in place of the object of its name.

mod add_ons;
mod controller;
mod others;
mod provisioning;
mod rbac;

use karpenter_health_objects::fields::string;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Draft;

/// A proposed object.
#[derive(Clone, Copy)]
pub(crate) struct Object<'o>(pub &'o Value);

impl<'o> Object<'o> {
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

    /// `Kind/name`, or `Kind/namespace/name`.
    fn subject(self) -> String {
        let name = self.name();
        let parts = [Some(self.kind()), self.namespace(), Some(name.as_str()).filter(|name| !name.is_empty())];
        Vec::from_iter(parts.into_iter().flatten()).join("/")
    }

    /// Only a plan can delete an object, and marks it so.
    pub fn is_deleted(self) -> bool {
        self.0["metadata"]["deletionTimestamp"] == DELETED
    }
}

pub(crate) const DELETED: &str = "by a plan";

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
    pub(crate) fn apply_objects(&mut self, objects: Vec<&Value>) {
        let mut objects = Vec::from_iter(objects.into_iter().map(Object));
        // What a plan deletes goes first, as it may create a successor.
        objects.sort_by_key(|object| (!object.is_deleted(), ORDER.iter().position(|kind| *kind == object.kind())));
        let has_controller = objects.iter().any(|object| self.as_controller(*object).is_some());
        let rights = Vec::from_iter(objects.extract_if(.., |object| object.group_and_version().0 == rbac::GROUP));
        for object in objects {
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
        let typed = T::deserialize(&quantities_as_text(part)).ok();
        if typed.is_none() {
            let subject = format!("{}/{}", object.kind(), object.name());
            self.leave_unjudged(
                &subject,
                &format!("{subject} has a field of the wrong type, so the API server would refuse it"),
            );
        }
        typed
    }
}

/// YAML may give a quantity as a number, such as `cpu: 0.5`.
fn quantities_as_text(value: &Value) -> Value {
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
