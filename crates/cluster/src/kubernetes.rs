//! The cluster around Karpenter.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use karpenter_disruption::{Attachment, Pdb};
use karpenter_health_api::Version;
use karpenter_scheduling::{PodNeeds, Taint};

use crate::{
    AskedPod, AwsAuth, Claims, Condition, Controller, Fact, Facts, Fleet, Gap, Labels, Lease, NodeClaim, NodeClass,
    NodePool, Pod, Subject, Written, data,
};

data! {
    pub struct Kubernetes {
        pub version: Fact<Version>,
        pub controller: Fact<Controller>,
        pub pods: Fact<Vec<Pod>>,
        /// That of its leader election.
        pub lease: Fact<Lease>,
        /// Karpenter's and `kube-system/aws-node`, by `namespace/name`.
        pub service_accounts: Facts<ServiceAccount>,
        /// The controller's nodes, one of each node group, and for each pool one that does not initialize.
        pub nodes: Fact<Vec<Node>>,
        /// By node name.
        pub daemons: Facts<Daemons>,
        /// What the pod of each DaemonSet needs. It is read only while a pod waits.
        pub daemon_sets: Fact<Vec<PodNeeds>>,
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
        /// For each workload, the unschedulable pod that has waited longest.
        pub pending_pods: Fact<Vec<PendingPod>>,
        /// Karpenter's last word on each pod that has long waited, or is asked about, by `namespace/name`. It is absent
        /// if Karpenter has said nothing of the pod, or has since found it a place.
        pub refusals: Facts<PodRefusal>,
        /// For those of them that Karpenter has last found a place for.
        pub nominations: BTreeMap<String, Nomination>,
        /// They are read with the pending pods, and are those on Karpenter's nodes.
        pub crowded_daemons: Vec<CrowdedDaemon>,
        /// Recent warnings from Karpenter and the VPC CNI.
        pub events: Fact<Vec<Event>>,
        pub fleet: Fact<Fleet>,
        /// Those that select a pod on a node of the fleet, as far as such pods are kept.
        pub pdbs: Fact<Vec<Pdb>>,
        /// Those on the fleet's nodes that are being deleted.
        pub attachments: Fact<Vec<Attachment>>,
        /// A check keeps none. `snapshot` keeps 5,000 that have a node, and as many that have none.
        pub asked_pods: Fact<Vec<AskedPod>>,
        /// What a limit or a missing right kept out of those. It has no bearing on a verdict.
        pub asked_pods_lack: Vec<Gap>,
    }

    pub struct ServiceAccount {
        pub role_arn: Option<String>,
        pub written: Option<Written>,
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
        /// They are kept for a node outside Karpenter, by which a pod is known to be meant for its group.
        pub labels: Labels,
        pub taints: Vec<Taint>,
        pub allocatable: Labels,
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
        /// `ENABLE_POD_ENI` is on.
        pub gives_pods_interfaces: bool,
    }

    pub struct ClusterDns {
        pub ready_endpoints: u32,
        pub pods: Vec<Pod>,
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
        pub written: Option<Written>,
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
        /// The API versions that its rules name. A snapshot of 0.1 does not say.
        pub api_versions: Option<Vec<String>>,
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
        /// How many more pods of its workload wait with the same needs.
        pub others: u64,
        /// Its Deployment or other owner, if that is known.
        pub workload: Subject,
        /// A snapshot of 0.1 does not say.
        pub needs: Option<PodNeeds>,
        /// It runs or is only proposed, and is judged as if it waited.
        #[serde(skip)]
        pub is_supposed: bool,
    }

    /// A DaemonSet's pod for which its node has no room. Both are named `namespace/name`.
    pub struct CrowdedDaemon {
        pub daemon_set: String,
        pub pod: String,
        pub node: String,
        pub since: Timestamp,
        /// In kube-scheduler's words, such as `Insufficient cpu`.
        pub lacks: String,
    }

    pub struct Nomination {
        pub claim: Option<String>,
        pub node: Option<String>,
        pub time: Timestamp,
    }

    pub struct PodRefusal {
        /// Without the opening that every refusal has.
        pub words: String,
        pub time: Timestamp,
        /// Otherwise it is from the pod's Event.
        pub is_logged: bool,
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

pub const CNI_ACCOUNT: &str = "kube-system/aws-node";

impl Kubernetes {
    /// The classes that a pool refers to. If there is none, all of them: one is surely meant to be used.
    pub fn classes_in_use(&self) -> Vec<&NodeClass> {
        let classes = || self.classes.peek().into_iter().flatten();
        let used: Vec<&NodeClass> =
            classes().filter(|class| self.own_pools().any(|pool| pool.class == class.name)).collect();
        if used.is_empty() && self.pools.gap().is_none() { classes().collect() } else { used }
    }

    /// The pools that Karpenter runs, as far as they were read.
    pub fn own_pools(&self) -> impl Iterator<Item = &NodePool> {
        self.pools.peek().into_iter().flatten().filter(|pool| !pool.foreign)
    }

    /// Whether the pod asks for a node without a NodePool, or for a node group whose label no pool carries.
    pub fn leaves_to_other_nodes(&self, needs: &PodNeeds) -> bool {
        needs.asks_for_other_nodes(|demand| self.own_pools().any(|pool| pool.offers(demand)))
    }

    pub fn class_named(&self, name: &str) -> Option<&NodeClass> {
        self.classes.peek()?.iter().find(|class| class.name == name)
    }

    /// The pools behind a class, a claim or a node. Any other subject may concern them all.
    pub fn pools_behind(&self, subject: &Subject) -> Vec<&NodePool> {
        let named = |name: Option<&String>| self.own_pools().filter(|pool| Some(&pool.name) == name).collect();
        match subject {
            Subject::Pool(name) => named(Some(name)),
            Subject::Class(name) => self.own_pools().filter(|pool| pool.class == *name).collect(),
            Subject::Claim(name) => named(self.claim_named(name).map(|claim| &claim.pool)),
            Subject::Node(name) => named(
                self.nodes
                    .peek()
                    .into_iter()
                    .flatten()
                    .find(|node| node.name == *name)
                    .and_then(|node| node.pool.as_ref()),
            ),
            _ => self.own_pools().collect(),
        }
    }

    pub fn unfinished_claims(&self) -> impl Iterator<Item = &NodeClaim> {
        self.claims.peek().into_iter().flat_map(|claims| &claims.unfinished)
    }

    pub fn claim_named(&self, name: &str) -> Option<&NodeClaim> {
        self.unfinished_claims().find(|claim| claim.name == name)
    }

    /// Whether an instance was launched since this controller pod's present container started, which proves its start.
    pub fn has_launched(&self, pod: &Pod) -> bool {
        let last_launch = self.claims.peek().and_then(|claims| claims.last_launch);
        pod.ready && pod.running_since.is_some_and(|start| last_launch > Some(start))
    }

    /// As [`Pod::is_crash_looping`], unless the present container has got as far as launching an instance.
    pub fn keeps_crashing(&self, pod: &Pod, now: Timestamp) -> bool {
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

impl Nomination {
    /// From `Pod should schedule on: nodeclaim/default-x7k2p, node/ip-10-0-1-7`.
    pub fn of_event(message: &str, time: Timestamp) -> Self {
        let named = |kind| {
            message.split([' ', ',']).find_map(|word| word.strip_prefix(kind)).map(|name| crate::text::plain(name, 253))
        };
        Self { claim: named("nodeclaim/"), node: named("node/"), time }
    }
}

impl PodRefusal {
    pub fn of_event(message: &str, time: Timestamp) -> Self {
        Self { words: message.trim_start_matches("Failed to schedule pod, ").into(), time, is_logged: false }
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
