//! The objects of the cluster that rendering asks for by name. No Secret is ever among them.

use std::{cell::RefCell, collections::BTreeMap};

use karpenter_health_change::Id;
use karpenter_health_cluster::Fact;
use serde_json::Value;

pub trait Cluster {
    /// `version` is that of the object's API group.
    fn get(&self, id: &Id, version: &str) -> Fact<Value>;

    /// The objects of that kind  in every namespace.
    fn list(&self, like: &Id, version: &str) -> Fact<Vec<Value>>;
}

/// For a change that is judged against a snapshot.
pub struct NoCluster;

impl Cluster for NoCluster {
    fn get(&self, _: &Id, _: &str) -> Fact<Value> {
        Fact::NotRead
    }

    fn list(&self, _: &Id, _: &str) -> Fact<Vec<Value>> {
        Fact::NotRead
    }
}

/// Asks for each object once.
pub struct Live<'a> {
    cluster: &'a dyn Cluster,
    known: RefCell<BTreeMap<Id, Fact<Value>>>,
}

impl<'a> Live<'a> {
    pub fn new(cluster: &'a dyn Cluster) -> Self {
        Self { cluster, known: RefCell::default() }
    }

    pub fn get(&self, id: &Id) -> Fact<Value> {
        let is_a_name = |name: &str| {
            !name.starts_with('.') && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.:".contains(&byte))
        };
        // Each of these becomes part of a URL.
        if id.kind.eq_ignore_ascii_case("Secret")
            || id.name.is_empty()
            || ![&id.group, &id.kind, &id.name, &id.namespace].iter().all(|part| is_a_name(part))
        {
            return Fact::NotRead;
        }
        let read = || {
            let answers = versions(id).iter().map(|version| self.cluster.get(id, version));
            answers.into_iter().find(|answer| !answer.is_absent()).unwrap_or(Fact::Absent)
        };
        self.known.borrow_mut().entry(id.clone()).or_insert_with(read).clone()
    }

    /// Empty if they cannot be read.
    pub fn list(&self, like: &Id) -> Vec<Value> {
        self.cluster.list(like, versions(like)[0]).items().cloned().collect()
    }
}

fn versions(id: &Id) -> &'static [&'static str] {
    match id.kind.as_str() {
        "HelmRelease" => &["v2"],
        "Application" => &["v1alpha1"],
        // Flux serves it as v1 from 2.6.
        "OCIRepository" => &["v1", "v1beta2"],
        _ => &["v1"],
    }
}
