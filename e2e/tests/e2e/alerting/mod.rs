//! The chart's alerts and dashboard, through the real `promtool` and Prometheus.

mod prometheus;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use e2e::{Rig, World, process, scenarios, tools, wait};
use serde_json::{Value, json};

use self::prometheus::Prometheus;

/// Writes the chart's rules to `rules.yaml` in `folder`, as the Prometheus Operator would.
fn write_rules(rig: &Rig, folder: &Path, flags: &[&str]) -> Result<()> {
    let values = "--set=image.repository=local,prometheusRule.enabled=true,prometheusRule.docsUrl=https://docs.test/";
    let template = ["template", "charts/karpenter-health", "--show-only=templates/prometheusrule.yaml", values];
    let rule: Value = serde_saphyr::from_str(&rig.helm(&[&template, flags].concat())?)?;
    Ok(fs::write(folder.join("rules.yaml"), rule["spec"].to_string())?)
}

#[test]
fn the_rules_pass_their_promtool_cases() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let folder = tempfile::tempdir_in(rig.folder())?;
    write_rules(&rig, folder.path(), &[])?;
    fs::write(folder.path().join("cases.yaml"), include_str!("cases.yaml"))?;
    let mut promtool = rig.command(tools::tool("promtool")?);
    let verdict = process::run(promtool.current_dir(&folder).args(["test", "rules", "cases.yaml"]))?.success()?;
    assert!(verdict.contains("SUCCESS"), "{verdict}");
    Ok(())
}

#[test]
fn a_real_fault_pages_once_and_fills_the_dashboard() -> Result<()> {
    let rig = Rig::shared(&scenarios::renamed_release())?;
    let folder = tempfile::tempdir_in(rig.folder())?;
    write_rules(&rig, folder.path(), &["--set=prometheusRule.error.for=1s,prometheusRule.absent.for=1s"])?;
    // A pod that no pool takes and a node that ends fill the last panels.
    crate::history::plant(&rig, "ends", json!([]))?;
    rig.cluster.plant([crate::waiting_pods::waiting_pod(&rig, json!({"nodeSelector": {"taem": "web"}}))])?;
    let operator = rig.watch(json!({}))?;
    crate::history::wait_for_roster(&rig, "default-ends")?;
    rig.cluster.delete(&format!("{}/default-ends", e2e::live::CLAIMS))?;
    wait::until_true("its ending", || Ok(operator.metric("karpenter_health_node_endings_total", &[])?.is_some()))?;
    // A second object sees the same fault, and must not page again.
    rig.create_health("second", json!({}))?;
    let prometheus = Prometheus::start(&rig, folder.path(), operator.port)?;

    let page = wait::until("one page, from both objects", || {
        let findings = prometheus.query(r#"karpenter_health_finding{severity="Error"} > 0"#)?;
        let firing = prometheus.firing()?;
        ensure!(findings.len() == 2 && firing.len() == 1, "{findings:?} fire {firing:?}");
        ensure!(firing[0]["labels"]["alertname"] == "KarpenterBroken", "{firing:?}");
        Ok(firing[0].clone())
    })?;
    assert_eq!(page["labels"]["reason"], "PodIdentityAssociationMismatch");
    assert_eq!(page["labels"]["cluster"], "demo");
    assert_eq!(page["annotations"]["runbook_url"], "https://docs.test/reasons.md#podidentityassociationmismatch");

    let dashboard =
        fs::read_to_string(tools::repository().join("charts/karpenter-health/dashboards/karpenter-health.json"))?;
    for panel in serde_json::from_str::<Value>(&dashboard)?["panels"].as_array().context("no panels")? {
        let query = panel["targets"][0]["expr"].as_str().context("a panel has no query")?;
        for (cluster, has_data) in [(".*", true), ("demo", true), ("another", false)] {
            let series = prometheus.query(&query.replace("$cluster", cluster))?;
            assert_eq!(!series.is_empty(), has_data, "{} for {cluster}: {series:?}", panel["title"]);
        }
    }

    drop(operator);
    wait::until_true("the operator to be missed", || {
        Ok(prometheus.firing()?.iter().any(|alert| alert["labels"]["alertname"] == "KarpenterHealthAbsent"))
    })
}
