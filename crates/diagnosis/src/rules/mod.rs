//! Every rule, one to a file.

pub(crate) mod advice;
pub(crate) mod controller;
pub(crate) mod crds;
pub(crate) mod disruption;
pub(crate) mod identity;
pub(crate) mod interruption;
pub(crate) mod network;
pub(crate) mod nodes;
pub(crate) mod permissions;
pub(crate) mod provisioning;
pub(crate) mod scheduling;
#[cfg(test)]
mod tests;
pub(crate) mod undetermined;

use crate::Rule;

macro_rules! rules {
    ($($($module:ident)::+,)+) => {
        /// In the order in which to fix them, which is the order in which findings are listed.
        pub const RULES: &[&Rule] = &[$(&$($module)::+::RULE),+];

        /// For each rule, a change to the healthy fixture that makes it fire.
        #[cfg(test)]
        pub const FAULTS: &[fn(&mut karpenter_health_cluster::Snapshot)] = &[$($($module)::+::tests::fault),+];
    };
}

rules! {
    controller::not_found,
    controller::scaled_to_zero,
    nodes::cni_permissions,
    network::egress_broken,
    network::endpoint_missing,
    network::endpoint_blocked,
    network::endpoint_private_dns,
    network::endpoint_policy,
    network::dns_deadlock,
    network::dns_failed,
    network::vpc_dns,
    network::proxy,
    network::certificate,
    controller::image_unreachable,
    controller::unschedulable,
    controller::out_of_memory,
    controller::settings_invalid,
    controller::kubernetes_version,
    controller::rbac,
    controller::leader,
    controller::known_bad,
    crds::missing,
    crds::version_skew,
    crds::conversion_misdirected,
    crds::stored_version,
    crds::stale_admission,
    identity::on_fargate,
    identity::association_mismatch,
    identity::pod_predates,
    identity::missing,
    identity::role_not_found,
    identity::agent_unavailable,
    identity::pod_identity_trust,
    identity::other_account,
    identity::oidc_provider,
    identity::irsa_trust,
    permissions::organization,
    permissions::boundary,
    permissions::policy_denies,
    permissions::action_missing,
    permissions::scope_mismatch,
    permissions::pass_role,
    permissions::spot_role,
    nodes::role_not_found,
    nodes::profile_not_found,
    nodes::kms_key,
    nodes::endpoint_mismatch,
    nodes::not_authorized,
    nodes::role_permissions,
    nodes::api_unreachable,
    nodes::ami_family,
    nodes::user_data,
    nodes::metadata_disabled,
    nodes::bootstrap_failed,
    nodes::ami_version,
    nodes::not_initializing,
    provisioning::class_not_found,
    provisioning::class_terminating,
    provisioning::class_invalid,
    provisioning::pool_invalid,
    provisioning::static_disabled,
    provisioning::claim_refused,
    provisioning::no_subnets,
    provisioning::no_security_groups,
    provisioning::crosses_vpc,
    provisioning::ami_not_found,
    provisioning::ami_architecture,
    provisioning::quota,
    provisioning::subnet_full,
    provisioning::launch_refused,
    provisioning::no_pool,
    provisioning::pool_unsatisfiable,
    provisioning::pool_limit,
    provisioning::capacity,
    provisioning::stalled,
    provisioning::on_demand_fallback,
    interruption::queue_not_found,
    interruption::events_undelivered,
    interruption::disabled,
    network::pricing,
    nodes::unhealthy,
    nodes::pod_addresses,
    scheduling::ignored,
    scheduling::no_match,
    scheduling::volume_zone,
    scheduling::too_large,
    scheduling::topology,
    scheduling::refused,
    scheduling::node_refused,
    scheduling::daemon_crowded_out,
    disruption::budget_invalid,
    disruption::budget_ineffective,
    disruption::termination_stuck,
    disruption::orphaned,
    disruption::budget_exhausted,
    disruption::drift_blocked,
    disruption::churn,
    undetermined,
}

impl Rule {
    pub fn named(reason: &str) -> Option<&'static Self> {
        RULES.iter().copied().find(|rule| rule.reason.eq_ignore_ascii_case(reason))
    }
}

/// The rules whose answer depends on the control plane's version alone.
pub(crate) const OF_IMAGES: &[&Rule] = &[&provisioning::ami_not_found::RULE, &nodes::ami_version::RULE];

/// The rules whose answer depends on Karpenter's release alone.
pub(crate) const BEFORE_AN_UPGRADE: &[&Rule] = &[
    &controller::known_bad::RULE,
    &crds::missing::RULE,
    &crds::version_skew::RULE,
    &crds::conversion_misdirected::RULE,
    &crds::stored_version::RULE,
    &crds::stale_admission::RULE,
    &permissions::boundary::RULE,
    &permissions::policy_denies::RULE,
    &permissions::action_missing::RULE,
    &permissions::scope_mismatch::RULE,
    &permissions::pass_role::RULE,
];

/// What nearly every rule uses.
mod prelude {
    pub use karpenter_health_api::{
        AwsCall,
        Source::{Ec2, Eks, Iam, Kubernetes},
    };
    pub(crate) use karpenter_health_cluster::{
        Known, Subject, Unknown, needs,
        text::{distinct, list},
    };
    pub(crate) use karpenter_health_symptoms::{Activity, Area, Detail, Sign, Symptom};

    pub(crate) use super::advice::*;
    pub(crate) use crate::{
        Page, Rule,
        cause::Cause,
        command::sh,
        model::{Context, Effect},
        rule::{Proof, pinned},
    };
}
