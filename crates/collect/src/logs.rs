//! The controller's logs. Each pod's is digested once, however many reads overlap.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{AsyncBufReadExt, future::join_all};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1;
use karpenter_health_api::{KarpenterHealthSpec, Source};
use karpenter_health_cluster::{
    Fact, Gap, PodRefusal, Snapshot, SystemPod, Trace,
    time::{EVIDENCE_WINDOW, within},
};
use karpenter_health_history::traces_of_line;
use karpenter_health_logs::{Digest, LineSplitter, MAX_ENTRIES, Turnover};
use karpenter_health_releases::commits;
use kube::api::LogParams;
use tokio::time::{Instant, timeout};

use crate::{
    kubernetes::failure,
    log_cursor::{Cursor, Position},
};

const READ_TIME: Duration = Duration::from_secs(5);
/// Of a pod that is seen for the first time. After that no line is skipped.
const FIRST_READ_LINES: i64 = 50_000;
const MAX_PODS: usize = 4;

pub struct Tails {
    client: kube::Client,
    by_pod: Mutex<HashMap<String, Arc<Mutex<Tail>>>>,
    /// The namespace and the pods whose logs were last read.
    last_read: Mutex<(String, Vec<SystemPod>)>,
}

#[derive(Default)]
struct Tail {
    digest: Digest,
    turnover: Turnover,
    cursor: Cursor,
    /// That of the controller's build, from the first line that names one.
    commit: Option<String>,
    /// How far the clock of the pod's node is behind.
    clock_lag: SignedDuration,
    last_whole_read: Option<Instant>,
    last_used: Option<Instant>,
    /// The number of restarts at which the previous container's log was read.
    previous_read_at: Option<u32>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The kubelet's time, and the line without it.
fn stamped(line: &[u8]) -> Option<(Timestamp, &[u8])> {
    let end = line.iter().take(40).position(|byte| *byte == b' ')?;
    Some((str::from_utf8(&line[..end]).ok()?.parse().ok()?, &line[end + 1..]))
}

fn commit_in(line: &[u8]) -> Option<String> {
    let (_, rest) = str::from_utf8(line).ok()?.split_once("\"commit\":")?;
    rest.trim_start_matches([' ', '"']).get(..7).map(Into::into)
}

/// Only the leader reconciles, but any replica can fail to start, and a standby may have led a moment ago.
fn worth_reading(pods: &[SystemPod]) -> Vec<&SystemPod> {
    let mut have_run: Vec<&SystemPod> =
        pods.iter().filter(|pod| pod.running_since.is_some() || pod.last_exit.is_some()).collect();
    have_run.sort_by_key(|pod| (!pod.leader, pod.ready));
    have_run.truncate(MAX_PODS);
    have_run
}

impl Tails {
    pub fn new(client: kube::Client) -> Self {
        Self { client, by_pod: Mutex::default(), last_read: Mutex::default() }
    }

    fn of(&self, pod: &SystemPod) -> Arc<Mutex<Tail>> {
        let mut tails = lock(&self.by_pod);
        let is_recent =
            |tail: &Tail| tail.last_used.is_some_and(|used| used.elapsed() < EVIDENCE_WINDOW.unsigned_abs());
        tails.retain(|_, tail| Arc::strong_count(tail) > 1 || is_recent(&lock(tail)));
        let tail = tails.entry(pod.uid.clone()).or_default().clone();
        lock(&tail).last_used = Some(Instant::now());
        tail
    }

