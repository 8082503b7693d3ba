//! Fills a [`Snapshot`] from Kubernetes and AWS, under deadlines and without secrets.

mod aws;
mod kubernetes;
mod log_cursor;
mod logs;
mod watch;

use std::{sync::Arc, time::Duration};

pub use aws::{PolicyScope, reader_policy};
use jiff::Timestamp;
use karpenter_health_api::KarpenterHealthSpec;
use karpenter_health_diagnosis::{Snapshot, lasting_symptoms, snapshot::Origin};
#[doc(hidden)]
pub use kubernetes::Focus;
pub use kubernetes::{DiscoveryError, innermost_cause};
use tokio::time::Instant;
pub use watch::Watcher;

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
        self.aws.read(&mut snapshot, spec, focus, deadline).await;
        Ok(snapshot)
    }

    /// How long until a read of AWS that was put off may be made.
    pub fn postponed_read(&self) -> Option<Duration> {
        self.aws.postponed_read()
    }
}
