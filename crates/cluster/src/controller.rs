//! Karpenter's Deployment, and pods.

use std::net::IpAddr;

use jiff::Timestamp;
use karpenter_health_api::Version;
use serde::{Deserialize, Serialize};

use crate::{
    Labels, Owner, Subject, Written, data,
    time::{GRACE, minutes, within},
};

data! {
    pub struct Controller {
        pub namespace: String,
        pub name: String,
        pub created: Timestamp,
        pub helm_release: Option<String>,
        pub service_account: String,
        /// Those that the Deployment selects by.
        pub pod_labels: Labels,
        pub image: String,
        pub version: Option<Version>,
        pub replicas: u32,
        /// Some replicas still run an earlier template.
        pub rolling_out: bool,
        /// Why the ReplicaSet cannot create pods.
        pub replica_failure: Option<String>,
        /// When the grace of the last of its terminating pods ends.
        pub terminating_until: Option<Timestamp>,
        /// Its look-ups go to CoreDNS rather than to the node's resolver.
        pub uses_cluster_dns: bool,
        pub memory_limit: Option<String>,
        /// Credentials written into the template, which no webhook needs to add.
        pub own_credentials: bool,
        pub settings: Settings,
        /// The names of those that its settings come from.
        pub config_maps: Vec<String>,
        pub written: Option<Written>,
        pub owner: Option<Owner>,
        /// Its image is only proposed, and comes from another registry than the one that runs.
        #[serde(skip)]
        pub has_untried_registry: bool,
        /// It is only proposed, and would assume a role in another account than the running one does.
        #[serde(skip)]
        pub has_untried_account: bool,
        /// It is only proposed, with other settings or another release than the pods that run.
        #[serde(skip)]
        pub has_untried_settings: bool,
        /// No node would take its pods after a proposed change.
        #[serde(skip)]
        pub unplaced: Option<Unplaced>,
    }

    pub struct Unplaced {
        pub why: String,
        /// One replica at least would have a node.
        pub is_only_a_spare: bool,
    }

    /// The few options that rules need. The environment is never copied wholesale.
    pub struct Settings {
        pub cluster_name: Option<String>,
        pub cluster_endpoint: Option<String>,
        pub interruption_queue: Option<String>,
        pub isolated_vpc: bool,
        pub eks_control_plane: bool,
        pub zonal_shift: bool,
        /// Whether it may validate a class by a dry run of a launch. None if that is not known.
        pub dry_runs: Option<bool>,
        pub assume_role_arn: Option<String>,
        pub disable_webhook: Option<bool>,
        pub feature_gates: Option<String>,
        pub region: Option<String>,
        /// A proxy or an endpoint override decides where AWS calls go.
        pub redirected: bool,
        /// Some options come from a Secret or from a ConfigMap that was not read, so one that is unset here may be set.
        pub incomplete: bool,
        pub uses_fips: bool,
        pub leader_election_disabled: bool,
        pub lease_name: Option<String>,
        pub lease_namespace: Option<String>,
        /// `VM_MEMORY_OVERHEAD_PERCENT`.
        pub memory_overhead: Option<String>,
        pub reserved_interfaces: u32,
        pub min_values_policy: Option<String>,
        pub preference_policy: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub log_level: Option<String>,
        /// `RESERVED_ENIS` is below zero.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        pub reserves_negative_interfaces: bool,
        /// A digest of `CLUSTER_CA_BUNDLE`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub certificate: Option<String>,
    }

    pub struct Lease {
        /// The name of the pod that holds it.
        pub holder: Option<String>,
        pub acquired: Timestamp,
        pub renewed: Timestamp,
        pub duration_seconds: u32,
        /// Set if it looked expired and was then seen being renewed: how far its holder's clock is behind.
        pub clock_lag_seconds: Option<i64>,
    }

    /// A pod of the controller or of an add-on. Rules ask how its container runs, and never where it would fit.
    pub struct SystemPod {
        pub name: String,
        pub uid: String,
        pub created: Timestamp,
        pub node: Option<String>,
        /// When it got its node.
        pub scheduled: Option<Timestamp>,
        pub ip: Option<IpAddr>,
        pub host_network: bool,
        /// It has security groups of its own.
        pub own_interface: bool,
        pub leader: bool,
        pub container: String,
        pub image: String,
        pub credentials: Credentials,
        pub ready: bool,
        /// The scheduler's message.
        pub unschedulable: Option<String>,
        pub waiting: Option<Waiting>,
        pub running_since: Option<Timestamp>,
        pub restarts: u32,
        pub last_exit: Option<Exit>,
    }

    pub struct Waiting {
        pub reason: String,
        pub message: String,
    }

    pub struct Exit {
        pub reason: String,
        pub code: i32,
        pub started: Timestamp,
        pub finished: Timestamp,
    }
}

