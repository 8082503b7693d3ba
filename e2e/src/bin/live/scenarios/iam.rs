//! The product's IAM tables, held against what the real controller asks for and does without.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use e2e::live::{CLAIMS, CLASSES, Live, RigFault, Verdict, iam_table, is_ready, items, text};
use e2e::world::{CONTROLLER_ROLE, policies};
use e2e::{Status, World};
use serde_json::json;

use super::use_capacity;
use crate::fault::{recover, start_healthy};
use crate::scenario::Scenario;

/// Several times what a launch takes, even on a busy machine.
const TIME_FOR_A_NODE: Duration = Duration::from_secs(45);

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    let tagged = healthy.clone().with(|world| world.node_class["tags"] = json!({"team": "web"}));
    let removals = granted_actions().into_iter().map(|action| {
        let name = format!("iam-without-{}", action.replace(':', "-"));
        Scenario::new(&name, healthy.clone(), move |live| without(live, &action))
    });
    [Scenario::new("iam-every-request-is-in-the-table", tagged, every_request)].into_iter().chain(removals).collect()
}

fn granted_actions() -> BTreeSet<String> {
    let policies = [policies::controller_launch(), policies::controller_support()];
    let actions =
        policies.iter().flat_map(|policy| items(policy, "/Statement")).flat_map(|each| items(each, "/Action"));
    actions.filter_map(|action| action.as_str().map(Into::into)).collect()
}

/// Takes a class through its whole life, on both kinds of capacity.
fn every_request(live: &mut Live) -> Result<()> {
    start_healthy(live)?;
    live.want_pods(1)?;
    recover(live)?;
    let mut snapshots = vec![live.snapshot()?];
    live.change(|world| use_capacity(world, "spot"))?;
    live.reach("a Spot node in place of the first", |live| {
        let claims = live.list(CLAIMS)?;
        let is_spot = |claim| text(claim, "/metadata/labels/karpenter.sh~1capacity-type") == "spot" && is_ready(claim);
        Ok(live.pods_run()? && claims.iter().all(is_spot))
    })?;
    snapshots.push(live.snapshot()?);
    live.interrupt("i-00000000000000000")?;
    live.want_pods(0)?;
    live.change(|world| world.node_pool = None)?;
    live.expect_now(Verdict::healthy().with_warning("NoNodePool"))?;
    live.rig.cluster.delete(CLASSES)?;
    live.reach("the class to go", |live| Ok(live.list(CLASSES)?.is_empty()))?;

    let checked = live.checked_permissions()?;
    let never_made =
        ["ec2:TerminateInstances", "ec2:DeleteLaunchTemplate", "iam:DeleteInstanceProfile", "sqs:DeleteMessage"]
            .into_iter()
            .find(|action| checked.iter().all(|each| each.action != *action));
    if let Some(action) = never_made {
        return Err(anyhow!("Karpenter never called {action}")).context(RigFault);
    }
    let refused = Vec::from_iter(checked.iter().filter(|each| !each.allowed));
    ensure!(refused.is_empty(), "the product passed a policy that refuses {refused:#?}");
    let unexpected = iam_table::unexpected(&checked, &snapshots)?;
    ensure!(unexpected.is_empty(), "the table lacks {unexpected:#?}");
    Ok(())
}

/// There must be an Error exactly if a pod then gets no node, now or after a restart.
fn without(live: &mut Live, action: &str) -> Result<()> {
    start_healthy(live)?;
    // Its verdict would follow each step, and this is about the one that is given before any symptom.
    live.operator = None;
    live.change(|world| world.role(CONTROLLER_ROLE).revoke(action))?;
    let before = live.rig.diagnose(&[])?;

    let mut works = gets_nodes(live, 1)?;
    if works {
        let old = live.controller_pods()?;
        live.restart_controller()?;
        live.wait_for_rollout(&old)?;
        works = gets_nodes(live, 2)? && gets_nodes(live, 3)?;
    }
    live.let_pass(6)?;
    let agrees = |status: &Status| status.errors().is_empty() == works;
    for status in [before, live.rig.diagnose(&[])?] {
        ensure!(agrees(&status), "pods get nodes: {works}, but the findings are {:#}", status.json["findings"]);
        ensure!(works || status.findings[0].mentions(action), "the first finding is not about it: {status:?}");
    }
    Ok(())
}

fn gets_nodes(live: &mut Live, pods: usize) -> Result<bool> {
    live.want_pods(pods)?;
    live.comes_within(TIME_FOR_A_NODE, Live::pods_run)
}
