//! Connections to the API server go silent, and do not close.

use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::cluster::Relay;
use e2e::{Operator, Rig, World, wait};
use serde_json::json;

use super::{NO_CLASS, lose_class};

/// How soon a fault shows is the benchmark's concern.
const PATIENCE: Duration = Duration::from_secs(180);

fn relayed_operator(rig: &Rig) -> Result<(Relay, Operator)> {
    let (relay, mut binary) = (Relay::start(&rig.cluster)?, rig.product()?);
    rig.install_crd()?;
    rig.create_health("default", json!({"interval": "24h"}))?;
    binary.env("KUBECONFIG", &relay.kubeconfig);
    let operator = Operator::start(binary, rig.folder())?;
    rig.wait_for_ready("True")?;
    wait::until_true("the metrics", || exports(&operator))?;
    Ok((relay, operator))
}

fn exports(operator: &Operator) -> Result<bool> {
    Ok(operator.metric("karpenter_health_condition", &[])?.is_some())
}

fn wait_for_the_fault(rig: &Rig) -> Result<()> {
    wait::within(PATIENCE, "the fault", || {
        let status = rig.status()?;
        ensure!(status.errors() == [NO_CLASS], "{status:?}");
        Ok(())
    })
}

#[test]
fn a_fault_behind_silent_connections_is_seen() -> Result<()> {
    let mut rig = Rig::shared(&World::default())?;
    let (relay, _operator) = relayed_operator(&rig)?;
    relay.silence_those_open();
    rig.change(lose_class)?;
    wait_for_the_fault(&rig)
}

#[test]
fn a_leader_that_cannot_renew_stops_exporting_until_it_leads_again() -> Result<()> {
    let mut rig = Rig::shared(&World::default())?;
    let (relay, operator) = relayed_operator(&rig)?;
    relay.silence_all();
    wait::until_true("the metrics to go", || Ok(!exports(&operator)?))?;
    rig.change(lose_class)?;
    relay.silence_those_open();
    wait_for_the_fault(&rig)?;
    wait::until_true("the metrics to return", || exports(&operator))
}
