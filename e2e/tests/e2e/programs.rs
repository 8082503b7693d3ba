//! What a program reads: each command's JSON, against the schema that is shipped for it.

use std::process::Command;

use anyhow::{Context, Result};
use e2e::{Rig, World, process, tools};
use serde_json::json;

const VALIDATE: &str =
    "import json, sys, jsonschema; jsonschema.validate(json.load(sys.stdin), json.load(open(sys.argv[1])))";

fn validate(schema: &str, document: &str) -> Result<String> {
    let schema = tools::repository().join(format!("schemas/{schema}.json"));
    process::run_with_input(Command::new(tools::python()?).args(["-c", VALIDATE]).arg(schema), document)?.success()
}

#[test]
fn each_output_fits_its_schema() -> Result<()> {
    let rig = Rig::shared(&World::default().with(|world| world.account.interruption.rules = false))?;
    let _operator = rig.watch(json!({}))?;
    rig.wait_for_ready("True")?;
    let name_of = |kind: &str| rig.kubectl(&["get", kind, "-n=kube-system", "-o=jsonpath={.items[0].metadata.name}"]);
    let pool = rig.folder().join("pool.json");
    std::fs::write(
        &pool,
        rig.kubectl(&["get", "nodepool", "default", "-o=json"])?.replace("\"default\"", "\"other\""),
    )?;
    for (schema, words) in [
        ("status", "diagnose --upgrade-kubernetes-to 1.36".into()),
        ("status", "status".into()),
        ("fleet", "status --all-contexts".into()),
        ("why", format!("why node {}", name_of("nodeclaims")?)),
        ("why", format!("why pod kube-system/{}", name_of("pods")?)),
        ("savings", "savings".into()),
        ("check", format!("check -f {}", pool.display())),
        ("history", "history".into()),
        ("explain", "explain".into()),
        ("explain", "explain CrdMissing".into()),
        ("error", "why pod apps/absent".into()),
        ("error", "diagnose --no-such-flag".into()),
    ] {
        let output = rig.run(&Vec::from_iter(words.split(' ').chain(["-o", "json"])))?;
        assert_eq!(output.code == 2, schema == "error", "{words}: {output:#?}");
        validate(schema, &output.stdout).with_context(|| words.clone())?;
    }
    assert!(validate("why", r#"{"subject": "Pod/apps/web", "verdict": "Perhaps"}"#).is_err());
    Ok(())
}
