//! EC2NodeClasses and NodePools, of either API version.

use jiff::Timestamp;
use karpenter_health_diagnosis::{
    Fact, Facts,
    karpenter::crds::{NODE_CLASSES, NODE_POOLS},
    snapshot::{Condition, Crd, Labels, NodeClass, NodePool, Resolved, UserData},
    text,
};
use kube::api::ListParams;
use serde::{Deserialize, de::DeserializeOwned};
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

/// A malformed field is read as an absent one.
fn field<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

fn each(list: &Value, key: &str) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(|item| item.pointer(key)?.as_str().map(Into::into)).collect()
}

fn name(value: &Value) -> Option<String> {
    value.as_str().filter(|name| !name.is_empty()).map(Into::into)
}

pub fn redacted(conditions: Vec<Condition>) -> Vec<Condition> {
    let redact = |condition: Condition| Condition {
        message: text::quote(&condition.message, 1500),
        reason: text::quote(&condition.reason, 200),
        ..condition
    };
    conditions.into_iter().take(20).map(redact).collect()
}

async fn list<T>(api: &Api<'_>, crds: &Facts<Crd>, crd: &str, describe: fn(Value) -> Option<T>) -> Fact<Vec<T>> {
    match collection(crds, crd) {
        Ok(all) => api.list(&all, ListParams::default().limit(50), usize::MAX, describe).await,
        Err(fact) => fact,
    }
}

pub async fn classes(api: &Api<'_>, crds: &Facts<Crd>) -> Fact<Vec<NodeClass>> {
    list(api, crds, NODE_CLASSES, |class| {
        let (metadata, spec, status) = (&class["metadata"], &class["spec"], &class["status"]);
        Some(NodeClass {
            name: name(&metadata["name"])?,
            uid: field(&metadata["uid"]),
            created: field::<Timestamp>(&metadata["creationTimestamp"]),
            role: name(&spec["role"]),
            instance_profile: name(&spec["instanceProfile"]),
            ami_family: name(&spec["amiFamily"]),
            ami_terms: field(&spec["amiSelectorTerms"]),
            subnet_terms: field(&spec["subnetSelectorTerms"]),
            security_group_terms: field(&spec["securityGroupSelectorTerms"]),
            tags: field(&spec["tags"]),
            associate_public_ip: spec["associatePublicIPAddress"].as_bool(),
            uses_reservations: spec["capacityReservationSelectorTerms"]
                .as_array()
                .is_some_and(|terms| !terms.is_empty()),
            uses_placement_group: spec["placementGroupSelector"].is_object(),
            kms_keys: each(&spec["blockDeviceMappings"], "/ebs/kmsKeyID"),
            user_data: UserData::summarize(spec["userData"].as_str().unwrap_or_default()),
            conditions: redacted(field(&status["conditions"])),
            resolved: Resolved {
                subnets: each(&status["subnets"], "/id"),
                security_groups: each(&status["securityGroups"], "/id"),
                images: each(&status["amis"], "/id"),
                instance_profile: name(&status["instanceProfile"]),
            },
        })
    })
    .await
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClassReference {
    pub name: String,
    kind: Option<String>,
}

impl ClassReference {
    /// Auto Mode's kind is `NodeClass`. In v1beta1 the kind may be left out.
    pub fn is_foreign(&self) -> bool {
        self.kind.as_ref().is_some_and(|kind| kind != "EC2NodeClass")
    }
}

pub async fn pools(api: &Api<'_>, crds: &Facts<Crd>) -> Fact<Vec<NodePool>> {
    list(api, crds, NODE_POOLS, |pool| {
        let template = &pool["spec"]["template"];
        let class = field::<Option<ClassReference>>(&template["spec"]["nodeClassRef"])?;
        // A quantity may be written as a number.
        let amount = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        let amounts = |of: &Value| -> Labels {
            of.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), amount(value))).collect()
        };
        Some(NodePool {
            name: name(&pool["metadata"]["name"])?,
            created: field(&pool["metadata"]["creationTimestamp"]),
            foreign: class.is_foreign(),
            class: class.name,
            requirements: field(&template["spec"]["requirements"]),
            labels: field(&template["metadata"]["labels"]),
            limits: amounts(&pool["spec"]["limits"]),
            usage: amounts(&pool["status"]["resources"]),
            conditions: redacted(field(&pool["status"]["conditions"])),
        })
    })
    .await
}
