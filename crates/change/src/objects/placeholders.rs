//! A placeholder that is valid YAML would be judged as a name, and give a confident, false finding.

use std::sync::LazyLock;

use karpenter_health_cluster::text::regex;
use regex::Regex;
use serde_json::Value;

use crate::{input::TEMPLATE, workloads};

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| regex(r"\$\{[A-Za-z_]\w*"));

/// Of a pod, only these decide where it fits.
const PLACEMENT: [&str; 5] = ["affinity", "nodeSelector", "resources", "tolerations", "topologySpreadConstraints"];

/// Why it cannot be judged as it is written.
pub fn unfilled(object: &Value) -> Option<String> {
    let of_template = || find(object, &TEMPLATE).map(|_| "it is a template that has not been rendered".into());
    let of_variable = |found: &str| format!("the variable {} has no value; give it with --set", &found[2..]);
    find(object, &VARIABLE).map(of_variable).or_else(of_template)
}

/// The first match in the parts of the object that are judged.
pub fn find<'o>(object: &'o Value, pattern: &Regex) -> Option<&'o str> {
    let (spec, metadata) = (&object["spec"], &object["metadata"]);
    let parts = match object["kind"].as_str()? {
        "NodePool" | "EC2NodeClass" | "HelmRelease" | "Application" | "HelmRepository" | "OCIRepository" => vec![spec],
        "ServiceAccount" => vec![&metadata["annotations"]["eks.amazonaws.com/role-arn"]],
        "ConfigMap" if metadata["name"] == "aws-auth" => vec![&object["data"]["mapRoles"]],
        "Deployment" if super::controller::deployment_of(object).is_some() => vec![spec],
        kind if kind == "DaemonSet" || workloads::KINDS.contains(&kind) => return in_placement(spec, pattern),
        _ => return None,
    };
    // A release's values may hold templates of their own, for the chart to render.
    let may_hold_it =
        pattern.as_str() == TEMPLATE.as_str() && matches!(object["kind"].as_str()?, "HelmRelease" | "Application");
    let mut parts = parts.into_iter().filter(|_| !may_hold_it).chain([&metadata["name"], &metadata["namespace"]]);
    parts.find_map(|part| anywhere(part, pattern))
}

/// Whether a variable is left in what decides where a workload's pods fit.
pub fn has_unfilled_placement(workload: &Value) -> bool {
    in_placement(&workload["spec"], &VARIABLE).is_some()
}

fn in_placement<'o>(value: &'o Value, pattern: &Regex) -> Option<&'o str> {
    match value {
        Value::Array(items) => items.iter().find_map(|item| in_placement(item, pattern)),
        Value::Object(fields) => fields.iter().find_map(|(name, field)| {
            if PLACEMENT.contains(&name.as_str()) { anywhere(field, pattern) } else { in_placement(field, pattern) }
        }),
        _ => None,
    }
}

fn anywhere<'o>(value: &'o Value, pattern: &Regex) -> Option<&'o str> {
    match value {
        Value::String(text) => Some(pattern.find(text)?.as_str()),
        Value::Array(items) => items.iter().find_map(|item| anywhere(item, pattern)),
        // A script has variables of its own.
        Value::Object(fields) => fields.iter().filter(|(name, _)| *name != "userData").find_map(|(name, field)| {
            pattern.find(name).map(|found| found.as_str()).or_else(|| anywhere(field, pattern))
        }),
        _ => None,
    }
}
