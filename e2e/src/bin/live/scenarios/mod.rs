//! Every scenario, one file a topic. The slow ones come first, so that no worker is left with them at the end.
//! The comparisons take much CPU, so they are kept apart from each other and from the start.

mod boot;
mod compare_consolidation;
mod compare_drift;
mod compare_flux;
mod compare_nodes;
mod compare_pods;
mod controller;
mod endings;
mod flux;
mod healthy;
mod iam;
mod identity;
mod network;
mod nodes;
mod outages;
mod permissions;
mod provisioning;
mod refutation;
mod reports;
mod upgrade;
mod workloads;

use anyhow::{Result, ensure};
use e2e::{
    World,
    live::{Live, decisions::Tally},
};
use serde_json::{Value, json};

use crate::{
    figures::{self, Total},
    scenario::Scenario,
};

pub const TOTALS: [Total; 3] = [compare_pods::TOTAL, compare_consolidation::TOTAL, compare_consolidation::SMALL_TOTAL];

/// `healthy` is a working cluster on the release under test.
pub fn all(healthy: &World) -> Vec<Scenario> {
    let topics = [
        healthy::scenarios,
        compare_consolidation::scenarios,
        flux::scenarios,
        upgrade::scenarios,
        endings::scenarios,
        network::scenarios,
        reports::scenarios,
        outages::scenarios,
        refutation::scenarios,
        compare_nodes::scenarios,
        controller::scenarios,
        compare_drift::scenarios,
        identity::scenarios,
        compare_flux::scenarios,
        permissions::scenarios,
        nodes::scenarios,
        compare_pods::scenarios,
        provisioning::scenarios,
        boot::scenarios,
        workloads::scenarios,
        iam::scenarios,
    ];
    topics.into_iter().flat_map(|topic| topic(healthy)).collect()
}

/// Leaves the figures beside the scenarios' evidence, and fails on any difference or on too many doubts.
fn conclude(live: &Live, name: &str, tally: &Tally) -> Result<()> {
    figures::keep(live, &format!("{name}.txt"), format!("{tally:#?}\n"))?;
    ensure!(tally.wrong.is_empty() && 50 * tally.cannot_tell <= tally.yes + tally.no + tally.cannot_tell, "{tally:#?}");
    Ok(())
}

fn one_of(key: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": "In", "values": values})
}

/// An edit that sets one of the controller's variables.
fn set(name: &'static str, value: &'static str) -> impl Fn(&mut World) {
    move |world| drop(world.controller.env.insert(name.into(), value.into()))
}

fn use_capacity(world: &mut World, capacity_type: &str) {
    world.edit_pool_template(json!({"requirements": [one_of("karpenter.sh/capacity-type", &[capacity_type])]}));
}

fn fail_fleets(world: &mut World, code: &'static str, message: &'static str) {
    world.account.launches.fleet_error = Some(e2e::world::FleetError { code, message });
}

fn spend_the_vcpu_quota(world: &mut World) {
    let message = "You have requested more vCPU capacity than your current vCPU limit of 32 allows.";
    fail_fleets(world, "VcpuLimitExceeded", message);
}

/// A working world whose VPC has no way out.
fn private(healthy: &World) -> World {
    healthy.clone().with(World::go_private)
}
