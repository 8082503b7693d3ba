//! What is common to reading Karpenter's resources, of either API version.

use karpenter_health_cluster::{Crd, Fact, Facts};
use kube::api::ListParams;
use serde_json::Value;

use super::api::{Api, Collection};

/// At the storage version, which needs no conversion webhook.
pub fn collection<T>(crds: &Facts<Crd>, name: &str) -> Result<Collection, Fact<T>> {
    let (resource, group) = name.split_once('.').unwrap_or_default();
    match crds.0.get(name) {
        Some(Fact::Present(crd)) => {
            let version =
                crd.served.iter().find(|served| **served == crd.storage).or(crd.served.first()).ok_or(Fact::Absent)?;
            Ok(Collection::new(&format!("{group}/{version}"), resource, None))
        }
        Some(Fact::Unreadable(gap)) => Err(Fact::Unreadable(gap.clone())),
        _ => Err(Fact::Absent),
    }
}

pub async fn list<T>(api: &Api<'_>, crds: &Facts<Crd>, crd: &str, describe: fn(Value) -> Option<T>) -> Fact<Vec<T>> {
    match collection(crds, crd) {
        Ok(all) => api.list(&all, ListParams::default().limit(50), describe).await,
        Err(fact) => fact,
    }
}
