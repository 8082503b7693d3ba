//! Stand-ins for the nodes. One joins only if its role may, and is Ready only once its CNI runs.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::kubelets::{Surroundings, now};
use super::watch::{is_ready, items, text};
use crate::aws::{Ids, Instance};
use crate::objects::{NO_NETWORK, Scene, merged, true_or_false};
use crate::world::{World, role_arn};

const NOT_READY: &str = "node.kubernetes.io/not-ready";

/// A running instance, and how far its role and its network let it get.
#[derive(Deserialize)]
pub(super) struct Machine {
    #[serde(flatten)]
    pub instance: Instance,
    role: String,
    reaches_api_server: bool,
    pub cni_works: bool,
}

impl Machine {
    pub(super) fn may_join(&self, world: &World) -> bool {
        let (eks, role) = (&world.account.eks, role_arn(&self.role));
        let entry = eks.access_entries.get(&role).filter(|_| eks.authentication_mode != "CONFIG_MAP");
        let is_mapped = eks.authentication_mode != "API" && world.aws_auth.contains(&role);
        self.reaches_api_server && entry.map_or(is_mapped, |kind| *kind == "EC2_LINUX")
    }

    /// Registers the node that the claim's user data describes.
    pub(super) fn join(&self, claim: &Value, around: &Surroundings) -> Result<()> {
        let world = World::default().with(|world| world.cni_ready = false);
        let (ids, epoch) = (&Ids::default(), jiff::Timestamp::now());
        let scene = Scene { world: &world, ids, epoch, kubelet_port: around.kubelet_port };
        let node = scene.node(&self.instance, claim["metadata"]["labels"].clone());
        let unregistered = [json!({"key": "karpenter.sh/unregistered", "effect": "NoExecute"})];
        let taints = [
            items(&node, "/spec/taints"),
            items(claim, "/spec/taints"),
            items(claim, "/spec/startupTaints"),
            &unregistered,
        ];
        let particular = json!({
            "spec": {"taints": taints.concat()},
            "status": {
                "capacity": claim["status"]["capacity"],
                "allocatable": claim["status"]["allocatable"],
                "conditions": [ready_condition(false)],
            },
        });
        around.api.json("POST", "/api/v1/nodes", Some(&merged(node, particular))).map(drop)
    }
}

/// Does what the kubelet and the node lifecycle controller do when the CNI comes or goes.
pub(super) fn follow_cni(node: &Value, its_pods: &[&Value], around: &Surroundings) -> Result<()> {
    let name = text(node, "/metadata/name");
    let has_network = its_pods.iter().any(|pod| pod["metadata"]["labels"]["k8s-app"] == "aws-node" && is_ready(pod));
    let path = format!("/api/v1/nodes/{name}");
    let mut taints = items(node, "/spec/taints").to_vec();
    if is_ready(node) != has_network {
        let status = json!({"status": {"conditions": [ready_condition(has_network)]}});
        around.api.json("PATCH", &format!("{path}/status"), Some(&status))?;
    } else if taints.iter().any(|taint| taint["key"] == NOT_READY) == has_network {
        taints.retain(|taint| taint["key"] != NOT_READY);
        taints.extend((!has_network).then(|| json!({"key": NOT_READY, "effect": "NoSchedule"})));
        // Karpenter edits the same list.
        let patch =
            json!({"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "spec": {"taints": taints}});
        around.api.json("PATCH", &path, Some(&patch))?;
    }
    Ok(())
}

fn ready_condition(is_ready: bool) -> Value {
    let (reason, message) = if is_ready { ("KubeletReady", "") } else { ("KubeletNotReady", NO_NETWORK) };
    let status = true_or_false(is_ready);
    json!({"type": "Ready", "status": status, "reason": reason, "message": message, "lastTransitionTime": now()})
}
