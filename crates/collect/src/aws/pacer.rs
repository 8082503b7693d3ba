//! Spaces the calls to a service once it has throttled one. Karpenter draws on the same rate limits.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, sleep_until},
};

const CALLS_AT_ONCE: usize = 32;
const FIRST_GAP: Duration = Duration::from_millis(60);
const WIDEST_GAP: Duration = Duration::from_millis(500);
/// The calls that were under way at a refusal are refused too, and say nothing of the new pace.
const SETTLING: Duration = Duration::from_secs(5);
/// After this long without a refusal, calls go at full speed again.
const CALM: Duration = Duration::from_secs(600);

pub struct Pacer {
    permits: Semaphore,
    pace: Mutex<Option<Pace>>,
}

struct Pace {
    gap: Duration,
    next: Instant,
    slowed: Instant,
}

impl Default for Pacer {
    fn default() -> Self {
        Self { permits: Semaphore::new(CALLS_AT_ONCE), pace: Mutex::default() }
    }
}

impl Pacer {
    /// Waits until a call may be made. None if the pace leaves no turn before the deadline.
    pub async fn turn(&self, deadline: Instant) -> Option<SemaphorePermit<'_>> {
        let permit = self.permits.acquire().await.ok()?;
        let turn = {
            let mut pace = self.pace.lock().unwrap_or_else(PoisonError::into_inner);
            pace.take_if(|pace| pace.slowed.elapsed() > CALM);
            let Some(pace) = pace.as_mut() else { return Some(permit) };
            let turn = Some(pace.next.max(Instant::now())).filter(|turn| *turn + Duration::from_secs(1) < deadline)?;
            pace.next = turn + pace.gap;
            turn
        };
        sleep_until(turn).await;
        Some(permit)
    }

    pub fn is_slowed(&self) -> bool {
        self.pace.lock().unwrap_or_else(PoisonError::into_inner).is_some()
    }

    pub fn slow_down(&self) {
        let now = Instant::now();
        match &mut *self.pace.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(pace) if pace.slowed.elapsed() > SETTLING => {
                (pace.gap, pace.slowed) = (WIDEST_GAP.min(pace.gap * 4 / 3), now)
            }
            Some(_) => {}
            unpaced => *unpaced = Some(Pace { gap: FIRST_GAP, next: now, slowed: now }),
        }
    }
}
