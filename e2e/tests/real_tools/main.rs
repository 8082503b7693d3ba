//! Tests with the real AWS CLI and the real OpenTofu.

mod faults;
mod fixes;
mod plans;
mod tofu;

use std::sync::MutexGuard;

use anyhow::{Result, ensure};
use e2e::{Rig, World};

/// Other people's programs may ignore the endpoint that they are given.
fn isolated_rig(world: &World) -> Result<MutexGuard<'static, Rig>> {
    let routes = std::fs::read_to_string("/proc/net/route")?;
    ensure!(routes.lines().skip(1).all(|route| route.starts_with("lo\t")), "run these tests with `make real-tools`");
    Rig::shared(world)
}
