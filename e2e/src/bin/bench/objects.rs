//! What twenty `KarpenterHealth` objects read of Kubernetes, against one.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use e2e::product::HEALTHS;
use e2e::{Rig, Status, World, wait};
use serde_json::json;

use crate::sheet::Sheet;

pub fn measure(sheet: &mut Sheet) -> Result<()> {
    let (one, twenty) = (reads(1)?, reads(20)?);
    sheet.judge(
        "reads and watches, for one and for twenty",
        format!("{one} and {twenty}"),
        "at most twice",
        twenty <= 2 * one,
    );
    Ok(())
}

/// From the operator's start, through a fault, until half a minute of checks has passed. Its Lease is not counted.
fn reads(objects: usize) -> Result<usize> {
    let mut rig = Rig::start(&World::default())?;
    rig.install_crd()?;
    (0..objects).try_for_each(|number| rig.create_health(&format!("team-{number}"), json!({"interval": "10s"})))?;
    let _operator = rig.operator()?;
    let all_are = |rig: &Rig, wanted: &str| {
        wait::until_true(&format!("Ready={wanted} everywhere"), || {
            let statuses =
                rig.cluster.list(HEALTHS)?.into_iter().map(|mut object| Status::from_json(object["status"].take()));
            Ok(statuses.collect::<Result<Vec<_>>>()?.iter().all(|status| status.condition("Ready").status == wanted))
        })
    };
    all_are(&rig, "True")?;
    rig.change(|world| world.point_pool_at("retired"))?;
    all_are(&rig, "False")?;
    sleep(Duration::from_secs(30));
    let requests = rig.cluster.requests()?;
    Ok(requests
        .iter()
        .filter(|request| !request.is_write() && !request.uri.contains("/leases/karpenter-health"))
        .count())
}
