//! Pods that no pool takes, and nodes that do not leave. `Ready` stays True throughout.

use anyhow::Result;
use e2e::World;
use e2e::live::{CLAIMS, Live, Verdict, is_ready, text};
use serde_json::{Value, json};

use super::one_of;
use crate::fault::{Shows, fault, recover, start_healthy};
use crate::scenario::Scenario;

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    let at_rest = healthy.clone().with(|world| world.edit_pool(json!({"disruption": {"consolidateAfter": "Never"}})));
    vec![
        Scenario::new("leave-drift-is-held-and-then-the-drain-sticks", at_rest, held_and_stuck),
        fault("pod-lacks-a-toleration", healthy, |world| {
            world.edit_pool_template(json!({"taints": [{"key": "batch", "effect": "NoSchedule"}]}));
        })
        .shows(Shows::Logs("did not tolerate"))
        .warning("PodMatchesNoNodePool", &["Deployment/apps/web", "batch"])
        .into(),
        fault("pod-is-larger-than-any-type", healthy, |world| {
            world.edit_pool_template(
                json!({"requirements": [one_of("node.kubernetes.io/instance-type", &["m5.large"])]}),
            );
        })
        .shows(Shows::Logs("no instance type"))
        .warning("PodFitsNoInstanceType", &["m5.large", "cpu"])
        .into(),
        fault("leave-a-schedule-does-not-parse", healthy, |world| {
            world.edit_pool(
                json!({"disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": "0", "schedule": "0 25 * * *", "duration": "1h"}]}}),
            );
        })
        .warning("DisruptionBudgetInvalid", &["0 25"])
        .into(),
    ]
}

fn held_and_stuck(live: &mut Live) -> Result<()> {
    start_healthy(live)?;
    live.want_pods(1)?;
    live.wait_for_nodes()?;
    let pod = format!("/api/v1/namespaces/apps/pods/{}", text(&live.workload_pods()?[0], "/metadata/name"));
    let pin = |value| json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": value}}});
    live.rig.cluster.patch(&pod, &pin("true"))?;
    let claim = format!("{CLAIMS}/{}", text(&live.list(CLAIMS)?[0], "/metadata/name"));
    live.change(|world| world.edit_pool(json!({"template": {"metadata": {"labels": {"team": "web"}}}})))?;
    live.wait_for_condition(CLAIMS, "Drifted", "NodePoolDrifted")?;
    live.let_pass(25 * 60)?;
    live.expect_now(Verdict::healthy().with_warning("DriftBlocked"))?;

    live.rig.cluster.delete(&claim)?;
    live.wait_for_condition(CLAIMS, "Drained", "Draining")?;
    live.want_pods(2)?;
    live.reach("another node", |live| {
        let is_settled = |claim: &Value| is_ready(claim) || claim["metadata"]["deletionTimestamp"].is_string();
        Ok(live.pods_run()? && live.list(CLAIMS)?.iter().all(is_settled))
    })?;
    live.let_pass(45)?;
    // The stuck node takes all that the default budget allows.
    live.expect_now(Verdict::healthy().with_warning("NodeTerminationStuck").with_warning("DisruptionBudgetExhausted"))?;

    live.rig.cluster.patch(&pod, &pin("false"))?;
    live.reach("the node to go", |live| Ok(live.rig.cluster.get(&claim).is_err()))?;
    recover(live)
}
