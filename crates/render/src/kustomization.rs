//! Flux's Kustomization: which folder it applies, what it adds to that, and whether it prunes.

use std::collections::BTreeMap;

use karpenter_health_change::{Id, without_nulls};
use karpenter_health_objects::{fields::items, writer::SPARED_BY_FLUX};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::kustomize::inline;

pub const API: &str = "kustomize.toolkit.fluxcd.io/v1";
const NAME_LABEL: &str = "kustomize.toolkit.fluxcd.io/name";
const NAMESPACE_LABEL: &str = "kustomize.toolkit.fluxcd.io/namespace";
/// What `flux bootstrap` calls the namespace, the repository and the first Kustomization.
const BOOTSTRAP: &str = "flux-system";

#[derive(Clone, Debug)]
pub struct Kustomization {
    pub id: Id,
    pub spec: Spec,
    /// The one that applies it.
    pub parent: Option<Id>,
    /// What the cluster's has applied, each with its API version.
    pub inventory: Vec<(Id, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub path: String,
    pub source_ref: Reference,
    pub prune: bool,
    suspend: bool,
    deletion_policy: Option<String>,
    /// It applies to another cluster.
    pub kube_config: Option<Value>,
    pub post_build: Option<PostBuild>,
    pub common_metadata: Value,
    #[serde(flatten)]
    pub additions: Additions,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Additions {
    target_namespace: Option<String>,
    name_prefix: Option<String>,
    name_suffix: Option<String>,
    patches: Vec<Value>,
    images: Vec<Value>,
    pub components: Vec<String>,
    pub ignore_missing_components: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PostBuild {
    pub substitute: BTreeMap<String, String>,
    pub substitute_from: Vec<Reference>,
}

/// Another object, as Flux refers to one.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Reference {
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
    pub optional: bool,
}

impl Reference {
    /// `namespace` is that of the object that refers to it.
    pub fn id(&self, api_version: &str, namespace: &str) -> Id {
        Id::new(api_version, &self.kind, self.namespace.as_deref().unwrap_or(namespace), &self.name)
    }
}

pub fn is_one(id: &Id) -> bool {
    id.kind == "Kustomization" && id.group == "kustomize.toolkit.fluxcd.io"
}

/// The Kustomization that an object's labels name.
pub fn owner_of(object: &Value) -> Option<Id> {
    let label = |key: &str| object["metadata"]["labels"][key].as_str();
    Some(Id::new(API, "Kustomization", label(NAMESPACE_LABEL)?, label(NAME_LABEL)?))
}

/// Whether a label or an annotation has this value.
pub fn is_marked(object: &Value, (key, value): (&str, &str)) -> bool {
    let marks = ["labels", "annotations"].map(|part| object["metadata"][part][key].as_str());
    marks.into_iter().flatten().any(|mark| mark.eq_ignore_ascii_case(value))
}

pub fn is_spared_from_pruning(object: &Value) -> bool {
    SPARED_BY_FLUX.into_iter().any(|mark| is_marked(object, mark))
}

pub fn is_never_applied(object: &Value) -> bool {
    SPARED_BY_FLUX[1..].iter().any(|mark| is_marked(object, *mark))
}

/// Adds labels and annotations, as `commonMetadata` gives them.
pub fn add_metadata(object: &mut Value, common: &Value) {
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else { return };
    for part in ["labels", "annotations"] {
        let Some(added) = common[part].as_object().filter(|added| !added.is_empty()) else { continue };
        let own = metadata.get(part).and_then(Value::as_object).cloned().unwrap_or_default();
        metadata.insert(part.into(), own.into_iter().chain(added.clone()).collect());
    }
}

impl Kustomization {
    pub fn of(object: &Value) -> Option<Self> {
        let mut id = Some(Id::of(object)).filter(is_one)?;
        if id.namespace.is_empty() {
            id.namespace = BOOTSTRAP.into();
        }
        let entry = |entry: &Value| {
            // `namespace_name_group_kind`, with two underscores for each colon of a name.
            let (namespace, rest) = entry["id"].as_str()?.split_once('_')?;
            let [kind, group, name] = Vec::from_iter(rest.rsplitn(3, '_')).try_into().ok()?;
            Some((
                Id::new(&format!("{group}/"), kind, namespace, &name.replace("__", ":")),
                entry["v"].as_str()?.into(),
            ))
        };
        Some(Self {
            spec: Spec::deserialize(without_nulls(&object["spec"])).ok()?,
            parent: owner_of(object).filter(|parent| *parent != id),
            inventory: items(&object["status"]["inventory"]["entries"]).filter_map(entry).collect(),
            id,
        })
    }

    /// Whether all else in the cluster follows from it.
    pub fn is_the_root(&self) -> bool {
        self.id.name == BOOTSTRAP
    }

    pub fn source(&self) -> Id {
        self.spec.source_ref.id("", &self.id.namespace)
    }

    /// Every repository has a top, so that path says nothing of which one is meant.
    pub fn has_a_telling_path(&self) -> bool {
        !self.spec.path.trim_matches(['.', '/']).is_empty() || self.spec.source_ref.name == BOOTSTRAP
    }

    pub fn prunes_when_deleted(&self) -> bool {
        !self.spec.suspend
            && match self.spec.deletion_policy.as_deref() {
                None | Some("MirrorPrune") => self.spec.prune,
                Some(policy) => policy != "Orphan",
            }
    }

    pub fn mark_as_its_own(&self, object: &mut Value) {
        add_metadata(object, &self.spec.common_metadata);
        add_metadata(object, &json!({"labels": {NAME_LABEL: self.id.name, NAMESPACE_LABEL: self.id.namespace}}));
    }
}

impl Additions {
    /// Flux edits the folder's own kustomization, and does not wrap it.
    pub fn merge_into(&self, kustomization: &mut Map<String, Value>) {
        let names = [
            ("namespace", &self.target_namespace),
            ("namePrefix", &self.name_prefix),
            ("nameSuffix", &self.name_suffix),
        ];
        kustomization.extend(names.into_iter().filter_map(|(field, name)| Some((field.into(), name.clone()?.into()))));
        let is_replaced = |own: &Value| self.images.iter().any(|image| image["name"] == own["name"]);
        let components = self.components.iter().map(|path| json!(path)).collect();
        for (field, added) in
            [("patches", inline(&self.patches)), ("components", components), ("images", self.images.clone())]
        {
            if !added.is_empty() {
                let own = kustomization.remove(field).unwrap_or_default();
                let own = items(&own).filter(|own| field != "images" || !is_replaced(own)).cloned();
                kustomization.insert(field.into(), own.chain(added).collect());
            }
        }
    }
}
