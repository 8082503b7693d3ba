//! Checks each `KarpenterHealth` when it is due, and writes what changed.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::{Stream, StreamExt};
use jiff::Timestamp;
use karpenter_health_api::{Finding, InvalidSpec, KarpenterHealth, KarpenterHealthStatus, REQUESTED_AT, Source};
use karpenter_health_collect::{Collector, Watcher};
use karpenter_health_diagnosis::{History, Snapshot, diagnose, has_symptoms, invalid_spec, suspended};
use kube::{
    Api, Resource, ResourceExt,
    api::{Patch, PatchParams, PostParams},
    runtime::{
        Controller,
        controller::{self, Action},
        reflector::{ObjectRef, Store},
        watcher,
    },
};
use tokio::time::{Instant, error::Elapsed, sleep, timeout};

use crate::{
    events,
    flapping::Flapping,
    metrics::{Checked, Metrics},
    schedule::{Due, RECHECK, Schedule, Triggers},
};

/// Lets a burst of changes become one check.
const SETTLE: Duration = Duration::from_millis(500);
const BETWEEN_CHECKS: Duration = Duration::from_secs(2);
/// What was read from AWS this recently needs no second look.
const FRESH: Duration = Duration::from_secs(10);
const REQUEST_TIME: Duration = Duration::from_secs(10);

struct Reconciler {
    client: kube::Client,
    collector: Collector,
    watcher: Watcher,
    metrics: Arc<Metrics>,
    identity: String,
    changes: AtomicU64,
    has_old_crd: AtomicBool,
    /// By uid, as an object may be recreated under its name.
    objects: Mutex<HashMap<String, Memory>>,
}

