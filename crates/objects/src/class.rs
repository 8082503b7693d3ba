//! An EC2NodeClass as the rules see it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use karpenter_health_cluster::{Labels, NodeClass, Os, Resolved, UserData, text};
use karpenter_scheduling::{Family, NodeSettings, Resources};
use serde_json::Value;

use crate::{
    fields::{amounts, each, field, items, name, redacted},
    fingerprint, writer,
};

pub fn describe(class: Value) -> Option<NodeClass> {
    let (metadata, spec, status) = (&class["metadata"], &without_credentials(&class["spec"]), &class["status"]);
    let (typed, user_data) = (field(metadata), class["spec"]["userData"].as_str().unwrap_or_default());
    let described = NodeClass {
        name: name(&metadata["name"])?,
        uid: field(&metadata["uid"]),
        created: field::<Timestamp>(&metadata["creationTimestamp"]),
        role: name(&spec["role"]),
        instance_profile: name(&spec["instanceProfile"]),
        ami_family: name(&spec["amiFamily"]),
        ami_terms: field(&spec["amiSelectorTerms"]),
        subnet_terms: field(&spec["subnetSelectorTerms"]),
        security_group_terms: field(&spec["securityGroupSelectorTerms"]),
        tags: field::<Labels>(&spec["tags"]).into_iter().map(without_secret_value).collect(),
        associate_public_ip: spec["associatePublicIPAddress"].as_bool(),
        uses_reservations: spec["capacityReservationSelectorTerms"].as_array().is_some_and(|terms| !terms.is_empty()),
        uses_placement_group: spec["placementGroupSelector"].is_object(),
        kms_keys: each(&spec["blockDeviceMappings"], "/ebs/kmsKeyID"),
        disables_metadata: spec["metadataOptions"]["httpEndpoint"] == "disabled",
        conditions: redacted(field(&status["conditions"])),
        resolved: Resolved {
            subnets: each(&status["subnets"], "/id"),
            zones: each(&status["subnets"], "/zone").into_iter().collect::<BTreeSet<_>>().into_iter().collect(),
            zone_ids: items(&status["subnets"]).filter_map(|it| name(&it["zone"]).zip(name(&it["zoneID"]))).collect(),
            reservations: spec["capacityReservationSelectorTerms"].is_array().then(|| {
                let usable = items(&status["capacityReservations"]).filter(|it| it["state"] != "expiring");
                usable.map(field).collect()
            }),
            security_groups: each(&status["securityGroups"], "/id"),
            images: each(&status["amis"], "/id"),
            architectures: architectures(&status["amis"]),
            instance_profile: name(&status["instanceProfile"]),
        },
        deleted: field(&metadata["deletionTimestamp"]),
        edited: writer::last_edit(&typed),
        written: writer::last_write(&typed),
        owner: writer::owner(&typed),
        ..NodeClass::default()
    };
    Some(NodeClass {
        node: node_settings(spec, described.family()),
        user_data: UserData::judge(user_data, described.family()),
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

/// It is empty if some image does not say, as that one may be of any.
fn architectures(images: &Value) -> Vec<String> {
    let of_image = |image: &Value| {
        let stated = items(&image["requirements"]).find(|requirement| requirement["key"] == "kubernetes.io/arch")?;
        name(&stated["values"][0])
    };
    Vec::from_iter(items(images).map(of_image).collect::<Option<BTreeSet<_>>>().unwrap_or_default())
}

fn node_settings(spec: &Value, os: Option<Os>) -> NodeSettings {
    let kubelet = &spec["kubelet"];
    let (family, data_device) = match os {
        Some(Os::Bottlerocket) => (Family::Bottlerocket, Some("/dev/xvdb")),
        Some(Os::Windows) => (Family::Windows, Some("/dev/sda1")),
        Some(Os::AL2 | Os::AL2023) => (Family::Linux, Some("/dev/xvda")),
        None => (Family::Linux, None),
    };
    let mappings = || spec["blockDeviceMappings"].as_array().into_iter().flatten();
    // Under a custom image Karpenter takes the last volume for the one that holds pods' data.
    let holds_data = |mapping: &&Value| data_device.is_none_or(|device| mapping["deviceName"] == device);
    let volume = mappings().find(|mapping| mapping["rootVolume"] == true).or_else(|| mappings().rfind(holds_data));
    let is_no_quantity = |stated: Labels| Resources::parse(&stated).iter().count() < stated.len();
    let has_an_expression =
        ["kubeReserved", "systemReserved"].iter().any(|name| is_no_quantity(amounts(&kubelet[name])));
    NodeSettings {
        max_pods: field(&kubelet["maxPods"]),
        pods_per_core: field(&kubelet["podsPerCore"]),
        kube_reserved: amounts(&kubelet["kubeReserved"]),
        system_reserved: amounts(&kubelet["systemReserved"]),
        eviction_hard: amounts(&kubelet["evictionHard"]),
        eviction_soft: amounts(&kubelet["evictionSoft"]),
        family,
        disk: volume.and_then(|volume| name(&volume["ebs"]["volumeSize"])),
        uses_instance_store: spec["instanceStorePolicy"] == "RAID0",
        is_incomplete: kubelet["maxPods"].is_string() || has_an_expression || spec["networkInterfaces"].is_array(),
    }
}

#[test]
fn the_disk_is_the_root_volume_or_else_the_familys_data_device() {
    use serde_json::json;
    let mapping = |device, size| json!({"deviceName": device, "ebs": {"volumeSize": size}});
    let mut spec = json!({"blockDeviceMappings": [mapping("/dev/xvda", "4Gi"), mapping("/dev/xvdb", "80Gi")]});
    let disk = |spec: &Value, os| node_settings(spec, Some(os)).disk.unwrap();
    assert_eq!([disk(&spec, Os::AL2023), disk(&spec, Os::Bottlerocket)], ["4Gi", "80Gi"]);
    spec["blockDeviceMappings"][1]["rootVolume"] = json!(true);
    assert_eq!(disk(&spec, Os::AL2023), "80Gi");
}
