//! Tells whether a check has been under way for far longer than its deadlines allow.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

const STUCK: Duration = Duration::from_secs(180);

/// When each running check began, by its object's uid.
#[derive(Default)]
pub struct Liveness(Mutex<HashMap<String, Instant>>);

/// The check ends when this is dropped.
pub struct Running<'a>(&'a Liveness, String);

impl Liveness {
    fn checks(&self) -> MutexGuard<'_, HashMap<String, Instant>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn begin(&self, uid: &str) -> Running<'_> {
        self.checks().insert(uid.into(), Instant::now());
        Running(self, uid.into())
    }

    pub fn is_stuck(&self, now: Instant) -> bool {
        self.checks().values().any(|began| now > *began + STUCK)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.checks().remove(&self.1);
    }
}

#[test]
fn only_a_check_that_does_not_end_is_stuck() {
    let (liveness, later) = (Liveness::default(), Instant::now() + 2 * STUCK);
    let running = liveness.begin("a");
    assert!(liveness.is_stuck(later) && !liveness.is_stuck(Instant::now()));
    drop(running);
    assert!(!liveness.is_stuck(later));
}
