//! Checks each `KarpenterHealth` when it is due.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::{Stream, StreamExt};
use jiff::Timestamp;
use karpenter_health_api::{
    Finding, InvalidSpec, KarpenterHealth, KarpenterHealthSpec, KarpenterHealthStatus, REQUESTED_AT, Source, Unchecked,
};
use karpenter_health_cluster::Snapshot;
use karpenter_health_collect::{Collector, WATCH_SECONDS, Watcher};
use karpenter_health_diagnosis::{History, Verdict, invalid_spec, judge, suspended};
use karpenter_health_symptoms::has_symptoms;
use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject},
    runtime::{
        Controller,
        controller::{self, Action},
        reflector::Store,
        watcher,
    },
};
use tokio::time::{Instant, sleep};

use crate::{
    flapping::Flapping,
    liveness::Liveness,
    metrics::{self, Checked, Metrics},
    notices::Notices,
    parse_leniently,
    recorder::{Recorder, Trouble},
    schedule::{Backoff, Due, RECHECK, Schedule, Triggers},
    shared_reads::{self, Read, SharedReads},
    writer::{Error, Writer},
};

/// Lets a burst of changes become one check.
const SETTLE: Duration = Duration::from_millis(500);
const BETWEEN_CHECKS: Duration = Duration::from_secs(2);

struct Reconciler {
    writer: Writer,
    collector: Arc<Collector>,
    notices: Notices,
    recording_trouble: Arc<Trouble>,
    watcher: Watcher,
    reads: SharedReads,
    metrics: Arc<Metrics>,
    liveness: Arc<Liveness>,
    changes: AtomicU64,
    /// One diagnosis runs at a time, so that many objects take no more memory than one.
    diagnosing: tokio::sync::Mutex<()>,
    /// By uid, as an object may be recreated under its name.
    objects: Mutex<HashMap<String, Memory>>,
}

#[derive(Default)]
struct Memory {
    schedule: Option<Schedule>,
    flapping: Flapping,
    unlisted: Vec<Finding>,
    backoff: Backoff,
    /// When the read began that it was last judged by.
    last_read: Option<Instant>,
}

pub async fn run(client: kube::Client, metrics: Arc<Metrics>, liveness: Arc<Liveness>, identity: String) {
    let (collector, writer) = (Arc::new(Collector::new(client.clone())), Writer::new(client.clone(), identity.clone()));
    let recorder = Recorder {
        client: client.clone(),
        collector: collector.clone(),
        metrics: metrics.clone(),
        trouble: Arc::default(),
        last_check: writer.last_check().await,
    };
    let watching = watcher::Config::default().timeout(WATCH_SECONDS);
    let controller = Controller::new_with(writer.objects(), watching, ApiResource::erase::<KarpenterHealth>(&()));
    let reconciler = Arc::new(Reconciler {
        writer,
        watcher: Watcher::new(&collector),
        collector,
        notices: Notices::default(),
        recording_trouble: recorder.trouble.clone(),
        reads: SharedReads::default(),
        metrics,
        liveness,
        changes: AtomicU64::new(0),
        diagnosing: tokio::sync::Mutex::default(),
        objects: Mutex::default(),
    });
    let store = controller.store();
    let retry = |object: Arc<DynamicObject>, _: &Error, reconciler: Arc<Reconciler>| {
        let mut objects = reconciler.objects();
        Action::requeue(
            objects
                .entry(object.uid().unwrap_or_default())
                .or_default()
                .backoff
                .fail(object.metadata.generation, Instant::now()),
        )
    };
    let reconciling = controller
        .reconcile_all_on(changes(reconciler.clone()))
        .run(
            |object, reconciler: Arc<Reconciler>| async move { reconciler.reconcile(&object).await },
            retry,
            reconciler.clone(),
        )
        .for_each(async |outcome| match outcome {
            Ok(_) | Err(controller::Error::ObjectNotFound(_)) => {}
            Err(controller::Error::ReconcilerFailed(error, object)) => {
                tracing::warn!(name = object.name, %error, "the status was not written; trying again")
            }
            Err(error) => tracing::warn!(
                error = karpenter_health_collect::innermost_cause(&error),
                "cannot watch KarpenterHealth; is its CRD installed?"
            ),
        });
    tokio::select! {
        () = reconciling => {}
        () = recorder.run() => {}
        () = reconciler.notices.send(&client, &identity) => {}
        () = reconciler.forget_deleted(&store) => {}
    }
}

fn changes(reconciler: Arc<Reconciler>) -> impl Stream<Item = ()> + Send {
    futures::stream::unfold((reconciler, Instant::now()), |(reconciler, not_before)| async move {
        reconciler.watcher.changed().await;
        tokio::time::sleep_until(not_before.max(Instant::now() + SETTLE)).await;
        reconciler.changes.fetch_add(1, Ordering::Relaxed);
        Some(((), (reconciler, Instant::now() + BETWEEN_CHECKS)))
    })
}

