//! Karpenter's log moves, ends, rotates and floods: no error is missed, and none is announced twice.

use anyhow::{Context, Result};
use e2e::world::log;
use e2e::{Rig, Status, World, wait};
use jiff::Timestamp;
use serde_json::Value;

use super::{QUOTA, same_findings, settled_operator};
use crate::expect;

const SUBNET: &str = "SubnetIpsExhausted";
const BOTH_ANNOUNCED: [&str; 2] = ["Warning Ec2QuotaExceeded", "Warning SubnetIpsExhausted"];

#[test]
fn a_new_leader_is_followed_and_its_predecessors_finding_lives_on() -> Result<()> {
    let mut rig = Rig::shared(&World::default())?;
    let _operator = settled_operator(&rig)?;
    rig.log(&log::quota_exceeded());
    let before = rig.wait_for_errors(&[QUOTA])?;

    rig.change(|world| world.controller.leader = 0)?;
    same_findings(&before, &rig.reconcile()?);
    rig.log(&log::quota_exceeded());
    rig.log(&log::subnet_full());
    let after = rig.wait_for_errors(&[QUOTA, SUBNET])?;
    assert_eq!(after.finding(QUOTA)?.since, before.finding(QUOTA)?.since);
    assert_eq!(expect::events(&rig, 2)?, BOTH_ANNOUNCED);
    Ok(())
}

#[test]
fn a_restarted_container_and_a_replaced_pod_are_followed() -> Result<()> {
    let mut rig = Rig::shared(&World::default())?;
    let _operator = settled_operator(&rig)?;

    rig.cluster.kubelet.restart_container(&rig.leader());
    rig.change(|world| world.controller.restarts += 1)?;
    rig.log(&log::quota_exceeded());
    let before = rig.wait_for_errors(&[QUOTA])?;

    rig.change(|world| {
        world.controller.rollout += 1;
        world.keep_logging(&log::quota_exceeded());
    })?;
    same_findings(&before, &rig.reconcile()?);
    rig.log(&log::subnet_full());
    rig.wait_for_errors(&[QUOTA, SUBNET])?;
    assert_eq!(expect::events(&rig, 2)?, BOTH_ANNOUNCED);
    Ok(())
}

#[test]
fn last_words_in_both_the_current_and_the_previous_log_count_once() -> Result<()> {
    let rig = Rig::shared(&World::default().with(|world| world.crash_with(&log::line("ERROR", "last words", &[]))))?;
    let snapshot: Value = serde_json::from_str(&rig.run(&["snapshot"])?.success()?)?;
    assert!(rig.cluster.kubelet.requests().iter().any(|request| request.contains("previous=true")));
    assert_eq!(counts_of("last words", &snapshot), [1, 1], "once for each replica");
    Ok(())
}

/// The `count` of each log entry, anywhere in `value`, whose text holds `words`.
fn counts_of(words: &str, value: &Value) -> Vec<u64> {
    match value {
        _ if value["text"].as_str().is_some_and(|text| text.contains(words)) => Vec::from_iter(value["count"].as_u64()),
        Value::Object(fields) => fields.values().flat_map(|inner| counts_of(words, inner)).collect(),
        Value::Array(items) => items.iter().flat_map(|inner| counts_of(words, inner)).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn rotation_resolves_nothing_and_a_line_between_two_streams_is_read() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let _operator = settled_operator(&rig)?;
    rig.log(&log::quota_exceeded());
    let before = rig.wait_for_errors(&[QUOTA])?;

    rig.cluster.kubelet.rotate(&rig.leader());
    same_findings(&before, &rig.reconcile()?);

    rig.cluster.kubelet.disconnect(&rig.leader());
    rig.log(&log::subnet_full());
    rig.wait_for_errors(&[QUOTA, SUBNET])?;
    assert_eq!(expect::events(&rig, 2)?, BOTH_ANNOUNCED);
    Ok(())
}

#[test]
fn one_error_in_a_flood_is_found_in_bounded_memory() -> Result<()> {
    const GROWTH_KIB: u64 = 16 << 10;
    let rig = Rig::shared(&World::default())?;
    let operator = settled_operator(&rig)?;
    rig.log(&log::subnet_full());
    rig.wait_for_errors(&[SUBNET])?;
    let follows = || rig.cluster.kubelet.requests().iter().filter(|request| request.contains("follow=true")).count();
    wait::until_true("both replicas to be followed", || Ok(follows() >= 2))?;
    let before = operator.process.peak_memory_kib()?;

    // 50 MB of routine on each side, and more kinds of error than are kept.
    let routine = log::line("INFO", "launched nodeclaim", &[("requests", &"cpu memory pods ".repeat(60))]);
    let routine = rig.scene().fill_in(&routine, 1, Timestamp::now());
    let mut random = fastrand::Rng::with_seed(1);
    let mut flood = || {
        rig.cluster.kubelet.flood(&rig.leader(), &routine, 50_000);
        for _ in 0..500 {
            rig.log(&log::reconciler_error("disruption", &String::from_iter((0..12).map(|_| random.lowercase()))));
        }
    };
    flood();
    rig.log(&log::quota_exceeded());
    flood();

    rig.wait_for_errors(&[QUOTA, SUBNET])?;
    let after = wait::until("the whole flood to be read", || {
        let admits_only_the_limit = |status: &Status| {
            status.unchecked() == ["logs"] && status.json["unchecked"].to_string().contains("Only 128 kinds of error")
        };
        Some(rig.reconcile()?).filter(admits_only_the_limit).context("the log is still unread")
    })?;
    assert_eq!(after.errors(), [QUOTA, SUBNET]);
    let growth = operator.process.peak_memory_kib()? - before;
    assert!(growth < GROWTH_KIB, "its peak memory grew by {growth} KiB");
    Ok(())
}
