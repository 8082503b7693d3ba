//! Prices as the binary reads them, and what becomes of an answer without them.

use anyhow::Result;
use e2e::{Rig, World, aws::Fault, process};
use serde_json::{Value, json};

/// Its one node of Karpenter's is an empty m5.large, in a pool that consolidates none.
fn held_rig() -> Result<std::sync::MutexGuard<'static, Rig>> {
    let rig = Rig::shared(&World::default())?;
    let labels = ["node.kubernetes.io/instance-type=m5.large", "karpenter.sh/capacity-type=on-demand"];
    rig.kubectl(&["label", "nodes", "--selector=karpenter.sh/nodepool", "--overwrite", labels[0], labels[1]])?;
    let never = json!({"spec": {"disruption": {"consolidateAfter": "Never"}}});
    rig.kubectl(&["patch", "nodepool", "default", "--type=merge", "-p", &never.to_string()])?;
    Ok(rig)
}

fn savings(rig: &Rig, cache: &std::path::Path, code: i32) -> Result<Value> {
    let output = process::run(rig.product()?.env("XDG_CACHE_HOME", cache).args(["savings", "-o=json"]))?;
    assert_eq!(output.code, code, "{output:#?}");
    Ok(serde_json::from_str(&output.stdout)?)
}

#[test]
fn prices_are_read_once_and_again_if_their_cache_is_damaged() -> Result<()> {
    let (rig, cache) = (held_rig()?, tempfile::tempdir()?);
    let reads_prices = || {
        rig.aws.forget_calls()?;
        let holder = savings(&rig, cache.path(), 0)?["holders"][0].take();
        assert_eq!((&holder["kind"], &holder["saving"]), (&json!("Policy"), &json!(0.0938)));
        anyhow::Ok(rig.aws.calls()?.iter().any(|call| format!("{call:?}").contains("GetProducts")))
    };
    assert_eq!([reads_prices()?, reads_prices()?], [true, false]);
    for file in std::fs::read_dir(cache.path().join("karpenter-health"))? {
        std::fs::write(file?.path(), "{\"onDemand\":")?;
    }
    assert!(reads_prices()?);
    Ok(())
}

#[test]
fn without_prices_a_deletion_is_still_foretold_and_the_answer_says_what_to_grant() -> Result<()> {
    let (rig, cache) = (held_rig()?, tempfile::tempdir()?);
    rig.aws.set_faults(&[("pricing:*", Fault::Deny)])?;
    let answer = savings(&rig, cache.path(), 3)?;
    assert_eq!((answer["holders"][0]["nodes"].as_array().map(Vec::len), &answer["saving"]), (Some(1), &Value::Null));
    assert!(answer["unknown"].to_string().contains("pricing:GetProducts was denied"), "{answer:#}");
    Ok(())
}

#[test]
fn a_snapshot_holds_the_prices_and_a_verdict_reads_none() -> Result<()> {
    let rig = held_rig()?;
    let file = rig.folder().join("priced.json");
    process::run(rig.product()?.args(["snapshot", "-o"]).arg(&file))?.success()?;
    let report =
        process::run(e2e::product::offline()?.args(["savings", "-o=markdown", "--from"]).arg(&file))?.success()?;
    assert!(report.contains("\\$0.094 an hour: NodePool/default"), "{report}");
    let misspelt =
        process::run(e2e::product::offline()?.args(["savings", "--node-pools=defualt", "--from"]).arg(&file))?;
    assert!(misspelt.code == 2 && misspelt.stderr.contains("the pools are default"), "{misspelt:#?}");
    rig.aws.forget_calls()?;
    rig.diagnose(&[])?;
    assert!(rig.aws.calls()?.iter().all(|call| !format!("{call:?}").contains("Price")));
    Ok(())
}

#[test]
fn check_says_for_how_many_nodes_a_change_lets_consolidation_start() -> Result<()> {
    let rig = held_rig()?;
    let mut pool: Value = serde_json::from_str(&rig.kubectl(&["get", "nodepool", "default", "-o=json"])?)?;
    pool["spec"]["disruption"]["consolidateAfter"] = "1m".into();
    let report =
        process::run_with_input(rig.product()?.args(["check", "-f", "-", "-o=json"]), pool.to_string())?.success()?;
    let shift = serde_json::from_str::<Value>(&report)?["consolidation"][0].take();
    assert_eq!(
        [&shift["starts"], &shift["nodes"], &shift["saving"]],
        [&json!(true), &json!(1), &json!(0.0938)],
        "{report}"
    );
    Ok(())
}
