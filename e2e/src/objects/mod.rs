//! Turns a [`World`] into the objects and logs that EKS, the kubelet and Karpenter would have left.

mod add_ons;
mod controller;
mod crds;
mod declared;
mod nodes;
mod provisioning;
mod workloads;

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

pub(crate) use self::controller::inject;
pub(crate) use self::nodes::NO_NETWORK;
use crate::aws::Ids;
use crate::world::{SETTLED, World};

/// A world, with what is known only once it is in a rig.
pub struct Scene<'a> {
    pub world: &'a World,
    pub ids: &'a Ids,
    /// The moment from which ages count back.
    pub epoch: Timestamp,
    pub kubelet_port: u16,
}

impl Scene<'_> {
    pub fn objects(&self) -> Vec<Value> {
        let extra = self.world.extra.clone();
        [self.crds(), self.nodes(), self.add_ons(), self.controller(), self.provisioning(), extra].concat()
    }

    /// An object of settled age with `body` merged in. `name` is `namespace/name` if it has a namespace.
    pub fn object(&self, api_version: &str, kind: &str, name: &str, body: Value) -> Value {
        let mut metadata = json!({"name": name, "uid": uid(kind, name), "creationTimestamp": self.ago(SETTLED)});
        if let Some((namespace, name)) = name.split_once('/') {
            metadata = merged(metadata, json!({"namespace": namespace, "name": name}));
        }
        merged(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), body)
    }

    /// A Kubernetes timestamp.
    pub fn ago(&self, age: SignedDuration) -> String {
        format!("{:.0}", self.epoch - age)
    }

    fn condition(&self, kind: &str, status: &str, reason: &str, age: SignedDuration) -> Value {
        json!({"type": kind, "status": status, "reason": reason, "message": "", "lastTransitionTime": self.ago(age)})
    }

    /// A condition that has long been True.
    fn holds(&self, kind: &str) -> Value {
        self.condition(kind, "True", kind, SETTLED)
    }
}

/// `base` with the fields of `patch`, at any depth.
pub fn merged(base: Value, patch: Value) -> Value {
    match (base, patch) {
        (Value::Object(mut base), Value::Object(patch)) => {
            for (name, value) in patch {
                let old = base.remove(&name).unwrap_or_default();
                base.insert(name, merged(old, value));
            }
            Value::Object(base)
        }
        (_, patch) => patch,
    }
}

fn uid(kind: &str, name: &str) -> String {
    let mut hasher = DefaultHasher::new();
    (kind, name).hash(&mut hasher);
    let hash = hasher.finish();
    format!("{:08x}-0000-4000-8000-{:012x}", hash >> 32, hash & 0xffff_ffff_ffff)
}

fn owned_by(owner: &Value) -> Value {
    json!([{
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
    }])
}

pub(crate) fn true_or_false(holds: bool) -> &'static str {
    if holds { "True" } else { "False" }
}
