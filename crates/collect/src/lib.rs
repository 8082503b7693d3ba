//! Fills a [`Snapshot`] from Kubernetes and AWS, under deadlines and without secrets.

mod aws;
mod change;
mod kubernetes;
mod log_cursor;
mod logs;
mod market;
mod past;
mod watch;

use std::{path::PathBuf, sync::Arc, time::Duration};

use jiff::Timestamp;
use karpenter_health_api::{KarpenterHealthSpec, Source};
use karpenter_health_cluster::{Origin, Question, Read, Replacement, Snapshot};
use karpenter_health_symptoms::lasting_symptoms;
use tokio::time::Instant;

pub use aws::{PolicyScope, Progress, command_policy, reader_policy};
pub use kubernetes::{
    DiscoveryError, any_object, innermost_cause,
    past::{HistoryObject, record as read_record, scan_history, traces as read_traces_in_events},
};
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
    progress: Box<Progress>,
    /// None unless an operator records them.
    replacements: std::sync::Mutex<Option<Vec<Replacement>>>,
}

impl Collector {
    pub fn new(client: kube::Client) -> Self {
        Self {
            logs: Arc::new(logs::Tails::new(client.clone())),
            client,
            claims: Default::default(),
            nodes: Default::default(),
            aws: Default::default(),
            progress: Box::new(|_, _| ()),
            replacements: Default::default(),
        }
    }

    /// For a command, which has no memory between runs. The instance types and the prices are kept in this folder for half a day.
    pub fn caching_in(mut self, folder: Option<PathBuf>) -> Self {
        self.aws.cache_folder = folder;
        self
    }

    /// Reading the prices takes some twenty pages.
    pub fn reporting_to(self, progress: Box<Progress>) -> Self {
        Self { progress, ..self }
    }

    /// AWS is read again if what is known of it is older than `max_age`, or a symptom is new.
    pub async fn snapshot(&self, spec: &KarpenterHealthSpec, max_age: Duration) -> Result<Snapshot, DiscoveryError> {
        self.snapshot_for(spec, max_age, &Question::Verdict).await
    }

    pub async fn snapshot_for(
        &self,
        spec: &KarpenterHealthSpec,
        max_age: Duration,
        question: &Question,
    ) -> Result<Snapshot, DiscoveryError> {
        let deadline = Instant::now() + CHECK_TIME;
        let (mut kubernetes, cut_short, folders) = kubernetes::read(&self.client, spec, question, &self.nodes).await?;
        self.claims.recall(&mut kubernetes, Timestamp::now());
        let mut snapshot = Snapshot { origin: Origin::Cluster, kubernetes, cut_short, ..Snapshot::default() };
        // A log says nothing of a change, and a pull request's job may not read one.
        if *question != Question::Change {
            self.logs.read(&mut snapshot, spec).await;
        }
        snapshot.taken_at = Timestamp::now();
        self.aws.consider_rereading(max_age, lasting_symptoms(&snapshot));
        let logged = |pod: &str| self.logs.refusal_of(pod).filter(|_| !spec.skips(Source::Logs));
        let mut further = kubernetes::Further { client: &self.client, question, logged: &logged, folders };
        // AWS is asked for the instance types if the DaemonSets were read.
        further.read(&mut snapshot, |read| *read == Read::Sizes).await;
        let set_up = snapshot.kubernetes.without_workloads();
        let ((), aws) = tokio::join!(further.read(&mut snapshot, |_| true), self.aws.read(&set_up, spec, deadline));
        aws.put_into(&mut snapshot);
        self.complete_sizes(&mut snapshot, spec).await;
        self.read_past(&mut snapshot, spec, question).await;
        if market::is_wanted(&snapshot, question) {
            self.read_market(&mut snapshot, spec, question).await;
        }
        if matches!(question, Question::Change | Question::Everything) {
            snapshot.baseline.schemas = kubernetes::proposed::read_schemas(&self.client).await;
        }
        if *question == Question::Everything {
            self.aws.read_associated_accounts(&mut snapshot, spec).await;
        }
        Ok(snapshot)
    }

    /// The instance types go with the DaemonSets.
    async fn complete_sizes(&self, snapshot: &mut Snapshot, spec: &KarpenterHealthSpec) {
        if !snapshot.daemon_sets().is_unread() && snapshot.catalogue().is_unread() {
            snapshot.baseline.catalogue = self.aws.read_catalogue(&snapshot.kubernetes, spec).await;
        }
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
