//! Objects that ask for the same reads share one snapshot.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use karpenter_health_api::KarpenterHealthSpec;
use karpenter_health_cluster::Snapshot;
use tokio::{sync::OwnedMutexGuard, time::Instant};

#[derive(Clone)]
pub struct Read {
    pub snapshot: Arc<Snapshot>,
    pub began: Instant,
    /// How many changes in the cluster had been seen by then.
    pub changes: u64,
}

type Slot = Arc<tokio::sync::Mutex<Option<Read>>>;

#[derive(Default)]
pub struct SharedReads(Mutex<HashMap<String, Slot>>);

/// The parts of a spec that decide what is read.
pub fn key(spec: &KarpenterHealthSpec) -> String {
    let controller = spec.controller.clone().unwrap_or_default();
    format!("{:?}", (controller.namespace, controller.name, &spec.cluster_name, &spec.region, &spec.skip_sources))
}

impl SharedReads {
    /// The latest read for this spec. Others who ask for it wait for as long as this is held.
    pub async fn latest(&self, spec: &KarpenterHealthSpec) -> OwnedMutexGuard<Option<Read>> {
        let slot = self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key(spec)).or_default().clone();
        slot.lock_owned().await
    }

    pub fn keep_only(&self, is_shared: impl Fn(&str) -> bool) {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .retain(|key, slot| is_shared(key) || Arc::strong_count(slot) > 1);
    }
}
