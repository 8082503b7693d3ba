//! Only one replica reads and writes at a time.

use std::{pin::pin, time::Duration};

use anyhow::Context;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder};
use tokio::time::{sleep, timeout};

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
    let mut shutdown = pin!(shutdown);
    let manager = tokio::select! {
        manager = manager(client, identity) => manager,
        () = &mut shutdown => return Ok(()),
    };
    let (mut is_leader, task) = manager.watch().await;
    loop {
        let leads = *is_leader.borrow_and_update();
        tracing::info!(leads, "leadership");
        tokio::select! {
            () = work(), if leads => anyhow::bail!("the reconciler stopped"),
            changed = is_leader.changed() => changed.context("leader election stopped")?,
            () = &mut shutdown => break,
        }
    }
    // Closing the channel releases the Lease, so that a standby need not wait for it to end.
    drop(is_leader);
    let released = matches!(timeout(PATIENCE, task).await, Ok(Ok(Ok(_))));
    tracing::info!(released, "stopped");
    Ok(())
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
