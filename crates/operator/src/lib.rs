//! The reconciler, and what surrounds it: leader election, probes and metrics.

mod connections;
mod events;
mod flapping;
mod leadership;
mod liveness;
mod metrics;
mod notices;
mod parsing;
mod reconciler;
mod recorder;
mod schedule;
mod shared_reads;
mod writer;

use std::{net::SocketAddr, sync::Arc};

use anyhow::Context;
use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
pub use connections::reconnecting_client;
use liveness::Liveness;
use metrics::Metrics;
pub use parsing::parse_leniently;
use tokio::net::TcpListener;

/// Runs until `shutdown`, and then gives up its Lease.
pub async fn run(
    client: kube::Client,
    listen: SocketAddr,
    identity: String,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let (metrics, liveness) = (Arc::new(Metrics::default()), Arc::new(Liveness::default()));
    let listener = TcpListener::bind(listen)
        .await
        .with_context(|| format!("cannot listen on {listen}; choose another address with --listen"))?;
    tracing::info!(%listen, identity, version = env!("CARGO_PKG_VERSION"), "started");
    let lead = || reconciler::run(client.clone(), metrics.clone(), liveness.clone(), identity.clone());
    tokio::select! {
        served = axum::serve(listener, routes(metrics.clone(), liveness.clone())) => served.context("the metrics server stopped"),
        led = leadership::while_leader(client.clone(), &identity, lead, shutdown) => led,
    }
}

/// The probes say only that this process works: restarting it cures neither AWS nor Karpenter.
fn routes(metrics: Arc<Metrics>, liveness: Arc<Liveness>) -> Router {
    let health = async move || match liveness.is_stuck(tokio::time::Instant::now()) {
        true => (StatusCode::INTERNAL_SERVER_ERROR, "a check does not end\n"),
        false => (StatusCode::OK, "ok\n"),
    };
    let page = async move || {
        ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], metrics.render())
    };
    Router::new().route("/healthz", get(health)).route("/readyz", get("ok\n")).route("/metrics", get(page))
}
