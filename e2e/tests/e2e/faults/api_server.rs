//! The API server, and what it relies on, fails under a running operator.

use std::net::TcpListener;

use anyhow::{Result, ensure};
use e2e::product::DEFAULT_HEALTH;
use e2e::world::{Crds, log};
use e2e::{Rig, World, wait};
use serde_json::json;

use super::{NO_CLASS, QUOTA, lose_class, same_findings, settled_operator};
use crate::expect;

#[test]
fn a_restart_resolves_nothing_and_both_watches_and_logs_resume() -> Result<()> {
    let mut rig = Rig::shared(&World::default().with(lose_class))?;
    let operator = rig.watch(json!({"interval": "24h"}))?;
    let before = rig.wait_for_errors(&[NO_CLASS])?;
    expect::events(&rig, 1)?;

    rig.cluster.stop_api_server();
    rig.log(&log::quota_exceeded());
    operator.get("/healthz")?;
    operator.get("/readyz")?;
    rig.cluster.start_api_server()?;
    let after = rig.wait_for_errors(&[QUOTA, NO_CLASS])?;
    assert_eq!(after.finding(NO_CLASS)?.since, before.finding(NO_CLASS)?.since);

    rig.apply(&World::default())?;
    rig.wait_for_errors(&[QUOTA])?;
    assert_eq!(expect::events(&rig, 3)?, ["Warning NodeClassNotFound", "Warning Ec2QuotaExceeded", "Normal Resolved"]);
    Ok(())
}

#[test]
fn what_changed_behind_an_expired_watch_is_found() -> Result<()> {
    let mut rig = Rig::shared(&World::default())?;
    let mut operator = settled_operator(&rig)?;
    let watches_of_pools = |rig: &Rig| {
        let requests = rig.cluster.requests()?;
        anyhow::Ok(requests.iter().filter(|request| request.verb == "watch" && request.resource == "nodepools").count())
    };
    wait::until_true("the watch of NodePools", || Ok(watches_of_pools(&rig)? > 0))?;

    operator.process.signal(libc::SIGSTOP)?;
    rig.cluster.stop_api_server();
    rig.change(lose_class)?;
    rig.cluster.etcd.compact()?;
    rig.cluster.start_api_server()?;
    rig.cluster.forget_requests()?;
    operator.process.signal(libc::SIGCONT)?;

    rig.wait_for_errors(&[NO_CLASS])?;
    wait::until_true("its own objects to be listed anew", || {
        Ok(rig
            .cluster
            .requests()?
            .iter()
            .any(|request| request.verb == "list" && request.resource == "karpenterhealths"))
    })?;
    rig.reconcile()?;
    assert_eq!(expect::events(&rig, 1)?, ["Warning NodeClassNotFound"]);
    Ok(())
}

#[test]
fn a_status_write_that_conflicts_is_made_again_and_announced_once() -> Result<()> {
    let mut rig = Rig::shared(&World::default())?;
    let _operator = rig.watch(json!({"interval": "1s"}))?;
    rig.wait_for_ready("True")?;

    rig.change(lose_class)?;
    let mut edits = 0;
    wait::until("a conflict", || {
        for _ in 0..200 {
            edits += 1;
            rig.cluster.patch(DEFAULT_HEALTH, &json!({"metadata": {"labels": {"edit": edits.to_string()}}}))?;
        }
        let requests = rig.cluster.requests()?;
        let conflict = requests.iter().find(|each| each.resource == "karpenterhealths/status" && each.code == 409);
        ensure!(conflict.is_some(), "{edits} edits raced no write");
        Ok(())
    })?;

    rig.wait_for_errors(&[NO_CLASS])?;
    rig.reconcile()?;
    assert_eq!(expect::events(&rig, 1)?, ["Warning NodeClassNotFound"]);
    assert_eq!(rig.cluster.get(DEFAULT_HEALTH)?["metadata"]["labels"]["edit"], edits.to_string());
    Ok(())
}

#[test]
fn a_hanging_kubelet_costs_only_the_log() -> Result<()> {
    let mut rig = Rig::shared(&World::default().with(|world| world.keep_logging(&log::quota_exceeded())))?;
    let _operator = rig.watch(json!({"interval": "24h"}))?;
    let before = rig.wait_for_errors(&[QUOTA])?;

    rig.cluster.kubelet.hang(true);
    rig.change(lose_class)?;
    let during = rig.wait_for_errors(&[QUOTA, NO_CLASS])?;
    assert_eq!(during.unchecked(), ["logs"]);
    assert!(during.finding(QUOTA)?.stale && !during.finding(NO_CLASS)?.stale, "{during:?}");
    assert_eq!(during.finding(QUOTA)?.since, before.finding(QUOTA)?.since);

    rig.cluster.kubelet.hang(false);
    rig.reconcile()?;
    let after = rig.wait_for("the log to be read", |status| status.unchecked().is_empty())?;
    same_findings(&during, &after);
    assert!(!after.finding(QUOTA)?.stale, "{after:?}");
    assert_eq!(expect::events(&rig, 2)?, ["Warning Ec2QuotaExceeded", "Warning NodeClassNotFound"]);
    Ok(())
}

#[test]
fn a_silent_conversion_webhook_hides_only_the_objects_behind_it() -> Result<()> {
    // The ClusterIP of Karpenter's Service. Connections wait in the backlog, and are never answered.
    let _webhook = TcpListener::bind("127.77.0.11:8443")?;
    let rig = Rig::shared(&World::default().with(|world| {
        world.controller.version = "1.0.2".into();
        world.crds = Crds::Converting;
        lose_class(world);
    }))?;
    let _operator = rig.watch(json!({"interval": "24h"}))?;
    let before = rig.wait_for_errors(&[NO_CLASS])?;

    // One object stored at the old version makes every list of its kind wait for the webhook.
    rig.cluster.plant([rig.scene().object("karpenter.sh/v1beta1", "NodePool", "old", json!({"spec": {}}))])?;
    rig.log(&log::quota_exceeded());
    let during = rig.wait_for("the logged error, and the stalled read", |status| {
        status.finding(QUOTA).is_ok() && status.unchecked().contains(&"kubernetes")
    })?;
    assert_eq!(during.errors(), [QUOTA, NO_CLASS], "{during:?}");
    assert!(during.finding(NO_CLASS)?.stale, "{during:?}");
    assert_eq!(during.finding(NO_CLASS)?.since, before.finding(NO_CLASS)?.since);
    assert!(during.json["unchecked"].to_string().contains("nodepools"), "{during:?}");
    Ok(())
}

#[test]
fn crds_that_appear_are_watched_and_crds_that_vanish_are_missed() -> Result<()> {
    let absent = World::default().with(|world| world.crds = Crds::Absent);
    let mut rig = Rig::shared(&absent)?;
    let _operator = rig.watch(json!({"interval": "24h"}))?;
    rig.wait_for_errors(&["CrdMissing"])?;

    rig.apply(&World::default())?;
    expect::healthy(&rig.wait_for_ready("True")?);
    rig.change(lose_class)?;
    rig.wait_for_errors(&[NO_CLASS])?;

    rig.apply(&absent)?;
    expect::condition(&rig.wait_for_errors(&["CrdMissing"])?, "CRDsReady", "False", "CrdMissing");
    Ok(())
}
