//! The Kubernetes objects and Helm releases in a plan, and the control plane's version.

use karpenter_health_diagnosis::Fact;
use serde_json::{Value, json};

use super::{ResourceChange, State, resource::names_karpenter};
use crate::{
    Draft,
    input::documents,
    objects::{DELETED, may_bear},
};

pub(super) fn is_its(change: &ResourceChange) -> bool {
    ["kubernetes_", "kubectl_", "helm_"].iter().any(|start| change.kind().starts_with(start))
}

/// The attribute that holds what a resource applies.
fn body_of(kind: &str) -> &'static str {
    match kind {
        "kubernetes_manifest" => "manifest",
        "kubectl_manifest" => "yaml_body",
        _ if kind.contains("config_map") => "data",
        _ => "metadata/0/annotations",
    }
}

/// None for a type that is not understood, or an object that is not known yet.
fn objects_of(state: State) -> Option<Vec<Value>> {
    let metadata = json!({"name": state.get("metadata/0/name"), "namespace": state.get("metadata/0/namespace"), "annotations": state.get("metadata/0/annotations")});
    let mut objects = match state.change.kind().trim_end_matches("_data").trim_end_matches("_v1") {
        "kubernetes_manifest" => vec![Some(state.get("manifest").clone()).filter(Value::is_object)?],
        "kubectl_manifest" => documents(state.text("yaml_body")?).ok()?.into_iter().map(|(_, object)| object).collect(),
        "kubernetes_config_map" => {
            vec![json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": state.get("data")})]
        }
        "kubernetes_service_account" => {
            vec![json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})]
        }
        _ => return None,
    };
    objects.retain(|object| object["metadata"].is_object());
    for object in &mut objects {
        if let Some(namespace) = state.text("override_namespace") {
            object["metadata"]["namespace"] = namespace.into();
        }
    }
    Some(objects)
}

fn same_object(one: &Value, other: &Value) -> bool {
    ["/kind", "/metadata/name", "/metadata/namespace"].iter().all(|field| one.pointer(field) == other.pointer(field))
}

/// Of the many ConfigMaps, Services and ServiceAccounts with a value that is not known yet, few are Karpenter's concern.
fn may_matter(object: &Value) -> bool {
    let name = object["metadata"]["name"].as_str().unwrap_or("karpenter");
    match object["kind"].as_str() {
        Some("ConfigMap" | "Service" | "ServiceAccount") => {
            names_karpenter(name) || ["aws-auth", "aws-node"].contains(&name)
        }
        kind => kind.is_none_or(may_bear),
    }
}

impl Draft<'_> {
    /// Returns the objects that the plans apply, and those that they delete, marked as such.
    pub(crate) fn apply_kubernetes_half_of_plans(&mut self) -> Vec<Value> {
        self.apply_new_kubernetes_version();
        let (mut applied, mut deleted) = (Vec::new(), Vec::new());
        for change in self.proposal.resources.iter().filter(|change| is_its(change)) {
            let (old, new) =
                (change.old_state().and_then(objects_of), change.new_state().map(|state| (state, objects_of(state))));
            let is_manifest = change.kind().ends_with("_manifest");
            let doubt = match &new {
                _ if !change.changes_something() => None,
                _ if change.kind() == "helm_release" => is_karpenters_release(change)
                    .then_some("Helm would render it; give the output of `helm template` to judge it"),
                Some((state, objects))
                    if state.is_unknown(body_of(change.kind())) || (is_manifest && objects.is_none()) =>
                {
                    let matters = objects
                        .as_ref()
                        .or(old.as_ref())
                        .map_or(is_manifest || change.is_named_for_karpenter(), |known| known.iter().any(may_matter));
                    matters.then_some("what it applies is known only after apply, or is not valid YAML")
                }
                Some((_, None)) => change
                    .is_named_for_karpenter()
                    .then_some("it is named for Karpenter, and is of a type that is not judged"),
                _ => {
                    for state in change.states() {
                        self.sensitive.note(state.values(), state.sensitive());
                        // The provider marks every body as sensitive, and shows it here without the fields that are.
                        state
                            .text("yaml_body_parsed")
                            .filter(|_| state.sensitive()["yaml_body_parsed"] != true)
                            .into_iter()
                            .for_each(|text| self.sensitive.note_as_open(text));
                    }
                    deleted.extend(old.into_iter().flatten());
                    applied.extend(new.into_iter().flat_map(|(_, objects)| objects).flatten());
                    continue;
                }
            };
            match doubt {
                Some(why) => {
                    self.leave_unjudged(&change.address, &format!("{} could not be judged: {why}", change.address))
                }
                None => self.outcome.passed_over += 1,
            }
        }
        deleted.retain(|old| !applied.iter().any(|new| same_object(old, new)));
        deleted.iter_mut().for_each(|object| object["metadata"]["deletionTimestamp"] = DELETED.into());
        [applied, deleted].concat()
    }

    /// Every alias then resolves to other images.
    fn apply_new_kubernetes_version(&mut self) {
        let clusters = self
            .resource_changes()
            .into_iter()
            .filter(|change| change.kind() == "aws_eks_cluster" && change.alters(&["version"]));
        let own = clusters
            .filter_map(ResourceChange::new_state)
            .find(|state| state.text("name") == self.before.aws.cluster_name.as_deref());
        let Some(version) = own.and_then(|state| state.text("version")?.parse().ok()) else { return };
        self.after.kubernetes.version = Fact::Present(version);
        let mut classes = std::mem::take(&mut self.after.kubernetes.classes);
        if let Fact::Present(classes) = &mut classes {
            classes.iter_mut().filter(|class| class.alias().is_some()).for_each(|class| self.forget_images(class));
        }
        self.after.kubernetes.classes = classes;
    }
}

fn is_karpenters_release(change: &ResourceChange) -> bool {
    let names = |state: State| {
        ["name", "chart"]
            .into_iter()
            .filter_map(|attribute| state.text(attribute))
            .any(|name| names_karpenter(name) || name.contains("aws-vpc-cni") || name.contains("pod-identity-agent"))
    };
    // A chart of any name may hold pools and classes.
    let holds_pools =
        |state: State| ["NodePool", "EC2NodeClass"].iter().any(|kind| state.get("values").to_string().contains(kind));
    change.is_named_for_karpenter() || change.states().any(|state| names(state) || holds_pools(state))
}
