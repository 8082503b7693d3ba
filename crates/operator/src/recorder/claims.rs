//! Follows every NodeClaim, and notices when one begins to go.

use std::collections::{BTreeMap, HashSet};

use futures::{Stream, StreamExt};
use jiff::{SignedDuration, Timestamp};
use karpenter_health_cluster::{NodeClaim, PodGroup, time::within};
use karpenter_health_collect::WATCH_SECONDS;
use karpenter_health_history::Known;
use karpenter_health_objects::claim;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
    runtime::{WatchStreamExt, watcher, watcher::Event},
};

use super::witness::{Start, Visit};

/// Karpenter's Events come a moment after the deletion.
const SETTLE: SignedDuration = SignedDuration::from_secs(4);
/// A drain may take days, and its cause is known long before.
const PATIENCE: SignedDuration = SignedDuration::from_secs(30);

/// Karpenter may take a lost instance for alive for a minute, and drain its node meanwhile.
const PATIENCE_IF_UNREADY: SignedDuration = SignedDuration::from_secs(150);

pub fn api(client: &kube::Client, group: &str, version: &str, kind: &str) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)))
}

/// None while Karpenter's CRDs are not installed, or cannot be read.
pub async fn served_version(client: &kube::Client) -> Option<&'static str> {
    for version in ["v1", "v1beta1"] {
        if api(client, "karpenter.sh", version, "NodeClaim")
            .list_metadata(&ListParams::default().limit(1))
            .await
            .is_ok()
        {
            return Some(version);
        }
    }
    None
}

pub fn changes(api: Api<DynamicObject>) -> impl Stream<Item = Event<DynamicObject>> {
    let config = watcher::Config::default().page_size(50).timeout(WATCH_SECONDS);
    watcher(api, config).default_backoff().filter_map(async |change| change.ok())
}

pub fn watch(client: &kube::Client, version: &str) -> impl Stream<Item = Event<DynamicObject>> + use<> {
    changes(api(client, "karpenter.sh", version, "NodeClaim"))
}

pub fn known(claim: &NodeClaim) -> Known {
    Known { claim: claim.name.clone(), node: claim.node.clone(), pool: claim.pool.clone(), created: claim.created }
}

/// A claim that is being deleted or is gone, and has no cause yet.
pub struct Going {
    pub claim: NodeClaim,
    pub at: Timestamp,
    noticed: Timestamp,
    /// It went while the watch was broken, after this time.
    pub missed_since: Option<Timestamp>,
    pub claims_of_pool: u64,
    pub is_over: bool,
    is_visited: bool,
    pub was_ready: Option<bool>,
    pub pods: Vec<PodGroup>,
}

#[derive(Default)]
pub struct Claims {
    /// Those that have launched and are not being deleted. One that never launched was no node.
    alive: BTreeMap<String, Known>,
    going: BTreeMap<String, Going>,
    /// Those that have their cause, and are still being drained.
    told: HashSet<String>,
    /// The names that a new list has had so far.
    listing: HashSet<String>,
    last_heard: Option<Timestamp>,
}

impl Claims {
    pub fn is_listed(&self) -> bool {
        self.last_heard.is_some()
    }

    pub fn knows(&self, claim: &str) -> bool {
        self.alive.contains_key(claim) || self.going.contains_key(claim) || self.told.contains(claim)
    }

    pub fn roster(&self) -> Vec<Known> {
        let mut roster =
            Vec::from_iter(self.alive.values().cloned().chain(self.going.values().map(|going| known(&going.claim))));
        roster.sort_by(|a, b| a.claim.cmp(&b.claim));
        roster
    }

    /// Gives the node to visit, if this is where a claim's end begins.
    pub fn take(&mut self, change: Event<DynamicObject>, now: Timestamp) -> Option<Start> {
        if matches!(change, Event::Apply(_) | Event::Delete(_)) {
            self.last_heard = Some(now);
        }
        match change {
            Event::Init => self.listing.clear(),
            Event::InitApply(object) => {
                self.listing.insert(object.name_any());
                return self.see(object, false, now);
            }
            Event::InitDone => self.end_listing(now),
            Event::Apply(object) => return self.see(object, false, now),
            Event::Delete(object) => return self.see(object, true, now),
        }
        None
    }

