//! Fills a [`Snapshot`] from Kubernetes and AWS, under deadlines and without secrets.

mod aws;
mod change;
mod kubernetes;
mod log_cursor;
mod logs;
mod watch;

use std::{sync::Arc, time::Duration};

pub use aws::{PolicyScope, reader_policy};
use jiff::Timestamp;
use karpenter_health_api::KarpenterHealthSpec;
use karpenter_health_diagnosis::{Fact, Snapshot, lasting_symptoms, snapshot::Origin};
#[doc(hidden)]
pub use kubernetes::Focus;
pub use kubernetes::{DiscoveryError, innermost_cause};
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

    /// AWS is read again if what is known of it is older than `max_age`, or a symptom is new.
    pub async fn snapshot(&self, spec: &KarpenterHealthSpec, max_age: Duration) -> Result<Snapshot, DiscoveryError> {
        self.focused_snapshot(spec, max_age, &Focus::Trouble).await
    }

    #[doc(hidden)]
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
        self.logs.read(&mut snapshot, spec).await;
        snapshot.taken_at = Timestamp::now();
        self.aws.consider_rereading(max_age, lasting_symptoms(&snapshot));
        if matches!(focus, Focus::Change | Focus::Everything) {
            snapshot.baseline = kubernetes::baseline::read(&self.client, &snapshot.kubernetes).await;
        }
        self.aws.read(&mut snapshot, spec, focus, deadline).await;
        if snapshot.kubernetes.daemon_sets != Fact::NotRead && snapshot.aws.catalogue.peek().is_none() {
            snapshot.cut_short.extend(kubernetes::read_refusals(&self.client, &mut snapshot.kubernetes).await);
        }
        if *focus == Focus::Everything {
            self.read_workloads(&mut snapshot, spec).await;
            self.aws.read_associated_accounts(&mut snapshot, spec).await;
        }
        Ok(snapshot)
    }

    /// Whether AWS has throttled the reads, and another snapshot would get further with them.
    #[doc(hidden)]
    pub fn has_reads_to_finish(&self) -> bool {
        self.aws.has_reads_to_finish()
    }

    /// Reads AWS again, unless what is known of it is fresh. It stays within the time of the check that `began`.
    #[doc(hidden)]
    pub async fn confirm_with_aws(&self, snapshot: &mut Snapshot, spec: &KarpenterHealthSpec, began: Instant) {
        if began.elapsed() < CHECK_TIME / 2 && self.aws.read_anew_unless_fresh() {
            snapshot.reused.retain(|gap| !gap.source.is_aws());
            self.aws.read(snapshot, spec, &Focus::Trouble, began + CHECK_TIME).await;
        }
    }

    /// How long until a read of AWS that was put off may be made.
    pub fn postponed_read(&self) -> Option<Duration> {
        self.aws.postponed_read()
    }
}
