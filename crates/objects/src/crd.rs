//! A CustomResourceDefinition as the rules see it, and the Service that converts its objects.

use k8s_openapi::api::core::v1;
use karpenter_health_cluster::{Crd, Service, ServicePort};
use karpenter_health_releases::crds::lacking_fields;
use serde_json::Value;

use crate::{
    fields::{items, string},
    writer,
};

pub fn service_of(webhook: &Value) -> Option<ServicePort> {
    let service = webhook["clientConfig"].get("service")?;
    let port = service["port"].as_i64().and_then(|port| port.try_into().ok()).unwrap_or(443);
    Some(ServicePort { namespace: string(&service["namespace"]), name: string(&service["name"]), port })
}

pub fn describe(name: &str, crd: &Value) -> Crd {
    let versions = || items(&crd["spec"]["versions"]);
    let storage = versions().find(|version| version["storage"] == true).unwrap_or(&Value::Null);
    Crd {
        name: name.into(),
        terminating: crd["metadata"]["deletionTimestamp"].is_string(),
        served: versions()
            .filter(|version| version["served"] == true)
            .map(|version| string(&version["name"]))
            .collect(),
        storage: string(&storage["name"]),
        stored: items(&crd["status"]["storedVersions"]).map(string).collect(),
        conversion: service_of(&crd["spec"]["conversion"]["webhook"]),
        lacks: lacking_fields(name, &storage["schema"]["openAPIV3Schema"]),
        written: writer::last_write(&crate::fields::parse(&crd["metadata"]).unwrap_or_default()),
    }
}

/// The schema of `spec` at the storage version, without the descriptions that make up most of it.
pub fn spec_schema(crd: &Value) -> Value {
    let storage = items(&crd["spec"]["versions"]).find(|version| version["storage"] == true).unwrap_or(&Value::Null);
    let mut schema = storage["schema"]["openAPIV3Schema"]["properties"]["spec"].clone();
    drop_descriptions(&mut schema);
    schema
}

fn drop_descriptions(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.remove("description");
    for (keyword, inner) in keywords {
        match keyword.as_str() {
            "properties" => {
                inner.as_object_mut().into_iter().flatten().for_each(|(_, of_field)| drop_descriptions(of_field))
            }
            "items" | "additionalProperties" => drop_descriptions(inner),
            _ => {}
        }
    }
}

pub fn describe_service(service: v1::Service) -> Service {
    let spec = service.spec.unwrap_or_default();
    Service {
        ports: spec.ports.into_iter().flatten().map(|port| port.port).collect(),
        selector: spec.selector.unwrap_or_default(),
    }
}
