//! Faults that have nothing to do with each other neither hide nor invent one another.

use std::collections::BTreeSet;

use karpenter_health_api::Confidence;

use crate::{RULES, rules::*, testing::*};

type Fault = (&'static str, fn(&mut Snapshot));

macro_rules! faults {
    ($($area:ident :: $rule:ident),+) => { &[$(($area::$rule::RULE.reason, $area::$rule::tests::fault)),+] };
}

/// Two of one group would change the same thing, or one would hide the other.
const GROUPS: &[&[Fault]] = &[
    faults![controller::out_of_memory, controller::image_unreachable, crds::version_skew],
    faults![crds::missing],
    faults![crds::conversion_misdirected],
    faults![crds::stale_admission],
    faults![
        identity::association_mismatch,
        identity::pod_predates,
        identity::agent_unavailable,
        identity::pod_identity_trust,
        identity::oidc_provider,
        identity::irsa_trust
    ],
    faults![permissions::action_missing, permissions::pass_role, permissions::scope_mismatch, nodes::role_not_found],
    faults![permissions::policy_denies],
    faults![permissions::boundary],
    faults![permissions::spot_role],
    faults![network::dns_deadlock, network::dns_failed],
    faults![nodes::cni_permissions],
    faults![nodes::endpoint_mismatch],
    faults![
        nodes::api_unreachable,
        provisioning::no_subnets,
        provisioning::no_security_groups,
        provisioning::crosses_vpc,
        provisioning::subnet_full
    ],
    faults![nodes::kms_key, nodes::not_initializing],
    faults![provisioning::ami_not_found],
    faults![provisioning::class_not_found],
    faults![provisioning::pool_unsatisfiable],
    faults![provisioning::quota],
    faults![interruption::queue_not_found, interruption::events_undelivered],
];

/// These rebuild the network or the node role, so they are combined only with faults elsewhere.
const APART: &[&[Fault]] = &[
    faults![
        network::endpoint_missing,
        network::endpoint_blocked,
        network::endpoint_private_dns,
        network::endpoint_policy,
        network::egress_broken
    ],
    faults![nodes::not_authorized],
    faults![nodes::role_permissions],
    faults![nodes::endpoint_mismatch],
    faults![identity::pod_identity_trust, identity::role_not_found, identity::agent_unavailable],
    faults![crds::missing, crds::stale_admission],
];

fn mixtures() -> impl Iterator<Item = Vec<Fault>> {
    let mut random = fastrand::Rng::with_seed(7);
    let mixtures = (0..200).map(move |round| {
        let groups = random.choose_multiple(if round % 4 == 0 { APART } else { GROUPS }, 2 + round % 3 % 2);
        groups.into_iter().map(|group| group[random.usize(..group.len())]).collect::<Vec<Fault>>()
    });
    // A role that is gone has no requests for an endpoint's policy to refuse.
    let hides = |faults: &Vec<Fault>| {
        ["ControllerRoleNotFound", "VpcEndpointPolicyDenies"]
            .iter()
            .all(|reason| faults.iter().any(|(fault, _)| fault == reason))
    };
    mixtures.filter(move |faults| !hides(faults))
}

fn apply(faults: &[Fault]) -> impl Fn(&mut Snapshot) {
    |world| faults.iter().for_each(|(_, fault)| fault(world))
}

fn reasons(checked: Checked, is_counted: fn(Confidence) -> bool) -> BTreeSet<String> {
    checked
        .0
        .findings
        .into_iter()
        .filter(|finding| is_counted(finding.confidence))
        .map(|finding| finding.reason)
        .collect()
}

#[test]
fn independent_faults_yield_exactly_their_own_reasons() {
    for faults in mixtures() {
        let own: BTreeSet<String> = faults.iter().map(|(reason, _)| reason.to_string()).collect();
        assert_eq!(reasons(check(apply(&faults)), |_| true), own);
    }
}

#[test]
fn an_unreadable_source_never_confirms_anything_new() {
    for faults in mixtures().take(40) {
        let confirmed = |checked| reasons(checked, |confidence| confidence == Confidence::Confirmed);
        let known = confirmed(check(apply(&faults)));
        for source in Source::ALL {
            let without = confirmed(check_without(source, apply(&faults)));
            assert!(without.is_subset(&known), "without {source}, {known:?} became {without:?}");
        }
    }
}

#[test]
fn a_cause_does_not_swallow_an_unrelated_failure() {
    let checked = check(|world| {
        network::endpoint_blocked::tests::fault(world);
        world.logs(&denial(AS_CONTROLLER, "ec2:RunInstances", "with an explicit deny in a service control policy"));
    });
    assert_eq!(
        checked.reasons(karpenter_health_api::Severity::Error),
        ["VpcEndpointBlocked", "OrganizationPolicyDenies"]
    );
}

#[test]
fn reasons_are_unique_and_fit_a_condition() {
    let reasons: BTreeSet<&str> = RULES.iter().map(|rule| rule.reason).collect();
    assert_eq!(reasons.len(), RULES.len());
    assert!(
        reasons
            .iter()
            .all(|reason| reason.starts_with(char::is_uppercase) && reason.chars().all(char::is_alphanumeric))
    );
}