    fn see(&mut self, object: DynamicObject, is_over: bool, now: Timestamp) -> Option<Start> {
        let (version, DynamicObject { metadata, mut data, .. }) = (object.resource_version(), object);
        data["metadata"] = serde_json::to_value(kube::api::ObjectMeta { managed_fields: None, ..metadata }).ok()?;
        let claim = NodeClaim { conditions: Vec::new(), ..claim::describe(serde_json::from_value(data).ok()?)? };
        let name = claim.name.clone();
        if self.told.contains(&name) {
            self.told.retain(|told| !is_over || *told != name);
        } else if let Some(going) = self.going.get_mut(&name) {
            // Karpenter may clear its conditions as the claim goes.
            let (drift, disruption_reason) = (going.claim.drift.take(), going.claim.disruption_reason.take());
            let is_drained = going.claim.is_drained || claim.is_drained;
            going.claim = NodeClaim { drift: claim.drift.clone().or(drift), disruption_reason, is_drained, ..claim };
            going.is_over = is_over;
        } else if claim.launched.is_some() && claim.deleted.is_none() && !is_over {
            self.alive.insert(name, known(&claim));
        } else if claim.launched.is_some() {
            self.alive.remove(&name);
            let claims_of_pool = 1 + self.alive.values().filter(|other| other.pool == claim.pool).count() as u64;
            let start = claim.node.clone().map(|node| Start { claim: name.clone(), node, version });
            let going = Going { claims_of_pool, is_over, is_visited: start.is_none(), ..Going::of(claim, now) };
            self.going.insert(name, going);
            return start;
        }
        None
    }

    /// Those that a new list lacks went while the watch was broken.
    fn end_listing(&mut self, now: Timestamp) {
        let (listed, missed_since) = (std::mem::take(&mut self.listing), self.last_heard.replace(now));
        self.told.retain(|name| listed.contains(name));
        for (name, Known { node, pool, created, .. }) in self.alive.extract_if(.., |name, _| !listed.contains(name)) {
            let claim = NodeClaim { name: name.clone(), node, pool, created, ..NodeClaim::default() };
            self.going.insert(name, Going { missed_since, is_over: true, ..Going::of(claim, now) });
        }
    }

    pub fn note(&mut self, visit: Visit) {
        if let Some(going) = self.going.get_mut(&visit.claim) {
            (going.is_visited, going.was_ready, going.pods) = (true, visit.was_ready, visit.pods);
        }
    }

    /// Takes out those whose cause can be told now.
    pub fn ripe(&mut self, now: Timestamp) -> Vec<Going> {
        let is_ripe = |going: &Going| {
            let (claim, may_be_lost) = (&going.claim, going.was_ready == Some(false));
            let is_plain = going.is_over
                || claim.is_drained
                || claim.disruption_reason.is_some()
                || (claim.has_begun_draining && !may_be_lost);
            let patience = if may_be_lost { PATIENCE_IF_UNREADY } else { PATIENCE };
            !within(going.noticed, now, if going.is_visited && is_plain { SETTLE } else { patience })
        };
        let ripe = Vec::from_iter(self.going.extract_if(.., |_, going| is_ripe(going)).map(|(_, going)| going));
        self.told.extend(ripe.iter().filter(|going| !going.is_over).map(|going| going.claim.name.clone()));
        ripe
    }
}

impl Going {
    fn of(claim: NodeClaim, now: Timestamp) -> Self {
        Self {
            at: claim.deleted.unwrap_or(now),
            claim,
            noticed: now,
            missed_since: None,
            claims_of_pool: 0,
            is_over: false,
            is_visited: true,
            was_ready: None,
            pods: Vec::new(),
        }
    }
}
