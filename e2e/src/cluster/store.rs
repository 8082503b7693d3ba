//! Puts Kubernetes objects straight into etcd.
//!
//! The API would not take an object's age, and would show watchers a world that is half built. One
//! transaction has neither problem.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::etcd::{Change, Etcd, Key, MAX_CHANGES, Transaction};

/// Folders in which the API server keeps its own books.
const BOOKKEEPING: [&str; 4] = ["apiregistration.k8s.io", "flowschemas", "prioritylevelconfigurations", "ranges"];

#[derive(Default)]
pub(super) struct Store {
    /// What an empty cluster holds.
    permanent: BTreeSet<Key>,
    /// The last objects as they were given, each with its generation.
    held: BTreeMap<Key, (Value, u64)>,
}

impl Store {
    /// Exempts what is stored now from every wipe.
    pub(super) fn keep_present_objects(&mut self, etcd: &Etcd) -> Result<()> {
        self.permanent.extend(etcd.keys("/registry")?);
        Ok(())
    }

    /// Writes only what differs from the last call, so that watchers see no more than what changed.
    pub(super) fn replace(&mut self, etcd: &Etcd, objects: &[Value], wipe: bool) -> Result<()> {
        let mut before = std::mem::take(&mut self.held);
        let mut obsolete: BTreeSet<Key> = before.keys().cloned().collect();
        if wipe {
            before.clear();
            obsolete = self.removable(etcd)?;
        }
        let mut changes = Vec::new();
        for object in objects {
            let key = Key::new(&path_of(object));
            let last = before.get(&key);
            let generation = last.map_or(1, |(last, number)| number + u64::from(last["spec"] != object["spec"]));
            if last.is_none_or(|(last, _)| last != object) {
                changes.push(Change::Put(key.clone(), at_generation(object.clone(), generation).to_string()));
            }
            obsolete.remove(&key);
            self.held.insert(key, (object.clone(), generation));
        }
        changes.extend(obsolete.into_iter().map(Change::Delete));
        etcd.commit(&changes)
    }

    fn removable(&self, etcd: &Etcd) -> Result<BTreeSet<Key>> {
        let mut keys: BTreeSet<Key> = etcd.keys("/registry")?.into_iter().collect();
        for folder in BOOKKEEPING {
            for key in etcd.keys(&format!("/registry/{folder}"))? {
                keys.remove(&key);
            }
        }
        Ok(&keys - &self.permanent)
    }
}

/// What [`super::Cluster::plant`] runs, for a caller that writes the same objects many times.
pub fn transactions(objects: impl IntoIterator<Item = Value>) -> impl Iterator<Item = Transaction> {
    let mut changes = objects.into_iter().map(|object| Change::Put(Key::new(&path_of(&object)), object.to_string()));
    std::iter::from_fn(move || {
        let batch = Vec::from_iter(changes.by_ref().take(MAX_CHANGES));
        (!batch.is_empty()).then(|| Transaction::of(&batch))
    })
}

pub(super) fn overwrite(etcd: &Etcd, mut object: Value) -> Result<bool> {
    let version = object["metadata"].as_object_mut().and_then(|metadata| metadata.remove("resourceVersion"));
    let version = version.as_ref().and_then(Value::as_str).context("the object has no resourceVersion")?;
    etcd.put_if_at(version, &Key::new(&path_of(&object)), &object.to_string())
}

pub(super) fn plural_of(kind: &str) -> String {
    match kind.to_lowercase() {
        kind if kind.ends_with('s') => kind + "es",
        kind if kind.ends_with('y') => format!("{}ies", &kind[..kind.len() - 1]),
        kind => kind + "s",
    }
}

fn at_generation(mut object: Value, generation: u64) -> Value {
    object["metadata"]["generation"] = json!(generation);
    if let Some(observed) = object.pointer_mut("/status/observedGeneration") {
        *observed = json!(generation);
    }
    object
}

/// Where the API server looks for `object`.
fn path_of(object: &Value) -> String {
    let text = |field| object.pointer(field).and_then(Value::as_str).unwrap_or_default();
    let plural = match text("/kind") {
        "Node" => "minions".to_owned(),
        "Service" => "services/specs".to_owned(),
        kind => plural_of(kind),
    };
    let group = text("/apiVersion").rsplit_once('/').map_or("", |(group, _)| group);
    let is_built_in = !group.contains('.') || (group.ends_with(".k8s.io") && group != "apiextensions.k8s.io");
    let group = if is_built_in { "" } else { group };
    let parts = ["/registry", group, &plural, text("/metadata/namespace"), text("/metadata/name")];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
}
