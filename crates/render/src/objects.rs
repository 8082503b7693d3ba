//! Finds an object that another refers to: in the input, or else in the cluster.

use std::collections::BTreeMap;

use karpenter_health_change::{Fate, Id, Manifest};
use karpenter_health_cluster::Fact;
use serde_json::Value;

use crate::{Attempt, cluster::Live};

/// Values by the objects that they belong to, where a namespace that is not stated may be any.
#[derive(Clone, PartialEq)]
pub struct ById<T>(BTreeMap<Id, Vec<T>>);

impl<T> Default for ById<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> FromIterator<(Id, T)> for ById<T> {
    fn from_iter<I: IntoIterator<Item = (Id, T)>>(entries: I) -> Self {
        let mut all = Self::default();
        entries.into_iter().for_each(|(id, value)| all.0.entry(id).or_default().push(value));
        all
    }
}

impl<T> ById<T> {
    pub fn all(&self, id: &Id) -> Vec<&T> {
        let anywhere = Id { namespace: String::new(), ..id.clone() };
        if !id.namespace.is_empty() {
            return self.0.get(id).or(self.0.get(&anywhere)).into_iter().flatten().collect();
        }
        self.0.range(anywhere..).take_while(|(other, _)| other.may_be(id)).flat_map(|(_, values)| values).collect()
    }

    pub fn has(&self, id: &Id) -> bool {
        !self.all(id).is_empty()
    }
}

/// The objects that values, variables and charts come from.
pub fn is_referred_to(id: &Id) -> bool {
    id.group == "source.toolkit.fluxcd.io"
        || (id.group.is_empty() && ["ConfigMap", "Secret"].contains(&id.kind.as_str()))
}

pub fn referred_to<'m>(manifests: impl Iterator<Item = &'m Manifest>) -> ById<Manifest> {
    manifests.map(|it| (it.id(), it)).filter(|(id, _)| is_referred_to(id)).map(|(id, it)| (id, it.clone())).collect()
}

#[derive(Clone, Copy)]
pub struct Objects<'a> {
    pub input: &'a ById<Manifest>,
    pub live: &'a Live<'a>,
}

impl Objects<'_> {
    /// None if there is none.
    pub fn get(self, id: &Id) -> Attempt<Option<Value>> {
        let found = self.input.all(id);
        match found.first() {
            Some(first) if !found.iter().all(|other| other.says_the_same_as(first)) => {
                Err(format!("the input has several objects that are called {id}, which differ"))
            }
            Some(Manifest { fate: Fate::Unfilled(why), .. }) => Err(format!("in {id}, {why}")),
            Some(Manifest { fate: Fate::Deleted, .. }) => Ok(None),
            Some(manifest) => Ok(Some(manifest.body.clone())),
            None => match self.live.get(id) {
                Fact::Present(object) => Ok(Some(object)),
                Fact::Absent => Ok(None),
                Fact::Unreadable(gap) => {
                    Err(format!("{id} is not in the input, and {}", gap.message.split(';').next().unwrap_or_default()))
                }
                Fact::NotRead => Err(format!("{id} is not in the input, and was not read")),
            },
        }
    }
}
