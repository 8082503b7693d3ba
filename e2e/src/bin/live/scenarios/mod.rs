//! Every scenario, one file a topic. The slow ones come first, so that no worker is left with them at the end.

mod controller;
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

use e2e::World;
use serde_json::{Value, json};

use crate::scenario::Scenario;

/// `healthy` is a working cluster on the release under test.
pub fn all(healthy: &World) -> Vec<Scenario> {
    let topics = [
        healthy::scenarios,
        flux::scenarios,
        network::scenarios,
        reports::scenarios,
        outages::scenarios,
        refutation::scenarios,
        controller::scenarios,
        identity::scenarios,
        permissions::scenarios,
        nodes::scenarios,
        provisioning::scenarios,
        iam::scenarios,
    ];
    topics.into_iter().flat_map(|topic| topic(healthy)).collect()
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
