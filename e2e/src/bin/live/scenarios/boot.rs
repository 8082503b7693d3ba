//! Instances that are launched with what cannot boot, or are not launched for it.

use e2e::World;
use serde_json::json;

use crate::fault::{Nudge, Shows, UNREGISTERED, fault};
use crate::scenario::Scenario;

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    [
        fault("boot-the-archive-has-no-boundary", healthy, |world| {
            world.node_class["userData"] = json!("MIME-Version: 1.0\nContent-Type: multipart/mixed\n\necho ready\n");
        })
        .shows(Shows::Logs("boundary"))
        .error("UserDataInvalid", &["boundary"]),
        fault("boot-the-metadata-service-is-off", healthy, |world| {
            world.node_class["metadataOptions"] = json!({"httpEndpoint": "disabled"});
        })
        .shows(UNREGISTERED)
        .error("InstanceMetadataDisabled", &["httpEndpoint"])
        .then(Nudge::DeleteClaims),
        fault("boot-only-the-console-says-why", healthy, |world| {
            world.node_class["amiFamily"] = json!("Custom");
            world.node_class["userData"] = json!("#!/bin/bash\n/opt/join-the-cluster\n");
        })
        .healthy_at_first()
        .shows(UNREGISTERED)
        .error("NodeBootstrapFailed", &["no config in chain"])
        .then(Nudge::DeleteClaims),
    ]
    .map(Into::into)
    .into()
}
