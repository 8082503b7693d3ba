//! The logs that the stand-in kubelet serves. A pod is named `namespace/name`, and has one container.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use jiff::{SignedDuration, Timestamp};

pub(super) type Line = (Timestamp, Arc<str>);

/// What a pod's container has written, and what its last one wrote before it ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerLog {
    pub current: Vec<(Timestamp, Arc<str>)>,
    pub previous: Option<Vec<(Timestamp, Arc<str>)>>,
    /// Whether more can come. A log that is followed ends at once if not.
    pub running: bool,
}

pub(super) struct Entry {
    pub(super) log: ContainerLog,
    /// How many lines rotation has dropped from the start.
    pub(super) rotated: usize,
    /// A follower's stream ends when this changes.
    pub(super) stream: u64,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) pods: HashMap<String, Entry>,
    pub(super) hanging: bool,
    pub(super) requests: Vec<String>,
}

/// A handle that can be cloned into other threads.
#[derive(Clone, Default)]
pub struct PodLogs(Arc<(Mutex<State>, Condvar)>);

impl PodLogs {
    /// Replaces a pod's logs, and ends the streams that follow it.
    pub fn set(&self, pod: &str, log: ContainerLog) {
        self.change(|state| state.pods.insert(pod.to_owned(), Entry { log, rotated: 0, stream: fastrand::u64(..) }));
    }

    pub fn remove(&self, pod: &str) {
        self.change(|state| state.pods.remove(pod));
    }

    /// Writes `text`, which may have several lines, now.
    pub fn append(&self, pod: &str, text: &str) {
        self.flood(pod, text, 1);
    }

    /// Writes `text` `count` times at once. The copies share their memory.
    pub fn flood(&self, pod: &str, text: &str, count: usize) {
        let lines: Vec<Arc<str>> = text.lines().map(Arc::from).collect();
        let copies = lines.iter().cycle().take(count * lines.len());
        self.change_pod(pod, |entry| entry.log.current.extend(copies.map(|line| (Timestamp::now(), line.clone()))));
    }

    /// Drops all that was written so far. Followers carry on with the next line.
    pub fn rotate(&self, pod: &str) {
        self.change_pod(pod, |entry| entry.rotated += std::mem::take(&mut entry.log.current).len());
    }

    /// Starts a new container: the current log becomes the previous one, and its streams end.
    pub fn restart_container(&self, pod: &str) {
        self.change_pod(pod, |entry| {
            entry.log.previous = Some(std::mem::take(&mut entry.log.current));
            (entry.rotated, entry.stream) = (0, fastrand::u64(..));
        });
    }

    /// Gives a pod a running container with an empty log, and keeps the previous container's.
    pub(crate) fn start_container(&self, pod: &str) {
        let previous = self.lock().pods.get(pod).and_then(|entry| entry.log.previous.clone());
        self.set(pod, ContainerLog { current: Vec::new(), previous, running: true });
    }

    /// Until the next container starts, its log is both the current one and the previous one.
    pub(crate) fn end_container(&self, pod: &str) {
        self.change_pod(pod, |entry| {
            (entry.log.previous, entry.log.running) = (Some(entry.log.current.clone()), false);
            entry.stream = fastrand::u64(..);
        });
    }

    /// Stamps every line as written this much earlier.
    pub(crate) fn move_back(&self, span: SignedDuration) {
        for log in self.lock().pods.values_mut().map(|entry| &mut entry.log) {
            log.current.iter_mut().chain(log.previous.iter_mut().flatten()).for_each(|(time, _)| *time -= span);
        }
    }

    /// Ends the streams that follow a pod, and keeps its log.
    pub fn disconnect(&self, pod: &str) {
        self.change_pod(pod, |entry| entry.stream = fastrand::u64(..));
    }

    /// While set, new requests get no reply and open streams stall.
    pub fn hang(&self, hanging: bool) {
        self.change(|state| state.hanging = hanging);
    }

    /// The path and query of each request since the last reset.
    pub fn requests(&self) -> Vec<String> {
        self.lock().requests.clone()
    }

    pub(crate) fn reset(&self) {
        self.change(std::mem::take);
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn wait_while(&self, blocked: impl FnMut(&mut State) -> bool) -> MutexGuard<'_, State> {
        self.0.1.wait_while(self.lock(), blocked).unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) {
        change(&mut self.lock());
        self.0.1.notify_all();
    }

    fn change_pod(&self, pod: &str, change: impl FnOnce(&mut Entry)) {
        self.change(|state| change(state.pods.get_mut(pod).unwrap_or_else(|| panic!("pod {pod} has no log"))));
    }
}
