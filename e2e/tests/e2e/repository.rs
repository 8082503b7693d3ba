//! `check` on folders as they lie in Git, with the real Helm and Kustomize.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
};

use anyhow::{Context, Result};
use e2e::{
    Rig, World,
    objects::merged,
    process,
    repository::{self, helm_release, object},
    tools,
};
use serde_json::{Value, json};

/// A checkout that has these files.
fn checkout(rig: &Rig, files: &[(&str, String)]) -> Result<PathBuf> {
    let root = tempfile::tempdir_in(rig.folder())?.keep();
    repository::write(&root, files)?;
    fs::create_dir(root.join(".git"))?;
    Ok(root)
}

/// The exit code, the reasons that are added, and the whole report.
fn check(rig: &Rig, folder: PathBuf) -> Result<(i32, Vec<String>, String)> {
    let chart = checkout(rig, &repository::chart(rig)?)?;
    let output =
        process::run(repository::check(rig)?.args(["-o", "json", "--chart"]).arg(chart).arg("-f").arg(folder))?;
    let outcome: Value = serde_json::from_str(&output.stdout).with_context(|| format!("{output:#?}"))?;
    let added =
        outcome["added"].as_array().into_iter().flatten().filter_map(|it| it["reason"].as_str().map(String::from));
    assert!(rig.cluster.requests()?.iter().all(|request| !request.is_write() && request.resource != "secrets"));
    Ok((output.code, added.collect(), output.stdout))
}

#[track_caller]
fn gives(rig: &Rig, object: Value, code: i32, words: &str) -> Result<()> {
    let (real, _, report) = check(rig, checkout(rig, &[("change.json", object.to_string())])?)?;
    assert!(real == code && report.contains(words), "exit {real}: {report}");
    Ok(())
}

#[test]
fn a_helm_release_is_judged_by_what_flux_would_install() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    gives(&rig, helm_release(json!({})), 0, r#""verdict": "Passed""#)?;
    gives(&rig, helm_release(json!({"targetNamespace": "kube-system"})), 1, "PodIdentityAssociationMismatch")?;
    gives(&rig, helm_release(json!({"values": {"logLevel": "warn"}})), 1, "LOG_LEVEL is warn")?;
    let selector =
        json!([{"op": "add", "path": "/spec/template/spec/nodeSelector", "value": {"no": "node"}}]).to_string();
    let patches =
        json!({"postRenderers": [{"kustomize": {"patches": [{"target": {"kind": "Deployment"}, "patch": selector}]}}]});
    gives(&rig, helm_release(patches), 1, "ControllerUnschedulable")?;
    gives(&rig, helm_release(json!({"values": {"settings": {"clusterName": ""}}})), 3, "clusterName is required")?;
    gives(&rig, helm_release(json!({"valuesFrom": [{"kind": "Secret", "name": "values"}]})), 3, "no Secret is read")?;
    gives(&rig, helm_release(json!({"chart": {"spec": {"version": "1.15.0"}}})), 3, "was judged with 1.14.1")
}

