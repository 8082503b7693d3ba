//! Files that are generated from the code, and the test that keeps them so.

pub fn crd() -> anyhow::Result<String> {
    Ok(serde_saphyr::to_string(&karpenter_health_api::definition())?)
}

#[test]
fn generated_files_are_up_to_date() {
    use std::{env, fs, path::Path};

    let crd = format!("# Generated from crates/api by `make generate`.\n{}", crd().unwrap());
    for (name, wanted) in [
        ("charts/karpenter-health/crds/karpenterhealths.yaml", &crd),
        ("manifests/crd/karpenterhealths.yaml", &crd),
        ("docs/reasons.md", &crate::pages::manual()),
    ] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(name);
        if env::var_os("UPDATE_GENERATED").is_some() {
            fs::write(&path, wanted).unwrap();
        }
        assert!(
            fs::read_to_string(&path).is_ok_and(|found| found == *wanted),
            "{name} is out of date; run `make generate`"
        );
    }
}
