//! `snapshot` and `diagnose --from`: a file that gives the same findings anywhere.

use std::fs;

use anyhow::Result;
use e2e::product::Finding;
use e2e::{Rig, Status, World, scenarios};
use serde_json::{Value, json};

use crate::expect;

/// The findings without `since`, which is the time of each check.
fn timeless(mut status: Status) -> Vec<Finding> {
    status.findings.iter_mut().for_each(|finding| finding.since = None);
    status.findings
}

#[test]
fn a_snapshot_gives_the_live_findings_without_cluster_or_aws() -> Result<()> {
    let mut rig = Rig::shared(&scenarios::missing_endpoints())?;
    let file = rig.folder().join("snapshot.json").display().to_string();
    let live = rig.diagnose(&[])?;
    assert_eq!(rig.run(&["snapshot", "-o", &file])?.success()?, "");

    rig.reset(&World::default())?;
    assert_eq!(rig.run(&["diagnose", "--from", &file])?.code, 1);
    assert_eq!(timeless(rig.diagnose(&["--from", &file])?), timeless(live));
    assert!(rig.aws.calls()?.is_empty() && rig.cluster.requests()?.is_empty());
    Ok(())
}

#[test]
fn cut_foreign_and_newer_files_are_each_refused_for_what_they_are() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let whole = rig.run(&["snapshot"])?.success()?;
    let mut newer: Value = serde_json::from_str(&whole)?;
    newer["formatVersion"] = json!(99);
    let file = rig.folder().join("refused.json").display().to_string();
    for (content, words) in [
        (&whole[..whole.len() / 2], "cut short"),
        ("", "empty"),
        (r#"{"apiVersion": "v1", "kind": "Pod"}"#, "not a karpenter-health snapshot"),
        ("ERROR controller Reconciler error", "--logs"),
        (&newer.to_string(), "version 99"),
    ] {
        fs::write(&file, content)?;
        expect::refusal(&rig.run(&["diagnose", "--from", &file])?, &["refused.json", words]);
    }
    expect::refusal(&rig.run(&["diagnose", "--from", "absent.json"])?, &["absent.json"]);
    Ok(())
}

#[test]
fn the_examples_show_what_their_names_say() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let example = |name: &str| rig.diagnose(&["--from", &format!("examples/snapshots/{name}.json")]);
    expect::healthy(&example("healthy")?);
    assert_eq!(example("renamed-release")?.errors(), ["PodIdentityAssociationMismatch"]);
    assert_eq!(example("private-cluster")?.errors(), ["VpcEndpointMissing"; 2]);
    assert_eq!(example("node-not-joining")?.errors(), ["NodeRoleNotAuthorized"]);
    Ok(())
}
