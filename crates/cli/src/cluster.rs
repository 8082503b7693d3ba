//! Connects to the cluster, and reads it once.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use karpenter_health_api::KarpenterHealthSpec;
use karpenter_health_cluster::{Question, Snapshot};
use karpenter_health_collect::{Collector, innermost_cause};
use kube::config::{Config, KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::arguments::ClusterFlags;

const GREETING_TIME: Duration = Duration::from_secs(10);
const LOGIN_TIME: Duration = Duration::from_secs(15);
const THROTTLED_TIME: Duration = Duration::from_secs(100);

/// One thread is enough, as nearly all the time is spent waiting, and it keeps memory small.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    // kube and the AWS SDK must agree on one. It fails only if that is already so.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A name look-up that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// One cluster, as the flags choose it.
pub struct Target {
    kubeconfig: Option<PathBuf>,
    context: Option<String>,
    /// It is the only cluster that is read, so it may wait for somebody to log in.
    is_alone: bool,
    /// It draws only on a terminal.
    progress: ProgressBar,
}

impl Target {
    pub fn only(flags: &ClusterFlags) -> Result<Self> {
        ensure!(flags.context.len() < 2, "only status and diagnose take --context several times");
        Ok(Self {
            kubeconfig: flags.kubeconfig.clone(),
            context: flags.context.first().cloned(),
            is_alone: true,
            progress: ProgressBar::new_spinner().with_message("Reading the cluster"),
        })
    }

    /// None unless several contexts are asked for.
    pub fn several(flags: &ClusterFlags, all: bool) -> Result<Option<Vec<Self>>> {
        let target = |context| Self {
            kubeconfig: flags.kubeconfig.clone(),
            context,
            is_alone: false,
            progress: ProgressBar::hidden(),
        };
        let names = match flags.context.as_slice() {
            _ if all => {
                target(None).file().map_err(unusable_file)?.contexts.into_iter().map(|context| context.name).collect()
            }
            [] | [_] => return Ok(None),
            names => names.to_vec(),
        };
        ensure!(!names.is_empty(), "the kubeconfig has no context");
        Ok(Some(names.into_iter().map(Some).map(target).collect()))
    }

    fn file(&self) -> Result<Kubeconfig, KubeconfigError> {
        self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from)
    }

    /// None inside a cluster.
    pub fn context_name(&self) -> Option<String> {
        self.context.clone().or_else(|| self.file().ok()?.current_context)
    }

    pub async fn config(&self) -> Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let from_file = async { Config::from_custom_kubeconfig(self.file()?, &options).await }.await;
        let is_chosen = self.kubeconfig.is_some() || self.context.is_some() || std::env::var_os("KUBECONFIG").is_some();
        from_file
            .or_else(|error| if is_chosen { Err(error) } else { Config::incluster().map_err(|_| error) })
            .map_err(unusable_file)
    }

    /// Making a client runs the kubeconfig's credential plugin, and blocks until that ends.
    async fn log_in(&self, config: Config) -> Result<kube::Client> {
        let client = tokio::task::spawn_blocking(|| kube::Client::try_from(config).map_err(unusable_credentials));
        let patience = if self.is_alone { Duration::MAX } else { LOGIN_TIME };
        tokio::time::timeout(patience, client).await.map_err(|_| {
            anyhow!("its credential plugin gave no answer in {} s; log in to this context first", patience.as_secs())
        })??
    }

    /// Runs `work` with a client that has had an answer from the cluster.
    pub fn read<T>(&self, work: impl AsyncFnOnce(kube::Client) -> Result<T>) -> Result<T> {
        let progress = &self.progress;
        let outcome = block_on(async {
            let config = self.config().await?;
            let address = config.cluster_url.to_string();
            let client = self.log_in(config).await?;
            progress.enable_steady_tick(Duration::from_millis(100));
            let greeting = tokio::time::timeout(GREETING_TIME, client.apiserver_version()).await;
            let greeting =
                greeting.map_or(Err("it timed out".into()), |answer| answer.map_err(|error| innermost_cause(&error)));
            greeting.map_err(|why| {
                anyhow!("cannot reach the cluster at {address}: {why}; check the context, your login and your network")
            })?;
            work(client).await
        });
        progress.finish_and_clear();
        outcome
    }
}

fn unusable_file(error: KubeconfigError) -> anyhow::Error {
    let why = error.to_string();
    anyhow!(
        "cannot use the kubeconfig: {}; set KUBECONFIG, --kubeconfig or --context",
        why.lines().next().unwrap_or_default()
    )
}

pub fn unusable_credentials(error: kube::Error) -> anyhow::Error {
    anyhow!("cannot use the kubeconfig's credentials: {}; check that kubectl works", innermost_cause(&error))
}

impl Target {
    pub fn collector(&self, client: kube::Client) -> Collector {
        let stated = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let (caches, bar) = (stated.or_else(|| Some(std::env::home_dir()?.join(".cache"))), self.progress.clone());
        let of_prices = move |priced: usize, types: usize| {
            if bar.length().is_none() {
                bar.set_style(
                    ProgressStyle::with_template("Reading the prices {bar:30} {percent}%")
                        .expect("the template is valid"),
                );
            }
            bar.inc(priced as u64);
            bar.set_length(bar.position().max(types as u64));
        };
        Collector::new(client)
            .caching_in(caches.map(|folder| folder.join("karpenter-health")))
            .reporting_to(Box::new(of_prices))
    }
}

/// `question` is given the context's namespace.
pub fn snapshot(
    target: &Target,
    spec: &KarpenterHealthSpec,
    question: impl FnOnce(&str) -> Question,
) -> Result<Snapshot> {
    target.read(async |client| {
        let question = question(client.default_namespace());
        read_whole(&target.collector(client), spec, &question).await
    })
}

/// Goes on reading for as long as AWS throttles the reads and they still get further.
pub async fn read_whole(collector: &Collector, spec: &KarpenterHealthSpec, question: &Question) -> Result<Snapshot> {
    let started = Instant::now();
    loop {
        let snapshot = collector.snapshot_for(spec, Duration::ZERO, question).await;
        if !collector.has_reads_to_finish() || started.elapsed() > THROTTLED_TIME {
            return snapshot.context("name the install to check with --namespace and --deployment");
        }
    }
}
