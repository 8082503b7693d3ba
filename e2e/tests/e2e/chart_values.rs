//! What the chart's values make of its objects, through the real `helm template`.

use anyhow::{Context, Result};
use e2e::{Rig, World};
use serde_json::{Value, json};

const MONITORING: &str = "serviceMonitor.enabled=true,prometheusRule.enabled=true,grafanaDashboard.enabled=true";

fn render(values: Value) -> Result<Vec<Value>> {
    let rig = Rig::shared(&World::default())?;
    let file = rig.folder().join("values.json");
    std::fs::write(&file, values.to_string())?;
    let flags = ["--set=image.repository=local", "--set", MONITORING, &format!("--values={}", file.display())];
    let rendered = rig.helm(&[&["template", "--namespace=own", "charts/karpenter-health"], &flags[..]].concat())?;
    Ok(serde_saphyr::from_multiple(&rendered)?)
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Result<&'a Value> {
    objects.iter().find(|object| object["kind"] == kind).with_context(|| format!("there is no {kind}"))
}

#[test]
fn common_labels_reach_every_object_and_replace_none_of_its_own() -> Result<()> {
    let labels = json!({"team": "platform", "app.kubernetes.io/name": "other"});
    let objects = render(json!({"commonLabels": labels, "serviceMonitor": {"labels": {"team": "platform"}}}))?;
    for object in objects.iter().chain([&of_kind(&objects, "Deployment")?["spec"]["template"]]) {
        let labels = &object["metadata"]["labels"];
        assert_eq!([&labels["team"], &labels["app.kubernetes.io/name"]], ["platform", "karpenter-health"], "{object}");
    }
    Ok(())
}

#[test]
fn the_pod_takes_a_spread_and_security_contexts_and_the_roles_can_be_left_out() -> Result<()> {
    let spread = json!([{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}]);
    let objects = render(json!({
        "topologySpreadConstraints": spread,
        "podSecurityContext": {"runAsUser": 1000},
        "securityContext": {"readOnlyRootFilesystem": false},
        "rbac": {"create": false},
    }))?;
    let pod = &of_kind(&objects, "Deployment")?["spec"]["template"]["spec"];
    assert_eq!(pod["topologySpreadConstraints"], spread);
    assert_eq!([&pod["securityContext"]["runAsUser"], &pod["securityContext"]["runAsGroup"]], [1000, 65532]);
    let container = &pod["containers"][0]["securityContext"];
    assert_eq!([&container["readOnlyRootFilesystem"], &container["allowPrivilegeEscalation"]], [false, false]);
    assert!(objects.iter().all(|object| object["apiVersion"] != "rbac.authorization.k8s.io/v1"));
    Ok(())
}

#[test]
fn the_monitoring_objects_move_and_each_alert_has_a_switch() -> Result<()> {
    let alerts = |objects: &[Value]| -> Result<Vec<Value>> {
        Ok(serde_json::from_value(of_kind(objects, "PrometheusRule")?["spec"]["groups"][0]["rules"].clone())?)
    };
    let there = json!({"namespace": "monitoring"});
    let rule = json!({"namespace": "monitoring", "alertAnnotations": {"owner": "platform", "summary": "mine"}});
    let objects = render(json!({"serviceMonitor": there, "grafanaDashboard": there, "prometheusRule": rule}))?;
    for kind in ["ServiceMonitor", "PrometheusRule", "ConfigMap"] {
        assert_eq!(of_kind(&objects, kind)?["metadata"]["namespace"], "monitoring");
    }
    assert_eq!(of_kind(&objects, "ServiceMonitor")?["spec"]["namespaceSelector"]["matchNames"], json!(["own"]));
    let all = alerts(&objects)?;
    assert!(all.iter().all(|it| it["annotations"]["owner"] == "platform" && it["annotations"]["summary"] != "mine"));

    let switches = ["error", "warning", "scheduling", "disruption", "sourceUnreadable", "notReady", "stale", "absent"];
    assert_eq!(all.len(), switches.len());
    for (switch, alert) in switches.into_iter().zip(&all) {
        let left = alerts(&render(json!({"prometheusRule": {switch: {"enabled": false}}}))?)?;
        assert!(left.len() == all.len() - 1 && left.iter().all(|other| other["alert"] != alert["alert"]), "{switch}");
    }
    Ok(())
}

#[test]
fn a_map_or_list_that_is_left_empty_is_as_good_as_none() -> Result<()> {
    let proxy = json!({"url": "http://127.0.0.1:1"});
    let empty = json!({
        "podAnnotations": null, "podLabels": null, "serviceAccount": {"annotations": null},
        "prometheusRule": {"alertLabels": null}, "proxy": {"url": proxy["url"], "noProxy": null},
    });
    assert_eq!(render(empty)?, render(json!({"proxy": proxy}))?);
    Ok(())
}
