//! The reconciler, and what surrounds it: leader election, probes and metrics.

mod events;
mod flapping;
mod leadership;
mod metrics;
mod reconciler;
mod schedule;

use std::{net::SocketAddr, sync::Arc};

use anyhow::Context;
use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use metrics::Metrics;
use tokio::net::TcpListener;

/// Runs until `shutdown`, and then gives up its Lease.
pub async fn run(
    client: kube::Client,
    listen: SocketAddr,
    identity: String,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let metrics = Arc::new(Metrics::default());
    let listener = TcpListener::bind(listen)
        .await
        .with_context(|| format!("cannot listen on {listen}; choose another address with --listen"))?;
    tracing::info!(%listen, identity, version = env!("CARGO_PKG_VERSION"), "started");
    let lead = || reconciler::run(client.clone(), metrics.clone(), identity.clone());
    tokio::select! {
        served = axum::serve(listener, routes(metrics.clone())) => served.context("the metrics server stopped"),
        led = leadership::while_leader(client.clone(), &identity, lead, shutdown) => led,
    }
}

/// The probes say only that the process answers: restarting it cures neither AWS nor Karpenter.
fn routes(metrics: Arc<Metrics>) -> Router {
    let page = async move || {
        ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], metrics.render())
    };
    Router::new().route("/healthz", get("ok\n")).route("/readyz", get("ok\n")).route("/metrics", get(page))
}
