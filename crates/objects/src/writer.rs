//! Who last wrote an object, by the record that Kubernetes keeps of each manager's fields.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use karpenter_health_cluster::{Owner, Written, text};

/// Controllers write an object's status, finalizers and annotations, which are nobody's edit.
const EDITED_FIELDS: [&str; 2] = ["f:spec", "f:data"];

/// Flux prunes no object that has one of these as a label or an annotation.
pub const SPARED_BY_FLUX: [(&str, &str); 3] = [
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ("kustomize.toolkit.fluxcd.io/reconcile", "disabled"),
    ("kustomize.toolkit.fluxcd.io/ssa", "Ignore"),
];

/// The last change to its spec or data.
pub fn last_write(metadata: &ObjectMeta) -> Option<Written> {
    last_write_of(metadata, &EDITED_FIELDS)
}

/// When its spec was last changed, if it ever was. Kubernetes counts those changes as generations.
pub fn last_edit(metadata: &ObjectMeta) -> Option<jiff::Timestamp> {
    last_write(metadata).filter(|_| metadata.generation > Some(1)).map(|written| written.time)
}

pub fn last_write_of(metadata: &ObjectMeta, fields: &[&str]) -> Option<Written> {
    let edits = |entry: &&ManagedFieldsEntry| {
        entry.fields_v1.as_ref().is_some_and(|set| fields.iter().any(|field| set.0[field].is_object()))
    };
    let dated = |entry: &ManagedFieldsEntry| -> Option<(Timestamp, String)> {
        Some((entry.time.as_ref()?.0, text::plain(entry.manager.as_deref().unwrap_or_default(), 128)))
    };
    let (time, manager) = metadata.managed_fields.iter().flatten().filter(edits).filter_map(dated).max()?;
    let revision =
        metadata.annotations.as_ref().and_then(|all| all.get("deployment.kubernetes.io/revision")?.parse().ok());
    Some(Written { time, manager, revision })
}

/// The tool that would put a direct edit back. Flux and Argo CD come before Helm, which they may drive.
pub fn owner(metadata: &ObjectMeta) -> Option<Owner> {
    let mark =
        |key: &str| [&metadata.labels, &metadata.annotations].into_iter().flatten().find_map(|marks| marks.get(key));
    let is_managed_by = |name: &str| {
        metadata
            .managed_fields
            .iter()
            .flatten()
            .any(|entry| entry.manager.as_ref().is_some_and(|manager| manager.starts_with(name)))
    };
    let owner = |tool: &str, kind: &str, name: Option<&str>| Owner {
        tool: tool.into(),
        object: name.map(|name| text::plain(&format!("{kind} {name}"), 300)),
        namespace: ["helm", "kustomize"]
            .iter()
            .find_map(|group| mark(&format!("{group}.toolkit.fluxcd.io/namespace")))
            .map(|name| text::plain(name, 63)),
        spares_it: SPARED_BY_FLUX
            .iter()
            .any(|(key, value)| mark(key).is_some_and(|set| set.eq_ignore_ascii_case(value))),
    };
    let by_mark = [
        ("Flux", "HelmRelease", "helm.toolkit.fluxcd.io/name"),
        ("Flux", "Kustomization", "kustomize.toolkit.fluxcd.io/name"),
        ("Argo CD", "Application", "argocd.argoproj.io/tracking-id"),
        ("Argo CD", "Application", "argocd.argoproj.io/instance"),
    ];
    let by_manager = [
        ("Flux", "kustomize-controller"),
        ("Flux", "helm-controller"),
        ("Argo CD", "argocd"),
        ("Terraform", "Terraform"),
    ];
    let is_helms = mark("app.kubernetes.io/managed-by").is_some_and(|tool| tool == "Helm") || is_managed_by("helm");
    let release = mark("meta.helm.sh/release-name").or(mark("app.kubernetes.io/instance"));
    (by_mark.into_iter().find_map(|(tool, kind, key)| Some(owner(tool, kind, mark(key)?.split(':').next()))))
        .or_else(|| {
            by_manager.into_iter().find(|(_, manager)| is_managed_by(manager)).map(|(tool, _)| owner(tool, "", None))
        })
        .or_else(|| is_helms.then(|| owner("Helm", "release", release.map(String::as_str))))
}

#[cfg(test)]
mod tests {
    use karpenter_health_fixture::ago;
    use serde_json::json;

    use super::*;
    use crate::fields::parse;

    #[test]
    fn a_write_of_the_status_is_no_edit() {
        let managers = json!([
            {"manager": "kustomize-controller", "time": ago(30), "fieldsV1": {"f:spec": {}}},
            {"manager": "karpenter", "time": ago(1), "fieldsV1": {"f:status": {}, "f:metadata": {}}},
        ]);
        let written = last_write(&parse(&json!({"managedFields": managers})).unwrap()).unwrap();
        assert_eq!((written.time, written.manager.as_str()), (ago(30), "kustomize-controller"));
    }

    #[test]
    fn the_tool_that_drives_helm_is_the_owner() {
        let of = |labels| owner(&parse(&json!({"labels": labels})).unwrap()).map(|owner| owner.to_string());
        let mut labels = json!({"app.kubernetes.io/instance": "karpenter"});
        assert_eq!(of(labels.clone()), None);
        labels["app.kubernetes.io/managed-by"] = json!("Helm");
        assert_eq!(of(labels.clone()).unwrap(), "Helm (release karpenter)");
        labels["helm.toolkit.fluxcd.io/name"] = json!("scaling");
        assert_eq!(of(labels).unwrap(), "Flux (HelmRelease scaling)");
    }
}
