//! Only one replica reads and writes at a time.

use std::{
    pin::pin,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::Context;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder};
use tokio::time::{Instant, sleep, sleep_until, timeout};

const LEASE: &str = "karpenter-health";
const LEASE_SECONDS: u64 = 15;
/// The Lease is renewed this long before it ends.
const GRACE_SECONDS: u64 = 7;
const PATIENCE: Duration = Duration::from_secs(3);

/// Runs `work` afresh each time this replica becomes the leader, and drops it when it no longer is.
pub async fn while_leader<F: Future<Output = ()>>(
    client: kube::Client,
    identity: &str,
    work: impl Fn() -> F,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let (mut shutdown, renewed) = (pin!(shutdown), Arc::new(Mutex::new(Instant::now())));
    let client = noting_renewals(client, renewed.clone());
    loop {
        let manager = tokio::select! {
            manager = manager(client.clone(), identity) => manager,
            () = &mut shutdown => return Ok(()),
        };
        let (mut is_leader, task) = manager.watch().await;
        loop {
            let leads = *is_leader.borrow_and_update();
            tracing::info!(leads, "leadership");
            tokio::select! {
                () = work(), if leads => anyhow::bail!("the reconciler stopped"),
                () = lapse(&renewed), if leads => break,
                changed = is_leader.changed() => changed.context("leader election stopped")?,
                () = &mut shutdown => {
                    // Closing the channel releases the Lease, so that a standby need not wait for it to end.
                    drop(is_leader);
                    let released = matches!(timeout(PATIENCE, task).await, Ok(Ok(Ok(_))));
                    tracing::info!(released, "stopped");
                    return Ok(());
                }
            }
        }
        // The manager would go on believing that it leads, for as long as it cannot ask.
        tracing::warn!("the Lease could not be renewed; this replica no longer leads");
        task.abort();
    }
}

/// Ends just before the Lease does, unless it is renewed.
async fn lapse(renewed: &Mutex<Instant>) {
    let since = Instant::now();
    let end =
        || since.max(*renewed.lock().unwrap_or_else(PoisonError::into_inner)) + Duration::from_secs(LEASE_SECONDS - 1);
    while Instant::now() < end() {
        sleep_until(end()).await;
    }
}

/// A renewal that hangs is given up in time for a second try.
fn noting_renewals(client: kube::Client, renewed: Arc<Mutex<Instant>>) -> kube::Client {
    let namespace = client.default_namespace().to_owned();
    let send = move |request: http::Request<kube::client::Body>| {
        let (client, renewed, is_write, sent) =
            (client.clone(), renewed.clone(), request.method() != http::Method::GET, Instant::now());
        async move {
            let answer = timeout(PATIENCE, client.send(request)).await??;
            if is_write && answer.status().is_success() {
                *renewed.lock().unwrap_or_else(PoisonError::into_inner) = sent;
            }
            Ok::<_, tower::BoxError>(answer)
        }
    };
    kube::Client::new(tower::service_fn(send), namespace)
}

async fn manager(client: kube::Client, identity: &str) -> LeaseManager {
    loop {
        let builder = LeaseManagerBuilder::new(client.clone(), LEASE)
            .with_namespace(client.default_namespace())
            .with_identity(identity)
            .with_duration(LEASE_SECONDS)
            .with_grace(GRACE_SECONDS);
        match builder.build().await {
            Ok(manager) => return manager,
            Err(error) => tracing::warn!(%error, "cannot create the Lease; trying again"),
        }
        sleep(PATIENCE).await;
    }
}