    pub async fn read(&self, snapshot: &mut Snapshot, spec: &KarpenterHealthSpec) {
        let cluster = &snapshot.kubernetes;
        let (Some(controller), Some(pods)) = (cluster.controller.peek(), cluster.pods.peek()) else { return };
        let lag = cluster.lease.peek().and_then(|lease| lease.clock_lag_seconds).unwrap_or(0);
        let read = async |pod: &SystemPod| {
            let tail = self.of(pod);
            lock(&tail).clock_lag = SignedDuration::from_secs(if pod.leader { lag } else { 0 });
            if spec.skips(Source::Logs) {
                return (tail, Some(Gap::skipped(Source::Logs, "logs is in skipSources")));
            }
            let gap = match timeout(READ_TIME, self.catch_up(&controller.namespace, pod, &tail)).await {
                Ok(Ok(())) => None,
                Ok(Err(error)) => Some(failure(Source::Logs, "get pods/log", Some(&controller.namespace), &error)),
                Err(_) => Some(Gap::failed(
                    Source::Logs,
                    format!("The log of {} timed out; is its kubelet reachable?", pod.name),
                )),
            };
            let is_standby = pod.ready && !pod.leader && pods.iter().any(|pod| pod.leader && pod.ready);
            (tail, gap.filter(|_| !is_standby))
        };
        let (wanted, mut release) = (worth_reading(pods), None);
        self.point_at(&controller.namespace, if spec.skips(Source::Logs) { &[] } else { pods });
        for (pod, (tail, gap)) in wanted.iter().zip(join_all(wanted.iter().copied().map(read)).await) {
            let mut tail = lock(&tail);
            if pod.image == controller.image {
                release = release.or(tail.commit.as_deref().and_then(commits::release_of));
            }
            let is_current = tail.last_whole_read.is_some_and(|read| read.elapsed() <= 3 * spec.interval());
            match gap {
                Some(gap) if gap.is_skipped() || !is_current => snapshot.logs.set(&pod.name, Fact::Unreadable(gap)),
                gap => {
                    let oldest = tail.oldest_evidence();
                    tail.digest.forget_before(oldest);
                    snapshot.logs.set(&pod.name, Fact::Present(tail.digest.entries()));
                    snapshot.replacements.extend(tail.turnover.recent(oldest + EVIDENCE_WINDOW));
                    snapshot.reused.extend(gap);
                    if tail.digest.has_dropped_since(oldest) {
                        let message = format!("Only {MAX_ENTRIES} kinds of error in the log of {} were kept", pod.name);
                        snapshot.cut_short.push(Gap::out_of_sight(Source::Logs, message));
                    }
                }
            }
        }
        // A mirror or a pinned digest can put any tag on any build.
        if let (Fact::Present(controller), Some(_)) = (&mut snapshot.kubernetes.controller, release) {
            controller.version = release;
        }
    }

    /// The latest that any replica has logged against this pod, by our clock.
    pub fn refusal_of(&self, pod: &str) -> Option<PodRefusal> {
        let of_tail = |tail: &Arc<Mutex<Tail>>| {
            let tail = lock(tail);
            let refusal = tail.digest.refusal_of(pod)?;
            Some(PodRefusal { time: refusal.time.saturating_add(tail.clock_lag).ok()?, ..refusal })
        };
        lock(&self.by_pod).values().filter_map(of_tail).max_by_key(|refusal| refusal.time)
    }

    pub fn point_at(&self, namespace: &str, pods: &[SystemPod]) {
        *lock(&self.last_read) = (namespace.into(), worth_reading(pods).into_iter().cloned().collect());
    }

    /// What the logs say of the ends of nodes. It is a read of its own, as it may reach further back than evidence does.
    pub async fn traces(&self, since: Timestamp) -> Vec<Trace> {
        let (namespace, pods) = lock(&self.last_read).clone();
        let (api, mut traces) = (kube::Api::<v1::Pod>::namespaced(self.client.clone(), &namespace), Vec::new());
        for pod in pods {
            let params = LogParams {
                container: Some(pod.container),
                timestamps: true,
                since_time: Some(since),
                tail_lines: Some(FIRST_READ_LINES),
                ..LogParams::default()
            };
            let read = async {
                let (mut stream, mut splitter) =
                    (pin!(api.log_stream(&pod.name, &params).await.ok()?), LineSplitter::default());
                loop {
                    let chunk = stream.fill_buf().await.ok().filter(|chunk| !chunk.is_empty())?;
                    let length = chunk.len();
                    splitter.feed(chunk, |line| {
                        traces.extend(
                            stamped(line)
                                .into_iter()
                                .flat_map(|(time, text)| traces_of_line(&String::from_utf8_lossy(text), time)),
                        )
                    });
                    stream.consume_unpin(length);
                }
            };
            let _: Result<Option<()>, _> = timeout(READ_TIME, read).await;
        }
        traces
    }