#[derive(Default)]
struct Memory {
    schedule: Option<Schedule>,
    flapping: Flapping,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Kube(#[from] kube::Error),
    #[error("the API server did not answer")]
    TimedOut(#[from] Elapsed),
}

pub async fn run(client: kube::Client, metrics: Arc<Metrics>, identity: String) {
    let collector = Collector::new(client.clone());
    let (watcher, controller) = (
        Watcher::new(&collector),
        Controller::new(Api::<KarpenterHealth>::all(client.clone()), watcher::Config::default()),
    );
    let reconciler = Arc::new(Reconciler {
        client,
        collector,
        watcher,
        metrics,
        identity,
        changes: AtomicU64::new(0),
        has_old_crd: AtomicBool::new(false),
        objects: Mutex::default(),
    });
    let store = controller.store();
    let retry = |_, _: &Error, _| Action::requeue(BETWEEN_CHECKS);
    let reconciling = controller
        .with_config(controller::Config::default().concurrency(4))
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

fn holds_news_from_aws(snapshot: &Snapshot, object: &KarpenterHealth) -> bool {
    let is_known = |finding: &Finding| {
        object.status.iter().flat_map(|status| &status.findings).any(|known| known.key() == finding.key())
    };
    let cites_aws =
        |finding: &Finding| finding.evidence.iter().any(|evidence| evidence.source.parse().is_ok_and(Source::is_aws));
    diagnose(snapshot, &object.spec, &History::default())
        .findings
        .iter()
        .any(|finding| !is_known(finding) && cites_aws(finding))
}

impl Reconciler {
    fn objects(&self) -> MutexGuard<'_, HashMap<String, Memory>> {
        self.objects.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The controller does not call back for a deleted object.
    async fn forget_deleted(&self, store: &Store<KarpenterHealth>) {
        loop {
            sleep(BETWEEN_CHECKS).await;
            let exists = |name: &str| store.get(&ObjectRef::new(name)).is_some();
            self.watcher.keep_only(exists);
            self.metrics.by_object().retain(|name, _| exists(name));
            self.objects().retain(|uid, _| store.find(|object| object.metadata.uid.as_ref() == Some(uid)).is_some());
        }
    }

    async fn reconcile(&self, cached: &KarpenterHealth) -> Result<Action, Error> {
        let (uid, interval) = (cached.uid().unwrap_or_default(), cached.spec.interval());
        let triggers = Triggers {
            generation: cached.metadata.generation,
            requested_at: cached.annotations().get(REQUESTED_AT).cloned(),
            changes: self.changes.load(Ordering::Relaxed),
        };
        // Its own write of the status comes back here, and ends here.
        let due = match Schedule::due(
            self.objects().entry(uid.clone()).or_default().schedule.as_ref(),
            &triggers,
            interval,
            Instant::now(),
        ) {
            Ok(due) => due,
            Err(wait) => return Ok(Action::requeue(wait)),
        };
        let read = self.read(cached, &due).await;

        // The cache may not hold the last write yet, and Events are told from the difference to it.
        let current =
            timeout(REQUEST_TIME, Api::<KarpenterHealth>::all(self.client.clone()).get_opt(&cached.name_any()))
                .await??;
        let Some(object) = current.filter(|object| object.uid() == cached.uid() && object.spec == cached.spec) else {
            return Ok(Action::await_change());
        };
        let held =
            self.objects().get(&uid).filter(|_| !due.is_requested).map(|memory| memory.flapping.held(Instant::now()));
        let recent = self.objects().get(&uid).map(|memory| memory.flapping.recent(Instant::now()));
        let history = History {
            previous: object.status.clone().unwrap_or_default(),
            held: held.unwrap_or_default(),
            recent: recent.unwrap_or_default(),
        };
        let mut status = match &read {
            Ok(Some(snapshot)) => diagnose(snapshot, &object.spec, &history),
            Ok(None) => suspended(&object.spec, &history, Timestamp::now()),
            Err(why) => invalid_spec(&object.spec, why, &history, Timestamp::now()),
        };
        status.observed_generation = object.metadata.generation;
        status.conditions.iter_mut().for_each(|condition| condition.observed_generation = object.metadata.generation);
        status.last_handled_reconcile_at = triggers.requested_at.clone();
        self.write(&object, &history.previous, &status, due.is_interval).await?;

        let snapshot = read.ok().flatten();
        let sources_up = snapshot.as_ref().map(Snapshot::sources_up);
        let has_failed_reads = sources_up.iter().flatten().any(|(_, is_up)| !is_up);
        let is_settled = !has_failed_reads
            && status.findings.is_empty()
            && status.condition("Ready").is_some_and(|ready| ready.status == "True");
        let recheck =
            (!object.spec.suspend && (!is_settled || snapshot.as_ref().is_some_and(has_symptoms))).then_some(RECHECK);
        let sooner = snapshot.and(self.collector.postponed_read()).or(recheck).map(|wait| wait.max(SETTLE));

        let mut objects = self.objects();
        let memory = objects.entry(uid).or_default();
        memory.flapping.observe(&status.findings, Instant::now());
        let schedule = Schedule::after(memory.schedule.as_ref(), &due, triggers, interval, sooner, has_failed_reads);
        let wait = memory.schedule.insert(schedule).wait();
        self.metrics.by_object().insert(object.name_any(), Checked { status, sources_up });
        Ok(Action::requeue(wait))
    }

    /// None while suspended.
    async fn read(&self, object: &KarpenterHealth, due: &Due) -> Result<Option<Snapshot>, InvalidSpec> {
        let (name, spec) = (object.name_any(), &object.spec);
        if spec.suspend {
            self.watcher.keep_only(|owner| owner != name);
            return Ok(None);
        }
        spec.validate()?;
        let mut snapshot = self.collector.snapshot(spec, due.max_age).await;
        // A new class beside an old list of subnets looks like a fault, so AWS is asked again before one is announced.
        if snapshot.as_ref().is_ok_and(|snapshot| holds_news_from_aws(snapshot, object)) {
            snapshot = self.collector.snapshot(spec, FRESH).await;
        }
        let snapshot =
            snapshot.map_err(|error| InvalidSpec(format!("{error}; name the one to check in spec.controller")))?;
        self.watcher.follow(&name, &snapshot, spec);
        Ok(Some(snapshot))
    }

    async fn write(
        &self,
        object: &KarpenterHealth,
        previous: &KarpenterHealthStatus,
        status: &KarpenterHealthStatus,
        is_interval: bool,
    ) -> Result<(), Error> {
        let mut for_old_crd = status.clone();
        for_old_crd.findings.iter_mut().for_each(|finding| (finding.pools, finding.count) = (Vec::new(), None));
        // The CRD may have been upgraded meanwhile, so the whole status is tried again at each interval.
        let stored = if self.has_old_crd.load(Ordering::Relaxed) && !is_interval { &for_old_crd } else { status };
        let is_same =
            *previous == KarpenterHealthStatus { last_check_time: previous.last_check_time.clone(), ..stored.clone() };
        if is_same && (!is_interval || previous.last_check_time == status.last_check_time) {
            return Ok(());
        }
        let name = object.name_any();
        match self.apply_status(object, stored).await? {
            // Helm does not upgrade CRDs, and the API server refuses a field that the CRD of 0.1 does not declare.
            Err(kube::Error::Api(refusal)) if refusal.message.contains("field not declared in schema") => {
                if !self.has_old_crd.swap(true, Ordering::Relaxed) {
                    tracing::warn!(
                        "the KarpenterHealth CRD is out of date, so findings lack their pools and counts; apply `karpenter-health crd`"
                    );
                }
                self.apply_status(object, &for_old_crd).await??;
            }
            written => {
                written?;
                self.has_old_crd.fetch_and(*stored == for_old_crd, Ordering::Relaxed);
            }
        }

        let api = Api::namespaced(self.client.clone(), events::NAMESPACE);
        for event in events::between(object, previous, status, &self.identity) {
            tracing::info!(name, reason = event.reason, note = event.note, "a finding changed");
            let created: Result<_, Error> =
                async { Ok(timeout(REQUEST_TIME, api.create(&PostParams::default(), &event)).await??) }.await;
            if let Err(error) = created {
                tracing::warn!(name, %error, "an Event was lost; the status holds the finding");
            }
        }
        Ok(())
    }

    async fn apply_status(
        &self,
        object: &KarpenterHealth,
        status: &KarpenterHealthStatus,
    ) -> Result<kube::Result<()>, Error> {
        let name = object.name_any();
        // With the version as a precondition, two replicas that both think they lead cannot both announce a finding.
        let patch = Patch::Apply(serde_json::json!({
            "apiVersion": KarpenterHealth::api_version(&()),
            "kind": KarpenterHealth::kind(&()),
            "metadata": {"name": name, "resourceVersion": object.resource_version()},
            "status": status,
        }));
        let (objects, params) =
            (Api::<KarpenterHealth>::all(self.client.clone()), PatchParams::apply("karpenter-health").force());
        Ok(timeout(REQUEST_TIME, objects.patch_status(&name, &params, &patch)).await?.map(drop))
    }
}

impl Drop for Reconciler {
    /// Only the leader has metrics.
    fn drop(&mut self) {
        self.metrics.by_object().clear();
    }
}
