//! Files that are generated from the code, and the test that keeps them so.

use karpenter_health_api::{definition, history_definition};

use crate::arguments::ManifestFormat;

pub fn crd(format: ManifestFormat) -> anyhow::Result<String> {
    if let ManifestFormat::Json = format {
        let list =
            serde_json::json!({"apiVersion": "v1", "kind": "List", "items": [definition(), history_definition()]});
        return Ok(format!("{list:#}\n"));
    }
    let [health, history] = [definition(), history_definition()].map(|crd| serde_saphyr::to_string(&crd));
    Ok(format!("{}---\n{}", health?, history?))
}

/// The reader's policy, with the Terraform module's variables in it.
#[cfg(test)]
fn policy_template() -> String {
    use karpenter_health_collect::{PolicyScope, reader_policy};

    let [cluster, region, account] = ["${cluster}", "${region}", "${account}"].map(|name| Some(name.to_owned()));
    format!("{:#}\n", reader_policy(&PolicyScope { cluster, region, account })).replace("arn:aws:", "arn:${partition}:")
}

#[test]
fn the_chart_knows_each_field_of_the_spec() {
    use serde_json::Value;

    fn fields(schema: &Value) -> Value {
        let own = schema.get("items").unwrap_or(schema)["properties"].as_object();
        own.into_iter().flatten().map(|(name, field)| (name.clone(), fields(field))).collect()
    }
    let values: Value =
        serde_json::from_str(include_str!("../../../charts/karpenter-health/values.schema.json")).unwrap();
    let crd = serde_json::json!(definition());
    let spec = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    assert_eq!(fields(&values["definitions"]["spec"]), fields(spec));
}

#[test]
fn generated_files_are_up_to_date() {
    use std::{env, fs, path::Path};

    let crd = format!("# Generated from crates/api by `make generate`.\n{}", crd(ManifestFormat::Yaml).unwrap());
    let schemas = Vec::from_iter(crate::schemas::files());
    for (name, wanted) in [
        ("charts/karpenter-health/crds/karpenterhealths.yaml", &crd),
        ("manifests/crd/karpenterhealths.yaml", &crd),
        ("docs/reasons.md", &karpenter_health_report::pages::manual()),
        ("terraform/policy.json.tftpl", &policy_template()),
    ]
    .into_iter()
    .chain(schemas.iter().map(|(name, schema)| (name.as_str(), schema)))
    {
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
