//! The operator itself dies, and another takes over.

use std::time::{Duration, Instant};

use anyhow::Result;
use e2e::{Operator, Rig, World, wait};
use serde_json::json;

use super::{NO_CLASS, lose_class, same_findings};
use crate::expect;

fn replica(rig: &Rig, pod: &str) -> Result<Operator> {
    let mut binary = rig.product()?;
    binary.env("POD_NAME", pod);
    Operator::start(binary, rig.folder())
}

#[test]
fn killed_in_mid_check_it_keeps_since_and_repeats_no_event() -> Result<()> {
    let rig = Rig::shared(&World::default().with(lose_class))?;
    rig.install_crd()?;
    rig.create_health("default", json!({}))?;
    let first = replica(&rig, "health-0")?;
    let before = rig.wait_for_errors(&[NO_CLASS])?;
    expect::events(&rig, 1)?;

    let kubelet = &rig.cluster.kubelet;
    let reads = || kubelet.requests().iter().filter(|request| !request.contains("follow=true")).count();
    kubelet.hang(true);
    let earlier = reads();
    let generation = rig.patch_spec(json!({"interval": "10m"}))?;
    wait::until_true("a check to reach the log", || Ok(reads() > earlier))?;
    drop(first);
    kubelet.hang(false);
    assert!(rig.status()?.observed_generation < generation, "the check ended before the kill");

    let _second = replica(&rig, "health-0")?;
    same_findings(&before, &rig.wait_for("the check", |status| status.observed_generation == generation)?);
    rig.reconcile()?;
    assert_eq!(expect::events(&rig, 1)?, ["Warning NodeClassNotFound"]);
    Ok(())
}

#[test]
fn a_standby_does_nothing_until_the_leader_dies_and_then_takes_over() -> Result<()> {
    const STANDBY: &str = "system:serviceaccount:default:standby";
    let mut rig = Rig::shared(&World::default())?;
    let leader = rig.watch(json!({}))?;
    rig.wait_for_ready("True")?;

    // A user of its own tells its requests from the leader's.
    rig.kubectl(&["create", "serviceaccount", "standby"])?;
    rig.kubectl(&["create", "clusterrolebinding", "standby", "--clusterrole=cluster-admin", "--user", STANDBY])?;
    let mut binary = rig.product()?;
    binary.env("KUBECONFIG", rig.cluster.service_account_kubeconfig("default", "standby")?);
    let standby = Operator::start(binary, rig.folder())?;
    let its_requests = |rig: &Rig| {
        anyhow::Ok(Vec::from_iter(rig.cluster.requests()?.into_iter().filter(|request| request.user == STANDBY)))
    };
    wait::until_true("it to find the Lease", || Ok(its_requests(&rig)?.iter().any(|each| each.resource == "leases")))?;

    rig.change(lose_class)?;
    let before = rig.wait_for_errors(&[NO_CLASS])?;
    expect::events(&rig, 1)?;
    let requests = its_requests(&rig)?;
    assert!(requests.iter().all(|request| ["leases", ""].contains(&request.resource.as_str())), "{requests:#?}");
    assert_eq!(standby.metric("karpenter_health_condition", &[])?, None);
    standby.get("/readyz")?;

    drop(leader);
    let killed = Instant::now();
    same_findings(&before, &rig.reconcile()?);
    assert!(killed.elapsed() < Duration::from_secs(30), "it took {:?}", killed.elapsed());
    wait::until_true("its metrics", || Ok(standby.metric("karpenter_health_finding", &[])? == Some(1.0)))?;
    assert_eq!(expect::events(&rig, 1)?, ["Warning NodeClassNotFound"]);
    Ok(())
}
