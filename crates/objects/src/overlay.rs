//! A NodeOverlay.

use karpenter_health_cluster::{Condition, Overlay, condition};
use serde_json::Value;

use crate::fields::{Malformed, parse, string};

/// None for one that changes no price, or that Karpenter has refused.
pub fn describe(object: &Value) -> Result<Option<Overlay>, Malformed> {
    let stated: Overlay = parse(&object["spec"])?;
    let conditions: Vec<Condition> = parse::<Option<_>>(&object["status"]["conditions"])?.unwrap_or_default();
    let is_refused = condition(&conditions, "ValidationSucceeded").is_some_and(|it| it.status == "False");
    let is_in_force = !is_refused && (stated.price.is_some() || stated.price_adjustment.is_some());
    Ok(is_in_force.then(|| Overlay { name: string(&object["metadata"]["name"]), ..stated }))
}

#[test]
fn only_an_overlay_that_prices_and_was_not_refused_counts() {
    use serde_json::json;
    let counts = |spec: Value, status: &str| {
        let condition = json!({"type": "ValidationSucceeded", "status": status});
        describe(&json!({"spec": spec, "status": {"conditions": [condition]}})).unwrap().is_some()
    };
    assert!(counts(json!({"priceAdjustment": "-10%"}), "True"));
    assert!(!counts(json!({"priceAdjustment": "-10%"}), "False"));
    assert!(!counts(json!({"capacity": {"example.com/fuse": 1}}), "True"));
}
