//! Background loops, and a copy of a collection that follows the API server.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::http::Http;

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The string at a JSON pointer, or an empty one.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The items of the array at a JSON pointer, or none.
pub fn items<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    object.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    items(object, "/status/conditions").iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

pub fn is_ready(object: &Value) -> bool {
    condition(object, "Ready")["status"] == "True"
}

/// Calls back with every change of a collection, until it is dropped.
pub(super) struct Watch(Arc<AtomicBool>);

impl Watch {
    /// `on_change` gets the object, and whether it still exists.
    pub(super) fn start(
        api: &Http,
        path: &'static str,
        mut on_change: impl FnMut(Value, bool) + Send + 'static,
    ) -> Self {
        let (api, is_over) = (api.clone(), Arc::new(AtomicBool::new(false)));
        let watch = Self(is_over.clone());
        thread::spawn(move || {
            // Without a version, the API server begins with the objects that exist.
            let mut version = String::new();
            while !is_over.load(Ordering::Relaxed) {
                if follow(&api, path, &mut version, &mut on_change).is_err() {
                    thread::sleep(Duration::from_millis(500));
                }
            }
        });
        watch
    }
}

fn follow(api: &Http, path: &str, version: &mut String, on_change: &mut impl FnMut(Value, bool)) -> Result<()> {
    for line in api.lines(&format!("{path}?watch=1&timeoutSeconds=20&resourceVersion={version}"))? {
        let mut event: Value = serde_json::from_str(&line)?;
        let latest = event["object"]["metadata"]["resourceVersion"].as_str().map(String::from);
        *version = latest.unwrap_or_default();
        ensure!(!version.is_empty(), "the watch must start again: {event}");
        on_change(event["object"].take(), event["type"].as_str().context("an event has no type")? != "DELETED");
    }
    Ok(())
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// The present objects of a collection.
pub(super) struct Mirror {
    by_uid: Arc<Mutex<BTreeMap<String, Arc<Value>>>>,
    _watch: Watch,
}

impl Mirror {
    pub(super) fn start(api: &Http, path: &'static str) -> Self {
        let by_uid = Arc::new(Mutex::new(BTreeMap::new()));
        let shared = by_uid.clone();
        let _watch = Watch::start(api, path, move |object, exists| {
            let uid = text(&object, "/metadata/uid").to_owned();
            if exists {
                lock(&shared).insert(uid, Arc::new(object))
            } else {
                lock(&shared).remove(&uid)
            };
        });
        Self { by_uid, _watch }
    }

    pub(super) fn all(&self) -> Vec<Arc<Value>> {
        lock(&self.by_uid).values().cloned().collect()
    }
}
