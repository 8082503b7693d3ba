//! `karpenter-health operator`: the process around the reconciler.

use std::{env, net::SocketAddr};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::cluster::{self, Target};

/// A failed read is in the status; the libraries would log it again at every retry.
const QUIET_LIBRARIES: &str = "warn,aws_config=error,aws_smithy_runtime=error,kube_client=off,kube_runtime=error";

/// Reading and judging take turns on two threads. With a heap for each, neither could use what the other has freed.
#[cfg(target_env = "gnu")]
#[allow(unsafe_code)]
fn keep_the_heap_small() {
    // SAFETY: These only set numbers in the allocator, and no other thread has started.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        // Otherwise this rises with the first large list, and later ones are never given back.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}

pub fn run(target: &Target, listen: SocketAddr) -> Result<()> {
    #[cfg(target_env = "gnu")]
    keep_the_heap_small();
    let asked = env::var("RUST_LOG").unwrap_or("info".into());
    // A bare level is for this program alone: at `debug` the SDK would log credentials' metadata and whole replies.
    let filter = if asked.contains('=') { asked } else { format!("{QUIET_LIBRARIES},karpenter_health={asked}") };
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_span_list(false)
        .with_current_span(false)
        .with_env_filter(EnvFilter::new(filter))
        .with_writer(std::io::stderr)
        .init();
    let identity = env::var("POD_NAME")
        .unwrap_or_else(|_| format!("{}-{}", env::var("HOSTNAME").unwrap_or("local".into()), std::process::id()));
    cluster::block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let shutdown = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        let client = karpenter_health_operator::reconnecting_client(target.config().await?)
            .map_err(cluster::unusable_credentials)?;
        karpenter_health_operator::run(client, listen, identity, shutdown).await
    })
}
