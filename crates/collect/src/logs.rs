//! The controller's logs. Each pod's is digested once, however many reads overlap.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{AsyncBufReadExt, future::join_all};
use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use karpenter_health_api::{KarpenterHealthSpec, Source};
use karpenter_health_diagnosis::{
    Fact, Facts, Gap,
    logs::{Digest, LineSplitter, LogEntry},
    snapshot::{Kubernetes, Pod},
    time::{EVIDENCE_WINDOW, within},
};
use kube::api::LogParams;
use tokio::time::{Instant, timeout};

use crate::kubernetes::failure;

const READ_TIME: Duration = Duration::from_secs(5);
/// Of a pod that is seen for the first time. After that no line is skipped.
const FIRST_READ_LINES: i64 = 50_000;
const MAX_PODS: usize = 4;

pub struct Tails {
    client: kube::Client,
    by_pod: Mutex<HashMap<String, Arc<Mutex<Tail>>>>,
}

#[derive(Default)]
struct Tail {
    digest: Digest,
    cursor: Position,
    last_whole_read: Option<Instant>,
    last_used: Option<Instant>,
    /// The number of restarts at which the previous container's log was read.
    previous_read_at: Option<u32>,
}

/// A line's time, and its number among the lines of that time.
type Position = (Timestamp, u64);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Only the leader reconciles, but any replica can fail to start, and a standby may have led a moment ago.
fn worth_reading(pods: &[Pod]) -> Vec<&Pod> {
    let mut have_run: Vec<&Pod> =
        pods.iter().filter(|pod| pod.running_since.is_some() || pod.last_exit.is_some()).collect();
    have_run.sort_by_key(|pod| (!pod.leader, pod.ready));
    have_run.truncate(MAX_PODS);
    have_run
}

impl Tails {
    pub fn new(client: kube::Client) -> Self {
        Self { client, by_pod: Mutex::default() }
    }

    fn of(&self, pod: &Pod) -> Arc<Mutex<Tail>> {
        let mut tails = lock(&self.by_pod);
        let is_recent =
            |tail: &Tail| tail.last_used.is_some_and(|used| used.elapsed() < EVIDENCE_WINDOW.unsigned_abs());
        tails.retain(|_, tail| Arc::strong_count(tail) > 1 || is_recent(&lock(tail)));
        let tail = tails.entry(pod.uid.clone()).or_default().clone();
        lock(&tail).last_used = Some(Instant::now());
        tail
    }

    /// With the reads that failed and for which an earlier one stands in.
    pub async fn read(&self, cluster: &Kubernetes, spec: &KarpenterHealthSpec) -> (Facts<Vec<LogEntry>>, Vec<Gap>) {
        let (Some(controller), Some(pods)) = (cluster.controller.peek(), cluster.pods.peek()) else {
            return Default::default();
        };
        let read = async |pod: &Pod| {
            if spec.skips(Source::Logs) {
                return (
                    (pod.name.clone(), Fact::Unreadable(Gap::skipped(Source::Logs, "logs is in skipSources"))),
                    None,
                );
            }
            let tail = self.of(pod);
            let gap = match timeout(READ_TIME, self.catch_up(&controller.namespace, pod, &tail)).await {
                Ok(Ok(())) => None,
                Ok(Err(error)) => Some(failure(Source::Logs, "get pods/log", Some(&controller.namespace), &error)),
                Err(_) => Some(Gap::failed(
                    Source::Logs,
                    format!("The log of {} timed out; is its kubelet reachable?", pod.name),
                )),
            };
            let is_standby = pod.ready && !pod.leader && pods.iter().any(|pod| pod.leader && pod.ready);
            let mut tail = lock(&tail);
            match gap.filter(|_| !is_standby) {
                Some(gap) if tail.last_whole_read.is_none_or(|read| read.elapsed() > 3 * spec.interval()) => {
                    ((pod.name.clone(), Fact::Unreadable(gap)), None)
                }
                gap => {
                    tail.digest.forget_before(Timestamp::now() - EVIDENCE_WINDOW);
                    ((pod.name.clone(), Fact::Present(tail.digest.entries())), gap)
                }
            }
        };
        let (logs, reused): (Vec<_>, Vec<_>) =
            join_all(worth_reading(pods).into_iter().map(read)).await.into_iter().unzip();
        (logs.into_iter().collect(), reused.into_iter().flatten().collect())
    }

    async fn catch_up(&self, namespace: &str, pod: &Pod, tail: &Mutex<Tail>) -> kube::Result<()> {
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
    pub async fn follow(&self, namespace: &str, pod: &Pod, on_news: impl Fn()) -> kube::Result<()> {
        self.stream(namespace, pod, &self.of(pod), LogParams { follow: true, ..LogParams::default() }, on_news).await
    }

    async fn stream(
        &self,
        namespace: &str,
        pod: &Pod,
        tail: &Mutex<Tail>,
        params: LogParams,
        on_news: impl Fn(),
    ) -> kube::Result<()> {
        let (oldest, (last, _)) = (Timestamp::now() - EVIDENCE_WINDOW, lock(tail).cursor);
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
    /// `position` is that of the line before, in the same stream.
    fn take(&mut self, line: &[u8], position: &mut Position) {
        let stamped = line.iter().take(40).position(|byte| *byte == b' ').and_then(|end| {
            let time: Timestamp = str::from_utf8(&line[..end]).ok()?.parse().ok()?;
            Some((time, &line[end + 1..]))
        });
        let (time, text) = stamped.unwrap_or((position.0, line));
        // Standard output and error are stamped apart, so time can step back between two lines.
        *position = if time > position.0 { (time, 1) } else { (position.0, position.1 + 1) };
        if *position > self.cursor {
            self.cursor = *position;
            self.digest.push(text, time);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_reads_miss_nothing_and_count_nothing_twice() {
        let line = |second| format!(r#"2026-01-01T00:00:0{second}.5Z {{"level":"ERROR","message":"it failed"}}"#);
        let mut tail = Tail::default();
        for read in [&[1, 2][..], &[1, 2, 2, 3], &[2, 2, 3, 2, 4], &[3, 2, 4]] {
            let mut position = Position::default();
            read.iter().for_each(|second| tail.take(line(second).as_bytes(), &mut position));
        }
        assert_eq!(tail.digest.entries()[0].count, 6);
    }
}
