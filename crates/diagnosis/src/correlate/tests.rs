//! Faults that have nothing to do with each other neither hide nor invent one another.

use std::collections::BTreeSet;

use karpenter_health_api::{Confidence, Ignore, KarpenterHealthSpec, Severity};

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
    assert_eq!(checked.reasons(Severity::Error), ["VpcEndpointBlocked", "OrganizationPolicyDenies"]);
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

/// A ready pool with a class of its own, which only pods that ask for it tolerate.
fn add_pool(world: &mut Snapshot, name: &str) {
    let mut template = healthy();
    let class = NodeClass { name: name.into(), ..template.class().clone() };
    let taints = vec![Taint { key: name.into(), value: String::new(), effect: "NoSchedule".into() }];
    let pool = NodePool { name: name.into(), class: name.into(), taints, ..template.pool().clone() };
    world.kubernetes.classes.edit().push(class);
    world.kubernetes.pools.edit().push(pool);
}

fn leave_pod_pending_for(world: &mut Snapshot, pool: &str) {
    world.leave_pod_pending_for(&format!("apps/{pool}"), Some(pool));
    let needs = world.pending_pod();
    needs.tolerations.push(Toleration { key: pool.into(), ..Default::default() });
}

/// Breaks the last pool in one way, with the symptoms that Karpenter would show, and returns the reason.
fn break_last_pool(world: &mut Snapshot, way: usize) -> &'static str {
    // The fixture's changes act on the first pool and class.
    world.kubernetes.pools.edit().rotate_right(1);
    world.kubernetes.classes.edit().rotate_right(1);
    let pool = world.pool().name.clone();
    let mut fleet_fails = |error: &str| {
        let (object, message) = (format!("NodeClaim/{pool}-x7k2p"), format!("with fleet error(s), {error}: no"));
        world.kubernetes.events.edit().push(Event { object, message, last_seen: ago(1), ..Event::default() });
    };
    let rule = match way {
        0 => {
            fleet_fails("VcpuLimitExceeded");
            &provisioning::quota::RULE
        }
        1 => {
            fleet_fails("InsufficientInstanceCapacity");
            &provisioning::capacity::RULE
        }
        2 => {
            fleet_fails("InvalidBlockDeviceMapping");
            &provisioning::launch_refused::RULE
        }
        3 => {
            world.pool().class = "gone".into();
            world.pool_fails("NodeClassReady", "NodeClassNotFound", "");
            &provisioning::class_not_found::RULE
        }
        4 => {
            world.class().subnet_terms[0].tags = labels([("karpenter.sh/discovery", "none")]);
            world.class_fails("SubnetsReady", "SubnetsNotFound");
            world.pool_fails("NodeClassReady", "UnhealthyDependents", "");
            &provisioning::no_subnets::RULE
        }
        5 => {
            provisioning::pool_invalid::tests::fault(world);
            &provisioning::pool_invalid::RULE
        }
        6 => {
            provisioning::class_terminating::tests::fault(world);
            &provisioning::class_terminating::RULE
        }
        7 => {
            world.record_on_pool("RegistrationFailed", "");
            &undetermined::RULE
        }
        _ => &provisioning::stalled::RULE,
    };
    world.kubernetes.pools.edit().rotate_left(1);
    world.kubernetes.classes.edit().rotate_left(1);
    leave_pod_pending_for(world, &pool);
    rule.reason
}

const WAYS: usize = 9;

