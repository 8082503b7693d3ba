//! The Flux manifests. The gate itself is tested under the real Flux, by `make live`.

use anyhow::Result;
use e2e::{Rig, World};
use serde_json::Value;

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
