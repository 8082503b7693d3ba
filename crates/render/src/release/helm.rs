//! Renders a release with `helm template`.

use std::{fs, path::Path, process::Command};

use karpenter_health_change::{Id, is_object};
use karpenter_health_objects::fields::items;
use serde_json::{Value, json};

use super::{
    Crds, Release,
    chart::{Files, Place, files_in},
};
use crate::{
    Attempt, folder::Folder, kustomization::add_metadata, kustomize::Stage, last_words::Secrets, renderer::Renderer,
};

const SOURCE: &str = "---\n# Source: ";
/// Helm puts those of these kinds that state no namespace into the release's.
const NAMESPACED: [&str; 12] = [
    "ConfigMap",
    "CronJob",
    "DaemonSet",
    "Deployment",
    "Job",
    "PodDisruptionBudget",
    "Role",
    "RoleBinding",
    "Secret",
    "Service",
    "ServiceAccount",
    "StatefulSet",
];

pub struct Rendered {
    /// Those of the chart's `crds` folder that would be applied. They are never deleted.
    pub crds: Vec<Value>,
    pub objects: Vec<Value>,
    /// Those that state no namespace, and get the release's.
    pub homeless: Vec<Id>,
}

pub fn render(renderer: &Renderer, release: &Release, is_an_upgrade: bool) -> Attempt<Rendered> {
    release.obstacle.clone().map_or(Ok(()), Err)?;
    let printed = template(renderer, release, is_an_upgrade)?;
    let (mut crds, mut objects) = (Vec::new(), Vec::new());
    let mut parts = printed.split(SOURCE);
    objects.extend(renderer.parse_output(parts.next().unwrap_or_default())?);
    for part in parts {
        let (file, text) = part.split_once('\n').unwrap_or_default();
        let is_of_crds = file.contains("/crds/") && !file.contains("/templates/");
        if is_of_crds { &mut crds } else { &mut objects }.extend(renderer.parse_output(text)?);
    }
    if objects.is_empty() || !objects.iter().all(is_object) {
        return Err("helm printed no object, or something that is none".into());
    }
    for patches in &release.post_renderers {
        let [patches, images] = ["patches", "images"].map(|part| Vec::from_iter(items(&patches[part]).cloned()));
        objects = Stage::new(renderer)?.transform(&objects, &patches, &images)?;
    }
    let mut homeless = Vec::new();
    for object in &mut objects {
        add_metadata(object, &release.common_metadata);
        let id = Id::of(object);
        if id.namespace.is_empty() && NAMESPACED.contains(&id.kind.as_str()) && object["metadata"].is_object() {
            object["metadata"]["namespace"] = json!(release.namespace);
            homeless.push(Id::of(object));
        }
    }
    let is_applied = |crd: &Value| match if is_an_upgrade { release.crds_on_upgrade } else { release.crds_on_install } {
        _ if crd["kind"] != "CustomResourceDefinition" => false,
        Crds::Skip => false,
        Crds::Create => renderer
            .snapshot
            .kubernetes
            .crds
            .0
            .get(&Id::of(crd).name)
            .map_or_else(|| renderer.live.get(&Id::of(crd)).is_absent(), |it| it.is_absent()),
        Crds::Replace => true,
    };
    crds.retain(is_applied);
    Ok(Rendered { crds, objects, homeless })
}

fn template(renderer: &Renderer, release: &Release, is_an_upgrade: bool) -> Attempt<String> {
    let helm = renderer.tools.find("helm").ok_or("helm is not on PATH")?;
    let scratch = renderer.sweeper.scratch()?;
    let values = Files::from([("values.json".into(), release.values.to_string().into_bytes())]);
    write(scratch.path(), &values)?;

    // Every value is joined to its flag or follows `--`, so that none can become a flag.
    let mut command = Command::new(helm);
    command.env("HELM_PLUGINS", scratch.path().join("no-plugins")).env_remove("HELM_DEBUG");
    command.args([
        "template",
        "--values=values.json",
        "--include-crds",
        "--no-hooks",
        &format!("--namespace={}", release.namespace),
    ]);
    command.args(is_an_upgrade.then_some("--is-upgrade"));
    command.args(renderer.snapshot.kubernetes.version.peek().map(|version| format!("--kube-version={version}")));
    let version = release.chart.version.as_ref().map(|version| format!("--version={version}"));
    let chart = match (release.chart.stand_in(renderer.charts), &release.chart.place) {
        (Some(given), _) if given.path.is_file() => given.path.clone(),
        // It may lie in the pull request too.
        (Some(given), _) => {
            let repository = Folder::open(&given.path).map_err(|error| error.to_string())?;
            write(&scratch.path().join("chart"), &files_in(renderer, &repository, &given.path)?)
                .map(|()| "./chart")?
                .into()
        }
        (None, Place::Files(files)) => write(&scratch.path().join("chart"), files).map(|()| "./chart")?.into(),
        (None, Place::Index(url)) => {
            command.arg(format!("--repo={url}")).args(version);
            release.chart.name.as_str().into()
        }
        (None, Place::Registry(url)) => {
            command.args(version);
            url.into()
        }
        (None, Place::Unknown(why)) => return Err(format!("{why}; give the chart with --chart")),
        (None, Place::Nowhere) => return Err("it names no chart".into()),
    };
    let mut secrets = Secrets::default();
    secrets.add_values(&release.values);
    renderer.tools.run(command.args(["--", &release.name]).arg(chart), scratch.path(), &secrets)
}

fn write(folder: &Path, files: &Files) -> Attempt<()> {
    let write = |(name, bytes): (&std::path::PathBuf, _)| {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| fs::write(&path, bytes))
    };
    files.iter().try_for_each(write).map_err(|error| format!("a temporary file could not be written: {error}"))
}
