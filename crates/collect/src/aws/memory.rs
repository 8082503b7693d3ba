//! What AWS last answered. Reads come in rounds, and within one each question is asked once.

use std::{
    any::Any,
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use karpenter_health_cluster::{Fact, Gap, GapKind};
use tokio::time::Instant;

/// Karpenter draws on the same rate limits.
const MIN_ROUND: Duration = Duration::from_secs(30);
/// What was read this recently needs no second look before a finding is announced.
const FRESH: Duration = Duration::from_secs(10);

const UNUSED_ROUNDS: u64 = 10;

pub type Answer<T> = Result<Option<T>, Gap>;

#[derive(Default)]
pub struct Memory(Mutex<Rounds>);

#[derive(Default)]
struct Rounds {
    number: u64,
    began: Option<Instant>,
    is_another_wanted: bool,
    symptoms: BTreeSet<String>,
    /// A round that is throttled goes on in further passes, which ask only what has no answer yet.
    pass: u64,
    was_throttled: bool,
    has_got_further: bool,
    /// With the round in which each was last used.
    entries: HashMap<String, (u64, Arc<tokio::sync::Mutex<Entry>>)>,
}

#[derive(Default)]
struct Entry {
    round: u64,
    pass: u64,
    failure: Option<Gap>,
    last_good: Option<(Instant, Box<dyn Any + Send>)>,
}

/// How long an answer may be used.
#[derive(Clone, Copy)]
pub enum Keep {
    /// For this round, and for this long in place of a read that fails.
    Round {
        stands_in_for: Duration,
    },
    Forever,
}

fn is_throttled(gap: &Gap) -> bool {
    gap.kind == GapKind::Throttled
}

impl Rounds {
    /// A pass that got no answer at all ends its round, so that one service cannot keep the others from being read again.
    fn is_unfinished(&self) -> bool {
        self.was_throttled && self.has_got_further
    }

    fn begin_pass(&mut self) {
        (self.pass, self.was_throttled, self.has_got_further) = (self.pass + 1, false, false);
    }

    fn begin_round(&mut self) {
        self.begin_pass();
        (self.number, self.pass, self.began, self.is_another_wanted) =
            (self.number + 1, 0, Some(Instant::now()), false);
        self.entries.retain(|_, (used, _)| *used + UNUSED_ROUNDS > self.number);
    }
}

impl Memory {
    fn rounds(&self) -> MutexGuard<'_, Rounds> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn consider_rereading(&self, max_age: Duration, symptoms: BTreeSet<String>) {
        let mut rounds = self.rounds();
        let age = rounds.began.map_or(Duration::MAX, |began| began.elapsed());
        rounds.is_another_wanted |= age >= max_age || !symptoms.is_subset(&rounds.symptoms);
        if rounds.is_unfinished() {
            rounds.begin_pass();
            rounds.began = Some(Instant::now());
        } else if rounds.is_another_wanted && age >= MIN_ROUND {
            rounds.begin_round();
            rounds.symptoms = symptoms;
        }
    }

    /// Begins a round ahead of its time, unless the last is fresh or still going. It returns whether it did.
    pub fn begin_early_round(&self) -> bool {
        let mut rounds = self.rounds();
        let is_due =
            !rounds.was_throttled && rounds.pass == 0 && rounds.began.is_none_or(|began| began.elapsed() >= FRESH);
        if is_due {
            rounds.begin_round();
        }
        is_due
    }

    pub fn is_unfinished(&self) -> bool {
        self.rounds().is_unfinished()
    }

    pub fn postponed_read(&self) -> Option<Duration> {
        let rounds = self.rounds();
        if rounds.is_unfinished() {
            return Some(Duration::ZERO);
        }
        rounds.began.filter(|_| rounds.is_another_wanted).map(|began| MIN_ROUND.saturating_sub(began.elapsed()))
    }

    /// With the failure for which an earlier answer stands in.
    pub async fn recall<T: Clone + Send + 'static>(
        &self,
        key: String,
        keep: Keep,
        ask: impl Future<Output = Answer<T>>,
    ) -> (Fact<T>, Option<Gap>) {
        let (round, pass, entry) = {
            let mut rounds = self.rounds();
            let (number, pass) = (rounds.number, rounds.pass);
            let (used, entry) = rounds.entries.entry(key).or_default();
            *used = number;
            (number, pass, entry.clone())
        };
        // Held while asking, so that an equal question waits for this answer.
        let mut entry = entry.lock().await;
        let is_to_be_finished = entry.pass != pass && entry.failure.as_ref().is_some_and(is_throttled);
        if (entry.round != round || is_to_be_finished) && !(matches!(keep, Keep::Forever) && entry.last_good.is_some())
        {
            match ask.await {
                Ok(answer) => {
                    self.rounds().has_got_further = true;
                    entry.failure = None;
                    entry.last_good = Some((Instant::now(), Box::new(answer)));
                }
                Err(gap) => {
                    self.rounds().was_throttled |= is_throttled(&gap);
                    entry.failure = Some(gap);
                }
            }
            (entry.round, entry.pass) = (round, pass);
        }
        let last_good = entry
            .last_good
            .as_ref()
            .and_then(|(at, answer)| Some((at.elapsed(), answer.downcast_ref::<Option<T>>()?.clone())));
        match (last_good, entry.failure.clone(), keep) {
            (Some((_, answer)), None, _) => (Ok(answer).into(), None),
            (Some((age, answer)), Some(gap), Keep::Round { stands_in_for }) if age < stands_in_for => {
                (Ok(answer).into(), Some(gap))
            }
            (_, gap, _) => (gap.map_or(Fact::NotRead, Fact::Unreadable), None),
        }
    }
}

#[cfg(test)]
mod tests {
    use karpenter_health_api::Source;

    use super::*;

    async fn recall(memory: &Memory, stands_in_for: u64, answer: Answer<u8>) -> (Fact<u8>, Option<Gap>) {
        memory
            .recall("key".into(), Keep::Round { stands_in_for: Duration::from_secs(stands_in_for) }, async { answer })
            .await
    }

    fn next_round(memory: &Memory) {
        memory.rounds().began = None;
        memory.consider_rereading(Duration::ZERO, BTreeSet::new());
    }

    #[tokio::test]
    async fn a_new_symptom_asks_for_a_round_but_not_too_soon() {
        let memory = Memory::default();
        next_round(&memory);
        recall(&memory, 0, Ok(Some(1))).await;
        assert_eq!(memory.postponed_read(), None);
        memory.consider_rereading(Duration::MAX, ["denied".into()].into());
        assert!(memory.postponed_read().is_some());
        assert_eq!(recall(&memory, 0, Ok(Some(2))).await.0, Fact::Present(1));
    }

    #[tokio::test]
    async fn the_last_good_answer_stands_in_for_a_while() {
        let (memory, gap) = (Memory::default(), Gap::failed(Source::Iam, "throttled"));
        next_round(&memory);
        recall(&memory, 0, Ok(Some(1))).await;
        next_round(&memory);
        assert_eq!(recall(&memory, 900, Err(gap.clone())).await, (Fact::Present(1), Some(gap.clone())));
        assert_eq!(recall(&memory, 0, Ok(None)).await, (Fact::Unreadable(gap), None));
    }
}
