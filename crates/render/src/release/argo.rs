//! An Argo CD Application of a chart.

use karpenter_health_objects::fields::{items, string};
use serde_json::{Value, json};

use super::{Chart, Crds, Release, values};
use crate::{Attempt, folder::Folder, renderer::Renderer};

/// None unless exactly one of its sources installs something, and that is a chart.
pub fn describe(renderer: &Renderer, object: &Value, repositories: &[Folder]) -> Option<Release> {
    let spec = &object["spec"];
    let sources =
        if spec["sources"].is_array() { Vec::from_iter(items(&spec["sources"])) } else { vec![&spec["source"]] };
    let installing = sources.into_iter().filter(|source| !source["chart"].is_null() || !source["path"].is_null());
    let [source] = Vec::from_iter(installing)[..] else { return None };
    let (url, version, helm) = (string(&source["repoURL"]), source["targetRevision"].as_str(), &source["helm"]);
    let chart = match source["chart"].as_str() {
        Some(name) => Chart::in_repository(&url, name, version),
        None if url.starts_with("oci://") => Chart::in_repository("", &url, version),
        None => return None,
    };
    // Argo CD applies what `helm template` prints, so it keeps CRDs up to date.
    let crds = if helm["skipCrds"] == true { Crds::Skip } else { Crds::Replace };
    let mut release = Release {
        name: helm["releaseName"].as_str().map_or_else(|| string(&object["metadata"]["name"]), Into::into),
        namespace: helm["namespace"].as_str().or(spec["destination"]["namespace"].as_str()).unwrap_or("default").into(),
        chart,
        has_files_of_the_repository: items(&helm["valueFiles"]).any(|file| string(file).starts_with('$')),
        crds_on_install: crds,
        crds_on_upgrade: crds,
        prunes: spec["syncPolicy"]["automated"]["prune"] == true,
        uninstalls: items(&object["metadata"]["finalizers"])
            .any(|name| string(name).starts_with("resources-finalizer")),
        ..Release::default()
    };
    let values = values_of(renderer, helm, repositories);
    release.unread.extend(values.is_err().then(|| helm.clone()));
    release.values = release.or_obstructed(values);
    Some(release)
}

fn values_of(renderer: &Renderer, helm: &Value, repositories: &[Folder]) -> Attempt<Value> {
    let mut merged = json!({});
    for file in items(&helm["valueFiles"]).map(string).filter(|file| file != "values.yaml") {
        // `$name/path` is a file of another source, which is taken to be this repository if that has it.
        let path = file.strip_prefix('$').and_then(|rest| rest.split_once('/')).map(|(_, path)| path);
        let found = repositories.iter().find_map(|it| it.resolve(&it.root, path?).ok());
        let bytes =
            renderer.read(&found.ok_or_else(|| format!("its file of values {file} is not in this repository"))?)?;
        values::merge_file(&mut merged, renderer.parse(&String::from_utf8_lossy(&bytes))?)?;
    }
    match (&helm["valuesObject"], helm["values"].as_str()) {
        (object @ Value::Object(_), _) => values::merge(&mut merged, object),
        (_, Some(text)) => values::merge_file(&mut merged, renderer.parse(text)?)?,
        _ => {}
    }
    if items(&helm["fileParameters"]).next().is_some() {
        return Err("it has fileParameters, which are not read".into());
    }
    for parameter in items(&helm["parameters"]) {
        let text = string(&parameter["value"]);
        if text.contains("$ARGOCD_") {
            return Err("a parameter has a variable that only Argo CD knows".into());
        }
        let value = if parameter["forceString"] == true { text.into() } else { values::typed(&text) };
        values::set(&mut merged, &string(&parameter["name"]), value)?;
    }
    Ok(merged)
}
