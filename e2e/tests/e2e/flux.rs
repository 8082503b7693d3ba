//! The status as Flux's health check reads it.

use anyhow::{Result, ensure};
use e2e::product::DEFAULT_HEALTH;
use e2e::{Rig, World, wait};
use serde_json::{Value, json};

#[derive(Debug, PartialEq)]
enum Health {
    Current,
    InProgress,
    Failed,
}

/// The rules of kstatus for a custom resource, in their order.
fn kstatus(object: &Value) -> Health {
    let (status, generation) = (&object["status"], &object["metadata"]["generation"]);
    if status.get("observedGeneration").is_some_and(|observed| observed != generation) {
        return Health::InProgress;
    }
    let conditions = || status["conditions"].as_array().into_iter().flatten();
    for condition in conditions().filter(|condition| condition["status"] == "True") {
        match condition["type"].as_str() {
            Some("Reconciling") => return Health::InProgress,
            Some("Stalled") => return Health::Failed,
            _ => {}
        }
    }
    match conditions().find(|condition| condition["type"] == "Ready") {
        Some(ready) if ready["status"] != "True" => Health::InProgress,
        _ => Health::Current,
    }
}

fn health(rig: &Rig) -> Result<Health> {
    Ok(kstatus(&rig.cluster.get(DEFAULT_HEALTH)?))
}

/// Waits for `Ready` to give `reason` for the present spec. Flux must not have passed the object meanwhile.
fn held_until(rig: &Rig, reason: &str) -> Result<Health> {
    let mut passed = None;
    let health = wait::until(reason, || {
        let object = rig.cluster.get(DEFAULT_HEALTH)?;
        let status = e2e::Status::from_json(object["status"].clone())?;
        let is_answered = status.condition("Ready").reason == reason
            && object["metadata"]["generation"] == status.observed_generation;
        if !is_answered && kstatus(&object) == Health::Current {
            passed = Some(status.clone());
        }
        ensure!(is_answered, "the status is {status:?}");
        Ok(kstatus(&object))
    })?;
    ensure!(passed.is_none(), "Flux would have passed {passed:?}");
    Ok(health)
}

#[test]
fn flux_passes_only_a_healthy_verdict_on_the_present_spec_and_version() -> Result<()> {
    let mut rig = Rig::shared(&World::default().with(|world| world.controller.version = "1.13.0".into()))?;
    rig.install_crd()?;
    rig.create_health("default", json!({}))?;
    assert_eq!(health(&rig)?, Health::InProgress, "a new object, with no operator");
    let mut operator = rig.operator()?;
    assert_eq!(held_until(&rig, "Healthy")?, Health::Current);

    operator.process.signal(libc::SIGSTOP)?;
    rig.kubectl(&["apply", "--kustomize=manifests/flux/instance"])?;
    assert_eq!(health(&rig)?, Health::InProgress, "a changed spec, not yet seen");
    operator.process.signal(libc::SIGCONT)?;
    assert_eq!(held_until(&rig, "AwaitingRollout")?, Health::InProgress);

    rig.apply(&World::default().with(|world| world.controller.rollout += 1))?;
    assert_eq!(held_until(&rig, "Healthy")?, Health::Current);

    rig.change(|world| world.controller.pods.clear())?;
    rig.wait_for_errors(&["ControllerScaledToZero"])?;
    assert_eq!(health(&rig)?, Health::InProgress, "a fault");
    rig.apply(&World::default())?;
    assert_eq!(held_until(&rig, "Healthy")?, Health::Current);

    rig.patch_spec(json!({"skipSources": ["s3"]}))?;
    assert_eq!(held_until(&rig, "InvalidSpec")?, Health::Failed);
    rig.patch_spec(json!({"skipSources": null, "suspend": true}))?;
    assert_eq!(held_until(&rig, "Suspended")?, Health::InProgress);
    Ok(())
}

#[test]
fn the_helm_releases_values_fit_the_chart() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let built = rig.kubectl(&["kustomize", "manifests/flux/operator"])?.replace("${REGISTRY}", "registry");
    let objects: Vec<Value> = serde_saphyr::from_multiple(&built)?;
    let release = objects.iter().find(|object| object["kind"] == "HelmRelease").expect("a HelmRelease");
    let values = rig.folder().join("flux-values.json");
    std::fs::write(&values, release["spec"]["values"].to_string())?;

    let rendered = rig.helm(&["template", "charts/karpenter-health", &format!("--values={}", values.display())])?;
    assert!(rendered.contains("registry/karpenter-health:"), "{rendered}");
    assert!(!rendered.contains("kind: KarpenterHealth\n"), "an instance would fail the release: {rendered}");
    Ok(())
}
