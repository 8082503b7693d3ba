//! Where pods' volumes can be attached, and where they are.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::{StreamExt, stream};
use k8s_openapi::api::{
    core::v1::{PersistentVolume, PersistentVolumeClaim},
    storage::v1::{CSINode, StorageClass, VolumeAttachment},
};
use karpenter_health_cluster::{
    Attachment, Fact, Facts, Fleet, Gap, Kubernetes, ManagedNode, Requirement, Volume,
    VolumePlacement::{self, Unusable, Within},
};
use karpenter_health_objects::needs;
use kube::{ResourceExt, api::ListParams};

use super::api::{Api, Collection};

const AT_ONCE: usize = 50;

/// The claims are named `namespace/name`. Each is fetched by itself, as an install need not be allowed to list them.
pub async fn read(api: &Api<'_>, claims: &BTreeSet<String>) -> Facts<Volume> {
    let mut reads = Vec::new();
    for key in claims {
        reads.push(async move { (key.clone(), Fact::from(of_claim(api, key).await.map(Some))) });
    }
    stream::iter(reads).buffer_unordered(AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
}

async fn of_claim(api: &Api<'_>, key: &str) -> Result<Volume, Gap> {
    let unusable = |why: String| Volume { placement: Unusable(why), ..Volume::default() };
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    let claims = Collection::new("v1", "persistentvolumeclaims", Some(namespace));
    let Some(claim) = found::<PersistentVolumeClaim>(api.get(&claims, name).await)? else {
        return Ok(unusable("does not exist".into()));
    };
    if claim.metadata.deletion_timestamp.is_some() {
        return Ok(unusable("is being deleted".into()));
    }
    let is_lost = claim.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Lost");
    let is_bound = claim.annotations().contains_key("pv.kubernetes.io/bind-completed") && !is_lost;
    let spec = claim.spec.unwrap_or_default();
    let [volume, class] = [spec.volume_name, spec.storage_class_name].map(|name| name.filter(|name| !name.is_empty()));
    Ok(if let Some(name) = volume {
        match found::<PersistentVolume>(api.get(&Collection::new("v1", "persistentvolumes", None), &name).await)? {
            Some(volume) => Volume {
                is_half_bound: !is_bound,
                is_being_deleted: volume.metadata.deletion_timestamp.is_some(),
                driver: volume.spec.as_ref().and_then(|spec| spec.csi.as_ref()).map(|csi| csi.driver.clone()),
                placement: of_volume(volume),
            },
            None => unusable(format!("is bound to {name}, which does not exist")),
        }
    } else if let Some(name) = class {
        match found::<StorageClass>(
            api.get(&Collection::new("storage.k8s.io/v1", "storageclasses", None), &name).await,
        )? {
            Some(class) => {
                Volume { driver: Some(class.provisioner.clone()), placement: of_class(class), ..Volume::default() }
            }
            None => unusable(format!("names the StorageClass {name}, which does not exist")),
        }
    } else {
        unusable("is unbound and has no StorageClass".into())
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
    Within(terms.iter().map(|term| needs::requirements(term).into_iter().filter(counts).collect()).collect())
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

pub async fn limits(api: &Api<'_>) -> Fact<BTreeMap<String, BTreeMap<String, u32>>> {
    let (all, mut limits) =
        (Collection::new("storage.k8s.io/v1", "csinodes", None).beyond_the_chart_if(true), BTreeMap::new());
    let add = |node: CSINode| {
        let name = node.name_any();
        let drivers = node
            .spec
            .drivers
            .into_iter()
            .filter_map(|driver| Some((driver.name, driver.allocatable?.count?.unsigned_abs())));
        limits.insert(name, drivers.collect());
    };
    api.scan_cache(&all, ListParams::default(), add).await.map(|()| limits)
}

/// Those on the nodes that are being deleted.
pub async fn attachments(api: &Api<'_>, cluster: &Kubernetes) -> Fact<Vec<Attachment>> {
    let deleted = cluster.fleet.peek().into_iter().flat_map(Fleet::managed).filter(|node| node.deleted().is_some());
    let (deleted, mut kept) = (HashSet::<_>::from_iter(deleted.map(ManagedNode::name)), Vec::new());
    let add = |attachment: VolumeAttachment| {
        let (name, node) = (attachment.name_any(), attachment.spec.node_name);
        let volume = attachment.spec.source.persistent_volume_name.filter(|_| deleted.contains(node.as_str()));
        kept.extend(volume.map(|volume| Attachment { name, node, volume }));
    };
    let all = Collection::new("storage.k8s.io/v1", "volumeattachments", None);
    api.scan_cache(&all, ListParams::default(), add).await.map(|()| kept)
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
