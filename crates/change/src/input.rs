//! Files as tools print them, and a clear refusal of what only looks like one.

use std::sync::LazyLock;

use k8s_openapi::api::apps::v1::Deployment;
use karpenter_health_objects::controller::{config_map_names, container_of};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Fate, Manifest, Outcome, Parser, is_object,
    objects::{placeholders, quantities_as_text},
    parser::unlisted,
    plan::{Plan, ResourceChange},
};

/// Of all files together.
pub const MAX_INPUT_BYTES: usize = 128 << 20;

pub(crate) const RENDER: &str = "give the output of `helm template`, `kustomize build` or `flux build kustomization`";
const SHOW: &str = "run `terraform plan -out=plan`, and give the output of `terraform show -json plan`";

pub(crate) static TEMPLATE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{\{-?\s*(?:[.$]|/\*|(?:if|include|range|with|toYaml|template|define|tpl|required)\s)")
        .expect("it is valid")
});
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}; {advice}")]
pub struct InputError {
    pub line: usize,
    problem: String,
    advice: &'static str,
}

impl InputError {
    pub fn without_advice(&self) -> String {
        format!("line {}: {}", self.line, self.problem)
    }
}

pub(crate) fn refuse<T>(line: usize, problem: impl Into<String>, advice: &'static str) -> Result<T, InputError> {
    Err(InputError { line, problem: problem.into(), advice })
}

/// Everything that is to be applied as one change.
#[derive(Clone, Default)]
pub struct Proposal {
    pub manifests: Vec<Manifest>,
    /// The files of a folder that are neither objects nor plans, such as Helm values, by name.
    pub other_files: Vec<(String, Value)>,
    /// What was judged, left unjudged or passed over on the way to the manifests, such as a HelmRelease.
    pub so_far: Outcome,
    pub parser: Parser,
    pub(crate) resources: Vec<ResourceChange>,
    pub(crate) deferred: Vec<ResourceChange>,
    /// A plan may rightly have no change.
    has_plan: bool,
}

impl Proposal {
    /// For a file that the user has named, which must hold objects or a plan.
    pub fn add(&mut self, bytes: &[u8]) -> Result<(), InputError> {
        if bytes.starts_with(b"PK\x03\x04") {
            return refuse(1, "it is a binary plan", "give the output of `terraform show -json` for it");
        }
        let text = match str::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => text,
            _ => return refuse(1, "it is not text", RENDER),
        };
        if self.add_if_a_plan(text)? {
            return Ok(());
        }
        let documents = self.parser.documents(text)?;
        if documents.is_empty() {
            return refuse(1, "it is empty", "the command before this one may have failed");
        }
        for (line, document) in documents {
            for object in unlisted(document) {
                if !is_object(&object) {
                    return refuse(line, "it is not a Kubernetes object or a plan", advice_for(text));
                }
                if let Some(found) = placeholders::find(&object, &TEMPLATE) {
                    let line = line_of(text, |line| line.contains(found)).unwrap_or(line);
                    return refuse(line, "it has a placeholder that has not been filled in", RENDER);
                }
                self.manifests.push(Manifest::applied(object));
            }
        }
        Ok(())
    }

    /// Returns whether it is one. Whatever else Terraform prints as JSON is refused.
    pub fn add_if_a_plan(&mut self, text: &str) -> Result<bool, InputError> {
        let plan = match serde_json::from_str::<Plan>(text) {
            Ok(plan) if plan.is_terraforms() => plan,
            _ if text.contains("\"@module\":\"t") && text.contains("\"@level\"") => {
                return refuse(1, "it is the log of a Terraform run", SHOW);
            }
            Err(_) if text.starts_with("{\"format_version\"") => {
                return refuse(1, "the JSON is cut short, or is not a plan's", SHOW);
            }
            _ => return Ok(false),
        };
        if !plan.is_a_plan() {
            return refuse(1, "it is Terraform's state, which holds no change", SHOW);
        }
        if plan.errored {
            return refuse(1, "Terraform could not finish this plan", SHOW);
        }
        self.resources.extend(plan.resource_changes);
        self.deferred.extend(plan.deferred_changes.iter().map(|it| it.resource_change.without_sensitive_values()));
        self.has_plan = true;
        Ok(true)
    }

    /// Takes out of the plans the changes to Helm releases that the caller will render.
    pub fn take_helm_releases(&mut self, is_wanted: impl Fn(&ResourceChange) -> bool) -> Vec<ResourceChange> {
        let is_taken = |it: &mut ResourceChange| it.kind() == "helm_release" && it.changes_something() && is_wanted(it);
        self.resources.extract_if(.., is_taken).collect()
    }

    /// Whether it has nothing that could be applied.
    pub fn is_empty(&self) -> bool {
        self.manifests.is_empty() && !self.has_plan
    }

    /// None if it has no sensitive value.
    pub(crate) fn without_sensitive_values(&self) -> Option<Self> {
        self.resources.iter().any(ResourceChange::holds_sensitive_values).then(|| Self {
            resources: self.resources.iter().map(ResourceChange::without_sensitive_values).collect(),
            ..self.clone()
        })
    }

    /// The namespace and the ConfigMaps from which a proposed controller takes its settings.
    pub fn config_maps(&self) -> Option<(Option<String>, Vec<String>)> {
        let deployments =
            self.manifests.iter().filter(|it| it.body["kind"] == "Deployment" && it.fate != Fate::Deleted);
        let karpenter = deployments
            .filter_map(|it| Deployment::deserialize(quantities_as_text(&it.body)).ok())
            .rfind(|it| container_of(it).is_some())?;
        Some((karpenter.metadata.namespace.clone(), config_map_names(&karpenter)))
    }
}

pub(crate) fn advice_for(text: &str) -> &'static str {
    let marks = [
        "Terraform will perform",
        "OpenTofu will perform",
        "No changes.",
        "resource \"",
        "module \"",
        "\"terraform_version\"",
    ];
    if marks.iter().any(|mark| text.contains(mark)) { SHOW } else { RENDER }
}

pub(crate) fn line_of(text: &str, is_it: impl Fn(&str) -> bool) -> Option<usize> {
    text.lines().position(|line| !line.trim_start().starts_with('#') && is_it(line)).map(|index| index + 1)
}
