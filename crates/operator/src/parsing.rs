//! A `KarpenterHealth` is read untyped, so that one which does not parse keeps no other from being listed.

use karpenter_health_api::{InvalidSpec, KarpenterHealth, KarpenterHealthSpec};
use kube::api::DynamicObject;
use serde::Deserialize;

/// A spec that does not parse is left empty, and comes with why. So is a status, which the next check writes anew.
pub fn parse_leniently(object: &DynamicObject) -> (KarpenterHealth, Option<InvalidSpec>) {
    let (spec, refusal) = match object.data.get("spec").map(KarpenterHealthSpec::deserialize).transpose() {
        Ok(spec) => (spec.unwrap_or_default(), None),
        Err(error) => (KarpenterHealthSpec::default(), Some(InvalidSpec(format!("The spec cannot be read: {error}")))),
    };
    let status = Deserialize::deserialize(&object.data["status"]).unwrap_or_default();
    (KarpenterHealth { metadata: object.metadata.clone(), spec, status }, refusal)
}
