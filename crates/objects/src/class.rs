//! An EC2NodeClass as the rules see it.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use karpenter_health_cluster::{
    Condition, Family, Labels, NodeClass, NodeSettings, Os, Requirement, Reservation, Resolved, Resources, Term,
    UserData, labels, text,
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::{
    fields::{Amount, Amounts, Malformed, amounts, parse, parts, redacted, time},
    fingerprint, writer,
};

parts! {
    struct Object {
        metadata: ObjectMeta,
        spec: Spec,
        status: Status,
    }

    struct Spec {
        role: Option<String>,
        instance_profile: Option<String>,
        ami_family: Option<String>,
        ami_selector_terms: Vec<Term>,
        subnet_selector_terms: Vec<Term>,
        security_group_selector_terms: Vec<Term>,
        capacity_reservation_selector_terms: Option<Vec<IgnoredAny>>,
        placement_group_selector: Option<IgnoredAny>,
        tags: Labels,
        #[serde(rename = "associatePublicIPAddress")]
        associate_public_ip: Option<bool>,
        block_device_mappings: Vec<Mapping>,
        metadata_options: MetadataOptions,
        kubelet: Kubelet,
        instance_store_policy: String,
        network_interfaces: Option<IgnoredAny>,
        cpu_options: CpuOptions,
        connection_tracking: Option<IgnoredAny>,
    }

    struct Mapping {
        device_name: String,
        root_volume: bool,
        ebs: Ebs,
    }

    struct Ebs {
        #[serde(rename = "kmsKeyID")]
        kms_key: Option<String>,
        volume_size: Option<Amount>,
    }

    struct MetadataOptions {
        http_endpoint: String,
    }

    struct CpuOptions {
        nested_virtualization: String,
    }

    struct Kubelet {
        max_pods: Option<Amount>,
        pods_per_core: Option<u32>,
        kube_reserved: Amounts,
        system_reserved: Amounts,
        eviction_hard: Amounts,
        eviction_soft: Amounts,
    }

    struct Status {
        conditions: Vec<Condition>,
        subnets: Vec<Selected>,
        security_groups: Vec<Selected>,
        amis: Vec<Selected>,
        capacity_reservations: Vec<Reserved>,
        instance_profile: Option<String>,
    }

    struct Selected {
        id: String,
        zone: Option<String>,
        #[serde(rename = "zoneID")]
        zone_id: Option<String>,
        requirements: Vec<Requirement>,
    }

    struct Reserved {
 id: Option<String>,
        instance_type: String,
        availability_zone: Option<String>,
        state: String,
    }
}

pub fn describe(class: &Value) -> Result<NodeClass, Malformed> {
    let cleaned = json!({"metadata": class["metadata"], "spec": without_credentials(&class["spec"]), "status": class.get("status").unwrap_or(&json!({}))});
    let Object { metadata, mut spec, status } = parse(&cleaned)?;
    let user_data: Option<String> = parse(&class["spec"]["userData"]).map_err(|_| Malformed("spec.userData".into()))?;
    let stated = |name: &mut Option<String>| name.take().filter(|name| !name.is_empty());
    let described = NodeClass {
        name: metadata.name.clone().unwrap_or_default(),
        uid: metadata.uid.clone().unwrap_or_default(),
        created: time(metadata.creation_timestamp.as_ref()),
        role: stated(&mut spec.role),
        instance_profile: stated(&mut spec.instance_profile),
        ami_family: stated(&mut spec.ami_family),
        ami_terms: spec.ami_selector_terms.clone(),
        subnet_terms: spec.subnet_selector_terms.clone(),
        security_group_terms: spec.security_group_selector_terms.clone(),
        tags: spec.tags.clone().into_iter().map(without_secret_value).collect(),
        associate_public_ip: spec.associate_public_ip,
        uses_reservations: spec.capacity_reservation_selector_terms.as_ref().is_some_and(|terms| !terms.is_empty()),
        uses_placement_group: spec.placement_group_selector.is_some(),
        kms_keys: spec.block_device_mappings.iter().filter_map(|mapping| mapping.ebs.kms_key.clone()).collect(),
        disables_metadata: spec.metadata_options.http_endpoint == "disabled",
        conditions: redacted(status.conditions.clone()),
        resolved: resolved(status, spec.capacity_reservation_selector_terms.is_some()),
        deleted: metadata.deletion_timestamp.as_ref().map(|time| time.0),
        edited: writer::last_edit(&metadata),
        written: writer::last_write(&metadata),
        owner: writer::owner(&metadata),
        ..NodeClass::default()
    };
    Ok(NodeClass {
        node: node_settings(spec, described.family()),
        user_data: UserData::judge(&user_data.unwrap_or_default(), described.family()),
        fingerprints: Some(fingerprint::of_class(&class["spec"], described.family_name())),
        ..described
    })
}

