//! The managed node group's two nodes, and the one that Karpenter launched.

use serde_json::{Value, json};

use super::{Scene, merged};
use crate::aws::Instance;
use crate::world::{Claim, REGION, SETTLED};

pub(crate) const NO_NETWORK: &str = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady \
    message:Network plugin returns error: cni plugin not initialized";

impl Instance {
    pub fn node_name(&self) -> String {
        format!("ip-{}.{REGION}.compute.internal", self.address.replace('.', "-"))
    }

    pub fn provider_id(&self) -> String {
        format!("aws:///{}/{}", self.zone, self.id)
    }
}

impl Scene<'_> {
    /// The instances that have joined the cluster.
    pub(super) fn joined(&self) -> &[Instance] {
        &self.ids.instances[..if self.world.claim == Claim::Ready { 3 } else { 2 }]
    }

    pub(crate) fn nodes(&self) -> Vec<Value> {
        let (managed, launched) = self.joined().split_at(2);
        let managed = managed.iter().map(|each| self.node(each, json!({"eks.amazonaws.com/nodegroup": "system"})));
        managed.chain(launched.iter().map(|each| self.pool_node(each, "default"))).collect()
    }

    /// A node that Karpenter launched for `pool`.
    pub fn pool_node(&self, instance: &Instance, pool: &str) -> Value {
        let labels = json!({"karpenter.sh/nodepool": pool, "karpenter.sh/registered": "true", "karpenter.sh/initialized": "true"});
        self.node(instance, labels)
    }

    pub(crate) fn node(&self, instance: &Instance, own_labels: Value) -> Value {
        let labels = json!({
            "kubernetes.io/arch": "amd64",
            "kubernetes.io/hostname": instance.node_name(),
            "kubernetes.io/os": "linux",
            "node.kubernetes.io/instance-type": "m6i.large",
            "topology.kubernetes.io/region": REGION,
            "topology.kubernetes.io/zone": instance.zone,
        });
        let (ready, taints) = if self.world.cni_ready {
            (self.condition("Ready", "True", "KubeletReady", SETTLED), json!([]))
        } else {
            let ready = self.condition("Ready", "False", "KubeletNotReady", SETTLED);
            let taint = json!({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"});
            (merged(ready, json!({"message": NO_NETWORK})), json!([taint]))
        };
        let body = json!({
            "metadata": {"labels": merged(labels, own_labels)},
            "spec": {"providerID": instance.provider_id(), "taints": taints},
            "status": {
                // The API server dials only the Hostname.
                "addresses": [
                    {"type": "InternalIP", "address": instance.address},
                    {"type": "Hostname", "address": "127.0.0.1"},
                ],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": self.kubelet_port}},
                "conditions": [ready],
            },
        });
        self.object("v1", "Node", &instance.node_name(), body)
    }
}
