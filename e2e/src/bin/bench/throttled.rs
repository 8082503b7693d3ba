//! Two hundred node roles, behind an IAM that throttles.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use e2e::world::{CONTROLLER_ROLE, NODE_ROLE, policies, role_arn};
use e2e::{Rig, World, wait};
use serde_json::json;

use crate::sheet::Sheet;

const ROLES: usize = 200;

pub fn measure(sheet: &mut Sheet) -> Result<()> {
    let names = Vec::from_iter((1..ROLES).map(|number| format!("nodes-{number}")));
    let rig = Rig::start(&World::default().with(|world| {
        world.role(CONTROLLER_ROLE).inline.insert("pass", policies::document([policies::allow("iam:PassRole", "*")]));
        // One policy of its own stands for those that real node roles share.
        let mut role = world.role(NODE_ROLE).clone();
        let statements = std::mem::take(&mut role.attached).into_values();
        let statements = statements.flat_map(|policy| policy["Statement"].as_array().cloned().unwrap_or_default());
        role.inline.insert("node", policies::document(statements));
        world.account.iam.roles.extend(names.iter().map(|name| (name.clone(), role.clone())));
        world.account.eks.access_entries.extend(names.iter().map(|name| (role_arn(name), "EC2_LINUX")));
    }))?;
    for name in &names {
        let mut class = rig.scene().node_class();
        (class["metadata"]["name"], class["spec"]["role"]) = (json!(name), json!(name));
        rig.cluster.plant([class].into_iter().chain(rig.scene().pool_of_class(name, name)))?;
    }
    rig.aws.limit_iam(Some(20))?;

    let (started, operator) = (Instant::now(), rig.watch(json!({}))?);
    wait::within(Duration::from_secs(400), "a verdict", || {
        let status = rig.status()?;
        ensure!(status.condition("Ready").status == "True" && status.unchecked().is_empty(), "{status:?}");
        Ok(())
    })?;
    let taken = started.elapsed();
    sheet.judge(
        "200 roles at 20 IAM calls a second",
        format!("{taken:.0?}"),
        "within 2 minutes",
        taken.as_secs() < 120,
    );
    sheet.note(
        "IAM calls, the throttled ones included",
        rig.aws.calls()?.iter().filter(|call| call.name.starts_with("iam:")).count(),
    );
    sheet.judge_memory("peak memory", operator.process.peak_memory_kib()?);
    Ok(())
}
