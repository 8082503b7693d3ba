//! A HelmRelease, as helm-controller reads it.

use karpenter_health_change::{Id, without_nulls};
use karpenter_health_objects::fields::items;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Chart, Crds, Release, values};
use crate::{Attempt, folder::Folder, kustomization::Reference, objects::Objects, renderer::Renderer};

const SOURCES: &str = "source.toolkit.fluxcd.io/v1";
const MAX_NAME: usize = 53;

fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// The HelmRelease that has installed the running controller.
pub fn running(renderer: &Renderer) -> Option<Value> {
    let owner = renderer.snapshot.kubernetes.controller.peek()?.owner.as_ref()?;
    let name = owner.object.as_ref()?.strip_prefix("HelmRelease ")?;
    let id = Id::new("helm.toolkit.fluxcd.io/v2", "HelmRelease", owner.namespace.as_ref()?, name);
    renderer.live.get(&id).peek().cloned()
}

pub fn describe(renderer: &Renderer, object: &Value, objects: Objects, repositories: &[Folder]) -> Release {
    let (spec, id) = (&object["spec"], Id::of(object));
    let controller = renderer.snapshot.kubernetes.controller.peek();
    let usual = controller
        .map_or("kube-system", |it| it.owner.as_ref().and_then(|of| of.namespace.as_ref()).unwrap_or(&it.namespace));
    let (own, target) = (if id.namespace.is_empty() { usual } else { &id.namespace }, text(&spec["targetNamespace"]));
    let name = text(&spec["releaseName"])
        .map_or_else(|| target.map_or(id.name.clone(), |it| format!("{it}-{}", id.name)), Into::into);
    let crds = |policy: &Value, usual| match policy.as_str() {
        Some("Skip") => Crds::Skip,
        Some("Create") => Crds::Create,
        Some("CreateReplace") => Crds::Replace,
        _ => usual,
    };
    let mut release = Release {
        name: shortened(name),
        namespace: target.unwrap_or(own).into(),
        storage: text(&spec["storageNamespace"]).unwrap_or(own).into(),
        post_renderers: items(&spec["postRenderers"]).map(|it| without_nulls(&it["kustomize"])).collect(),
        common_metadata: spec["commonMetadata"].clone(),
        crds_on_install: crds(
            &spec["install"]["crds"],
            if spec["install"]["skipCRDs"] == true { Crds::Skip } else { Crds::Create },
        ),
        crds_on_upgrade: crds(&spec["upgrade"]["crds"], Crds::Create),
        prunes: true,
        uninstalls: spec["suspend"] != true,
        ..Release::default()
    };
    let mut reader = Reader { renderer, objects, repositories, namespace: own, release: &mut release };
    let (chart, values) = (reader.chart(spec), reader.values(spec));
    (release.has_files_of_the_repository, release.chart) = (chart.folder.is_some(), chart);
    release.values = release.or_obstructed(values);
    let has_older_patches =
        release.post_renderers.iter().any(|it| it.get("patchesStrategicMerge").or(it.get("patchesJson6902")).is_some());
    let unfollowed = [
        (&spec["kubeConfig"], "it installs into another cluster".to_owned()),
        (&spec["chart"]["spec"]["valuesFiles"], "it takes other files of its chart as values".into()),
        (&spec["upgrade"]["preserveValues"], "it keeps the values of the last release, which are in a Secret".into()),
        (&json!(has_older_patches), "its postRenderers have patches of a form that Flux 2.3 removed".into()),
    ];
    let usual = [Value::Null, json!(false), json!([]), json!(["values.yaml"])];
    for (value, why) in unfollowed.into_iter().filter(|(value, _)| !usual.contains(value)) {
        release.unread.push(value.clone());
        release.obstacle.get_or_insert(why);
    }
    release
}

fn shortened(name: String) -> String {
    if name.len() <= MAX_NAME {
        return name;
    }
    let digest: String = Sha256::digest(&name)[..6].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}-{digest}", &name[..name.floor_char_boundary(MAX_NAME - digest.len() - 1)])
}

/// Follows a release's references, and notes each.
struct Reader<'a> {
    renderer: &'a Renderer<'a>,
    objects: Objects<'a>,
    repositories: &'a [Folder],
    namespace: &'a str,
    release: &'a mut Release,
}

