//! The steps that `diagnose --upgrade-to` prints, followed under the real Karpenter.

use std::{thread::sleep, time::Duration};

use anyhow::{Result, bail, ensure};
use e2e::{
    live::{CLAIMS, Live, condition, text, world_of},
    world::CONTROLLER_ROLE,
};

use crate::{
    fault::{recover, start_healthy},
    scenario::Scenario,
};

const TARGET: &str = "1.15.0";
const NEW_ACTION: &str = "ec2:DescribeInstanceStatus";
/// The new controller judges each claim for drift as it starts.
const TIME_TO_DRIFT: Duration = Duration::from_secs(20);

pub fn scenarios(_: &e2e::World) -> Vec<Scenario> {
    let old = world_of("1.8.2").with(|world| world.role(CONTROLLER_ROLE).revoke(NEW_ACTION));
    vec![Scenario::new("upgrade-by-the-printed-steps", old, follow)]
}

fn follow(live: &mut Live) -> Result<()> {
    start_healthy(live)?;
    live.want_pods(1)?;
    recover(live)?;
    let first = live.list(CLAIMS)?.remove(0);
    let steps = live.rig.diagnose(&["--upgrade-to", TARGET])?.json["upgradeSteps"].take();
    ensure!(steps.as_array().is_some_and(|steps| steps.len() == 3), "{steps:#}");
    for (pods, step) in (2..).zip(steps.as_array().into_iter().flatten()) {
        ensure!(step["replacedNodes"] == 0, "{step:#}");
        match text(step, "/title").split(' ').next() {
            Some("Grant") if text(step, "/fix").contains(NEW_ACTION) => live.apply(&world_of("1.8.2"))?,
            Some("Install") => live.install_crds_of(TARGET)?,
            Some("Upgrade") => {
                let old = live.controller_pods()?;
                live.change(|world| world.controller.version = TARGET.into())?;
                live.wait_for_rollout(&old)?;
            }
            _ => bail!("the step cannot be followed: {step:#}"),
        }
        live.want_pods(pods)?;
        recover(live)?;
    }
    sleep(TIME_TO_DRIFT);
    let claims = live.list(CLAIMS)?;
    ensure!(
        claims.iter().any(|claim| claim["metadata"]["uid"] == first["metadata"]["uid"]),
        "the first node was replaced"
    );
    ensure!(claims.iter().all(|claim| condition(claim, "Drifted").is_null()), "a node has drifted: {claims:#?}");
    let after = live.rig.diagnose(&["--upgrade-to", TARGET])?;
    ensure!(after.condition("UpgradeReady").status == "True" && after.json["upgradeSteps"].is_null(), "{after:?}");
    Ok(())
}
