//! What is common to reading Karpenter's resources, of either API version.

use karpenter_health_api::Source;
use karpenter_health_cluster::{Crd, Fact, Facts, Gap};
use karpenter_health_objects::fields::{Malformed, string};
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

/// One malformed object makes the list unreadable, since leaving it out would say that it does not exist.
pub async fn list<T>(
    api: &Api<'_>,
    crds: &Facts<Crd>,
    crd: &str,
    describe: fn(&Value) -> Result<T, Malformed>,
) -> Fact<Vec<T>> {
    let all = match collection(crds, crd) {
        Ok(all) => all,
        Err(fact) => return fact,
    };
    let described = |object: Value| {
        let name = format!("{} {}", string(&object["kind"]), string(&object["metadata"]["name"]));
        Some(
            describe(&object)
                .map_err(|Malformed(path)| Gap::failed(Source::Kubernetes, format!("{path} of {name} is malformed"))),
        )
    };
    match api.list(&all, ListParams::default().limit(50), described).await {
        Fact::Present(listed) => listed.into_iter().collect::<Result<_, _>>().map(Some).into(),
        unread => unread.dependent(),
    }
}