#[test]
fn two_faults_with_their_symptoms_give_two_findings_and_ignoring_one_leaves_the_other() {
    let pairs = (0..WAYS).flat_map(|first| (0..WAYS).map(move |second| [first, second]));
    for ways in pairs.filter(|[first, second]| first != second) {
        let mut world = healthy();
        let mut reasons = [("a", ways[0]), ("b", ways[1])].map(|(pool, way)| {
            add_pool(&mut world, pool);
            (break_last_pool(&mut world, way), vec![pool.to_owned()])
        });
        let ignore = vec![Ignore { reason: reasons[0].0.into(), ..Ignore::default() }];
        let checked = check_with(&KarpenterHealthSpec { ignore, ..Default::default() }, |healthy| *healthy = world);
        // A sold-out pool that has few of the nodes is a Warning.
        let error = Some(reasons[1].0).filter(|reason| *reason != provisioning::capacity::RULE.reason);
        let ready = Some(checked.condition("Ready")).filter(|(status, _)| *status != "True");
        assert_eq!(ready, error.map(|reason| ("False", reason)), "{:#?}", checked.0.findings);
        let mut found =
            Vec::from_iter(checked.0.findings.iter().map(|finding| (finding.reason.as_str(), finding.pools.clone())));
        found.sort();
        reasons.sort();
        assert_eq!(found, reasons);
    }
}

fn add_unrelated_objects(world: &mut Snapshot, random: &mut fastrand::Rng) {
    for number in 0..random.usize(1..6) {
        let name = format!("extra-{number}");
        add_pool(world, &name);
        // Without a route to IAM, a class that names a role would be a fault of its own.
        let (is_isolated, class) =
            (world.controller().settings.isolated_vpc, world.kubernetes.classes.edit().last_mut().unwrap());
        if is_isolated {
            class.instance_profile = class.role.take();
        }
        if random.bool() {
            world.give_claim_to(&name);
            let launches = Launches { last: Some(ago(0)), joined: Some(ago(0)), joined_on_spot: None };
            world.kubernetes.claims.edit().launches.insert(name.clone(), launches);
            world.kubernetes.claims.edit().last_registration.insert(name.clone(), ago(0));
        }
        if random.bool() {
            leave_pod_pending_for(world, &name);
            world.wait_for(0);
        }
        let ready = Some(Condition { status: "True".into(), ..Condition::default() });
        world.kubernetes.nodes.edit().push(Node { name, ready, ..Node::default() });
    }
}

#[test]
fn unrelated_healthy_objects_never_change_a_verdict() {
    let mut random = fastrand::Rng::with_seed(11);
    let verdict = |world: &Snapshot| {
        let checked = check(|healthy| *healthy = world.clone());
        // A new class shares the account, so it is not healthy if what it selects there is broken.
        let is_of_new_pools = |finding: &&karpenter_health_api::Finding| {
            !finding.pools.is_empty() && finding.pools.iter().all(|pool| pool.starts_with("extra-"))
        };
        let findings = checked
            .0
            .findings
            .iter()
            .filter(|finding| !is_of_new_pools(finding))
            .map(|finding| (finding.reason.clone(), finding.severity));
        (checked.condition("Ready").0.to_owned(), BTreeSet::from_iter(findings))
    };
    for (round, faults) in mixtures().take(80).enumerate() {
        let mut world = healthy();
        if round % 2 == 0 {
            apply(&faults)(&mut world);
        } else {
            add_pool(&mut world, "a");
            break_last_pool(&mut world, random.usize(..WAYS));
        }
        let before = verdict(&world);
        add_unrelated_objects(&mut world, &mut random);
        assert_eq!(verdict(&world), before, "in round {round}");
    }
}

#[test]
fn a_fault_pages_only_for_a_pool_that_somebody_needs() {
    let sandbox = |need: fn(&mut Snapshot)| {
        check(|world| {
            add_pool(world, "sandbox");
            world.kubernetes.pools.edit()[1].class = "gone".into();
            need(world);
        })
    };
    let rule = &provisioning::class_not_found::RULE;
    sandbox(|_| ()).warns(rule);
    sandbox(|world| world.leave_pod_pending_for("apps/web", Some("sandbox"))).warns(rule);
    sandbox(|world| leave_pod_pending_for(world, "sandbox")).proves(rule);
    sandbox(|world| world.give_claim_to("sandbox")).proves(rule);
    sandbox(|world| drop(world.kubernetes.pools.edit().remove(0))).proves(rule);
    // A snapshot of 0.1 does not say which pools have claims, and keeps its Error.
    sandbox(|world| world.kubernetes.claims.edit().by_pool = None).proves(rule);
}
