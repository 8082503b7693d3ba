//! A cluster and its AWS account as plain data. The default is healthy; a test changes what broke.

mod account;
pub mod log;
pub mod policies;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::{Value, json};

pub use self::account::{
    Account, Association, Egress, Eks, Endpoint, FleetError, Iam, Interruption, Launches, Network, Role,
};
use crate::objects::merged;

pub const ACCOUNT: &str = "111122223333";
pub const REGION: &str = "us-west-2";
pub const CLUSTER: &str = "demo";
pub const ISSUER: &str = "oidc.eks.us-west-2.amazonaws.com/id/5EED5EED5EED5EED5EED5EED5EED5EED";
pub const CONTROLLER_ROLE: &str = "karpenter-controller";
/// The role of the nodes that Karpenter launches.
pub const NODE_ROLE: &str = "karpenter-nodes";
/// The role of the managed node group on which Karpenter itself runs.
pub const SYSTEM_ROLE: &str = "system-nodes";
/// The instance profile that Karpenter made for [`NODE_ROLE`].
pub const NODE_PROFILE: &str = "demo_8812745630918274465";
/// The age of every object that has none of its own: well past the grace period.
pub const SETTLED: SignedDuration = SignedDuration::from_hours(3);

pub fn role_arn(name: &str) -> String {
    format!("arn:aws:iam::{ACCOUNT}:role/{name}")
}

#[derive(Clone, Debug)]
pub struct World {
    pub controller: Controller,
    pub crds: Crds,
    /// The spec of the EC2NodeClass `default`.
    pub node_class: Value,
    /// Its conditions that are not True, by type, with their status and reason.
    pub node_class_problems: BTreeMap<&'static str, (&'static str, &'static str)>,
    /// The spec of the NodePool `default`, if there is one.
    pub node_pool: Option<Value>,
    pub claim: Claim,
    /// Without it, `aws-node` crashes and no node is Ready.
    pub cni_ready: bool,
    /// Without it, CoreDNS has no node.
    pub dns_ready: bool,
    pub dns_crashes: bool,
    pub pod_identity_agent: bool,
    /// The role ARNs that `aws-auth` maps as nodes.
    pub aws_auth: Vec<String>,
    /// More Kubernetes objects, as from [`crate::objects::Scene::object`]. They are not validated.
    pub extra: Vec<Value>,
    pub account: Account,
}

/// Karpenter's Deployment, as its chart installs it.
#[derive(Clone, Debug)]
pub struct Controller {
    pub installed: bool,
    pub namespace: String,
    /// The Helm release, which also names the Deployment, the Service and the ServiceAccount.
    pub release: String,
    pub version: String,
    pub registry: String,
    pub env: BTreeMap<String, String>,
    pub cpu_request: &'static str,
    /// In mebibytes or gibibytes.
    pub memory_limit: &'static str,
    /// One entry a replica, two at most.
    pub pods: Vec<PodState>,
    /// Which of them holds the Lease.
    pub leader: usize,
    /// Raising it replaces the pods with ones of other names.
    pub rollout: u32,
    pub pod_age: SignedDuration,
    /// How often the containers of running pods have restarted.
    pub restarts: u32,
    /// What EKS injected into the pods when they were created.
    pub identity: Identity,
    /// The ServiceAccount's `eks.amazonaws.com/role-arn`.
    pub role_annotation: Option<String>,
    /// What the leader, and any pod that crashes, logged, and how long ago. See [`log`].
    pub log: Vec<(SignedDuration, Arc<str>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodState {
    Running,
    CrashLooping,
    OutOfMemory,
    ImagePullBackOff,
    Unschedulable,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Identity {
    PodIdentity,
    /// With this role ARN.
    Irsa(String),
    /// Nothing was injected.
    NodeRole,
}

/// Karpenter's three CRDs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crds {
    V1,
    V1Beta1,
    /// As 1.0 ships them: v1 is stored, and v1beta1 is converted by `kube-system/karpenter`.
    Converting,
    /// Those of 1.0, installed with the webhook off.
    Unconverted,
    Absent,
}

/// The one NodeClaim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    Ready,
    /// Launched seconds ago.
    Starting,
    /// Launched eleven minutes ago, and still without a node.
    Unregistered,
    Absent,
}

impl Default for World {
    fn default() -> Self {
        let selector = json!([{"tags": {"karpenter.sh/discovery": CLUSTER}}]);
        Self {
            controller: Controller::default(),
            crds: Crds::V1,
            node_class: json!({
                "role": NODE_ROLE,
                "amiSelectorTerms": [{"alias": "al2023@latest"}],
                "subnetSelectorTerms": selector,
                "securityGroupSelectorTerms": selector,
            }),
            node_class_problems: BTreeMap::new(),
            node_pool: Some(json!({"template": {"spec": {
                "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
                "requirements": [{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}],
            }}})),
            claim: Claim::Ready,
            cni_ready: true,
            dns_ready: true,
            dns_crashes: false,
            pod_identity_agent: true,
            aws_auth: vec![role_arn(SYSTEM_ROLE)],
            extra: Vec::new(),
            account: Account::default(),
        }
    }
}

impl Default for Controller {
    fn default() -> Self {
        Self {
            installed: true,
            namespace: "kube-system".into(),
            release: "karpenter".into(),
            version: "1.14.1".into(),
            registry: "public.ecr.aws".into(),
            env: ["CLUSTER_NAME", "INTERRUPTION_QUEUE"].map(|name| (name.into(), CLUSTER.into())).into(),
            cpu_request: "500m",
            memory_limit: "1Gi",
            pods: vec![PodState::Running; 2],
            // Not the first, so that a reader has to ask the Lease.
            leader: 1,
            rollout: 0,
            pod_age: SETTLED,
            restarts: 0,
            identity: Identity::PodIdentity,
            role_annotation: None,
            log: Vec::new(),
        }
    }
}

impl Controller {
    pub fn replica_set_name(&self) -> String {
        format!("{}-{:x}", self.release, 0x7d_49c6_b850 + u64::from(self.rollout))
    }

