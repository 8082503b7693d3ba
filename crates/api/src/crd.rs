use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, ValidationRule,
};
use kube::CustomResourceExt;
use serde_json::json;

use crate::KarpenterHealth;

/// The derived CRD, with what the derive cannot express.
pub fn definition() -> CustomResourceDefinition {
    let mut crd = KarpenterHealth::crd();
    for root in crd.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut())
    {
        root.required = None;
        for (name, field) in root.properties.iter_mut().flatten() {
            match name.as_str() {
                // kstatus reads an object without a status as healthy, even with the operator down.
                "status" => field.default = Some(JSON(json!({"observedGeneration": -1}))),
                "spec" => {
                    field.default = Some(JSON(json!({})));
                    field.x_kubernetes_validations = Some(vec![
                        rule(
                            "!has(self.skipSources) || !('kubernetes' in self.skipSources)",
                            "the kubernetes source cannot be skipped",
                        ),
                        rule(
                            "!has(self.interval) || \
                             (duration(self.interval) >= duration('1s') && duration(self.interval) <= duration('24h'))",
                            "interval must be from 1s to 24h",
                        ),
                    ]);
                }
                _ => {}
            }
            // The empty lists and strings that serde fills in are not defaults of the API.
            field.properties.iter_mut().flatten().for_each(|(_, inner)| inner.default = None);
        }
    }
    crd
}

pub fn history_definition() -> CustomResourceDefinition {
    crate::KarpenterHistory::crd()
}

fn rule(rule: &str, message: &str) -> ValidationRule {
    ValidationRule { rule: rule.into(), message: Some(message.into()), ..Default::default() }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn root() -> Value {
        serde_json::to_value(definition()).unwrap()["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take()
    }

    #[test]
    fn a_new_object_makes_flux_wait() {
        assert_eq!(root()["properties"]["status"]["default"], json!({"observedGeneration": -1}));
    }

    #[test]
    fn kubectl_explain_has_something_to_say_of_every_field() {
        fn check(schema: &Value) {
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                assert!(field["description"].is_string(), "{name} has no description");
                check(field);
                check(&field["items"]);
            }
        }
        check(&root());
    }
}