fn holds_news_from_aws(status: &KarpenterHealthStatus, object: &KarpenterHealth) -> bool {
    let is_known = |finding: &Finding| {
        object.status.iter().flat_map(|status| &status.findings).any(|known| known.key() == finding.key())
    };
    let cites_aws =
        |finding: &Finding| finding.evidence.iter().any(|evidence| evidence.source.parse().is_ok_and(Source::is_aws));
    status.findings.iter().any(|finding| !is_known(finding) && cites_aws(finding))
}

impl Reconciler {
    fn objects(&self) -> MutexGuard<'_, HashMap<String, Memory>> {
        self.objects.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The controller does not call back for a deleted object.
    async fn forget_deleted(&self, store: &Store<DynamicObject>) {
        loop {
            sleep(BETWEEN_CHECKS).await;
            let objects = store.state();
            let exists = |name: &str| objects.iter().any(|object| object.metadata.name.as_deref() == Some(name));
            self.watcher.keep_only(exists);
            self.writer.keep_only(exists);
            self.notices.keep_only(exists);
            self.metrics.by_object().retain(|name, _| exists(name));
            self.objects().retain(|uid, _| objects.iter().any(|object| object.metadata.uid.as_ref() == Some(uid)));
            let keys = Vec::from_iter(objects.iter().map(|object| shared_reads::key(&parse_leniently(object).0.spec)));
            self.reads.keep_only(|key| keys.iter().filter(|other| *other == key).count() > 1);
        }
    }

    async fn reconcile(&self, cached: &DynamicObject) -> Result<Action, Error> {
        let (uid, (object, refusal)) = (cached.uid().unwrap_or_default(), parse_leniently(cached));
        let triggers = Triggers {
            generation: cached.metadata.generation,
            requested_at: cached.annotations().get(REQUESTED_AT).cloned(),
            changes: self.changes.load(Ordering::Relaxed),
        };
        // Its own write of the status comes back here, and ends here.
        let due = {
            let mut objects = self.objects();
            let (memory, now) = (objects.entry(uid.clone()).or_default(), Instant::now());
            let held_back = memory.backoff.remaining(triggers.generation, now);
            held_back
                .map_or_else(|| Schedule::due(memory.schedule.as_ref(), &triggers, object.spec.interval(), now), Err)
        };
        let due = match due {
            Ok(due) => due,
            Err(wait) => return Ok(Action::requeue(wait)),
        };
        let _running = self.liveness.begin(&uid);
        let mut read = match refusal.map_or_else(|| object.spec.validate(), Err) {
            _ if object.spec.suspend => Ok(None),
            Ok(()) => self.read(&object, &due, &triggers).await.map(Some),
            Err(why) => Err(why),
        };
        if object.spec.suspend {
            self.watcher.keep_only(|owner| owner != object.name_any());
        }

        // The cache may not hold the last write yet, and Events are told from the difference to it.
        let is_the_same =
            |current: &DynamicObject| current.uid() == cached.uid() && current.data["spec"] == cached.data["spec"];
        let Some((object, _)) =
            self.writer.current(&cached.name_any()).await?.filter(is_the_same).as_ref().map(parse_leniently)
        else {
            return Ok(Action::await_change());
        };
        let history = Arc::new(self.history(&object, &due));
        let mut verdict = match &mut read {
            Ok(Some(read)) => self.confirmed_verdict(read, &object, &history).await?,
            Ok(None) => suspended(&object.spec, &history, Timestamp::now()),
            Err(why) => invalid_spec(&object.spec, why, &history, Timestamp::now()),
        };
        let status = &mut verdict.status;
        // These are no part of the verdict, so they change no condition.
        let troubles =
            [self.recording_trouble.lock().unwrap_or_else(PoisonError::into_inner).clone(), self.notices.trouble()];
        let unchecked = |message| Unchecked { source: Source::Kubernetes.to_string(), message };
        status.unchecked.extend(troubles.into_iter().flatten().filter(|_| matches!(read, Ok(Some(_)))).map(unchecked));
        status.observed_generation = object.metadata.generation;
        status.conditions.iter_mut().for_each(|condition| condition.observed_generation = object.metadata.generation);
        status.last_handled_reconcile_at = triggers.requested_at.clone();
        self.writer.write(&object, &history, &verdict, due.is_interval).await?;
        Ok(Action::requeue(self.conclude(
            &object,
            verdict,
            read.ok().flatten().map(|read| read.snapshot).as_deref(),
            &due,
            triggers,
        )))
    }

    fn history(&self, object: &KarpenterHealth, due: &Due) -> History {
        let (objects, now) = (self.objects(), Instant::now());
        let memory = objects.get(&object.uid().unwrap_or_default());
        let flapping = memory.map(|memory| &memory.flapping);
        History {
            unlisted: memory.map(|memory| memory.unlisted.clone()).unwrap_or_default(),
            previous: object.status.clone().unwrap_or_default(),
            held: flapping.filter(|_| !due.is_requested).map(|flapping| flapping.held(now)).unwrap_or_default(),
            recent: flapping.map(|flapping| flapping.recent(now)).unwrap_or_default(),
        }
    }

