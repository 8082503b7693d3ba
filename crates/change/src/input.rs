//! Files as tools print them, and a clear refusal of what only looks like one.

use std::sync::LazyLock;

use k8s_openapi::api::apps::v1::Deployment;
use karpenter_health_objects::controller::{config_map_names, container_of};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::plan::{Plan, ResourceChange};

/// Of all files together.
pub const MAX_INPUT_BYTES: usize = 128 << 20;

const RENDER: &str = "give the output of `helm template`, `kustomize build` or `flux build kustomization`";
const SHOW: &str = "run `terraform plan -out=plan`, and give the output of `terraform show -json plan`";

static TEMPLATE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{\{-?\s*(?:[.$]|/\*|(?:if|include|range|with|toYaml|template|define|tpl|required)\s)")
        .expect("it is valid")
});
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{[A-Za-z_][^}\n]*\}").expect("it is valid"));

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}; {advice}")]
pub struct InputError {
    pub line: usize,
    problem: String,
    advice: &'static str,
}

fn refuse<T>(line: usize, problem: impl Into<String>, advice: &'static str) -> Result<T, InputError> {
    Err(InputError { line, problem: problem.into(), advice })
}

/// Everything that is to be applied as one change.
#[derive(Default)]
pub struct Proposal {
    pub(crate) objects: Vec<Value>,
    pub(crate) resources: Vec<ResourceChange>,
    pub(crate) deferred: Vec<ResourceChange>,
    /// A plan may rightly have no change.
    has_plan: bool,
    /// The files of a folder that are neither objects nor plans, such as Helm values, by name.
    pub(crate) other_files: Vec<(String, Value)>,
}

impl Proposal {
    /// `name_in_folder` is given for a file that was found in a folder, which may be something else than a proposal.
    pub fn add(&mut self, bytes: &[u8], name_in_folder: Option<&str>) -> Result<(), InputError> {
        if bytes.starts_with(b"PK\x03\x04") {
            return refuse(1, "it is a binary plan", "give the output of `terraform show -json` for it");
        }
        let text = match str::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => text,
            _ => return refuse(1, "it is not text", RENDER),
        };
        let documents = match serde_json::from_str::<Plan>(text) {
            Ok(plan) if plan.is_terraforms() => return self.add_plan(plan),
            _ if text.contains("\"@module\":\"t") && text.contains("\"@level\"") => {
                return refuse(1, "it is the log of a Terraform run", SHOW);
            }
            _ => documents(text)?,
        };
        // A folder may have a file that is all comments. One with nothing in it is what a failed command leaves.
        let is_blank = text.trim().is_empty();
        if documents.is_empty() && (is_blank || name_in_folder.is_none()) {
            return refuse(1, "it is empty", "the command before this one may have failed");
        }
        for (line, document) in documents {
            let objects = unlisted(document);
            match objects.iter().find(|object| !object["apiVersion"].is_string() || !object["kind"].is_string()) {
                Some(_) => match name_in_folder {
                    Some(name) => self.other_files.push((name.into(), objects.into())),
                    None => return refuse(line, "it is not a Kubernetes object or a plan", advice_for(text)),
                },
                None => {
                    objects.iter().try_for_each(|object| ensure_rendered(object, text))?;
                    self.objects.extend(objects);
                }
            }
        }
        Ok(())
    }

    fn add_plan(&mut self, plan: Plan) -> Result<(), InputError> {
        if !plan.is_a_plan() {
            return refuse(1, "it is Terraform's state, which holds no change", SHOW);
        }
        if plan.errored {
            return refuse(1, "Terraform could not finish this plan", SHOW);
        }
        self.resources.extend(plan.resource_changes);
        self.deferred.extend(plan.deferred_changes.iter().map(|it| it.resource_change.without_sensitive_values()));
        self.has_plan = true;
        Ok(())
    }

    /// Whether it has nothing that could be applied.
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && !self.has_plan
    }

    /// None if it has no sensitive value.
    pub(crate) fn without_sensitive_values(&self) -> Option<Self> {
        self.resources.iter().any(ResourceChange::holds_sensitive_values).then(|| Self {
            resources: self.resources.iter().map(ResourceChange::without_sensitive_values).collect(),
            deferred: self.deferred.clone(),
            objects: self.objects.clone(),
            other_files: self.other_files.clone(),
            has_plan: true,
        })
    }

    /// The namespace and the ConfigMaps from which a proposed controller takes its settings.
    pub fn config_maps(&self) -> Option<(Option<String>, Vec<String>)> {
        let deployments = self.objects.iter().filter(|object| object["kind"] == "Deployment");
        let karpenter = deployments
            .filter_map(|object| Deployment::deserialize(object).ok())
            .rfind(|it| container_of(it).is_some())?;
        Some((karpenter.metadata.namespace.clone(), config_map_names(&karpenter)))
    }
}