impl Reader<'_> {
    fn source(&mut self, reference: &Value, namespace: &str) -> Attempt<Value> {
        let id = Reference::deserialize(without_nulls(reference)).unwrap_or_default().id(SOURCES, namespace);
        self.release.sources.push(id.clone());
        let source = self
            .objects
            .get(&id)?
            .ok_or_else(|| format!("its source {id} is neither in the input nor in the cluster"))?;
        karpenter_health_change::unfilled(&source).map_or(Ok(source), |why| Err(format!("in {id}, {why}")))
    }

    fn chart(&mut self, spec: &Value) -> Chart {
        let reference = &spec["chartRef"];
        if reference.is_null() {
            return self.chart_of_template(&spec["chart"]["spec"], self.namespace);
        }
        match self.source(reference, self.namespace) {
            Ok(source) if source["kind"] == "HelmChart" => {
                self.chart_of_template(&source["spec"], &Id::of(&source).namespace)
            }
            Ok(source) => {
                let (url, pin) =
                    (text(&source["spec"]["url"]).unwrap_or_default().trim_end_matches('/'), &source["spec"]["ref"]);
                // A digest outranks a range, which outranks a tag.
                let mut chart = Chart::in_repository("", url, text(&pin["semver"]).or(text(&pin["tag"])));
                if let (super::chart::Place::Registry(url), Some(digest)) = (&mut chart.place, text(&pin["digest"])) {
                    *url += &format!("@{digest}");
                    chart.version = None;
                }
                chart
            }
            Err(why) => Chart::unknown(text(&reference["name"]).unwrap_or_default(), None, &why),
        }
    }

    fn chart_of_template(&mut self, template: &Value, namespace: &str) -> Chart {
        let (name, version) = (text(&template["chart"]).unwrap_or_default(), text(&template["version"]));
        if template["sourceRef"]["kind"] == "GitRepository" {
            return Chart::in_folder(self.renderer, self.repositories, name);
        }
        match self.source(&template["sourceRef"], namespace) {
            Ok(source) if source["kind"] == "HelmRepository" => {
                Chart::in_repository(text(&source["spec"]["url"]).unwrap_or_default(), name, version)
            }
            Ok(_) => Chart::unknown(name, version, "its chart is in a bucket"),
            Err(why) => Chart::unknown(name, version, &why),
        }
    }

    /// Each of `valuesFrom` in turn, and then `values`. It goes on past a failure, so that every source is noted.
    fn values(&mut self, spec: &Value) -> Attempt<Value> {
        let mut inline = Some(&spec["values"]).filter(|values| values.is_object()).cloned().unwrap_or(json!({}));
        let (mut merged, mut outcome) = (json!({}), Ok(()));
        for reference in items(&spec["valuesFrom"]) {
            outcome = outcome.and(self.add_values(&mut merged, reference, &mut inline));
        }
        values::merge(&mut merged, &inline);
        self.release.unread.extend(outcome.is_err().then(|| json!([merged, spec["valuesFrom"]])));
        outcome.map(|()| merged)
    }

    fn add_values(&mut self, merged: &mut Value, reference: &Value, inline: &mut Value) -> Attempt<()> {
        let id = Id::new(
            "v1",
            text(&reference["kind"]).unwrap_or_default(),
            self.namespace,
            text(&reference["name"]).unwrap_or_default(),
        );
        self.release.sources.push(id.clone());
        let found = self.objects.get(&id);
        if id.kind != "ConfigMap" {
            self.release
                .unread
                .extend(found.ok().flatten().map(|secret| json!([secret["data"], secret["stringData"]])));
            return Err(format!("it takes values from {id}, and no Secret is read"));
        }
        let (found, key) = (found?, text(&reference["valuesKey"]).unwrap_or("values.yaml"));
        let data = match found.as_ref().map(|map| map["data"][key].as_str()) {
            Some(Some(data)) => data,
            None if reference["optional"] == true => return Ok(()),
            None => {
                return Err(format!("it takes values from {id}, which does not exist, so Flux would not install it"));
            }
            Some(None) => return Err(format!("it takes values from the key {key}, which {id} lacks")),
        };
        let Some(path) = text(&reference["targetPath"]) else {
            if data.lines().any(|line| line.split('#').next().is_some_and(|line| line.contains("${"))) {
                return Err(format!("{id} has a variable with no value; give it with --set"));
            }
            return values::merge_file(merged, self.renderer.parse(data).map_err(|why| format!("in {id}, {why}"))?);
        };
        // The path may lead into a list that only `values` has.
        values::merge(merged, inline);
        let quoted = ['"', '\''].into_iter().find(|quote| data.starts_with(*quote) && data.ends_with(*quote));
        let value = match quoted {
            _ if reference["literal"] == true => data.into(),
            Some(quote) => values::unescaped(data.trim_matches(quote))?.into(),
            None => values::typed(&values::unescaped(data)?),
        };
        // `values` comes last and wins, except within a list of its own, which Flux edits in place.
        if values::leads_into_a_list(inline, path) {
            values::set(inline, path, value.clone())?;
        }
        values::set(merged, path, value)
    }
}
