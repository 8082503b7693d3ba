//! The pools and classes as they are, and the digests of their fields as they were, which say what drifted a node.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use karpenter_health_cluster::{Fact, Labels, NodeClaim, NodeClass, NodePool};
use karpenter_health_objects::{class, pool};
use kube::{ResourceExt, api::DynamicObject, runtime::watcher::Event};

use super::claims::{api, changes};

const MAX_EDITS: usize = 8;

pub enum Change {
    Pool(Event<DynamicObject>),
    Class(Event<DynamicObject>),
}

pub async fn watch(client: &kube::Client, version: &str, mut take: impl FnMut(Change)) {
    let pools = changes(api(client, "karpenter.sh", version, "NodePool")).map(Change::Pool);
    let classes = changes(api(client, "karpenter.k8s.aws", version, "EC2NodeClass")).map(Change::Class);
    let mut both = std::pin::pin!(stream::select(pools, classes));
    while let Some(change) = both.next().await {
        take(change);
    }
}

struct Kept<T> {
    present: T,
    /// Each set of digests, with when it was first seen.
    edits: VecDeque<(Timestamp, Labels)>,
}

struct Kind<T> {
    by_name: BTreeMap<String, Kept<T>>,
    listing: BTreeSet<String>,
    is_listed: bool,
}

impl<T> Default for Kind<T> {
    fn default() -> Self {
        Self { by_name: BTreeMap::new(), listing: BTreeSet::new(), is_listed: false }
    }
}

#[derive(Default)]
pub struct Versions {
    pools: Kind<NodePool>,
    classes: Kind<NodeClass>,
}

impl<T> Kind<T> {
    fn take(
        &mut self,
        change: Event<DynamicObject>,
        describe: impl Fn(&serde_json::Value) -> Option<(Option<Labels>, T)>,
    ) {
        match change {
            Event::Init => self.listing.clear(),
            Event::InitDone => {
                self.by_name.retain(|name, _| self.listing.contains(name));
                self.is_listed = true;
            }
            Event::Delete(object) => _ = self.by_name.remove(&object.name_any()),
            Event::InitApply(object) | Event::Apply(object) => {
                self.listing.insert(object.name_any());
                let Some((digests, present)) = describe(&serde_json::json!(object)) else { return };
                let mut edits = self.by_name.remove(&object.name_any()).map(|kept| kept.edits).unwrap_or_default();
                edits.extend(
                    digests
                        .filter(|new| edits.back().is_none_or(|(_, old)| old != new))
                        .map(|new| (Timestamp::now(), new)),
                );
                edits.drain(..edits.len().saturating_sub(MAX_EDITS));
                self.by_name.insert(object.name_any(), Kept { present, edits });
            }
        }
    }

    /// For a claim that is older than the first digests, these are only the changes that were seen.
    fn changed_since(&self, name: &str, time: Timestamp) -> Option<Vec<String>> {
        let edits = &self.by_name.get(name)?.edits;
        let ((_, old), (_, new)) =
            (edits.iter().rfind(|(seen, _)| seen.as_second() <= time.as_second()).or(edits.front())?, edits.back()?);
        Some(
            BTreeSet::from_iter(
                old.keys().chain(new.keys()).filter(|field| old.get(*field) != new.get(*field)).cloned(),
            )
            .into_iter()
            .collect(),
        )
    }
}

impl Versions {
    pub fn take(&mut self, change: Change) {
        match change {
            Change::Pool(change) => {
                self.pools.take(change, |object| pool::describe(object).ok().map(|it| (it.fingerprints.clone(), it)))
            }
            Change::Class(change) => {
                self.classes.take(change, |object| class::describe(object).ok().map(|it| (it.fingerprints.clone(), it)))
            }
        }
    }

    /// One that is younger than the claim is a namesake of the claim's own, which was deleted.
    pub fn pool(&self, name: &str, claim_created: Timestamp) -> Fact<&NodePool> {
        match self.pools.by_name.get(name).map(|kept| &kept.present) {
            Some(pool) if pool.created <= claim_created => Fact::Present(pool),
            _ if self.pools.is_listed => Fact::Absent,
            _ => Fact::NotRead,
        }
    }

    pub fn class(&self, name: &str) -> Option<&NodeClass> {
        self.classes.by_name.get(name).map(|kept| &kept.present)
    }

    pub fn changed_since(&self, claim: &NodeClaim) -> Vec<String> {
        match claim.drift.as_ref().map(|(kind, _)| kind.as_str()) {
            Some("NodePoolDrifted") => self.pools.changed_since(&claim.pool, claim.created),
            _ => self.classes.changed_since(&claim.class, claim.created),
        }
        .unwrap_or_default()
    }
}
