//! What EKS puts in `kube-system`.

use serde_json::{Value, json};

use super::workloads::Workload;
use super::{Scene, merged};
use crate::world::{PodState, REGION};

impl Scene<'_> {
    pub(super) fn add_ons(&self) -> Vec<Value> {
        let cni = if self.world.cni_ready { PodState::Running } else { PodState::CrashLooping };
        let mut objects = vec![self.aws_auth()];
        objects.extend(self.daemon_set("aws-node", "amazon-k8s-cni:v1.20.1", cni));
        objects.extend(self.daemon_set("kube-proxy", "eks/kube-proxy:v1.34.1", PodState::Running));
        if self.world.pod_identity_agent {
            let image = "eks/eks-pod-identity-agent:v0.1.32";
            objects.extend(self.daemon_set("eks-pod-identity-agent", image, PodState::Running));
        }
        objects.extend(self.core_dns());
        objects
    }

    fn aws_auth(&self) -> Value {
        let mapping = |arn| {
            let groups = "  groups:\n  - system:bootstrappers\n  - system:nodes";
            format!("- rolearn: {arn}\n  username: system:node:{{{{EC2PrivateDNSName}}}}\n{groups}\n")
        };
        let roles: String = self.world.aws_auth.iter().map(mapping).collect();
        self.object("v1", "ConfigMap", "kube-system/aws-auth", json!({"data": {"mapRoles": roles}}))
    }

    fn daemon_set(&self, name: &str, image: &str, state: PodState) -> Vec<Value> {
        let spec = json!({
            "hostNetwork": true,
            "serviceAccountName": name,
            "tolerations": [{"operator": "Exists"}],
            "containers": [container(name, image)],
        });
        let nodes = self.joined().len();
        let labels = json!({"app.kubernetes.io/name": name, "k8s-app": name});
        let workload = Workload::new("kube-system", name, labels, spec, vec![state; nodes]);
        let counts = json!({"status": {
            "desiredNumberScheduled": nodes,
            "currentNumberScheduled": nodes,
            "numberMisscheduled": 0,
            "numberReady": workload.ready(),
            "numberAvailable": workload.ready(),
        }});
        let owner = self.object("apps/v1", "DaemonSet", &workload.path(name), merged(workload.owner_body(), counts));
        let mut objects = Vec::from_iter((0..nodes).map(|at| self.pod(&workload, &owner, &format!("{name}-{at}"), at)));
        objects.extend([owner, self.object("v1", "ServiceAccount", &workload.path(name), json!({}))]);
        objects
    }

    fn core_dns(&self) -> Vec<Value> {
        let placed = if self.world.dns_crashes { PodState::CrashLooping } else { PodState::Running };
        let state = if self.world.dns_ready && self.world.cni_ready { placed } else { PodState::Unschedulable };
        let spec = json!({"dnsPolicy": "Default", "containers": [container("coredns", "eks/coredns:v1.12.4")]});
        let workload = Workload::new("kube-system", "coredns", json!({"k8s-app": "kube-dns"}), spec, vec![state; 2]);
        let [deployment, replica_set] = self.deployment(&workload, "coredns-58f6d7");
        let pods = [0, 1].map(|at| self.pod(&workload, &replica_set, &format!("coredns-58f6d7-{at}"), at));
        [[deployment, replica_set], pods, self.service(&workload, "kube-dns", 10, &[("dns-tcp", 53)])].concat()
    }
}

fn container(name: &str, image: &str) -> Value {
    json!({"name": name, "image": format!("602401143452.dkr.ecr.{REGION}.amazonaws.com/{image}")})
}
