//! Tests with the real AWS CLI and the real OpenTofu.

mod faults;
mod fixes;
mod plans;
mod tofu;

use std::sync::MutexGuard;

use anyhow::{Context, Result, ensure};
use e2e::{Rig, World, process, tools};

/// Other people's programs may ignore the endpoint that they are given.
fn isolated_rig(world: &World) -> Result<MutexGuard<'static, Rig>> {
    let routes = std::fs::read_to_string("/proc/net/route")?;
    ensure!(routes.lines().skip(1).all(|route| route.starts_with("lo\t")), "run these tests with `make real-tools`");
    Rig::shared(world)
}

/// Runs `script` as someone who has pasted it, and fails with its first command that does.
fn shell(rig: &Rig, script: &str) -> Result<()> {
    let (mut shell, cache) = (rig.command("/bin/sh"), tempfile::tempdir()?);
    let path = format!("{}:/usr/bin:/bin", tools::repository().join(".tools/bin").display());
    shell.env("PATH", path).env("KUBECACHEDIR", cache.path()).args(["-ec", script]);
    process::run(&mut shell)?.success().with_context(|| script.to_owned()).map(drop)
}
