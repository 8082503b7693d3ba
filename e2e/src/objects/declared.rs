//! The objects of a world that people apply. In the live rig, real controllers make the rest.

use serde_json::{Value, json};

use super::{Scene, merged};

const MADE_BY_CONTROLLERS: [&str; 5] = ["EndpointSlice", "Lease", "NodeClaim", "Pod", "ReplicaSet"];

impl Scene<'_> {
    /// What EKS installs with the cluster.
    pub(crate) fn declared_add_ons(&self) -> Vec<Value> {
        let placed = |object: Value| {
            if object["metadata"]["name"] != "coredns" || self.world.dns_ready {
                return object;
            }
            with_pod_spec(object, json!({"nodeSelector": {"karpenter.sh/nodepool": "default"}}))
        };
        declared(self.add_ons()).map(placed).collect()
    }

    /// Karpenter's release, its class and its pool, and the world's extra objects.
    pub(crate) fn declared_karpenter(&self) -> Vec<Value> {
        let controller = &self.world.controller;
        let mut objects = [self.controller(), self.provisioning(), self.world.extra.clone()].concat();
        objects.retain(|object| object["kind"] != "Namespace");
        if self.serves_conversions() {
            // The controller fills it with its webhook's certificate.
            let name = format!("{}/{}-cert", controller.namespace, controller.release);
            objects.push(self.object("v1", "Secret", &name, json!({})));
        }
        let as_charted = |object: Value| {
            if object["kind"] != "Deployment" {
                return object;
            }
            let outside_karpenter =
                json!({"matchExpressions": [{"key": "karpenter.sh/nodepool", "operator": "DoesNotExist"}]});
            let required =
                json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [outside_karpenter]}});
            let rollout = json!({"spec": {
                "strategy": {"rollingUpdate": {"maxUnavailable": 1}},
                "template": {"metadata": {"annotations": {"rollout": controller.rollout.to_string()}}},
            }});
            with_pod_spec(merged(object, rollout), json!({"affinity": {"nodeAffinity": required}}))
        };
        declared(objects).map(as_charted).collect()
    }
}

fn with_pod_spec(workload: Value, spec: Value) -> Value {
    merged(workload, json!({"spec": {"template": {"spec": spec}}}))
}

fn declared(objects: Vec<Value>) -> impl Iterator<Item = Value> {
    let is_declared = |object: &Value| MADE_BY_CONTROLLERS.iter().all(|kind| object["kind"] != *kind);
    objects.into_iter().filter(is_declared).map(|mut object| {
        object.as_object_mut().map(|object| object.remove("status"));
        for field in ["uid", "creationTimestamp"] {
            object["metadata"].as_object_mut().map(|metadata| metadata.remove(field));
        }
        object
    })
}