    async fn catch_up(&self, namespace: &str, pod: &SystemPod, tail: &Mutex<Tail>) -> kube::Result<()> {
        let crashed =
            pod.last_exit.as_ref().is_some_and(|exit| within(exit.finished, Timestamp::now(), EVIDENCE_WINDOW));
        let has_unread_run = crashed && pod.restarts > 0 && lock(tail).previous_read_at != Some(pod.restarts);
        for previous in [true, false].into_iter().filter(|previous| has_unread_run || !previous) {
            match self.stream(namespace, pod, tail, LogParams { previous, ..LogParams::default() }, || ()).await {
                // The kubelet has no such container: it is yet to start, or was collected.
                Err(kube::Error::Api(status)) if status.code == 400 => {}
                other => other?,
            }
        }
        let mut tail = lock(tail);
        (tail.previous_read_at, tail.last_whole_read) = (Some(pod.restarts), Some(Instant::now()));
        Ok(())
    }

    /// Until the stream ends, calls `on_news` whenever the log says something that could change a verdict.
    pub async fn follow(&self, namespace: &str, pod: &SystemPod, on_news: impl Fn()) -> kube::Result<()> {
        self.stream(namespace, pod, &self.of(pod), LogParams { follow: true, ..LogParams::default() }, on_news).await
    }

    async fn stream(
        &self,
        namespace: &str,
        pod: &SystemPod,
        tail: &Mutex<Tail>,
        params: LogParams,
        on_news: impl Fn(),
    ) -> kube::Result<()> {
        let (oldest, last) = {
            let tail = lock(tail);
            (tail.oldest_evidence(), tail.cursor.resume_at)
        };
        let params = LogParams {
            container: Some(pod.container.clone()),
            timestamps: true,
            // The API takes whole seconds, and may round either way.
            since_time: Some(oldest.max(last - Duration::from_secs(1))),
            tail_lines: (last < oldest).then_some(FIRST_READ_LINES),
            ..params
        };
        let mut stream = pin!(
            kube::Api::<v1::Pod>::namespaced(self.client.clone(), namespace).log_stream(&pod.name, &params).await?
        );
        let (mut splitter, mut position) = (LineSplitter::default(), Position::default());
        loop {
            let chunk = stream.fill_buf().await.map_err(kube::Error::ReadEvents)?;
            let (length, mut tail) = (chunk.len(), lock(tail));
            if length == 0 {
                splitter.finish(|line| tail.take(line, &mut position));
                return Ok(());
            }
            let news = tail.digest.news();
            splitter.feed(chunk, |line| tail.take(line, &mut position));
            if tail.digest.news() != news {
                on_news();
            }
            stream.consume_unpin(length);
        }
    }
}

impl Tail {
    /// By the node's clock.
    fn oldest_evidence(&self) -> Timestamp {
        Timestamp::now().saturating_sub(EVIDENCE_WINDOW.saturating_add(self.clock_lag)).unwrap_or_default()
    }

    fn take(&mut self, line: &[u8], position: &mut Position) {
        let (time, text) = stamped(line).unwrap_or((position.0, line));
        if self.cursor.advance(position, time, Timestamp::now()) {
            if self.commit.is_none() {
                self.commit = commit_in(text);
            }
            self.digest.push(text, time);
            self.turnover.push(text, time);
        }
    }
}