#[test]
fn so_are_an_application_of_argo_cd_and_a_release_of_terraform() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let application = |name: &str, level: &str| {
        let helm =
            json!({"values": "settings: {clusterName: demo}", "parameters": [{"name": "logLevel", "value": level}]});
        let source =
            json!({"repoURL": "127.0.0.1:1/karpenter", "chart": "karpenter", "targetRevision": "1.14.1", "helm": helm});
        let spec = json!({"source": source, "destination": {"namespace": "kube-system"}});
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": name, "namespace": "argocd"}, "spec": spec})
    };
    gives(&rig, application("karpenter", "debug"), 0, "Application/argocd/karpenter")?;
    gives(&rig, application("karpenter", "warn"), 1, "ControllerSettingsInvalid")?;
    gives(&rig, application("autoscaler", "debug"), 1, "PodIdentityAssociationMismatch")?;

    let before = json!({"name": "karpenter", "namespace": "kube-system", "repository": "oci://127.0.0.1:1", "chart": "karpenter", "version": "1.14.1", "values": ["settings: {clusterName: demo}"]});
    let plan = |level: &str, more: Value| {
        let after = merged(before.clone(), json!({"set": [{"name": "logLevel", "value": level}]}));
        let change = merged(json!({"actions": ["update"], "before": before, "after": after}), more);
        json!({"resource_changes": [{"address": "helm_release.it", "type": "helm_release", "change": change}]})
    };
    gives(&rig, plan("debug", json!({})), 0, "helm_release.it")?;
    gives(&rig, plan("warn", json!({})), 1, "ControllerSettingsInvalid")?;
    gives(&rig, plan("warn", json!({"after_unknown": {"values": true}})), 3, "known only after apply")?;
    gives(&rig, plan("warn", json!({"after_sensitive": {"set": [{"value": true}]}})), 3, "holds a sensitive value")?;
    gives(&rig, plan("", json!({"actions": ["delete"], "after": null})), 1, "KarpenterNotFound")
}

#[test]
fn an_overlay_is_built_and_its_base_is_not_judged_beside_it() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let step = json!([{"op": "replace", "path": "/spec/template/spec/nodeClassRef/name", "value": "absent"}]);
    let overlay = json!({"resources": ["../base"], "patches": [{"target": {"kind": "NodePool"}, "path": "../shared/patch.json"}]});
    let files = [
        ("prod/kustomization.yaml", overlay.to_string()),
        ("shared/patch.json", step.to_string()),
        ("base/kustomization.yaml", "resources: [pool.yaml]".into()),
        ("base/pool.yaml", object(&rig, "NodePool")?.to_string()),
    ];
    let root = checkout(&rig, &files)?;
    for folder in [root.join("prod"), root.join("prod/kustomization.yaml"), root] {
        let (code, added, report) = check(&rig, folder)?;
        assert!(code == 1 && added == ["NodeClassNotFound"] && report.contains(r#""unjudged": []"#), "{report}");
    }
    Ok(())
}

#[test]
fn a_pull_request_runs_no_program_and_shows_no_file_from_outside() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let (outside, ran) = (rig.folder().join("outside.yaml"), rig.folder().join("ran"));
    let pool = merged(
        object(&rig, "NodePool")?,
        json!({"spec": {"template": {"spec": {"nodeClassRef": {"name": "planted"}}}}}),
    );
    fs::write(&outside, pool.to_string())?;
    let function = "apiVersion: example.com/v1\nkind: Run\nmetadata:\n  name: karpenter\n  annotations:\n    config.kubernetes.io/function: 'exec: {path: ./run}'\n";
    for kustomization in [
        json!({"resources": ["../outside.yaml"]}),
        json!({"resources": [outside]}),
        json!({"resources": ["link.yaml"]}),
        json!({"resources": [".git/pool.yaml"]}),
        json!({"Resources": ["../outside.yaml"]}),
        json!({"configMapGenerator": [{"name": "a", "Files": ["../outside.yaml"]}]}),
        json!({"generators": ["function.yaml"]}),
        json!({"transformers": [function]}),
        json!({"helmCharts": [{"name": "karpenter"}]}),
    ] {
        let files = [
            ("kustomization.yaml", format!("# For Karpenter\n---\n{kustomization}")),
            ("function.yaml", function.into()),
            ("run", format!("#!/bin/sh\n: >{ran:?}\n")),
        ];
        let root = checkout(&rig, &files)?;
        fs::set_permissions(root.join("run"), fs::Permissions::from_mode(0o755))?;
        fs::copy(&outside, root.join(".git/pool.yaml"))?;
        symlink(&outside, root.join("link.yaml"))?;
        let (code, _, report) = check(&rig, root)?;
        assert!(code == 3 && !report.contains("planted") && !ran.exists(), "{kustomization}: {report}");
    }
    Ok(())
}

