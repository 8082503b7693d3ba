//! Connects to the cluster, and reads it once.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use indicatif::ProgressBar;
use karpenter_health_api::KarpenterHealthSpec;
use karpenter_health_collect::{Collector, Focus, innermost_cause};
use karpenter_health_diagnosis::Snapshot;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};

use crate::arguments::ClusterFlags;

const GREETING_TIME: Duration = Duration::from_secs(10);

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

pub async fn client(flags: &ClusterFlags) -> Result<(kube::Client, String)> {
    let options = KubeConfigOptions { context: flags.context.clone(), ..KubeConfigOptions::default() };
    let from_file = match &flags.kubeconfig {
        Some(path) => async { Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await }.await,
        None => Config::from_kubeconfig(&options).await,
    };
    let is_chosen = flags.kubeconfig.is_some() || flags.context.is_some() || std::env::var_os("KUBECONFIG").is_some();
    let config = from_file
        .or_else(|error| if is_chosen { Err(error) } else { Config::incluster().map_err(|_| error) })
        .map_err(|error| {
            let why = error.to_string();
            anyhow!(
                "cannot use the kubeconfig: {}; set KUBECONFIG, --kubeconfig or --context",
                why.lines().next().unwrap_or_default()
            )
        })?;
    let address = config.cluster_url.to_string();
    let client = kube::Client::try_from(config).map_err(|error| {
        anyhow!("cannot use the kubeconfig's credentials: {}; check that kubectl works", innermost_cause(&error))
    })?;
    Ok((client, address))
}

/// `focus` is given the context's namespace.
pub fn snapshot(
    flags: &ClusterFlags,
    spec: &KarpenterHealthSpec,
    focus: impl FnOnce(&str) -> Focus,
) -> Result<Snapshot> {
    // It draws only on a terminal.
    let progress = ProgressBar::new_spinner().with_message("Reading Kubernetes, Karpenter's logs and AWS");
    let snapshot = block_on(async {
        let (client, address) = client(flags).await?;
        progress.enable_steady_tick(Duration::from_millis(100));
        let greeting = tokio::time::timeout(GREETING_TIME, client.apiserver_version()).await;
        let greeting =
            greeting.map_or(Err("it timed out".into()), |answer| answer.map_err(|error| innermost_cause(&error)));
        greeting.map_err(|why| {
            anyhow!("cannot reach the cluster at {address}: {why}; check the context, your login and your network")
        })?;
        let focus = focus(client.default_namespace());
        let snapshot = Collector::new(client).focused_snapshot(spec, Duration::ZERO, &focus).await;
        snapshot.context("name the install to check with --namespace and --deployment")
    });
    progress.finish_and_clear();
    snapshot
}
