use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Step, UpgradeStep};

/// The verdict of the last check.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct KarpenterHealthStatus {
    /// The fix of the first finding that counts. It is repeated under this name so that kubectl describe shows it first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    /// The generation that this verdict is for. It is -1 until the first one, so that Flux waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When the last recorded check ended. With nothing else to say, it is written once an interval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_check_time: Option<Time>,
    /// The last value of the reconcile.fluxcd.io/requestedAt annotation that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_handled_reconcile_at: Option<String>,
    /// The Karpenter that was found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub karpenter: Option<KarpenterInfo>,
    /// Who made the AWS reads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<OperatorInfo>,
    /// Ready, and one condition for each area: Controller, CRDs, Identity, Permissions, Network, Nodes,
    /// Provisioning and Interruption. UpgradeReady is present with spec.upgradeTo or spec.upgradeKubernetesTo.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Root causes: errors first, and the one to fix first on top. At most 50.
    pub findings: Vec<Finding>,
    /// How many more findings there are than are listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted_findings: Option<i32>,
    /// A verdict for each NodePool that is judged, those that cannot launch first. At most 50.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<PoolStatus>,
    /// How many more pools there are than are listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted_pools: Option<i32>,
    /// The last 20 findings that cleared, the latest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resolved: Vec<Resolved>,
    /// The steps to spec.upgradeTo and spec.upgradeKubernetesTo, in their order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub upgrade_steps: Vec<UpgradeStep>,
    /// What could not be read, and what to do about it. Nothing is concluded from these reads.
    pub unchecked: Vec<Unchecked>,
}

impl KarpenterHealthStatus {
    pub fn repeat_the_first_fix(&mut self) {
        self.advice = self.findings.iter().find(|finding| !finding.ignored).map(|finding| finding.fix.clone());
    }

    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == type_)
    }
}

/// The Karpenter that was found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct KarpenterInfo {
    /// The running version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Set when the version is newer than this operator knows: the release by which it was judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub known_up_to: Option<String>,
    /// The namespace of its Deployment.
    pub namespace: String,
    /// The name of its Deployment.
    pub name: String,
    /// The ServiceAccount that its pods run as.
    pub service_account: String,
    /// Where the running pod gets AWS credentials: PodIdentity, IRSA, NodeRole, StaticKeys or Other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    /// The IAM role that the running pod acts as.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role_arn: Option<String>,
    /// The name of the EKS cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_name: Option<String>,
    /// The cluster's region.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The id of the cluster's AWS account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
}

/// The verdict on one NodePool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PoolStatus {
    /// The NodePool's name.
    pub name: String,
    /// Whether it can give a working node. It is left out while that is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub can_launch: Option<bool>,
    /// That of the first finding which bears on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// How many NodeClaims it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<i32>,
    /// How many pods wait that it could take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_pods: Option<i32>,
}

/// A finding that has cleared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resolved {
    /// Its reason.
    pub reason: String,
    /// Error or Warning.
    pub severity: Severity,
    /// What it was about.
    pub subject: String,
    /// What it last said.
    pub message: String,
    /// Its first piece of evidence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<String>,
    /// Some of the NodePools that it reached.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<String>,
    /// When it was first found.
    pub since: Time,
    /// When it was seen to be gone.
    pub resolved_at: Time,
}

/// How often a log shows a finding's errors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Occurrences {
    /// The number of lines.
    pub count: i64,
    /// The time of the first that states one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first: Option<Time>,
    /// The time of the last that states one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<Time>,
}

/// Who made the AWS reads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct OperatorInfo {
    /// The AWS identity that the reads were made as.
    pub caller_arn: String,
    /// Set when that identity is the node's role instead of one of the operator's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

/// One root cause, with its proof and its fix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// The kind of cause, such as VpcEndpointMissing.
    pub reason: String,
    /// Error: Karpenter cannot do its job now, or at its next launch or restart. Warning: it works, but
    /// is degraded or fragile.
    pub severity: Severity,
    /// Confirmed: proven from state. Likely: inferred, as from a log line alone.
    pub confidence: Confidence,
    /// The thing at fault, as Kind/name or Kind/namespace/name.
    pub subject: String,
    /// What is wrong.
    pub message: String,
    /// The proof. At most 10 pieces.
    #[serde(default)]
    pub evidence: Vec<Evidence>,
    /// How many more pieces of evidence there are than are listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted_evidence: Option<i32>,
    /// The symptoms that follow from this cause and need no fix of their own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub explains: Vec<String>,
    /// The NodePools that it keeps from giving nodes, or hampers. At most 20.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<String>,
    /// How many pods or nodes it is about, for a finding that stands for several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<i32>,
    /// How many pods wait because of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_pods: Option<i32>,
    /// The namespaces of those pods, the one with the most first. At most 10.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// How often the log shows it. Only `diagnose --logs` gives this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub occurrences: Option<Occurrences>,
    /// What was last modified among the things that it rests on. That need not be what caused it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed: Option<Changed>,
    /// What to change. Lines indented by two spaces are commands or documents to paste.
    pub fix: String,
    /// The same fix as data: each step has a type, which is say, caution, paste, run, aws or kubernetes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "open_objects")]
    pub steps: Vec<Step>,
    /// The command that prints this reason's page.
    #[serde(default)]
    pub help: String,
    /// When this finding first appeared.
    pub since: Time,
    /// It matches spec.ignore, and does not count.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignored: bool,
    /// The last check did not see it, but could not clear it: a source was unreadable, or it keeps coming back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stale: bool,
    /// Set when this would break after an upgrade, rather than today: spec.upgradeTo, or "Kubernetes" and that version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_version: Option<String>,
}

/// The last modification of something that a finding rests on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Changed {
    /// What was modified.
    pub what: String,
    /// When it was modified.
    pub time: Time,
    /// The field manager, for a Kubernetes object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// When the first error was seen, if that was soon after.
    #[serde(default, rename = "firstError", skip_serializing_if = "Option::is_none")]
    pub first_error: Option<Time>,
    /// The same as a sentence, with how long before the first error it was.
    pub message: String,
}

/// What makes two findings the same one: reason, subject and target version.
pub type FindingKey = (String, String, Option<String>);

impl Finding {
    pub fn key(&self) -> FindingKey {
        (self.reason.clone(), self.subject.clone(), self.target_version.clone())
    }

    /// Whether it makes `Ready` False.
    pub fn is_outage(&self) -> bool {
        self.severity == Severity::Error && !self.ignored
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Confidence {
    Confirmed,
    Likely,
}

/// One observation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    /// Where it was read: kubernetes, logs, eks, iam, ec2, sts, sqs, ssm or eventbridge.
    pub source: String,
    /// What was seen there.
    pub detail: String,
    /// It lists causes that were looked for and not found.
    #[serde(default, rename = "rulesOut", skip_serializing_if = "std::ops::Not::not")]
    pub rules_out: bool,
}

/// A read that failed or was skipped.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Unchecked {
    /// The source that was not read.
    pub source: String,
    /// Why, and what to do about it.
    pub message: String,
}

/// A CRD's schema cannot hold a choice between shapes.
pub(crate) fn open_objects(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "array", "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}})
}
