//! Lifts all that `savings` lists, and lets Karpenter finish.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use e2e::live::Live;
use fastrand::Rng;
use karpenter_health_diagnosis::{
    savings::{Holder, Kind, savings},
    why::Change,
};

use super::{
    PARTS, QUIET_TIME, has_moved,
    seeded::{Cluster, settle, stir},
    snapshot,
    speed::evaluations,
};
use crate::figures::{self, Total};

const LARGE: usize = 100;
const SMALL: usize = 30;
/// Longer than Karpenter takes from one move to the next.
const PAUSE: Duration = Duration::from_secs(30);
/// The first may have begun before the cluster was at rest, and another may have lost its move in validation.
const FRUITLESS_PASSES: f64 = 3.0;
const TIME_FOR_PASSES: Duration = Duration::from_mins(15);
/// Karpenter caches offerings for five minutes, and exports their prices once a minute.
const TIME_FOR_PRICES: Duration = Duration::from_mins(8);
const PRICES: &str = "karpenter_cloudprovider_instance_type_offering_price_estimate";

/// On one small cluster, two runs of Karpenter itself differ by more than the bound. So these are judged by their sum.
pub const SMALL_TOTAL: Total = Total {
    name: "compare-savings-small",
    parts: PARTS,
    is_met: |count| is_near(count("promised") as f64, count("freed") as f64),
};

fn is_near(promised: f64, freed: f64) -> bool {
    (promised - freed).abs() <= 0.15 * promised
}

pub fn compare_large(live: &mut Live, random: &mut Rng, name: &str) -> Result<()> {
    let (promised, freed) = promised_and_freed(live, random, name, LARGE)?;
    ensure!(is_near(promised, freed), "savings promised ${promised:.3} an hour, and Karpenter freed ${freed:.3}");
    Ok(())
}

pub fn compare_small(live: &mut Live, random: &mut Rng, name: &str) -> Result<()> {
    let (promised, freed) = promised_and_freed(live, random, name, SMALL)?;
    ensure!(promised > 0.0 && freed > 0.0, "savings promised ${promised:.3} an hour, and Karpenter freed ${freed:.3}");
    let cents = |dollars: f64| (dollars * 100.0).round() as usize;
    figures::keep_counts(live, name, &[("promised", cents(promised)), ("freed", cents(freed))])
}

/// Both are in dollars an hour.
fn promised_and_freed(live: &mut Live, random: &mut Rng, name: &str, nodes: usize) -> Result<(f64, f64)> {
    let mut cluster = Cluster::launch(live, random, "whole", nodes)?;
    let before = snapshot(live)?;
    let promise = savings(&before, &[]);
    promise.holders.iter().try_for_each(|holder| lift(live, &mut cluster, holder))?;
    settle(live)?;
    live.reach_within(TIME_FOR_PRICES, "Karpenter to reckon with Spot prices", knows_spot_prices)?;
    cluster.set_budgets(live, "100%")?;
    let_karpenter_finish(live, &cluster)?;
    let after = snapshot(live)?;
    let costs = promise.cost.zip(savings(&after, &[]).cost).context("a cost is not known")?;
    let (promised, freed) = (promise.saving.unwrap_or(0.0), costs.0 - costs.1);
    let line =
        format!("Of ${:.3} an hour, savings promised ${promised:.3}, and Karpenter freed ${freed:.3}.\n", costs.0);
    figures::keep(live, &format!("{name}.txt"), &line)?;
    figures::keep(live, &format!("{name}.before.json"), before.to_json())?;
    figures::keep(live, &format!("{name}.after.json"), after.to_json())?;
    Ok((promised, freed))
}

/// A controller that lists its offerings before it has read the prices takes Spot to cost as much as on-demand. The
/// steps for the gate say to wait that out.
fn knows_spot_prices(live: &Live) -> Result<bool> {
    let sum = |capacity_type: &str| live.metric(&[PRICES, &format!("capacity_type=\"{capacity_type}\"")]);
    // In this order, prices that first appear between the two reads cannot pass for a discount.
    let on_demand = sum("on-demand")?;
    Ok(sum("spot")? < 0.9 * on_demand)
}

/// Listing a large cluster takes much CPU, so only the log is watched until Karpenter pauses.
fn let_karpenter_finish(live: &mut Live, cluster: &Cluster) -> Result<()> {
    let mut place = live.log().len();
    while moves_again(live, cluster, place)? {
        while live.comes_within(PAUSE, |live| Ok(has_moved(live, place)))? {
            place = live.log().len();
        }
        settle(live)?;
    }
    Ok(())
}

/// On a busy machine one pass can take minutes, so silence alone does not show that Karpenter has finished.
fn moves_again(live: &mut Live, cluster: &Cluster, place: usize) -> Result<bool> {
    let (began, passes) = (Instant::now(), evaluations(live, "count")?);
    live.reach_within(TIME_FOR_PASSES, "Karpenter to move or to finish", |live| {
        stir(live, cluster)?;
        let has_finished = began.elapsed() > QUIET_TIME && evaluations(live, "count")? >= passes + FRUITLESS_PASSES;
        Ok(has_finished || has_moved(live, place))
    })?;
    Ok(has_moved(live, place))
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
