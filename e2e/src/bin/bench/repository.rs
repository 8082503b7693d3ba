//! `check` of a large repository, against the tools that it calls.

use std::{fs, path::Path};

use anyhow::Result;
use e2e::{Rig, World, repository, tools};
use serde_json::json;

use crate::{
    cost::time,
    sheet::{Sheet, Timings},
};

const APPLICATIONS: usize = 400;

pub fn measure(sheet: &mut Sheet) -> Result<()> {
    let rig = Rig::start(&World::default())?;
    rig.diagnose(&[])?;
    let [before, after, chart] = ["before", "after", "chart"].map(|name| rig.folder().join(name));
    repository::write(&chart, &repository::chart(&rig)?)?;
    write_repository(&before, "info")?;
    write_repository(&after, "debug")?;
    fs::write(rig.folder().join("values.json"), json!({"settings": {"clusterName": "demo"}}).to_string())?;

    let of_tools = Timings::of(|| {
        let kustomize = time(rig.command(tools::tool("kubectl")?).arg("kustomize").arg(&after), 0)?;
        let mut helm = rig.command(tools::tool("helm")?);
        Ok(kustomize
            + time(
                helm.args(["template", "karpenter"]).arg(&chart).arg("--values").arg(rig.folder().join("values.json")),
                0,
            )?)
    })?;
    sheet.note("kubectl kustomize and helm template, on 2,000 files", &of_tools);
    let check = |more: &[&Path]| {
        Timings::of(|| time(repository::check(&rig)?.arg("--chart").arg(&chart).arg("-f").arg(&after).args(more), 0))
    };
    let timings = check(&[])?;
    let is_met = timings.median().saturating_sub(of_tools.median()).as_secs_f64() <= 2.0;
    sheet.judge("check, with one changed HelmRelease", &timings, "at most 2 s more", is_met);
    let timings = check(&[Path::new("--base"), &before])?;
    let is_met = timings.median().saturating_sub(2 * of_tools.median()).as_secs_f64() <= 2.0;
    sheet.judge("with --base, which is built too", &timings, "at most 2 s more than twice the tools", is_met);
    Ok(())
}

/// Each application has a kustomization and four objects.
fn write_repository(root: &Path, log_level: &str) -> Result<()> {
    let yaml = |value| serde_saphyr::to_string(&value);
    let folders = Vec::from_iter((0..APPLICATIONS).map(|number| format!("apps/web-{number}")));
    let mut files = vec![
        (
            "kustomization.yaml".into(),
            yaml(json!({"resources": ([&folders[..], &["karpenter.yaml".into()]].concat())}))?,
        ),
        ("karpenter.yaml".into(), yaml(repository::helm_release(json!({"values": {"logLevel": log_level}})))?),
    ];
    for (number, folder) in folders.iter().enumerate() {
        let container =
            json!({"name": "main", "image": "example.com/web:1", "resources": {"requests": {"cpu": "100m"}}});
        let bodies = [
            ("apps/v1", "Deployment", json!({"spec": {"template": {"spec": {"containers": [container]}}}})),
            ("v1", "Service", json!({"spec": {"ports": [{"port": 80}]}})),
            ("v1", "ConfigMap", json!({"data": {"mode": "plain"}})),
            ("v1", "ServiceAccount", json!({})),
        ];
        let names = bodies.each_ref().map(|(_, kind, _)| format!("{kind}.yaml"));
        files.push((format!("{folder}/kustomization.yaml"), yaml(json!({"resources": names}))?));
        for (api_version, kind, body) in bodies {
            let head = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": format!("web-{number}"), "namespace": "apps"}});
            files.push((format!("{folder}/{kind}.yaml"), yaml(e2e::objects::merged(head, body))?));
        }
    }
    repository::write(root, &files)
}