    /// A new class beside an old list of subnets looks like a fault, so AWS is asked again before one is announced.
    async fn confirmed_verdict(
        &self,
        read: &mut Read,
        object: &KarpenterHealth,
        history: &Arc<History>,
    ) -> Result<Verdict, Error> {
        let verdict = self.diagnose(&read.snapshot, &object.spec, history.clone()).await?;
        if !holds_news_from_aws(&verdict.status, object) {
            return Ok(verdict);
        }
        let mut latest = self.reads.latest(&object.spec).await;
        let Some(confirmed) = self.collector.confirmed_with_aws(&read.snapshot, &object.spec, read.began).await else {
            return Ok(verdict);
        };
        drop(verdict);
        read.snapshot = Arc::new(confirmed);
        latest.iter_mut().filter(|shared| shared.began == read.began).for_each(|shared| shared.clone_from(read));
        self.diagnose(&read.snapshot, &object.spec, history.clone()).await
    }

    /// It runs on a thread of its own, so that it never keeps the Lease from being renewed.
    async fn diagnose(
        &self,
        snapshot: &Arc<Snapshot>,
        spec: &KarpenterHealthSpec,
        history: Arc<History>,
    ) -> Result<Verdict, Error> {
        let (snapshot, spec, _turn) = (snapshot.clone(), spec.clone(), self.diagnosing.lock().await);
        Ok(tokio::task::spawn_blocking(move || judge(&snapshot, &spec, &history)).await?)
    }

    /// Takes another object's snapshot if nothing has changed since, and it is recent enough.
    async fn read(&self, object: &KarpenterHealth, due: &Due, triggers: &Triggers) -> Result<Read, InvalidSpec> {
        let (uid, spec, asked) = (object.uid().unwrap_or_default(), &object.spec, Instant::now());
        let mut latest = self.reads.latest(spec).await;
        let last_read = self.objects().get(&uid).and_then(|memory| memory.last_read);
        let will_do = |read: &Read| {
            read.changes >= triggers.changes && Some(read.began) > last_read && asked <= read.began + due.shared_age
        };
        let read = match latest.clone().filter(will_do) {
            Some(read) => read,
            None => {
                // The new snapshot takes the memory of the old one.
                *latest = None;
                let (began, changes) = (Instant::now(), self.changes.load(Ordering::Relaxed));
                let snapshot = self.collector.snapshot(spec, due.max_age).await;
                let snapshot = Arc::new(
                    snapshot
                        .map_err(|error| InvalidSpec(format!("{error}; name the one to check in spec.controller")))?,
                );
                latest.insert(Read { snapshot, began, changes }).clone()
            }
        };
        self.objects().entry(uid).or_default().last_read = Some(read.began);
        self.watcher.follow(&object.name_any(), &read.snapshot, spec);
        Ok(read)
    }

    /// Remembers and exports the verdict, and returns the time until the next check.
    fn conclude(
        &self,
        object: &KarpenterHealth,
        Verdict { status, findings, unlisted, waiting, .. }: Verdict,
        snapshot: Option<&Snapshot>,
        due: &Due,
        triggers: Triggers,
    ) -> Duration {
        let sources_up = snapshot.map(Snapshot::sources_up);
        let has_failed_reads = sources_up.iter().flatten().any(|(_, is_up)| !is_up);
        let is_settled = !has_failed_reads
            && status.findings.is_empty()
            && status.condition("Ready").is_some_and(|ready| ready.status == "True");
        let recheck = (!object.spec.suspend && (!is_settled || snapshot.is_some_and(has_symptoms))).then_some(RECHECK);
        let sooner = snapshot.and(self.collector.postponed_read()).or(recheck).map(|wait| wait.max(SETTLE));

        let mut objects = self.objects();
        let memory = objects.entry(object.uid().unwrap_or_default()).or_default();
        memory.flapping.observe(&status.findings, Instant::now());
        (memory.backoff, memory.unlisted) = (Backoff::default(), unlisted);
        let schedule =
            Schedule::after(memory.schedule.as_ref(), due, triggers, object.spec.interval(), sooner, has_failed_reads);
        let waiting_pods = metrics::by_namespace(&waiting);
        self.notices.set(object.name_any(), waiting);
        let findings = metrics::Counted::of(findings);
        let checked = Checked { status, findings, waiting_pods, is_suspended: object.spec.suspend, sources_up };
        self.metrics.by_object().insert(object.name_any(), checked);
        memory.schedule.insert(schedule).wait()
    }
}

impl Drop for Reconciler {
    /// Only the leader has metrics.
    fn drop(&mut self) {
        self.metrics.clear();
    }
}
