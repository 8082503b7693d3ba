//! Pods that no pool takes, and nodes that do not leave. `Ready` stays True throughout.

use anyhow::Result;
use e2e::World;
use e2e::live::{CLAIMS, Live, Verdict, is_ready, text};
use serde_json::{Value, json};

use super::one_of;
use crate::fault::{Shows, fault, recover, start_healthy};
use crate::scenario::Scenario;

const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
const OTHER_ZONE: &str = "us-west-2b";

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    let at_rest = healthy.clone().with(|world| world.edit_pool(json!({"disruption": {"consolidateAfter": "Never"}})));
    let with_volume = healthy.clone().with(|world| world.extra.extend(volume_and_its_claim()));
    let mounts = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "orders"}}]});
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
        fault("pod-must-spread-to-a-zone-that-no-pool-has", healthy, keep_to_one_zone)
            .with_pods(2, spread_over_zones())
            .shows(Shows::Logs("topology"))
            .warning("TopologyUnsatisfiable", &[OTHER_ZONE])
            .into(),
        fault("pod-has-its-volume-in-another-zone", &with_volume, keep_to_one_zone)
            .with_pods(1, mounts.clone())
            .shows(Shows::Logs("could not schedule pod"))
            .warning("VolumeZoneUnavailable", &[OTHER_ZONE])
            .into(),
        fault("pod-names-a-volume-claim-that-is-missing", &with_volume, |world| world.extra.clear())
            .with_pods(1, mounts)
            .healthy_at_first()
            .shows(Shows::Event("orders"))
            .warning("PodIgnored", &["orders"])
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

fn keep_to_one_zone(world: &mut World) {
    world.edit_pool_template(json!({"requirements": [one_of(ZONE_LABEL, &["us-west-2a"])]}));
}

fn spread_over_zones() -> Value {
    json!({"topologySpreadConstraints": [{
        "topologyKey": ZONE_LABEL,
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }]})
}

fn volume_and_its_claim() -> [Value; 2] {
    let (size, modes) = (json!({"storage": "1Gi"}), ["ReadWriteOnce"]);
    let volume = json!({
        "capacity": size,
        "accessModes": modes,
        "csi": {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-0123456789abcdef0"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [one_of(ZONE_LABEL, &[OTHER_ZONE])]}]}},
    });
    let claim = json!({"volumeName": "orders", "accessModes": modes, "resources": {"requests": size}});
    let name = json!({"namespace": "apps", "name": "orders"});
    [
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "orders"}, "spec": volume}),
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": name, "spec": claim}),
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