/// The provider that the AWS SDK picks from a pod's environment. It never falls back to the next one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Credentials {
    StaticKeys,
    Irsa {
        role_arn: String,
        audience: String,
    },
    PodIdentity,
    /// Something that cannot be followed: a profile, kube2iam, or variables from a Secret.
    Other,
    #[default]
    NodeRole,
}

impl Controller {
    pub fn subject(&self) -> String {
        Subject::from(self).to_string()
    }

    pub fn selector(&self) -> String {
        self.pod_labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
    }

    /// `namespace/name` of its ServiceAccount.
    pub fn service_account_key(&self) -> String {
        format!("{}/{}", self.namespace, self.service_account)
    }
}

impl From<&Controller> for Subject {
    fn from(controller: &Controller) -> Self {
        Self::Deployment(format!("{}/{}", controller.namespace, controller.name))
    }
}

impl Settings {
    pub fn gate(&self, name: &str) -> Option<bool> {
        let gates = self.feature_gates.as_deref()?.split(',').filter_map(|gate| gate.split_once('='));
        gates.filter(|(gate, _)| gate.trim() == name).filter_map(|(_, value)| go_bool(value)).next_back()
    }

    /// The queue's name, unless the setting is an ARN or a URL.
    pub fn queue_name(&self) -> Option<&str> {
        self.interruption_queue.as_deref().filter(|queue| !queue.contains([':', '/']))
    }
}

impl Lease {
    pub fn expires(&self) -> Timestamp {
        let lasts = i64::from(self.duration_seconds).saturating_add(self.clock_lag_seconds.unwrap_or(0));
        self.renewed.saturating_add(jiff::SignedDuration::from_secs(lasts)).unwrap_or(self.renewed)
    }
}

/// What Go's `strconv.ParseBool` accepts.
pub fn go_bool(text: &str) -> Option<bool> {
    match text.trim() {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

impl SystemPod {
    pub fn is_waiting_for(&self, reasons: &[&str]) -> bool {
        self.waiting.as_ref().is_some_and(|waiting| reasons.contains(&waiting.reason.as_str()))
    }

    /// Also true in the moments when the container is up between two crashes.
    pub fn is_crash_looping(&self, now: Timestamp) -> bool {
        self.is_waiting_for(&["CrashLoopBackOff"]) || (self.restarts >= 2 && self.just_died_young(now))
    }

    /// Whether its last container ended a moment ago, and soon after it started.
    pub fn just_died_young(&self, now: Timestamp) -> bool {
        let recent = if self.ready { minutes(2) } else { GRACE };
        let died_young = |exit: &Exit| within(exit.started, exit.finished, GRACE) && within(exit.finished, now, recent);
        self.last_exit.as_ref().is_some_and(died_young)
    }

    /// A pod that has long waited for a node can only begin to start once it has one.
    pub fn able_to_start_since(&self) -> Timestamp {
        self.scheduled.unwrap_or(self.created)
    }

    pub fn is_starting(&self, now: Timestamp) -> bool {
        within(self.able_to_start_since(), now, GRACE)
    }

    /// Its container has had less than a minute, which may also be in an old pod that has long been failing.
    pub fn has_only_just_started(&self, now: Timestamp) -> bool {
        self.running_since.map_or(self.is_starting(now), |since| within(since, now, minutes(1)))
    }
}

/// The pod that speaks for the controller: the leader, else the newest that is on a node.
pub fn principal_pod(pods: &[SystemPod]) -> Option<&SystemPod> {
    pods.iter().max_by_key(|pod| (pod.leader, pod.node.is_some(), pod.created))
}

/// The tag of an image reference, as a version.
pub fn image_version(image: &str) -> Option<Version> {
    image.split('@').next()?.rsplit('/').next()?.split_once(':')?.1.parse().ok()
}
