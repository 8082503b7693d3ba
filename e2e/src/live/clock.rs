//! Moves time. No program's clock can be set, but every timer that matters counts from a timestamp in an object.

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{CLAIMS, CLASSES, Live, NODES, PODS, POOLS};
use crate::cluster::api_path;
use crate::wait;

const DEPLOYMENTS: &str = "/apis/apps/v1/deployments";
const LEASES: &str = "/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.name%3Dkarpenter-leader-election";
const EVENTS: &str = "/api/v1/events";

impl Live<'_> {
    /// Makes everything that has happened this many minutes older.
    ///
    /// The operator keeps the times of the log lines that it has read already, so a symptom that must recur in
    /// the log still takes a real minute.
    pub fn let_pass(&self, minutes: i64) -> Result<()> {
        if self.operator.is_some() {
            // It would never see a line that is moved to before its place in the log.
            self.rig.reconcile()?;
        }
        let (cluster, span) = (&self.rig.cluster, SignedDuration::from_mins(minutes));
        cluster.kubelet.move_back(span);
        // The operator watches the later ones, and should find the earlier ones moved when it looks.
        for collection in [EVENTS, LEASES, NODES, DEPLOYMENTS, PODS, POOLS, CLASSES, CLAIMS] {
            // A collection is absent while its CRD is.
            let Ok(list) = cluster.get(collection) else { continue };
            for listed in super::items(&list, "/items") {
                let mut object = listed.clone();
                object["apiVersion"] = list["apiVersion"].clone();
                object["kind"] = super::text(&list, "/kind").trim_end_matches("List").into();
                wait::until("an object to stand still", || self.move_back(&mut object, span))?;
            }
        }
        Ok(())
    }

    /// If somebody else wrote first, fails and leaves what they wrote in `object`.
    fn move_back(&self, object: &mut Value, span: SignedDuration) -> Result<()> {
        let mut moved = object.clone();
        subtract(&mut moved, span);
        if is_being_renewed(object) {
            moved["spec"]["renewTime"] = object["spec"]["renewTime"].clone();
        }
        let is_moved = self.rig.cluster.overwrite(moved)?;
        if !is_moved {
            // An object that is gone has no time to move.
            let Ok(newer) = self.rig.cluster.get(&api_path(object)) else { return Ok(()) };
            *object = newer;
        }
        ensure!(is_moved, "{} keeps changing", api_path(object));
        Ok(())
    }
}

/// A leader that is at work would have gone on renewing its Lease while the time passed.
fn is_being_renewed(object: &Value) -> bool {
    let renewed = super::text(object, "/spec/renewTime").parse::<Timestamp>();
    renewed.is_ok_and(|renewed| Timestamp::now().duration_since(renewed).as_secs() <= 15)
}

fn subtract(value: &mut Value, span: SignedDuration) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| subtract(field, span)),
        Value::Array(items) => items.iter_mut().for_each(|item| subtract(item, span)),
        Value::String(text) => {
            if let Ok(time) = text.parse::<Timestamp>() {
                // Kubernetes insists on each field's own precision.
                let digits = text.split_once('.').map_or(0, |(_, fraction)| fraction.len() - 1);
                *text = format!("{:.digits$}", time - span);
            }
        }
        _ => {}
    }
}
