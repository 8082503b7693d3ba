//! The Lease by which Karpenter's replicas elect their leader.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1;
use karpenter_health_cluster::{Controller, Fact, Lease, SystemPod};

use super::api::{Api, Collection};

const USUAL_NAME: &str = "karpenter-leader-election";
/// Karpenter renews its Lease every two seconds.
const RENEWAL_TIME: Duration = Duration::from_millis(2500);

pub async fn read(api: &Api<'_>, controller: &Controller) -> Fact<Lease> {
    let settings = &controller.settings;
    if settings.leader_election_disabled {
        return Fact::Absent;
    }
    let namespace = settings.lease_namespace.as_ref().unwrap_or(&controller.namespace);
    let name = settings.lease_name.as_deref().unwrap_or(USUAL_NAME);
    let is_unusual = name != USUAL_NAME || *namespace != controller.namespace;
    let leases = Collection::new("coordination.k8s.io/v1", "leases", Some(namespace)).beyond_the_chart_if(is_unusual);
    api.get(&leases, name).await.map(describe)
}

fn describe(lease: v1::Lease) -> Lease {
    let spec = lease.spec.unwrap_or_default();
    let holder = spec.holder_identity.as_deref().and_then(|identity| identity.split('_').next());
    Lease {
        holder: holder.filter(|pod| !pod.is_empty()).map(Into::into),
        acquired: spec.acquire_time.map(|time| time.0).unwrap_or_default(),
        renewed: spec.renew_time.map(|time| time.0).unwrap_or_default(),
        duration_seconds: spec.lease_duration_seconds.unwrap_or(15).unsigned_abs(),
        clock_lag_seconds: None,
    }
}

/// The leader stamps the Lease by its own clock. So one that looks expired is read again, to see whether it moves.
pub async fn confirm_expiry(
    api: &Api<'_>,
    controller: &Fact<Controller>,
    pods: &Fact<Vec<SystemPod>>,
    lease: Fact<Lease>,
) -> Fact<Lease> {
    let (Some(controller), Some(first)) = (controller.peek(), lease.peek()) else { return lease };
    let holder_runs = pods.items().any(|pod| pod.leader && pod.ready);
    if !holder_runs || lag_of(first, Timestamp::now()).is_none() {
        return lease;
    }
    tokio::time::sleep(RENEWAL_TIME).await;
    match read(api, controller).await {
        Fact::Present(second) if second.renewed != first.renewed => {
            Fact::Present(Lease { clock_lag_seconds: lag_of(&second, Timestamp::now()), ..second })
        }
        _ => lease,
    }
}

/// The age of its last renewal, if that is more than its duration.
fn lag_of(lease: &Lease, now: Timestamp) -> Option<i64> {
    Some(now.duration_since(lease.renewed).as_secs()).filter(|age| *age > i64::from(lease.duration_seconds))
}
