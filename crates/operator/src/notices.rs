//! An Event on one waiting pod of each workload, so that `kubectl describe pod` has the answer.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use k8s_openapi::api::{
    core::v1::{ObjectReference, Pod},
    events::v1::Event,
};
use karpenter_health_diagnosis::Waiting;
use kube::{
    Api, Resource,
    api::{ListParams, PostParams},
};
use tokio::time::{Instant, sleep};

use crate::events;

/// With the time that each takes, this keeps them under five a second.
const BETWEEN_EVENTS: Duration = Duration::from_millis(220);
/// The API server keeps an Event for an hour.
const RENEWAL: Duration = Duration::from_secs(40 * 60);
/// A note may hold a count that keeps changing.
const LEAST_LIFE: Duration = Duration::from_secs(5 * 60);
const RETRY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Notices(Mutex<State>);

#[derive(Default)]
struct State {
    /// By the `KarpenterHealth` that has found them.
    waiting: BTreeMap<String, Vec<Waiting>>,
    /// By workload: the pod, the reason, a digest of the note, and when it was sent.
    sent: HashMap<String, (String, &'static str, u64, Instant)>,
    is_forbidden: bool,
}

fn digest(note: &str) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::default().hash_one(note)
}

impl Notices {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set(&self, owner: String, waiting: Vec<Waiting>) {
        self.state().waiting.insert(owner, waiting);
    }

    pub fn keep_only(&self, exists: impl Fn(&str) -> bool) {
        let mut state = self.state();
        state.waiting.retain(|owner, _| exists(owner));
        state.sent.retain(|_, (.., sent)| sent.elapsed() < RENEWAL);
    }

    pub fn trouble(&self) -> Option<String> {
        let state = self.state();
        let why = "Waiting pods get no Event: grant create on events.events.k8s.io in every namespace with RBAC";
        (state.is_forbidden && state.waiting.values().any(|all| !all.is_empty())).then(|| why.into())
    }

    /// It never ends.
    pub async fn send(&self, client: &kube::Client, instance: &str) {
        loop {
            let due = self.state().due(Instant::now());
            if due.is_empty() {
                sleep(5 * BETWEEN_EVENTS).await;
            }
            for waiting in due {
                let outcome = tell(client, &waiting, instance).await;
                let is_forbidden = matches!(&outcome, Err(kube::Error::Api(status)) if status.code == 403 && !status.message.contains("being terminated"));
                self.state().is_forbidden = is_forbidden;
                if is_forbidden
                    || matches!(&outcome, Err(error) if !matches!(error, kube::Error::Api(status) if status.code < 429))
                {
                    sleep(RETRY).await;
                    break;
                }
                let sent = (waiting.pod, waiting.reason, digest(&waiting.note), Instant::now());
                self.state().sent.insert(waiting.workload.to_string(), sent);
                sleep(BETWEEN_EVENTS).await;
            }
        }
    }
}

impl State {
    /// A few seconds' worth, so that none is long out of date when it is sent.
    fn due(&self, now: Instant) -> Vec<Waiting> {
        let mut firsts = BTreeMap::new();
        self.waiting.values().flatten().for_each(|waiting| _ = firsts.entry(&waiting.workload).or_insert(waiting));
        let is_due = |it: &&Waiting| match self.sent.get(&it.workload.to_string()) {
            Some((pod, reason, note, sent)) if *pod == it.pod && *reason == it.reason => {
                now - *sent >= if *note == digest(&it.note) { RENEWAL } else { LEAST_LIFE }
            }
            _ => true,
        };
        firsts.into_values().filter(is_due).take(20).cloned().collect()
    }
}

/// `kubectl describe` finds an Event by the pod's uid, which a snapshot does not keep.
async fn tell(client: &kube::Client, waiting: &Waiting, instance: &str) -> kube::Result<()> {
    let (namespace, name) = waiting.pod.split_once('/').unwrap_or_default();
    let named = ListParams::default().fields(&format!("metadata.name={name},spec.nodeName=")).match_any();
    let Some(pod) = Api::<Pod>::namespaced(client.clone(), namespace).list_metadata(&named).await?.items.pop() else {
        return Ok(());
    };
    let workload = waiting.workload.to_string();
    let (kind, name) = (workload.split('/').next().map(Into::into), workload.rsplit('/').next().map(Into::into));
    let event = Event {
        related: Some(ObjectReference { kind, name, namespace: Some(namespace.into()), ..ObjectReference::default() }),
        ..events::about(pod.object_ref(&()), "Warning", waiting.reason, waiting.note.clone(), instance)
    };
    Api::namespaced(client.clone(), namespace).create(&PostParams::default(), &event).await.map(drop)
}

#[test]
fn a_workload_is_told_once_and_again_before_its_event_expires() {
    let workload = karpenter_health_cluster::Subject::Job("apps/a".into());
    let waiting = Waiting { pod: "apps/a-1".into(), workload, count: 1, reason: "PodRefused", note: "a".into() };
    let of_both = ["default", "team"].map(|owner| (owner.into(), vec![waiting.clone()]));
    let mut state = State { waiting: of_both.into(), ..State::default() };
    let start = Instant::now();
    assert_eq!(state.due(start).len(), 1);
    state.sent.insert("Job/apps/a".into(), (waiting.pod, waiting.reason, digest("a"), start));
    assert_eq!([RENEWAL / 2, RENEWAL].map(|later| state.due(start + later).len()), [0, 1]);
}
