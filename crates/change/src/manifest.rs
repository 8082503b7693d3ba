//! A Kubernetes object of the input, and what the change does with it.

use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub body: Value,
    pub fate: Fate,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Fate {
    #[default]
    Applied,
    /// It is applied, and was just the same before the change.
    Unchanged,
    /// Its body may hold no more than its name.
    Deleted,
    /// Part of it is not known. The words complete "it could not be judged:".
    Unfilled(String),
}

/// What tells one object from another.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub group: String,
    pub kind: String,
    pub name: String,
    /// Empty if the kind has none, or the object states none.
    pub namespace: String,
}

/// Kustomize gives a namespace to every object whose kind it does not know, and the API server ignores it.
const CLUSTER_WIDE: [&str; 6] =
    ["ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition", "EC2NodeClass", "Namespace", "NodePool"];

impl Manifest {
    pub fn applied(body: Value) -> Self {
        Self { body, fate: Fate::Applied }
    }

    pub fn deleted(body: Value) -> Self {
        Self { body, fate: Fate::Deleted }
    }

    pub fn id(&self) -> Id {
        Id::of(&self.body)
    }

    /// Whether both would leave the same object, whichever Kustomization applies them.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        fn content(body: &Value) -> impl Iterator<Item = (&String, &Value)> {
            body.as_object().into_iter().flatten().filter(|(name, _)| *name != "metadata")
        }
        let annotations = "/metadata/annotations";
        content(&self.body).eq(content(&other.body))
            && self.body.pointer(annotations) == other.body.pointer(annotations)
    }
}

impl Id {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            group: api_version.split_once('/').map_or("", |(group, _)| group).into(),
            kind: kind.into(),
            name: name.into(),
            namespace: if CLUSTER_WIDE.contains(&kind) { "" } else { namespace }.into(),
        }
    }

    pub fn of(object: &Value) -> Self {
        let [api_version, kind, namespace, name] = ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"]
            .map(|path| object.pointer(path).and_then(Value::as_str).unwrap_or_default());
        Self::new(api_version, kind, namespace, name)
    }

    /// A namespace that is not stated may be any.
    pub fn may_be(&self, other: &Self) -> bool {
        (&self.group, &self.kind, &self.name) == (&other.group, &other.kind, &other.name)
            && (self.namespace == other.namespace || self.namespace.is_empty() || other.namespace.is_empty())
    }

    /// An object with nothing but this name.
    pub fn bare_object(&self, version: &str) -> Value {
        let api_version = if self.group.is_empty() { version.into() } else { format!("{}/{version}", self.group) };
        let namespace = Some(&self.namespace).filter(|namespace| !namespace.is_empty());
        json!({"apiVersion": api_version, "kind": self.kind, "metadata": {"name": self.name, "namespace": namespace}})
    }
}

/// `Kind/name`, or `Kind/namespace/name`.
impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.kind)?;
        [&self.namespace, &self.name].iter().filter(|part| !part.is_empty()).try_for_each(|part| write!(f, "/{part}"))
    }
}

pub fn is_object(document: &Value) -> bool {
    document["apiVersion"].is_string() && document["kind"].is_string()
}
