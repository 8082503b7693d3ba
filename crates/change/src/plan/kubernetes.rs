//! The Kubernetes objects and Helm releases in a plan, and the control plane's version.

use karpenter_health_cluster::Fact;
use serde_json::{Value, json};

use super::{ResourceChange, State};
use crate::{Draft, Manifest, Parser, concerns::names_karpenter, objects::may_bear};

const NOT_JUDGED: &str = "it names Karpenter or what that rests on, and is of a type that is not judged";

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
        "kubectl_manifest" => Parser::default().items(state.text("yaml_body")?).ok()?,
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

pub(super) fn applies_what_may_matter(change: &ResourceChange) -> bool {
    change.kind().ends_with("_manifest")
        && change.states().any(|state| objects_of(state).is_none_or(|objects| objects.iter().any(may_matter)))
}

/// Such a resource owns only the keys that it names, and the roles of `aws-auth` are under another.
fn owns_other_keys_of_aws_auth(change: &ResourceChange) -> bool {
    let leaves_the_roles = |state: State| {
        state.text("metadata/0/name") == Some("aws-auth")
            && state.get("data/mapRoles").is_null()
            && !state.is_unknown("data/mapRoles")
    };
    change.kind().ends_with("config_map_v1_data") && change.states().all(leaves_the_roles)
}

impl Draft<'_> {
    /// Returns the objects that the plans apply, and those that they delete.
    pub(crate) fn apply_kubernetes_half_of_plans(&mut self) -> Vec<Manifest> {
        self.apply_new_kubernetes_version();
        let (mut applied, mut deleted) = (Vec::new(), Vec::new());
        for change in self.proposal.resources.iter().filter(|change| is_its(change)) {
            let (old, new) =
                (change.old_state().and_then(objects_of), change.new_state().map(|state| (state, objects_of(state))));
            let is_manifest = change.kind().ends_with("_manifest");
            let doubt = match &new {
                _ if !change.changes_something() || owns_other_keys_of_aws_auth(change) => None,
                _ if change.kind() == "helm_release" => (is_karpenters_release(change)
                    || self.concern_of_resource(change).is_some())
                .then_some("it is not of Karpenter's chart, and is not rendered; give the output of `helm template`"),
                Some((state, objects))
                    if state.is_unknown(body_of(change.kind())) || (is_manifest && objects.is_none()) =>
                {
                    let matters = objects
                        .as_ref()
                        .or(old.as_ref())
                        .map_or(is_manifest || change.is_named_for_karpenter(), |known| known.iter().any(may_matter));
                    matters.then_some("what it applies is known only after apply, or is not valid YAML")
                }
                Some((_, None)) => self.concern_of_resource(change).map(|_| NOT_JUDGED),
                None if old.is_none() => self.concern_of_resource(change).map(|_| NOT_JUDGED),
                _ => {
                    let stays = change.old_state().is_some_and(|state| *state.get("apply_only") == true);
                    let old = old.into_iter().flatten().filter(|_| !stays);
                    deleted.extend(old.map(|object| (change, object)));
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
        let (made_again, deleted): (Vec<_>, Vec<_>) =
            deleted.into_iter().partition(|(_, old)| applied.iter().any(|new| same_object(old, new)));
        for (change, object) in made_again.iter().filter(|(change, _)| change.does("delete")) {
            self.destroy_before_making_again(change, object);
        }
        let deleted = deleted.into_iter().map(|(_, object)| Manifest::deleted(object));
        applied.into_iter().map(Manifest::applied).chain(deleted).collect()
    }

    /// A pool's claims are owned by its uid, and go with it.
    fn destroy_before_making_again(&mut self, change: &ResourceChange, object: &Value) {
        let why = match object["kind"].as_str() {
            Some("NodePool") => {
                return self.pools_made_again.extend(object["metadata"]["name"].as_str().map(Into::into));
            }
            Some("EC2NodeClass") => "it destroys a class and makes it again, which waits until the class has no node",
            Some("CustomResourceDefinition") if self.concern_of_resource(change).is_some() => {
                "it destroys a CRD and makes it again, which deletes every object of that kind"
            }
            _ => return,
        };
        self.leave_unjudged(&change.address, &format!("{} could not be judged: {why}", change.address));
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
    change.states().any(names)
}
