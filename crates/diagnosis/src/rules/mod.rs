//! Every rule, one to a file.

mod advice;
pub(crate) mod controller;
pub(crate) mod crds;
pub(crate) mod identity;
pub(crate) mod interruption;
pub(crate) mod network;
pub(crate) mod nodes;
pub(crate) mod permissions;
pub(crate) mod provisioning;
pub(crate) mod undetermined;

use crate::Rule;

/// In the order in which to fix them, which is also the order in which they may claim a symptom.
pub const RULES: &[&Rule] = &[
    &controller::not_found::RULE,
    &controller::scaled_to_zero::RULE,
    &nodes::cni_permissions::RULE,
    &network::egress_broken::RULE,
    &network::endpoint_missing::RULE,
    &network::endpoint_blocked::RULE,
    &network::endpoint_private_dns::RULE,
    &network::endpoint_policy::RULE,
    &network::dns_deadlock::RULE,
    &network::dns_failed::RULE,
    &controller::image_unreachable::RULE,
    &controller::unschedulable::RULE,
    &controller::out_of_memory::RULE,
    &controller::settings_invalid::RULE,
    &controller::kubernetes_version::RULE,
    &crds::missing::RULE,
    &crds::version_skew::RULE,
    &crds::conversion_misdirected::RULE,
    &crds::stored_version::RULE,
    &crds::stale_admission::RULE,
    &identity::on_fargate::RULE,
    &identity::association_mismatch::RULE,
    &identity::pod_predates::RULE,
    &identity::missing::RULE,
    &identity::role_not_found::RULE,
    &identity::agent_unavailable::RULE,
    &identity::pod_identity_trust::RULE,
    &identity::other_account::RULE,
    &identity::oidc_provider::RULE,
    &identity::irsa_trust::RULE,
    &permissions::organization::RULE,
    &permissions::boundary::RULE,
    &permissions::policy_denies::RULE,
    &permissions::action_missing::RULE,
    &permissions::scope_mismatch::RULE,
    &permissions::pass_role::RULE,
    &permissions::spot_role::RULE,
    &nodes::role_not_found::RULE,
    &nodes::profile_not_found::RULE,
    &nodes::kms_key::RULE,
    &nodes::endpoint_mismatch::RULE,
    &nodes::not_authorized::RULE,
    &nodes::role_permissions::RULE,
    &nodes::api_unreachable::RULE,
    &nodes::ami_family::RULE,
    &nodes::not_initializing::RULE,
    &provisioning::class_not_found::RULE,
    &provisioning::no_subnets::RULE,
    &provisioning::no_security_groups::RULE,
    &provisioning::crosses_vpc::RULE,
    &provisioning::ami_not_found::RULE,
    &provisioning::quota::RULE,
    &provisioning::subnet_full::RULE,
    &provisioning::no_pool::RULE,
    &provisioning::pool_unsatisfiable::RULE,
    &provisioning::pool_limit::RULE,
    &provisioning::capacity::RULE,
    &interruption::queue_not_found::RULE,
    &interruption::events_undelivered::RULE,
    &interruption::disabled::RULE,
    &network::pricing::RULE,
    &undetermined::RULE,
];

/// The rules whose answer depends on the release.
pub(crate) const BEFORE_AN_UPGRADE: &[&Rule] = &[
    &controller::kubernetes_version::RULE,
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
    pub use karpenter_health_api::Source::{Ec2, Eks, Iam, Kubernetes};

    pub(crate) use super::advice::*;
    pub(crate) use crate::{
        Area, Known, Page, Rule, Unknown,
        cause::{Cause, sh},
        correlate::Effect,
        model::Context,
        rule::Proof,
        symptom::{Sign, Symptom},
        text::{distinct, list},
    };
}
