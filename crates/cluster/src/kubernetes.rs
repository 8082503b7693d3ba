//! The cluster around Karpenter.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::take,
};

use jiff::Timestamp;
use karpenter_health_api::Version;

use crate::{
    Attachment, AwsAuth, Claims, Controller, Fact, Facts, Fleet, Labels, Lease, Member, Node, NodeClaim, NodeClass,
    NodePool, Pdb, Place, PodGroup, PodNeeds, Pods, Subject, SystemPod, Volume, Written, data,
};

data! {
    pub struct Kubernetes {
        pub version: Fact<Version>,
        pub controller: Fact<Controller>,
        pub pods: Fact<Vec<SystemPod>>,
        /// That of its leader election.
        pub lease: Fact<Lease>,
        /// Karpenter's and `kube-system/aws-node`, by `namespace/name`.
        pub service_accounts: Facts<ServiceAccount>,
        /// The controller's nodes, one of each node group, and for each pool one that does not initialize.
        pub nodes: Fact<Vec<Node>>,
        /// By node name.
        pub daemons: Facts<Daemons>,
        /// The next pod of each DaemonSet. They are read only while a pod waits.
        pub daemon_sets: Fact<Pods>,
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
        /// The pods without a node. A verdict keeps those that the scheduler has given up on.
        pub pending_pods: Fact<Pods>,
        /// Every pod that has a node. Only the commands read them all, and a verdict reads the next three parts.
        pub placed_pods: Fact<Pods>,
        /// Those that could hold a node that does not leave.
        pub tenants: Fact<Pods>,
        /// Those that a pending pod's spread or affinity names.
        pub neighbours: Fact<Pods>,
        /// Those whose anti-affinity names a pending pod.
        pub repellers: Fact<Pods>,
        /// By the `namespace/name` of the claim.
        pub volumes: Facts<Volume>,
        /// By node and CSI driver, how many volumes it can have.
        pub volume_limits: Fact<BTreeMap<String, BTreeMap<String, u32>>>,
        /// The labels of each, if an affinity selects by them.
        pub namespaces: Fact<BTreeMap<String, Labels>>,
        /// Karpenter's last word on each pod that has long waited, or is asked about, by `namespace/name`. It is absent
        /// if Karpenter has said nothing of the pod, or has since found it a place.
        pub refusals: Facts<PodRefusal>,
        /// For those of them that Karpenter has last found a place for.
        pub nominations: BTreeMap<String, Nomination>,

        /// Recent warnings from Karpenter and the VPC CNI.
        pub events: Fact<Vec<Event>>,
        pub fleet: Fact<Fleet>,

        pub pdbs: Fact<Vec<Pdb>>,
        /// Those on the fleet's nodes that are being deleted.
        pub attachments: Fact<Vec<Attachment>>,
        /// The pod that is asked about, or else the others of its namespace.
        pub asked_pods: Fact<Pods>,
    }

    pub struct ServiceAccount {
        pub role_arn: Option<String>,
        pub written: Option<Written>,
    }



    pub struct Daemons {
        pub pod_identity_agent: Option<SystemPod>,
        pub cni: Option<SystemPod>,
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
        pub pods: Vec<SystemPod>,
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
        let classes = || self.classes.items();
        let used: Vec<&NodeClass> =
            classes().filter(|class| self.own_pools().any(|pool| pool.class == class.name)).collect();
        if used.is_empty() && self.pools.gap().is_none() { classes().collect() } else { used }
    }

    /// The pools that Karpenter runs, as far as they were read.
    pub fn own_pools(&self) -> impl Iterator<Item = &NodePool> {
        self.pools.items().filter(|pool| !pool.foreign)
    }

    /// Whether the pod asks for a node without a NodePool, or for a node group whose label no pool carries.
    pub fn leaves_to_other_nodes(&self, needs: &PodNeeds) -> bool {
        needs.asks_for_other_nodes(|demand| self.own_pools().any(|pool| pool.offers(demand)))
    }

    /// The pod that has waited longest in each group that waits for Karpenter.
    pub fn waiting_pods(&self) -> impl Iterator<Item = Member<'_>> {
        let firsts = self.pending_pods.items().filter_map(|group| group.members().next());
        firsts.filter(|first| matches!(first.pod.place, Place::Waiting(_) | Place::Supposed))
    }

    /// This part of the placed pods, or all of them if it was not read by itself.
    pub fn or_all_placed<'a>(&'a self, part: &'a Fact<Pods>) -> &'a Fact<Pods> {
        if part.is_unread() { &self.placed_pods } else { part }
    }

    pub fn known_pods(&self) -> impl Iterator<Item = Member<'_>> {
        [&self.asked_pods, &self.pending_pods, &self.placed_pods]
            .into_iter()
            .flat_map(Fact::items)
            .flat_map(PodGroup::members)
    }

    /// `name` is `namespace/name`.
    pub fn pod_named(&self, name: &str) -> Option<Member<'_>> {
        self.known_pods().find(|member| member.pod.name == name)
    }

    /// A copy without the lists that grow with the cluster.
    pub fn without_workloads(&mut self) -> Self {
        let lists = (take(&mut self.pending_pods), take(&mut self.placed_pods), take(&mut self.fleet));
        let copy = self.clone();
        (self.pending_pods, self.placed_pods, self.fleet) = lists;
        copy
    }

    /// None unless every Node was read.
    pub fn every_node(&self) -> Option<&Fleet> {
        self.fleet.peek().filter(|fleet| fleet.has_every_node)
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
            Subject::Node(name) => {
                named(self.nodes.items().find(|node| node.name == *name).and_then(|node| node.pool.as_ref()))
            }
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
    pub fn has_launched(&self, pod: &SystemPod) -> bool {
        let last_launch = self.claims.peek().and_then(|claims| claims.last_launch);
        pod.ready && pod.running_since.is_some_and(|start| last_launch > Some(start))
    }

    /// As [`Pod::is_crash_looping`], unless the present container has got as far as launching an instance.
    pub fn keeps_crashing(&self, pod: &SystemPod, now: Timestamp) -> bool {
        // Running out of memory is no failure to start, so a good start does not refute it.
        let ran_out_of_memory = pod.last_exit.as_ref().is_some_and(|exit| exit.reason == "OOMKilled");
        pod.is_crash_looping(now) && (ran_out_of_memory || !self.has_launched(pod))
    }

    pub fn controller_nodes(&self) -> impl Iterator<Item = &Node> {
        let hosts = |node: &&Node| self.pods.items().any(|pod| pod.node.as_ref() == Some(&node.name));
        self.nodes.items().filter(hosts)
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

impl ServicePort {
    pub fn key(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}
