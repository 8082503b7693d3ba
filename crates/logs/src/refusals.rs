//! The last thing that the log says against each pod.

use std::collections::HashMap;

use jiff::Timestamp;
use karpenter_health_cluster::{PodRefusal, text};

/// The pods' Events say the same, so one that is forgotten here is not lost.
const MAX_PODS: usize = 512;
const MAX_BYTES: usize = 2000;

#[derive(Default)]
pub struct Refusals(HashMap<String, (Timestamp, String)>);

impl Refusals {
    pub fn note(&mut self, pod: String, words: &str, time: Timestamp) {
        if self.0.len() == MAX_PODS && !self.0.contains_key(&pod) {
            self.0.clear();
        }
        self.0.insert(pod, (time, text::shorten(words, MAX_BYTES)));
    }

    /// Redacting takes long, so it is left until somebody asks.
    pub fn of(&self, pod: &str) -> Option<PodRefusal> {
        let (time, words) = self.0.get(pod)?;
        Some(PodRefusal { words: text::quote(words, 1500), time: *time, is_logged: true })
    }
}
