//! Records the end of each node as it happens.

mod claims;
mod store;
mod versions;
mod witness;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use claims::{Claims, Going};
use futures::{StreamExt, stream::FuturesUnordered};
use jiff::{SignedDuration, Timestamp};
use karpenter_health_api::Ending;
use karpenter_health_cluster::{
    Fact, PodGroup, Trace,
    time::{minutes, within},
};
use karpenter_health_collect::{Collector, read_traces_in_events};
use karpenter_health_history::{Circumstances, Gap, Journal, missed};
use tokio::time::{MissedTickBehavior, interval, sleep};
use versions::Versions;

use crate::metrics::Metrics;

const BETWEEN_WRITES: Duration = Duration::from_secs(5);
/// Events are kept for an hour.
const EVENT_TIME: SignedDuration = minutes(55);
/// While the record cannot be written, no more than this many endings wait for it.
const MAX_WAITING: usize = 5000;

/// What keeps the record from being kept, and what to do about it.
pub type Trouble = Mutex<Option<String>>;

pub struct Recorder {
    pub client: kube::Client,
    pub collector: Arc<Collector>,
    pub metrics: Arc<Metrics>,
    pub trouble: Arc<Trouble>,
    /// When the last operator is known to have run.
    pub last_check: Option<Timestamp>,
}

/// What the watches have seen. They and the writer take turns at it.
#[derive(Default)]
struct Seen {
    claims: Claims,
    versions: Versions,
}

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Recorder {
    /// It never ends. Nothing that goes wrong here changes a verdict.
    pub async fn run(&self) {
        self.collector.remember([]);
        let seen = Mutex::default();
        tokio::join!(self.watch(&seen), self.keep(&seen));
    }

    async fn watch(&self, seen: &Mutex<Seen>) {
        let version = loop {
            match claims::served_version(&self.client).await {
                Some(version) => break version,
                None => sleep(6 * BETWEEN_WRITES).await,
            }
        };
        let of_claims = async {
            let (mut changes, mut visits) =
                (std::pin::pin!(claims::watch(&self.client, version)), FuturesUnordered::new());
            loop {
                tokio::select! {
                    Some(change) = changes.next() => {
                        let begun = lock(seen).claims.take(change, Timestamp::now());
                        visits.extend(begun.into_iter().map(|start| witness::visit(&self.client, start)));
                    }
                    Some(visit) = visits.next() => lock(seen).claims.note(visit),
                    else => return,
                }
            }
        };
        tokio::join!(of_claims, versions::watch(&self.client, version, |change| lock(seen).versions.take(change)));
    }

    async fn keep(&self, seen: &Mutex<Seen>) {
        let (mut journal, mut ticks) = (Journal::default(), interval(BETWEEN_WRITES));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut store, started) = (store::Store::new(self.client.clone()), Timestamp::now());
        // When the last operator stopped, once the record has been read. It is taken when what it missed is known.
        let (mut stopped, mut has_caught_up) = (None, false);
        loop {
            ticks.tick().await;
            let is_read = store.read_if_stale(&mut journal, |endings| self.collector.remember(endings)).await;
            if is_read && stopped.is_none() {
                let last =
                    journal.last_sign_of_life().map(|last| last.max(self.last_check.unwrap_or(last)).min(started));
                last.into_iter().for_each(|from| {
                    journal.add_gap(Gap { from, to: started, why: "The operator was not running".into() })
                });
                stopped = Some(last.unwrap_or(started));
            }
            if let Some(stopped) = stopped.filter(|_| !has_caught_up && lock(seen).claims.is_listed()) {
                self.catch_up(seen, &mut journal, stopped).await;
                has_caught_up = true;
            }
            self.conclude(seen, &mut journal).await;
            journal.shed(MAX_WAITING, Timestamp::now());
            let alive = || if has_caught_up { lock(seen).claims.roster() } else { journal.roster().to_vec() };
            if is_read && let Some(write) = journal.next_write(alive, Timestamp::now()) {
                store.write(write, &mut journal).await;
                ticks.reset();
            }
            *lock(&self.trouble) = store.trouble();
        }
    }

    /// The claims of the last roster that went while no operator watched.
    async fn catch_up(&self, seen: &Mutex<Seen>, journal: &mut Journal, stopped: Timestamp) {
        let lost = Vec::from_iter(
            journal
                .roster()
                .iter()
                .filter(|it| !lock(seen).claims.knows(&it.claim) && !journal.has(&it.claim))
                .cloned(),
        );
        if lost.is_empty() {
            return;
        }
        let (events, logged) =
            tokio::join!(read_traces_in_events(&self.client, "NodeClaim"), self.collector.logged_traces(stopped));
        let traces = by_name(events.items().chain(&logged));
        for known in lost {
            let traces = traces.get(known.claim.as_str()).map_or(&[][..], Vec::as_slice);
            self.add(journal, missed(&known, traces, (stopped, Timestamp::now())));
        }
    }

    /// Gives a cause to each ending that has had time to leave its traces.
    async fn conclude(&self, seen: &Mutex<Seen>, journal: &mut Journal) {
        let now = Timestamp::now();
        let mut ripe = lock(seen).claims.ripe(now);
        ripe.retain(|going| !journal.has(&going.claim.name));
        let Some(earliest) = ripe.iter().map(|going| going.at).min() else { return };
        let events = read_traces_in_events(&self.client, "NodeClaim").await;
        let tell = |logged: &[Trace]| {
            let (traces, seen) = (by_name(events.items().chain(logged)), lock(seen));
            Vec::from_iter(ripe.iter().map(|going| ending_of(going, &traces, &events, &seen.versions, now)))
        };
        let mut endings = tell(&[]);
        // An Event may have been dropped, so the log is asked before silence is taken for an answer.
        if endings.iter().any(|ending| ending.confidence != karpenter_health_api::Confidence::Confirmed) {
            endings = tell(&self.collector.logged_traces(earliest - minutes(1)).await);
        }
        endings.into_iter().for_each(|ending| self.add(journal, ending));
    }

    fn add(&self, journal: &mut Journal, ending: Ending) {
        if journal.add(ending.clone()) {
            let Ending { cause, confidence, pool, message, node, workloads, at, .. } = &ending;
            tracing::info!(node = node.shown_name(), pool, ?cause, ?confidence, at = %at.0, ?workloads, detail = message, "a node ended");
            self.metrics.count_ending(pool, *cause);
            self.collector.remember([&ending]);
        }
    }
}

