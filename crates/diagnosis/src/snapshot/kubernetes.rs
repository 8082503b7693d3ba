//! The cluster around Karpenter.

use std::collections::BTreeSet;

use jiff::Timestamp;
use karpenter_health_api::Version;

use super::{Claims, Condition, Controller, Labels, NodeClass, NodePool, Pod, data, read_from};
use crate::{Fact, Facts};

data! {
    pub struct Kubernetes {
        pub version: Fact<Version>,
        pub controller: Fact<Controller>,
        pub pods: Fact<Vec<Pod>>,
        /// Karpenter's and `kube-system/aws-node`, by `namespace/name`.
        pub service_accounts: Facts<ServiceAccount>,
        /// The controller's nodes, and a bounded sample of others in which unready ones come first.
        pub nodes: Fact<Vec<Node>>,
        /// By node name.
        pub daemons: Facts<Daemons>,
        /// The `aws-node` DaemonSet.
        pub cni: Fact<Cni>,
        pub dns: Fact<ClusterDns>,
        /// The `mapRoles` of `aws-auth`.
        pub aws_auth: Fact<AwsAuth>,
        pub crds: Facts<Crd>,
        pub admission_webhooks: Fact<Vec<AdmissionWebhook>>,
        /// Those that webhooks name, by `namespace/name`.
        pub services: Facts<Service>,
        pub classes: Fact<Vec<NodeClass>>,
        pub pools: Fact<Vec<NodePool>>,
        pub claims: Fact<Claims>,
        /// A bounded sample of the unschedulable pods that a Karpenter node could take.
        pub pending_pods: Fact<Vec<PendingPod>>,
        /// Recent warnings from Karpenter and the VPC CNI.
        pub events: Fact<Vec<Event>>,
    }

    pub struct ServiceAccount {
        pub role_arn: Option<String>,
    }

    pub struct Node {
        pub name: String,
        pub created: Timestamp,
        pub instance_id: Option<String>,
        pub region: Option<String>,
        /// `fargate`, `auto` or `hybrid`.
        pub compute_type: Option<String>,
        pub pool: Option<String>,
        pub ready: Option<Condition>,
    }

    pub struct Daemons {
        pub pod_identity_agent: Option<Pod>,
        pub cni: Option<Pod>,
    }

    pub struct Cni {
        pub image: String,
        /// False when it is kept off the nodes in favour of another CNI, or makes no EC2 calls.
        pub manages_interfaces: bool,
        /// It has credentials of its own in its template.
        pub own_credentials: bool,
    }

    pub struct ClusterDns {
        pub ready_endpoints: u32,
        pub pods: Vec<Pod>,
    }

    pub struct AwsAuth {
        pub roles: Vec<RoleMapping>,
        /// A syntax error, which loses every mapping.
        pub error: Option<String>,
    }

    pub struct RoleMapping {
        pub rolearn: String,
        pub username: String,
        pub groups: Vec<String>,
    }

    pub struct Crd {
        pub name: String,
        pub terminating: bool,
        pub served: Vec<String>,
        pub storage: String,
        pub stored: Vec<String>,
        pub conversion: Option<ServicePort>,
        /// Which of the fields that date a CRD its storage version lacks.
        pub lacks: BTreeSet<String>,
    }

    pub struct ServicePort {
        pub namespace: String,
        pub name: String,
        pub port: i32,
    }

    pub struct AdmissionWebhook {
        /// `ValidatingWebhookConfiguration` or `MutatingWebhookConfiguration`.
        pub kind: String,
        pub name: String,
        pub service: ServicePort,
        pub fails_open: bool,
    }

    pub struct Service {
        pub ports: Vec<i32>,
        pub selector: Labels,
    }

    pub struct PendingPod {
        /// `namespace/name`.
        pub name: String,
        pub since: Timestamp,
        /// The NodePool that it asks for by name.
        pub pool: Option<String>,
    }

    pub struct Event {
        pub reason: String,
        /// `Kind/name` or `Kind/namespace/name`.
        pub object: String,
        pub message: String,
        pub count: u64,
        pub last_seen: Timestamp,
    }
}

read_from!(Kubernetes {
    Kubernetes: version, controller, pods, service_accounts, nodes, daemons, cni, dns, aws_auth, crds,
        admission_webhooks, services, classes, pools, claims, pending_pods, events;
});

pub const CNI_ACCOUNT: &str = "kube-system/aws-node";