fn advice_for(text: &str) -> &'static str {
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

/// Each document that is not empty, with the line on which it starts.
pub(crate) fn documents(text: &str) -> Result<Vec<(usize, Value)>, InputError> {
    let is_json = text
        .trim_start()
        .strip_prefix(['{', '['])
        .is_some_and(|rest| rest.trim_start().trim_start_matches('{').trim_start().starts_with('"'));
    if is_json {
        return match serde_json::Deserializer::from_str(text)
            .into_iter()
            .map(|value| Ok((1, value?)))
            .collect::<serde_json::Result<_>>()
        {
            Ok(values) => Ok(values),
            Err(error) if error.is_eof() => refuse(error.line(), "the JSON is cut short", advice_for(text)),
            Err(error) => refuse(error.line(), "it is not valid JSON, or is nested over 128 deep", advice_for(text)),
        };
    }
    // This marker ends a document wherever it stands, so each can be parsed under limits of its own.
    let is_marker = |line: &str| {
        line.strip_prefix("---").is_some_and(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace))
    };
    let (mut starts, mut offset) = (vec![(1, 0)], 0);
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        starts.extend(is_marker(line).then_some((number, offset)));
        offset += line.len();
    }
    let ends = starts.iter().skip(1).map(|(_, start)| *start).chain([text.len()]);
    let mut documents = Vec::new();
    for ((line, start), end) in starts.iter().zip(ends) {
        documents.extend(
            parse_yaml(&text[*start..end], *line, text)?
                .into_iter()
                .filter(|value| !value.is_null())
                .map(|value| (*line, value)),
        );
    }
    Ok(documents)
}

fn parse_yaml(document: &str, first_line: usize, file: &str) -> Result<Vec<Value>, InputError> {
    let options = serde_saphyr::options! {
        // Kubernetes lets the last of two equal keys win, and charts do repeat labels.
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        with_snippet: false,
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false, max_events: 20_000_000, max_nodes: 5_000_000 },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 100 * document.len().min(10_000) },
    };
    serde_saphyr::from_multiple_with_options(document, options).or_else(|error| {
        if let Some(line) = line_of(file, |line| TEMPLATE.is_match(line)) {
            return refuse(line, "it is a template that has not been rendered", RENDER);
        }
        // The parser's own message may quote the line, which could be a Secret's.
        let line = first_line + error.location().map_or(0, |place| (place.line() as usize).saturating_sub(1));
        refuse(line, "it is not valid YAML, or is nested over 64 deep, or its aliases expand too far", advice_for(file))
    })
}

fn line_of(text: &str, is_it: impl Fn(&str) -> bool) -> Option<usize> {
    text.lines().position(|line| !line.trim_start().starts_with('#') && is_it(line)).map(|index| index + 1)
}

fn unlisted(mut document: Value) -> Vec<Value> {
    if document["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) && document.get("items").is_some() {
        document = document["items"].take();
    }
    match document {
        Value::Array(items) => items.into_iter().flat_map(unlisted).collect(),
        Value::Null => Vec::new(),
        object => vec![object],
    }
}

/// A placeholder that is valid YAML would be judged as a name, and give a confident, false finding.
fn ensure_rendered(object: &Value, file: &str) -> Result<(), InputError> {
    let judged = match object["kind"].as_str() {
        Some("NodePool" | "EC2NodeClass") => &object["spec"],
        Some("ServiceAccount") => &object["metadata"]["annotations"]["eks.amazonaws.com/role-arn"],
        Some("ConfigMap") if object["metadata"]["name"] == "aws-auth" => &object["data"],
        _ => return Ok(()),
    };
    match placeholder(judged) {
        Some(found) => refuse(
            line_of(file, |line| line.contains(found)).unwrap_or(1),
            "it has a placeholder that has not been filled in",
            RENDER,
        ),
        None => Ok(()),
    }
}

fn placeholder(value: &Value) -> Option<&str> {
    match value {
        Value::String(text) => Some(TEMPLATE.find(text).or_else(|| VARIABLE.find(text))?.as_str()),
        Value::Array(items) => items.iter().find_map(placeholder),
        // A script has variables of its own.
        Value::Object(fields) => {
            fields.iter().filter(|(name, _)| *name != "userData").find_map(|(_, value)| placeholder(value))
        }
        _ => None,
    }
}
