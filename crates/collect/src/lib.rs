//! Fills a [`Snapshot`] from Kubernetes and AWS, under deadlines and without secrets.

mod aws;
mod change;
mod kubernetes;
mod log_cursor;
mod logs;
mod watch;

use std::{path::PathBuf, sync::Arc, time::Duration};

pub use aws::{PolicyScope, reader_policy};
use jiff::Timestamp;
use karpenter_health_api::{KarpenterHealthSpec, Source};
use karpenter_health_cluster::{Origin, Snapshot};
use karpenter_health_symptoms::lasting_symptoms;
pub use kubernetes::{DiscoveryError, Focus, innermost_cause};
use tokio::time::Instant;
pub use watch::{WATCH_SECONDS, Watcher};

/// Leaves time to diagnose and to write within 20 seconds.
const CHECK_TIME: Duration = Duration::from_secs(18);

/// Remembers between checks what saves a read: AWS's answers, the position in each log, and vanished claims.
pub struct Collector {
    client: kube::Client,
    claims: kubernetes::ClaimMemory,
    nodes: kubernetes::NodeMemory,
    logs: Arc<logs::Tails>,
    aws: aws::Account,
}

impl Collector {
    pub fn new(client: kube::Client) -> Self {
        Self {
            logs: Arc::new(logs::Tails::new(client.clone())),
            client,
            claims: Default::default(),
            nodes: Default::default(),
            aws: Default::default(),
        }
    }

    /// For a command, which has no memory between runs. The instance types are kept in this folder for half a day.
    pub fn caching_in(mut self, folder: Option<PathBuf>) -> Self {
        self.aws.cache_folder = folder;
        self
    }

    /// AWS is read again if what is known of it is older than `max_age`, or a symptom is new.
    pub async fn snapshot(&self, spec: &KarpenterHealthSpec, max_age: Duration) -> Result<Snapshot, DiscoveryError> {
        self.focused_snapshot(spec, max_age, &Focus::Trouble).await
    }

    pub async fn focused_snapshot(
        &self,
        spec: &KarpenterHealthSpec,
        max_age: Duration,
        focus: &Focus,
    ) -> Result<Snapshot, DiscoveryError> {
        let deadline = Instant::now() + CHECK_TIME;
        let (mut kubernetes, cut_short) = kubernetes::read(&self.client, spec, focus, &self.nodes).await?;
        self.claims.recall(&mut kubernetes, Timestamp::now());
        let mut snapshot = Snapshot { origin: Origin::Cluster, kubernetes, cut_short, ..Snapshot::default() };
        // A log says nothing of a change, and a pull request's job may not read one.
        if *focus != Focus::Change {
            self.logs.read(&mut snapshot, spec).await;
        }
        snapshot.taken_at = Timestamp::now();
        self.aws.consider_rereading(max_age, lasting_symptoms(&snapshot));
        if matches!(focus, Focus::Change | Focus::Everything) {
            snapshot.baseline = kubernetes::baseline::read(&self.client, &snapshot.kubernetes).await;
        }
        let logged = |pod: &str| self.logs.refusal_of(pod).filter(|_| !spec.skips(Source::Logs));
        let (refusals, aws) = tokio::join!(
            kubernetes::refusals::read(&self.client, &snapshot.kubernetes, logged),
            self.aws.read(&snapshot.kubernetes, spec, deadline)
        );
        (snapshot.kubernetes.refusals, snapshot.kubernetes.nominations) = refusals;
        aws.put_into(&mut snapshot);
        if *focus == Focus::Everything {
            self.read_workloads(&mut snapshot, spec).await;
            self.aws.read_associated_accounts(&mut snapshot, spec).await;
        }
        Ok(snapshot)
    }

    /// Whether AWS has throttled the reads, and another snapshot would get further with them.
    pub fn has_reads_to_finish(&self) -> bool {
        self.aws.has_reads_to_finish()
    }

    /// The snapshot with AWS read again. None if what is known of it is fresh, or the check that `began` has no time.
    pub async fn confirmed_with_aws(
        &self,
        snapshot: &Snapshot,
        spec: &KarpenterHealthSpec,
        began: Instant,
    ) -> Option<Snapshot> {
        if began.elapsed() >= CHECK_TIME / 2 || !self.aws.read_anew_unless_fresh() {
            return None;
        }
        let mut confirmed = snapshot.clone();
        confirmed.reused.retain(|gap| !gap.source.is_aws());
        self.aws.read(&snapshot.kubernetes, spec, began + CHECK_TIME).await.put_into(&mut confirmed);
        Some(confirmed)
    }

    /// How long until a read of AWS that was put off may be made.
    pub fn postponed_read(&self) -> Option<Duration> {
        self.aws.postponed_read()
    }
}
