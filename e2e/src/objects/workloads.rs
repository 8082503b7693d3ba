//! The parts that Deployments and DaemonSets share: pods in each state, and what surrounds them.

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{Scene, merged, owned_by, true_or_false};
use crate::aws::Instance;
use crate::world::{PodState, SETTLED};

pub(super) struct Workload {
    pub namespace: String,
    pub name: String,
    pub labels: Value,
    /// The pod template's spec, with one container.
    pub spec: Value,
    /// The state of the pod on each node, in the order of the instances.
    pub pods: Vec<PodState>,
    pub pod_age: SignedDuration,
    pub restarts: u32,
}

impl Workload {
    /// With old pods that never restarted.
    pub(super) fn new(namespace: &str, name: &str, labels: Value, spec: Value, pods: Vec<PodState>) -> Self {
        Self { namespace: namespace.into(), name: name.into(), labels, spec, pods, pod_age: SETTLED, restarts: 0 }
    }

    pub(super) fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.namespace)
    }

    pub(super) fn ready(&self) -> usize {
        self.pods.iter().filter(|state| **state == PodState::Running).count()
    }

    /// What a Deployment, a ReplicaSet and a DaemonSet have in common.
    pub(super) fn owner_body(&self) -> Value {
        json!({
            "metadata": {"labels": self.labels},
            "spec": {
                "selector": {"matchLabels": self.labels},
                "template": {"metadata": {"labels": self.labels}, "spec": self.spec},
            },
            "status": {"observedGeneration": 1},
        })
    }

    fn pod_address(&self, node: &Instance) -> String {
        if self.spec["hostNetwork"] == true { node.address.clone() } else { format!("{}7", node.address) }
    }
}

impl Scene<'_> {
    /// A Deployment and its ReplicaSet.
    pub(super) fn deployment(&self, workload: &Workload, replica_set: &str) -> [Value; 2] {
        let (replicas, ready) = (workload.pods.len(), workload.ready());
        let counts = json!({
            "spec": {"replicas": replicas},
            "status": {"replicas": replicas, "readyReplicas": ready, "availableReplicas": ready},
        });
        let body = merged(workload.owner_body(), counts);
        let reason = if ready > 0 { "MinimumReplicasAvailable" } else { "MinimumReplicasUnavailable" };
        let available = self.condition("Available", true_or_false(ready > 0), reason, workload.pod_age);
        let progress = json!({"status": {"updatedReplicas": replicas, "conditions": [available]}});
        let deployment =
            self.object("apps/v1", "Deployment", &workload.path(&workload.name), merged(body.clone(), progress));
        let owned = merged(body, json!({"metadata": {"ownerReferences": owned_by(&deployment)}}));
        [deployment, self.object("apps/v1", "ReplicaSet", &workload.path(replica_set), owned)]
    }

    /// A Service, at `127.77.0.<host>`, and its EndpointSlice.
    pub(super) fn service(&self, workload: &Workload, name: &str, host: u8, ports: &[(&str, u16)]) -> [Value; 2] {
        let address = format!("127.77.0.{host}");
        let ports = Vec::from_iter(ports.iter().map(|(name, port)| json!({"name": name, "port": port})));
        let service = json!({
            "metadata": {"labels": workload.labels},
            "spec": {"selector": workload.labels, "ports": ports, "clusterIP": address, "clusterIPs": [address]},
        });
        let serving = workload.pods.iter().zip(self.joined()).filter(|(state, _)| **state == PodState::Running);
        let endpoints =
            serving.map(|(_, node)| json!({"addresses": [workload.pod_address(node)], "conditions": {"ready": true}}));
        let slice = json!({
            "metadata": {"labels": {"kubernetes.io/service-name": name}},
            "addressType": "IPv4",
            "endpoints": Vec::from_iter(endpoints),
            "ports": ports,
        });
        [
            self.object("v1", "Service", &workload.path(name), service),
            self.object("discovery.k8s.io/v1", "EndpointSlice", &workload.path(&format!("{name}-4vx9h")), slice),
        ]
    }

    pub(super) fn pod(&self, workload: &Workload, owner: &Value, name: &str, replica: usize) -> Value {
        let (state, node, age) = (workload.pods[replica], &self.joined()[replica], workload.pod_age);
        let common = json!({
            "metadata": {"labels": workload.labels, "ownerReferences": owned_by(owner), "creationTimestamp": self.ago(age)},
            "spec": workload.spec,
        });
        let placement = if state == PodState::Unschedulable {
            let scheduled = self.condition("PodScheduled", "False", "Unschedulable", age);
            let scheduled = merged(scheduled, json!({"message": self.why_unschedulable()}));
            json!({"status": {"phase": "Pending", "conditions": [scheduled]}})
        } else {
            let ready = self.condition("Ready", true_or_false(state == PodState::Running), "", age);
            json!({
                "spec": {"nodeName": node.node_name()},
                "status": {
                    "phase": if state == PodState::ImagePullBackOff { "Pending" } else { "Running" },
                    "startTime": self.ago(age),
                    "hostIP": node.address,
                    "podIP": workload.pod_address(node),
                    "conditions": [self.condition("PodScheduled", "True", "", age), ready],
                    "containerStatuses": [self.container_status(workload, state)],
                },
            })
        };
        self.object("v1", "Pod", &workload.path(name), merged(common, placement))
    }

    fn why_unschedulable(&self) -> String {
        let nodes = self.joined().len();
        let why = if self.world.cni_ready {
            "Insufficient memory"
        } else {
            "node(s) had untolerated taint {node.kubernetes.io/not-ready: }"
        };
        format!("0/{nodes} nodes are available: {nodes} {why}.")
    }

    fn container_status(&self, workload: &Workload, state: PodState) -> Value {
        let container = &workload.spec["containers"][0];
        let image = container["image"].as_str().unwrap_or_default();
        let crash_loop = |reason: &str, code: u8| {
            let [started, finished] = [70, 45].map(|seconds| self.ago(SignedDuration::from_secs(seconds)));
            let end = json!({"reason": reason, "exitCode": code, "startedAt": started, "finishedAt": finished});
            json!({"restartCount": 31, "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": end}})
        };
        let particular = match state {
            PodState::CrashLooping => crash_loop("Error", 1),
            PodState::OutOfMemory => crash_loop("OOMKilled", 137),
            PodState::ImagePullBackOff => {
                let registry = image.split('/').next().unwrap_or_default();
                let message = format!(
                    "Back-off pulling image \"{image}\": ErrImagePull: failed to pull and unpack image: \
                     failed to do request: Head \"https://{registry}/v2/\": dial tcp 75.2.101.78:443: i/o timeout"
                );
                json!({"state": {"waiting": {"reason": "ImagePullBackOff", "message": message}}})
            }
            PodState::Running | PodState::Unschedulable => json!({
                "ready": true,
                "restartCount": workload.restarts,
                "state": {"running": {"startedAt": self.ago(workload.pod_age)}},
            }),
        };
        let common =
            json!({"name": container["name"], "image": image, "imageID": "", "ready": false, "restartCount": 0});
        merged(common, particular)
    }
}
