//! Lifts all that `savings` lists, and lets Karpenter finish.

use anyhow::{Context, Result, ensure};
use e2e::live::Live;
use fastrand::Rng;
use karpenter_health_diagnosis::{
    savings::{Holder, Kind, savings},
    why::Change,
};

use super::{
    QUIET_TIME, moves_since,
    seeded::{Cluster, settle, stir},
    snapshot,
};
use crate::figures;

const NODES: usize = 30;

pub fn compare(live: &mut Live, random: &mut Rng, name: &str) -> Result<()> {
    let mut cluster = Cluster::launch(live, random, "whole", NODES)?;
    let before = snapshot(live)?;
    let promise = savings(&before, &[]);
    promise.holders.iter().try_for_each(|holder| lift(live, &mut cluster, holder))?;
    settle(live)?;
    cluster.set_budgets(live, "100%")?;
    let mut place = live.log().len();
    while live.comes_within(QUIET_TIME, |live| stir(live, &cluster).map(|()| !moves_since(live, place).is_empty()))? {
        place = live.log().len();
        settle(live)?;
    }
    let after = snapshot(live)?;
    let costs = promise.cost.zip(savings(&after, &[]).cost).context("a cost is not known")?;
    let (promised, freed) = (promise.saving.unwrap_or(0.0), costs.0 - costs.1);
    let line =
        format!("Of ${:.3} an hour, savings promised ${promised:.3}, and Karpenter freed ${freed:.3}.\n", costs.0);
    figures::keep(live, &format!("{name}.txt"), &line)?;
    figures::keep(live, &format!("{name}.before.json"), before.to_json())?;
    figures::keep(live, &format!("{name}.after.json"), after.to_json())?;
    ensure!((promised - freed).abs() <= 0.15 * promised, "{line}");
    Ok(())
}

/// The budgets are left for last.
fn lift(live: &mut Live, cluster: &mut Cluster, holder: &Holder) -> Result<()> {
    match holder.kind {
        Kind::Budget => Ok(()),
        Kind::Gate => {
            let (old, gates) = (live.controller_pods()?, live.rig.world().controller.env["FEATURE_GATES"].clone());
            live.change(|world| {
                _ = world.controller.env.insert("FEATURE_GATES".into(), gates + ",SpotToSpotConsolidation=true")
            })?;
            live.wait_for_rollout(&old)
        }
        kind => {
            let change = Change { kind, subject: holder.subject.clone(), key: None, message: String::new() };
            ensure!(cluster.make(live, &change)?, "the rig cannot lift {holder:?}");
            Ok(())
        }
    }
}