    pub fn pod_name(&self, replica: usize) -> String {
        format!("{}-{}", self.replica_set_name(), ["g5wzn", "t8kqp"][replica])
    }
}

impl World {
    /// This world after `edit`.
    pub fn with(mut self, edit: impl FnOnce(&mut World)) -> Self {
        edit(&mut self);
        self
    }

    /// The role of this name, to edit. Panics if there is none.
    pub fn role(&mut self, name: &str) -> &mut Role {
        self.account.iam.roles.get_mut(name).unwrap_or_else(|| panic!("there is no role {name}"))
    }

    /// Moves the controller from Pod Identity to a working IRSA set-up.
    pub fn use_irsa(&mut self) {
        self.annotate_role(role_arn(CONTROLLER_ROLE));
        self.account.eks.associations.retain(|association| association.role_arn != role_arn(CONTROLLER_ROLE));
        self.role(CONTROLLER_ROLE).trust = policies::irsa_trust(&self.controller.namespace, &self.controller.release);
    }

    /// Annotates the ServiceAccount with `arn`, and gives the pods that role.
    pub fn annotate_role(&mut self, arn: String) {
        self.controller.identity = Identity::Irsa(arn.clone());
        self.controller.role_annotation = Some(arn);
    }

    /// Adds the association that fits the controller's present namespace and release.
    pub fn associate_controller(&mut self) {
        let association = Association::new(&self.controller.namespace, &self.controller.release, CONTROLLER_ROLE);
        self.account.eks.associations.push(association);
    }

    /// Takes away the VPC's way out, and sets up all that Karpenter then needs.
    pub fn go_private(&mut self) {
        self.use_irsa();
        self.account.network.egress = Egress::None;
        let services = ["ec2", "ecr.api", "ecr.dkr", "eks", "s3", "sqs", "ssm", "sts"];
        self.account.network.endpoints = services.map(|service| (service, Endpoint::default())).into();
        self.controller.registry = format!("{ACCOUNT}.dkr.ecr.{REGION}.amazonaws.com");
        self.controller.env.insert("ISOLATED_VPC".into(), "true".into());
        self.node_class.as_object_mut().map(|spec| spec.remove("role"));
        self.node_class["instanceProfile"] = json!(NODE_PROFILE);
    }

    /// Has the NodePool name the EC2NodeClass `name`. Only `default` exists.
    pub fn point_pool_at(&mut self, name: &str) {
        self.edit_pool_template(json!({"nodeClassRef": {"name": name}}));
    }

    /// Merges `patch` into the spec of the NodePool's template.
    pub fn edit_pool_template(&mut self, patch: Value) {
        self.edit_pool(json!({"template": {"spec": patch}}));
    }

    /// Merges `patch` into the NodePool's spec.
    pub fn edit_pool(&mut self, patch: Value) {
        self.node_pool = self.node_pool.take().map(|pool| merged(pool, patch));
    }

    /// Has the controller log `line` several times over the last ten minutes.
    pub fn keep_logging(&mut self, line: &str) {
        self.controller
            .log
            .extend([480, 300, 120, 20].map(|seconds| (SignedDuration::from_secs(seconds), line.into())));
    }

    /// Puts every replica in a crash loop that ends with `line`.
    pub fn crash_with(&mut self, line: &str) {
        self.controller.pods.fill(PodState::CrashLooping);
        self.controller.log.push((SignedDuration::from_secs(50), line.into()));
        self.claim = Claim::Absent;
    }
}