fn without_credentials(value: &Value) -> Value {
    match value {
        Value::String(text) => text::without_credentials(text.clone()).into(),
        Value::Array(items) => items.iter().map(without_credentials).collect(),
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(name, _)| *name != "userData");
            kept.map(|(name, field)| (name.clone(), without_credentials(field))).collect()
        }
        other => other.clone(),
    }
}

/// Policies may test a tag's value, so it is kept unless its key or its shape says that it is a secret.
fn without_secret_value((key, value): (String, String)) -> (String, String) {
    let is_secret = text::quote(&format!("{key}={value}"), usize::MAX).contains(text::REDACTED);
    (key, if is_secret { text::REDACTED.into() } else { value })
}

fn resolved(status: Status, selects_reservations: bool) -> Resolved {
    let ids = |all: &[Selected]| all.iter().map(|it| it.id.clone()).collect();
    let architecture =
        |image: &Selected| image.requirements.iter().find(|it| it.key == labels::ARCHITECTURE)?.values.first().cloned();
    let usable = status.capacity_reservations.into_iter().filter(|it| it.state != "expiring");
    let reservations = usable.map(|Reserved { id, instance_type, availability_zone, .. }| Reservation {
        id,
        instance_type,
        availability_zone,
        available: None,
    });
    Resolved {
        subnets: ids(&status.subnets),
        zones: Vec::from_iter(BTreeSet::from_iter(status.subnets.iter().filter_map(|it| it.zone.clone()))),
        zone_ids: status
            .subnets
            .into_iter()
            .filter_map(|it| it.zone.zip(it.zone_id.filter(|id| !id.is_empty())))
            .collect(),
        reservations: selects_reservations.then(|| reservations.collect()),
        security_groups: ids(&status.security_groups),
        images: ids(&status.amis),
        // An image that does not say may be of any.
        architectures: Vec::from_iter(
            status.amis.iter().map(architecture).collect::<Option<BTreeSet<_>>>().unwrap_or_default(),
        ),
        instance_profile: status.instance_profile.filter(|name| !name.is_empty()),
    }
}

fn node_settings(spec: Spec, os: Option<Os>) -> NodeSettings {
    let (family, data_device) = match os {
        Some(Os::Bottlerocket) => (Family::Bottlerocket, Some("/dev/xvdb")),
        Some(Os::Windows) => (Family::Windows, Some("/dev/sda1")),
        Some(Os::AL2 | Os::AL2023) => (Family::Linux, Some("/dev/xvda")),
        None => (Family::Linux, None),
    };
    let (kubelet, mut mappings) = (spec.kubelet, spec.block_device_mappings);
    // Under a custom image Karpenter takes the last volume for the one that holds pods' data.
    let holds_data = |mapping: &Mapping| data_device.is_none_or(|device| mapping.device_name == device);
    let volume =
        mappings.iter().position(|mapping| mapping.root_volume).or_else(|| mappings.iter().rposition(holds_data));
    let (kube_reserved, system_reserved) = (amounts(kubelet.kube_reserved), amounts(kubelet.system_reserved));
    let has_an_expression =
        [&kube_reserved, &system_reserved].iter().any(|stated| Resources::parse(*stated).iter().count() < stated.len());
    let max_pods = kubelet.max_pods.map(|stated| String::from(stated).parse().ok());
    NodeSettings {
        max_pods: max_pods.flatten(),
        pods_per_core: kubelet.pods_per_core,
        kube_reserved,
        system_reserved,
        eviction_hard: amounts(kubelet.eviction_hard),
        eviction_soft: amounts(kubelet.eviction_soft),
        family,
        disk: volume.and_then(|place| mappings.swap_remove(place).ebs.volume_size).map(Into::into),
        uses_instance_store: spec.instance_store_policy == "RAID0",
        is_incomplete: max_pods == Some(None) || has_an_expression || spec.network_interfaces.is_some(),
        nests_virtual_machines: spec.cpu_options.nested_virtualization == "enabled",
        tracks_connections: spec.connection_tracking.is_some(),
    }
}

#[test]
fn the_disk_is_the_root_volume_or_else_the_familys_data_device() {
    let mapping = |device, size| json!({"deviceName": device, "ebs": {"volumeSize": size}});
    let mut spec = json!({"blockDeviceMappings": [mapping("/dev/xvda", "4Gi"), mapping("/dev/xvdb", "80Gi")]});
    let disk = |spec: &Value, os| node_settings(parse(spec).unwrap(), Some(os)).disk.unwrap();
    assert_eq!([disk(&spec, Os::AL2023), disk(&spec, Os::Bottlerocket)], ["4Gi", "80Gi"]);
    spec["blockDeviceMappings"][1]["rootVolume"] = json!(true);
    assert_eq!(disk(&spec, Os::AL2023), "80Gi");
}
