//! What a later success refutes, and what it does not.

use jiff::Timestamp;
use karpenter_health_cluster::Gap;
use karpenter_health_logs::Digest;

use crate::{
    rules::{permissions::organization, provisioning::quota},
    testing::*,
};

const QUOTA: &str = "creating instance, insufficient capacity, with fleet error(s), VcpuLimitExceeded";
const BY_SCP: &str = "with an explicit deny in a service control policy";

fn log(world: &mut Snapshot, lines: &[(serde_json::Value, i64)]) {
    let mut digest = Digest::default();
    lines.iter().for_each(|(line, minutes)| digest.push(line.to_string().as_bytes(), ago(*minutes)));
    *world.logs.edit("karpenter-0") = digest.entries();
}

fn failed_launch(pool: &str, error: &str) -> serde_json::Value {
    let claim = json!({"name": format!("{pool}-x7k2p")});
    json!({"level": "ERROR", "controller": "nodeclaim.lifecycle", "NodeClaim": claim, "error": error})
}

fn refused_validation(class: &str) -> serde_json::Value {
    let error = denial(AS_CONTROLLER, "ec2:RunInstances", BY_SCP);
    json!({"level": "ERROR", "controller": "nodeclass", "EC2NodeClass": {"name": class}, "error": error})
}

fn join(world: &mut Snapshot, pool: &str, launched: Timestamp) {
    let claims = world.kubernetes.claims.edit();
    claims.last_launch = Some(launched);
    claims
        .launches
        .insert(pool.into(), Launches { last: Some(launched), joined: Some(launched), joined_on_spot: None });
}

fn add_gpu_pool(world: &mut Snapshot) {
    let gpu = NodePool { name: "gpu".into(), ..world.pool().clone() };
    world.kubernetes.pools.edit().push(gpu);
}

fn validate(world: &mut Snapshot, minutes: i64) {
    let ready = Condition {
        r#type: "Ready".into(),
        status: "True".into(),
        last_transition_time: ago(minutes),
        ..Condition::default()
    };
    world.class().conditions = vec![ready];
}

fn quota_then_a_node(world: &mut Snapshot) {
    log(world, &[(failed_launch("default", QUOTA), 4)]);
    let object = "NodeClaim/default-x7k2p".into();
    let event = Event { object, message: QUOTA.into(), last_seen: ago(4), ..Event::default() };
    world.kubernetes.events.edit().push(event);
    join(world, "default", ago(2));
}

#[test]
fn a_node_refutes_its_pools_log_lines_and_events() {
    check(quota_then_a_node).is_quiet();
}

#[test]
fn a_node_that_was_launched_before_the_failure_refutes_nothing() {
    check(|world| {
        quota_then_a_node(world);
        join(world, "default", ago(5));
    })
    .suspects(&quota::RULE);
}

#[test]
fn another_pools_failure_stands_although_its_words_are_the_same() {
    check(|world| {
        add_gpu_pool(world);
        log(world, &[(failed_launch("default", QUOTA), 5), (failed_launch("gpu", QUOTA), 4)]);
        world.give_claim_to("gpu");
        join(world, "default", ago(2));
    })
    .suspects(&quota::RULE);
}

#[test]
fn a_failure_that_names_no_pool_needs_a_node_of_each() {
    let unnamed = |world: &mut Snapshot| {
        add_gpu_pool(world);
        log(world, &[(json!({"level": "ERROR", "error": QUOTA}), 4)]);
        join(world, "default", ago(2));
    };
    check(unnamed).warns(&quota::RULE);
    check(|world| {
        unnamed(world);
        join(world, "gpu", ago(1));
    })
    .is_quiet();
}

#[test]
fn an_on_demand_node_does_not_refute_a_spot_quota() {
    check(|world| {
        log(world, &[(failed_launch("default", "MaxSpotInstanceCountExceeded"), 4)]);
        join(world, "default", ago(2));
    })
    .warns(&quota::RULE);
}

#[test]
fn neither_a_node_nor_a_validation_refutes_a_denied_queue() {
    let error = denial(AS_CONTROLLER, "sqs:ReceiveMessage", BY_SCP);
    check(|world| {
        log(world, &[(json!({"level": "ERROR", "controller": "interruption", "error": error}), 4)]);
        join(world, "default", ago(2));
        validate(world, 2);
    })
    .warns(&organization::RULE);
}

#[test]
fn a_validation_refutes_only_earlier_failures_of_its_own_class() {
    let refused = |class: &'static str, validated: i64| {
        check(move |world| {
            log(world, &[(refused_validation(class), 4)]);
            validate(world, validated);
        })
    };
    refused("default", 2).is_quiet();
    refused("default", 6).suspects(&organization::RULE);
    refused("gpu", 2).suspects(&organization::RULE);
}

#[test]
fn a_success_that_could_not_be_read_refutes_nothing() {
    let unread = || Gap::failed(Source::Kubernetes, "it timed out");
    let without = |lose: &dyn Fn(&mut Kubernetes)| {
        check(|world| {
            quota_then_a_node(world);
            lose(&mut world.kubernetes);
        })
    };
    without(&|cluster| cluster.claims = Fact::Unreadable(unread())).mentions(&[quota::RULE.reason]);
    without(&|cluster| cluster.pools = Fact::Unreadable(unread())).mentions(&[quota::RULE.reason]);
    check(|world| {
        log(world, &[(refused_validation("default"), 4)]);
        world.kubernetes.classes = Fact::Unreadable(unread());
    })
    .suspects(&organization::RULE);
}

#[test]
fn a_launch_by_the_present_container_ends_a_crash_loop() {
    let restarted = |launched: i64| {
        check(move |world| {
            world.crash(Some("EKS does not have permissions to assume the associated role"));
            let pod = world.pod();
            (pod.ready, pod.waiting, pod.running_since) =
                (true, None, Some(ago(0) - karpenter_health_symptoms::SETTLING));
            join(world, "default", ago(launched));
        })
    };
    restarted(0).is_quiet();
    assert_eq!(restarted(30).condition("Ready").0, "False");
}
