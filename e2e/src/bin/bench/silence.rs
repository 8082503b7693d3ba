//! How soon the operator copes with connections that have gone silent.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use e2e::cluster::Relay;
use e2e::{Operator, Rig, World, wait};
use serde_json::json;

use crate::sheet::Sheet;

pub fn measure(sheet: &mut Sheet) -> Result<()> {
    let mut rig = Rig::start(&World::default())?;
    let (relay, mut binary) = (Relay::start(&rig.cluster)?, rig.product()?);
    rig.install_crd()?;
    rig.create_health("default", json!({}))?;
    binary.env("KUBECONFIG", &relay.kubeconfig);
    let operator = Operator::start(binary, rig.folder())?;
    rig.wait_for_ready("True")?;
    // The watches start after the first check.
    std::thread::sleep(Duration::from_secs(3));
    let mut judge = |what: &str, seconds: u64, has_come: &dyn Fn() -> Result<bool>| {
        let started = Instant::now();
        wait::within(Duration::from_secs(300), what, || {
            ensure!(has_come()?, "not yet");
            Ok(())
        })?;
        let taken = started.elapsed();
        sheet.judge(what, format!("{taken:.1?}"), &format!("within {seconds} s"), taken.as_secs() < seconds);
        anyhow::Ok(())
    };

    relay.silence_those_open();
    rig.change(|world| world.point_pool_at("retired"))?;
    judge("a fault behind silent connections is in the status", 90, &|| Ok(!rig.status()?.errors().is_empty()))?;
    wait::until_true("its metrics", || Ok(operator.metric("karpenter_health_finding", &[])?.is_some()))?;
    relay.silence_all();
    judge("a leader that is cut off stops exporting", 15, &|| {
        Ok(operator.metric("karpenter_health_condition", &[])?.is_none())
    })
}