impl Kubernetes {
    /// The classes that a pool refers to. If there is none, all of them: one is surely meant to be used.
    pub fn classes_in_use(&self) -> Vec<&NodeClass> {
        let classes = || self.classes.peek().into_iter().flatten();
        let pools = || self.pools.peek().into_iter().flatten().filter(|pool| !pool.foreign);
        let used: Vec<&NodeClass> = classes().filter(|class| pools().any(|pool| pool.class == class.name)).collect();
        if used.is_empty() && self.pools.gap().is_none() { classes().collect() } else { used }
    }

    /// Whether an instance was launched since this controller pod's present container started, which proves its start.
    pub(crate) fn has_launched(&self, pod: &Pod) -> bool {
        let last_launch = self.claims.peek().and_then(|claims| claims.last_launch);
        pod.ready && pod.running_since.is_some_and(|start| last_launch > Some(start))
    }

    /// As [`Pod::is_crash_looping`], unless the present container has got as far as launching an instance.
    pub(crate) fn keeps_crashing(&self, pod: &Pod, now: Timestamp) -> bool {
        // Running out of memory is no failure to start, so a good start does not refute it.
        let ran_out_of_memory = pod.last_exit.as_ref().is_some_and(|exit| exit.reason == "OOMKilled");
        pod.is_crash_looping(now) && (ran_out_of_memory || !self.has_launched(pod))
    }

    pub fn controller_nodes(&self) -> impl Iterator<Item = &Node> {
        let hosts =
            |node: &&Node| self.pods.peek().into_iter().flatten().any(|pod| pod.node.as_ref() == Some(&node.name));
        self.nodes.peek().into_iter().flatten().filter(hosts)
    }
}

impl Node {
    pub fn is_ready(&self) -> bool {
        self.ready.as_ref().is_some_and(Condition::is_true)
    }

    pub fn is(&self, compute_type: &str) -> bool {
        self.compute_type.as_deref() == Some(compute_type)
    }
}

impl ServicePort {
    pub fn key(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

impl AwsAuth {
    pub fn parse(map_roles: &str) -> Self {
        /// The authenticator reads an empty value as unset.
        #[derive(serde::Deserialize)]
        struct Entry {
            #[serde(alias = "roleARN", alias = "roleArn")]
            rolearn: Option<String>,
            #[serde(alias = "userName")]
            username: Option<String>,
            groups: Option<Vec<String>>,
        }
        let clean = |text: Option<String>| crate::text::quote(&text.unwrap_or_default(), 700);
        let mapping = |entry: Entry| RoleMapping {
            rolearn: clean(entry.rolearn),
            username: clean(entry.username),
            groups: entry.groups.unwrap_or_default(),
        };
        // Go's parser lets the last of two equal keys win.
        let options = serde_saphyr::options! { duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins };
        match serde_saphyr::from_str_with_options::<Option<Vec<Option<Entry>>>>(map_roles, options) {
            Ok(entries) => Self { roles: entries.into_iter().flatten().flatten().map(mapping).collect(), error: None },
            Err(error) => {
                let first_line = error.to_string().lines().next().map(|line| crate::text::quote(line, 200));
                Self { roles: Vec::new(), error: first_line.or_else(|| Some("invalid YAML".into())) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aws_auth_as_people_write_it() {
        for text in [
            "- rolearn: arn:aws:iam::1:role/a\n  username: system:node:{{EC2PrivateDNSName}}\n  groups:\n  - \
             system:nodes\n",
            "- \"rolearn\": \"arn:aws:iam::1:role/a\"\r\n  \"groups\": [\"system:nodes\"]\r\n- rolearn: b\r\n  \
             groups:\r\n",
            r#"[{"rolearn": "arn:aws:iam::1:role/a", "groups": ["system:nodes"]}]"#,
        ] {
            let auth = AwsAuth::parse(text);
            assert_eq!(auth.error, None, "{text}");
            assert_eq!(auth.roles[0].rolearn, "arn:aws:iam::1:role/a");
            assert_eq!(auth.roles[0].groups, ["system:nodes"]);
        }
        assert_eq!(AwsAuth::parse(""), AwsAuth::default());
    }

    #[test]
    fn a_syntax_error_loses_every_mapping() {
        let auth = AwsAuth::parse("- rolearn: a\n- rolearn: b\n username: [\n");
        assert!(auth.roles.is_empty() && auth.error.is_some());
    }
}