fn by_name<'t>(traces: impl Iterator<Item = &'t Trace>) -> HashMap<&'t str, Vec<&'t Trace>> {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for trace in traces {
        trace.claim.iter().chain(&trace.node).for_each(|name| by_name.entry(name.as_str()).or_default().push(trace));
    }
    by_name
}

fn ending_of(
    going: &Going,
    traces: &HashMap<&str, Vec<&Trace>>,
    events: &Fact<Vec<Trace>>,
    versions: &Versions,
    now: Timestamp,
) -> Ending {
    let claim = &going.claim;
    let own = Vec::from_iter(
        [&claim.name].into_iter().chain(&claim.node).filter_map(|name| traces.get(name.as_str())).flatten().copied(),
    );
    if let Some(since) = going.missed_since {
        return missed(&claims::known(claim), &own, (since, going.at));
    }
    Circumstances {
        claim,
        at: going.at,
        traces: own,
        has_every_trace: events.peek().is_some() && within(going.at, now, EVENT_TIME),
        pool: versions.pool(&claim.pool, claim.created),
        class: versions.class(&claim.class),
        claims_of_pool: going.claims_of_pool,
        was_ready: going.was_ready,
        is_over: going.is_over,
        changed_fields: versions.changed_since(claim),
        pods: going.pods.iter().flat_map(PodGroup::members).collect(),
    }
    .ending()
}
