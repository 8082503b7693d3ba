//! When an object is next checked, and how fresh AWS must be for it.

use std::time::Duration;

use tokio::time::Instant;

/// While time alone can change the verdict, or a read is failing.
pub const RECHECK: Duration = Duration::from_secs(30);

/// What asks for a check when it changes.
#[derive(Clone, PartialEq)]
pub struct Triggers {
    pub generation: Option<i64>,
    pub requested_at: Option<String>,
    /// Counts the changes seen in Kubernetes and the logs.
    pub changes: u64,
}

pub struct Schedule {
    handled: Triggers,
    next_interval: Instant,
    next_check: Instant,
    has_failed_reads: bool,
}

#[derive(Debug, PartialEq)]
pub struct Due {
    /// Of what is known of AWS.
    pub max_age: Duration,
    /// Of a snapshot that was read for another object.
    pub shared_age: Duration,
    /// The time of the check is written even if nothing else changed.
    pub is_interval: bool,
    /// Somebody asked, by changing the spec or the annotation.
    pub is_requested: bool,
}

/// Holds an object's checks back while its status cannot be written, whatever changes in the cluster meanwhile.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
    /// Until when, and for which generation of the spec.
    hold: Option<(Instant, Option<i64>)>,
}

impl Backoff {
    /// Returns how long to wait: two seconds at first, and then twice as long each time, up to about a minute.
    pub fn fail(&mut self, generation: Option<i64>, now: Instant) -> Duration {
        let wait = Duration::from_secs(2 << self.failures.min(5));
        (self.failures, self.hold) = (self.failures.saturating_add(1), Some((now + wait, generation)));
        wait
    }

    pub fn remaining(&self, generation: Option<i64>, now: Instant) -> Option<Duration> {
        self.hold.filter(|(until, held)| *held == generation && now < *until).map(|(until, _)| until - now)
    }
}

impl Schedule {
    /// A check is due, or else will be after the returned time.
    pub fn due(last: Option<&Self>, triggers: &Triggers, interval: Duration, now: Instant) -> Result<Due, Duration> {
        let Some(last) = last else {
            return Ok(Due {
                max_age: RECHECK,
                shared_age: interval.min(RECHECK) / 2,
                is_interval: true,
                is_requested: false,
            });
        };
        if *triggers == last.handled && now < last.next_check {
            return Err(last.next_check - now);
        }
        let is_requested =
            (triggers.generation, &triggers.requested_at) != (last.handled.generation, &last.handled.requested_at);
        let is_interval = is_requested || now >= last.next_interval;
        let max_age = match () {
            () if is_requested => Duration::ZERO,
            // Another object's recent read will do.
            () if is_interval => interval / 2,
            () if last.has_failed_reads => 2 * RECHECK,
            () => Duration::MAX,
        };
        let shared_age = match () {
            () if is_requested => Duration::ZERO,
            () if is_interval && last.next_check == last.next_interval => interval / 2,
            () => interval.min(RECHECK) / 2,
        };
        Ok(Due { max_age, shared_age, is_interval, is_requested })
    }

    pub fn after(
        last: Option<&Self>,
        due: &Due,
        handled: Triggers,
        interval: Duration,
        sooner: Option<Duration>,
        has_failed_reads: bool,
    ) -> Self {
        let now = Instant::now();
        let jittered = now + interval.mul_f64(0.9 + fastrand::f64() / 10.0);
        let next_interval = last.filter(|_| !due.is_interval).map_or(jittered, |last| last.next_interval);
        let next_check = sooner.map_or(next_interval, |wait| next_interval.min(now + wait));
        Self { handled, next_interval, next_check, has_failed_reads }
    }

    pub fn wait(&self) -> Duration {
        self.next_check.saturating_duration_since(Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_request_or_the_interval_asks_aws_again() {
        let (interval, now) = (Duration::from_secs(300), Instant::now());
        let quiet = Triggers { generation: Some(1), requested_at: None, changes: 0 };
        let first = Schedule::due(None, &quiet, interval, now).unwrap();
        let last = Schedule::after(None, &first, quiet.clone(), interval, None, false);
        let max_age =
            |triggers: &Triggers, at| Schedule::due(Some(&last), triggers, interval, at).map(|due| due.max_age);

        assert!(max_age(&quiet, now).is_err());
        assert_eq!(max_age(&Triggers { changes: 1, ..quiet.clone() }, now), Ok(Duration::MAX));
        assert_eq!(max_age(&Triggers { requested_at: Some("now".into()), ..quiet.clone() }, now), Ok(Duration::ZERO));
        assert_eq!(max_age(&quiet, now + 2 * interval), Ok(interval / 2));
    }
}
