//! `check` against a cluster: the changes behind the founding reports, and what it may read and show.
//! Those that began in Terraform are made with the real OpenTofu in `tests/real_tools`.

use std::fs;

use anyhow::{Context, Result};
use e2e::world::{CONTROLLER_ROLE, Crds, role_arn};
use e2e::{Rig, World, process, product};
use serde_json::{Value, json};

use crate::expect;

/// The objects that people would apply for the present world after `edit`.
pub fn manifests(rig: &Rig, edit: impl FnOnce(&mut World)) -> String {
    let world = rig.world().clone().with(edit);
    let mut scene = rig.scene();
    scene.world = &world;
    let is_applied = |object: &Value| {
        ["Deployment", "ServiceAccount", "Service", "NodePool", "EC2NodeClass"]
            .iter()
            .any(|kind| object["kind"] == *kind)
            || (object["kind"] == "CustomResourceDefinition" && world.crds != rig.world().crds)
    };
    json!(Vec::from_iter(scene.objects().into_iter().filter(is_applied))).to_string()
}

fn check(rig: &Rig, edit: impl FnOnce(&mut World)) -> Result<(i32, Value)> {
    let output =
        process::run_with_input(rig.product()?.args(["check", "-f", "-", "-o", "json"]), manifests(rig, edit))?;
    assert!(rig.cluster.requests()?.iter().all(|request| !request.is_write() && request.resource != "secrets"));
    Ok((output.code, serde_json::from_str(&output.stdout).with_context(|| format!("{output:#?}"))?))
}

fn reasons<'a>(outcome: &'a Value, list: &str) -> Vec<&'a str> {
    outcome[list].as_array().into_iter().flatten().filter_map(|finding| finding["reason"].as_str()).collect()
}

#[track_caller]
fn refuses(before: impl FnOnce(&mut World), edit: impl FnOnce(&mut World), reason: &str) -> Result<()> {
    let rig = Rig::shared(&World::default().with(before))?;
    let (code, unchanged) = check(&rig, |_| {})?;
    assert_eq!(code, 0, "what is applied already does not pass: {unchanged:#}");
    let (code, outcome) = check(&rig, edit)?;
    assert_eq!((code, reasons(&outcome, "added").first().copied()), (1, Some(reason)), "{outcome:#}");
    Ok(())
}

#[test]
fn a_renamed_release() -> Result<()> {
    refuses(|_| {}, |world| world.controller.release = "karpenter-prod".into(), "PodIdentityAssociationMismatch")
}

#[test]
fn a_role_copied_from_another_account_or_from_before_it_was_recreated() -> Result<()> {
    let foreign = format!("arn:aws:iam::777788889999:role/{CONTROLLER_ROLE}");
    refuses(World::use_irsa, |world| world.annotate_role(foreign), "IrsaRoleInOtherAccount")?;
    refuses(World::use_irsa, |world| world.annotate_role(role_arn("retired")), "ControllerRoleNotFound")
}

#[test]
fn a_public_image_in_a_private_cluster() -> Result<()> {
    let public = |world: &mut World| world.controller.registry = "public.ecr.aws".into();
    refuses(World::go_private, public, "ControllerImageUnreachable")
}

#[test]
fn an_upgrade_that_leaves_the_crds_behind() -> Result<()> {
    let old = |world: &mut World| (world.controller.version, world.crds) = ("0.37.0".into(), Crds::V1Beta1);
    refuses(old, |world| world.controller.version = "1.14.1".into(), "CrdVersionSkew")
}

#[test]
fn a_fix_passes_on_a_broken_cluster_and_is_shown_as_cleared() -> Result<()> {
    let rig = Rig::shared(&World::default().with(|world| world.point_pool_at("retired")))?;
    let (code, outcome) = check(&rig, |world| world.point_pool_at("default"))?;
    assert_eq!((code, reasons(&outcome, "cleared")), (0, vec!["NodeClassNotFound"]), "{outcome:#}");
    Ok(())
}

#[test]
fn a_snapshot_needs_no_credentials_and_leaves_a_new_role_unjudged() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let snapshot = rig.folder().join("before.json");
    fs::write(&snapshot, rig.run(&["snapshot"])?.success()?)?;
    let check = |edit: fn(&mut World)| {
        let mut binary = product::offline()?;
        process::run_with_input(binary.args(["check", "-f", "-", "--from"]).arg(&snapshot), manifests(&rig, edit))
    };
    assert!(check(|_| {})?.success()?.starts_with("Passed"));
    let label = check(|world| world.edit_pool(json!({"template": {"metadata": {"labels": {"a": "b"}}}})))?.success()?;
    assert!(label.contains("replaces 1 node"), "{label}");
    let role = check(|world| world.node_class["role"] = json!("brand-new"))?;
    assert!(role.code == 3 && role.stdout.contains("brand-new"), "{role:#?}");
    Ok(())
}

#[test]
fn proposed_user_data_is_judged_and_never_shown() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let proposal = manifests(&rig, |world| {
        world.node_class["userData"] = json!("MIME-Version: 1.0\nContent-Type: multipart/mixed\n\njoin PLANTED\n");
    });
    for format in ["text", "json", "markdown"] {
        let output = process::run_with_input(rig.product()?.args(["check", "-vf", "-", "-o", format]), &proposal)?;
        assert!(output.code == 1 && output.stdout.contains("UserDataInvalid"), "{output:#?}");
        assert!(!format!("{output:?}").contains("PLANTED"), "{output:#?}");
    }
    Ok(())
}

#[test]
fn unusable_input_is_refused_with_its_file_and_line_before_any_cluster_is_asked() -> Result<()> {
    let folder = tempfile::tempdir()?;
    fs::write(
        folder.path().join("pool.yaml"),
        "kind: NodePool\nmetadata:\n  name: {{ .Values.name }}\n  {{- end }}\n",
    )?;
    let output = process::run(product::offline()?.args(["check", "-f"]).arg(folder.path().join("pool.yaml")))?;
    expect::refusal(&output, &["pool.yaml", "line 3", "helm template"]);
    Ok(())
}
