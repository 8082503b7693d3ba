//! Karpenter's own Deployment, pods, Lease and logs.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::workloads::Workload;
use super::{Scene, merged};
use crate::cluster::ContainerLog;
use crate::world::{Identity, PodState, REGION, log};

impl Scene<'_> {
    /// The objects of the Helm release, and what Kubernetes and Karpenter made of them.
    pub fn controller(&self) -> Vec<Value> {
        let controller = &self.world.controller;
        if !controller.installed {
            return Vec::new();
        }
        let mut workload = self.controller_workload();
        let [deployment, replica_set] = self.deployment(&workload, &controller.replica_set_name());
        let chart_labels = json!({"metadata": {"labels": {
            "app.kubernetes.io/managed-by": "Helm",
            "app.kubernetes.io/version": controller.version,
            "helm.sh/chart": format!("karpenter-{}", controller.version),
        }}});
        let annotations =
            BTreeMap::from_iter(controller.role_annotation.iter().map(|arn| ("eks.amazonaws.com/role-arn", arn)));
        let account = json!({"metadata": {"annotations": annotations}});
        let mut objects = vec![
            merged(deployment, chart_labels),
            self.object("v1", "ServiceAccount", &workload.path(&controller.release), account),
        ];
        objects.extend(self.service(&workload, &controller.release, 11, self.ports()));
        objects.extend(self.lease());
        if controller.namespace != "kube-system" {
            objects.push(self.object("v1", "Namespace", &controller.namespace, json!({"status": {"phase": "Active"}})));
        }
        inject(&mut workload.spec, &controller.identity);
        objects
            .extend((0..workload.pods.len()).map(|at| self.pod(&workload, &replica_set, &controller.pod_name(at), at)));
        objects.push(replica_set);
        objects
    }

    pub(super) fn serves_conversions(&self) -> bool {
        self.world.controller.version.starts_with("1.0.")
    }

    fn ports(&self) -> &'static [(&'static str, u16)] {
        if self.serves_conversions() {
            &[("http-metrics", 8080), ("https-webhook", 8443)]
        } else {
            &[("http-metrics", 8080)]
        }
    }

    fn controller_workload(&self) -> Workload {
        let controller = &self.world.controller;
        let mut env = BTreeMap::from([("KARPENTER_SERVICE", controller.release.as_str()), ("LOG_LEVEL", "info")]);
        if self.serves_conversions() {
            env.extend([("DISABLE_WEBHOOK", "false"), ("WEBHOOK_PORT", "8443")]);
        }
        env.extend(controller.env.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let spec = json!({
            "serviceAccountName": controller.release,
            "dnsPolicy": "ClusterFirst",
            "tolerations": [{"key": "CriticalAddonsOnly", "operator": "Exists"}],
            "containers": [{
                "name": "controller",
                "image": format!("{}/karpenter/controller:{}", controller.registry, controller.version),
                "env": Vec::from_iter(env.into_iter().map(variable)),
                "ports": Vec::from_iter(self.ports().iter().map(|(name, port)| json!({"name": name, "containerPort": port}))),
                "resources": {"requests": {"cpu": controller.cpu_request}, "limits": {"memory": controller.memory_limit}},
            }],
        });
        let labels = json!({"app.kubernetes.io/name": "karpenter", "app.kubernetes.io/instance": controller.release});
        let workload = Workload::new(&controller.namespace, &controller.release, labels, spec, controller.pods.clone());
        Workload { pod_age: controller.pod_age, restarts: controller.restarts, ..workload }
    }

    fn lease(&self) -> Option<Value> {
        let controller = &self.world.controller;
        controller.pods.get(controller.leader).filter(|state| **state == PodState::Running)?;
        let spec = json!({
            "holderIdentity": format!("{}_6f1d2c3b-0a9e-4d87-b654-3210fedcba98", controller.pod_name(controller.leader)),
            "renewTime": format!("{:.6}", self.epoch),
            // No controller runs here to renew it.
            "leaseDurationSeconds": SignedDuration::from_hours(24).as_secs(),
        });
        let name = format!("{}/karpenter-leader-election", controller.namespace);
        Some(self.object("coordination.k8s.io/v1", "Lease", &name, json!({"spec": spec})))
    }

    /// The logs of Karpenter's pods, by `namespace/name`.
    pub fn logs(&self) -> BTreeMap<String, ContainerLog> {
        let controller = &self.world.controller;
        let replicas = (0..controller.pods.len()).filter(|_| controller.installed);
        let named = |at| Some((format!("{}/{}", controller.namespace, controller.pod_name(at)), self.log_of(at)?));
        replicas.filter_map(named).collect()
    }

    fn log_of(&self, replica: usize) -> Option<ContainerLog> {
        let controller = &self.world.controller;
        let running = match controller.pods[replica] {
            PodState::Running => true,
            PodState::CrashLooping | PodState::OutOfMemory => false,
            PodState::ImagePullBackOff | PodState::Unschedulable => return None,
        };
        let mut entries = Vec::new();
        if running {
            entries.push((controller.pod_age, log::line("INFO", "attempting to acquire leader lease", &[]).into()));
        }
        if !running || replica == controller.leader {
            entries.extend(controller.log.iter().cloned());
        }
        entries.sort_by_key(|(age, _)| -*age);
        let mut current = Vec::new();
        for (age, text) in entries {
            let time = self.epoch - age;
            current.extend(self.fill_in(&text, replica, time).lines().map(|line| (time, Arc::from(line))));
        }
        Some(ContainerLog { previous: (!running).then(|| current.clone()), current, running })
    }

    /// `line` as this replica would write it at `time`.
    pub fn fill_in(&self, line: &str, replica: usize, time: Timestamp) -> String {
        line.replace("{time}", &format!("{time:.3}")).replace("{instance}", &self.ids.instances[replica].id)
    }
}

fn variable((name, value): (&str, &str)) -> Value {
    json!({"name": name, "value": value})
}

/// Adds to a pod what the EKS webhook would.
pub(crate) fn inject(spec: &mut Value, identity: &Identity) {
    let (volume, audience, folder, token_variable, source) = match identity {
        Identity::NodeRole => return,
        Identity::Irsa(role) => (
            "aws-iam-token",
            "sts.amazonaws.com",
            "/var/run/secrets/eks.amazonaws.com/serviceaccount",
            "AWS_WEB_IDENTITY_TOKEN_FILE",
            ("AWS_ROLE_ARN", role.as_str()),
        ),
        Identity::PodIdentity => (
            "eks-pod-identity-token",
            "pods.eks.amazonaws.com",
            "/var/run/secrets/pods.eks.amazonaws.com/serviceaccount",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
            ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://169.254.170.23/v1/credentials"),
        ),
    };
    let token = json!({"serviceAccountToken": {"audience": audience, "path": "token"}});
    spec["volumes"] = json!([{"name": volume, "projected": {"sources": [token]}}]);
    let container = &mut spec["containers"][0];
    container["volumeMounts"] = json!([{"name": volume, "mountPath": folder}]);
    let token_file = format!("{folder}/token");
    let added =
        [source, (token_variable, &token_file), ("AWS_REGION", REGION), ("AWS_STS_REGIONAL_ENDPOINTS", "regional")];
    if let Some(env) = container["env"].as_array_mut() {
        env.extend(added.map(variable));
    }
}
