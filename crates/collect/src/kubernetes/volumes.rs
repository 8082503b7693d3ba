//! Where the volumes of waiting pods can be attached.

use futures::{StreamExt, stream};
use k8s_openapi::api::{
    core::v1::{PersistentVolume, PersistentVolumeClaim},
    storage::v1::StorageClass,
};
use karpenter_health_cluster::{Fact, Gap};
use karpenter_scheduling::{
    PodNeeds, Requirement, Volume,
    VolumePlacement::{self, Unusable, Within},
};
use kube::ResourceExt;

use super::api::{Api, Collection};

const AT_ONCE: usize = 50;

/// Each pod comes with its namespace.
pub async fn place(api: &Api<'_>, pods: &mut [(String, &mut PodNeeds)]) {
    let mut volumes: Vec<(String, &mut Volume)> = Vec::new();
    for (namespace, needs) in pods {
        volumes.extend(needs.volumes.iter_mut().map(|volume| (namespace.clone(), volume)));
    }
    let mut reads = Vec::new();
    for (namespace, volume) in volumes {
        reads.push(async move {
            match placement(api, &namespace, volume).await {
                Ok(placement) => volume.placement = placement,
                Err(gap) => api.leave_out(gap),
            }
        });
    }
    stream::iter(reads).buffer_unordered(AT_ONCE).count().await;
}

/// It also notes in `used` what only some releases mind.
async fn placement(api: &Api<'_>, namespace: &str, used: &mut Volume) -> Result<VolumePlacement, Gap> {
    let claims = Collection::new("v1", "persistentvolumeclaims", Some(namespace));
    let Some(claim) = found::<PersistentVolumeClaim>(api.get(&claims, &used.claim).await)? else {
        return Ok(Unusable("does not exist".into()));
    };
    if claim.metadata.deletion_timestamp.is_some() {
        return Ok(Unusable("is being deleted".into()));
    }
    let is_lost = claim.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Lost");
    let is_bound = claim.annotations().contains_key("pv.kubernetes.io/bind-completed") && !is_lost;
    let spec = claim.spec.unwrap_or_default();
    let [volume, class] = [spec.volume_name, spec.storage_class_name].map(|name| name.filter(|name| !name.is_empty()));
    Ok(if let Some(name) = volume {
        let volume =
            found::<PersistentVolume>(api.get(&Collection::new("v1", "persistentvolumes", None), &name).await)?;
        used.is_half_bound = !is_bound;
        used.is_being_deleted = volume.as_ref().is_some_and(|volume| volume.metadata.deletion_timestamp.is_some());
        volume.map_or(Unusable(format!("is bound to {name}, which does not exist")), of_volume)
    } else if let Some(name) = class {
        let classes = Collection::new("storage.k8s.io/v1", "storageclasses", None);
        let class = found(api.get(&classes, &name).await)?;
        class.map_or(Unusable(format!("names the StorageClass {name}, which does not exist")), of_class)
    } else {
        Unusable("is unbound and has no StorageClass".into())
    })
}

fn found<T>(fact: Fact<T>) -> Result<Option<T>, Gap> {
    match fact {
        Fact::Present(value) => Ok(Some(value)),
        Fact::Unreadable(gap) => Err(gap),
        _ => Ok(None),
    }
}

/// Karpenter drops the host name of a local volume, since a new node cannot have it.
fn of_volume(volume: PersistentVolume) -> VolumePlacement {
    let spec = volume.spec.unwrap_or_default();
    let is_local = spec.local.is_some() || spec.host_path.is_some();
    let terms = spec.node_affinity.and_then(|affinity| affinity.required).unwrap_or_default().node_selector_terms;
    let counts = |demand: &Requirement| !(is_local && demand.key == "kubernetes.io/hostname");
    let terms =
        terms.iter().map(|term| term.match_expressions.iter().flatten().map(Into::into).filter(counts).collect());
    Within(terms.collect())
}

fn of_class(class: StorageClass) -> VolumePlacement {
    if class.volume_binding_mode.as_deref() != Some("WaitForFirstConsumer") {
        return Unusable("is unbound, although its StorageClass binds at once".into());
    }
    let terms = class.allowed_topologies.into_iter().flatten().map(|term| {
        let labels = term.match_label_expressions.into_iter().flatten();
        labels.map(|label| Requirement::one_of(&label.key, label.values)).collect()
    });
    Within(terms.collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    const ZONE: &str = "topology.kubernetes.io/zone";

    #[test]
    fn a_local_volume_keeps_its_zone_and_loses_its_host() {
        let demands =
            [ZONE, "kubernetes.io/hostname"].map(|key| json!({"key": key, "operator": "In", "values": ["a"]}));
        let affinity = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": demands}]}});
        let volume = from_value(json!({"spec": {"local": {"path": "/data"}, "nodeAffinity": affinity}})).unwrap();
        assert_eq!(of_volume(volume), Within(vec![vec![Requirement::one_of(ZONE, ["a"])]]));
    }

    #[test]
    fn only_a_class_that_waits_for_the_pod_places_an_unbound_claim() {
        let zones = json!([{"matchLabelExpressions": [{"key": ZONE, "values": ["a"]}]}]);
        let class =
            |mode| from_value(json!({"provisioner": "ebs", "volumeBindingMode": mode, "allowedTopologies": zones}));
        assert_eq!(
            of_class(class("WaitForFirstConsumer").unwrap()),
            Within(vec![vec![Requirement::one_of(ZONE, ["a"])]])
        );
        assert!(matches!(of_class(class("Immediate").unwrap()), Unusable(_)));
    }
}