#[test]
fn what_kustomize_quotes_of_a_secret_is_not_shown() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let nameless = "apiVersion: v1\nkind: Secret\nmetadata: {}\nstringData:\n  pin: PLANTED\n";
    let files = [("karpenter/kustomization.yaml", "resources: [a.yaml]".into()), ("karpenter/a.yaml", nameless.into())];
    let (code, _, report) = check(&rig, checkout(&rig, &files)?)?;
    assert!(code == 3 && report.contains("kubectl failed: error") && !report.contains("PLANTED"), "{report}");
    assert!(!report.contains("stage-") && !report.contains("/tmp"), "{report}");
    Ok(())
}

/// The lines of a recipe in the manual that run Git or the product.
fn recipe(heading: &str) -> Result<String> {
    let page = fs::read_to_string(tools::repository().join("docs/pull-requests.md"))?;
    let block = page.split_once(heading).and_then(|(_, rest)| rest.split("```").nth(1)?.strip_prefix("yaml"));
    let recipe: Value = serde_saphyr::from_str(block.context("the recipe is missing")?)?;
    let steps = recipe["jobs"]["check"]["steps"].as_array().into_iter().flatten().map(|step| &step["run"]);
    let lines = steps
        .chain(recipe["karpenter"]["script"].as_array().into_iter().flatten())
        .filter_map(Value::as_str)
        .flat_map(str::lines);
    Ok(Vec::from_iter(lines.filter(|line| line.starts_with("git ") || line.starts_with("karpenter-health ")))
        .join("\n"))
}

#[test]
fn the_recipes_judge_a_renamed_pool_with_the_variables_of_the_cluster() -> Result<()> {
    let rig = Rig::shared(&World::default())?;
    let metadata = |name: &str| json!({"name": name, "namespace": "kube-system"});
    rig.cluster.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("settings"), "data": {"class": "default"}}))?;
    let post_build = json!({"substituteFrom": [{"kind": "ConfigMap", "name": "settings"}]});
    let spec = json!({"path": "./karpenter", "prune": true, "sourceRef": {"kind": "GitRepository", "name": "flux-system"}, "postBuild": post_build});
    let flux = json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": metadata("karpenter"), "spec": spec});
    let pool = merged(
        object(&rig, "NodePool")?,
        json!({"spec": {"template": {"spec": {"nodeClassRef": {"name": "${class}"}}}}}),
    );
    let renamed = merged(pool.clone(), json!({"metadata": {"name": "general"}}));
    for heading in ["## GitHub Actions", "## GitLab CI"] {
        let root = tempfile::tempdir_in(rig.folder())?.keep().join("fleet");
        repository::write(
            &root,
            &[("clusters/prod/karpenter.yaml", flux.to_string()), ("karpenter/pool.yaml", pool.to_string())],
        )?;
        let product = rig.product()?;
        let script = format!(
            "set -e; commit() {{ git add .; git -c user.name=rig -c user.email=rig@localhost commit -qm Change; }}\n\
     git init -q; commit; CI_MERGE_REQUEST_DIFF_BASE_SHA=$(git rev-parse HEAD) CI_PROJECT_DIR=$PWD RUNNER_TEMP=$PWD.tmp\n\
     printf %s \"$RENAMED\" >karpenter/pool.yaml; commit\n{}\ncat \"$RUNNER_TEMP/report.md\" || true",
            recipe(heading)?
        );
        let mut folders = vec![tools::binary()?.with_file_name("")];
        folders.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
        let mut shell = rig.command("sh");
        shell
            .envs(product.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .env("PATH", std::env::join_paths(folders)?);
        shell.env("RENAMED", renamed.to_string());
        let report = process::run(shell.current_dir(&root).args(["-c", &script]))?.success()?;
        let report = Vec::from_iter(report.split_whitespace()).join(" ");
        assert!(
            report.contains("on the cluster demo, this change takes 1 node at once by deleting NodePool default"),
            "{report}"
        );
    }
    rig.cluster.delete("/api/v1/namespaces/kube-system/configmaps/settings").map(drop)
}
