//! Writes a status where it has changed, and the Events that follow from the change.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use karpenter_health_api::{KarpenterHealth, KarpenterHealthStatus};
use karpenter_health_diagnosis::{History, Verdict};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};
use tokio::time::{error::Elapsed, timeout};

use crate::events;

const REQUEST_TIME: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Kube(#[from] kube::Error),
    #[error("the API server did not answer")]
    TimedOut(#[from] Elapsed),
    #[error("the diagnosis did not finish: {0}")]
    Diagnosis(#[from] tokio::task::JoinError),
}

pub struct Writer {
    client: kube::Client,
    identity: String,
    /// By name: what the API server kept of the last status, and that status whole. A CRD of an earlier release drops
    /// the fields that it lacks, which must not look like a change at every check.
    pruned: Mutex<HashMap<String, (Value, KarpenterHealthStatus)>>,
}

impl Writer {
    pub fn new(client: kube::Client, identity: String) -> Self {
        Self { client, identity, pruned: Mutex::default() }
    }

    fn pruned(&self) -> std::sync::MutexGuard<'_, HashMap<String, (Value, KarpenterHealthStatus)>> {
        self.pruned.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn keep_only(&self, exists: impl Fn(&str) -> bool) {
        self.pruned().retain(|name, _| exists(name));
    }

    pub fn objects(&self) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), &ApiResource::erase::<KarpenterHealth>(&()))
    }

    /// When any operator last recorded a check.
    pub async fn last_check(&self) -> Option<jiff::Timestamp> {
        let objects = timeout(REQUEST_TIME, self.objects().list(&Default::default())).await.ok()?.ok()?;
        objects.iter().filter_map(|object| object.data["status"]["lastCheckTime"].as_str()?.parse().ok()).max()
    }

    /// As the API server has it now, with whatever it dropped of the last status.
    pub async fn current(&self, name: &str) -> Result<Option<DynamicObject>, Error> {
        let mut current = timeout(REQUEST_TIME, self.objects().get_opt(name)).await??;
        if let Some((object, (kept, whole))) = current.as_mut().zip(self.pruned().get(name))
            && object.data["status"] == *kept
        {
            object.data["status"] = json!(whole);
        }
        Ok(current)
    }

    pub async fn write(
        &self,
        object: &KarpenterHealth,
        history: &History,
        verdict: &Verdict,
        is_interval: bool,
    ) -> Result<(), Error> {
        let (previous, status) = (&history.previous, &verdict.status);
        let is_same =
            *previous == KarpenterHealthStatus { last_check_time: previous.last_check_time.clone(), ..status.clone() };
        if is_same && verdict.cleared.is_empty() && (!is_interval || previous.last_check_time == status.last_check_time)
        {
            return Ok(());
        }
        let name = object.name_any();
        self.apply_status(object, status).await?;

        let api = Api::namespaced(self.client.clone(), events::NAMESPACE);
        for event in events::of_changes(object, history, verdict, &self.identity) {
            tracing::info!(name, reason = event.reason, note = event.note, "a finding changed");
            let created: Result<_, Error> =
                async { Ok(timeout(REQUEST_TIME, api.create(&PostParams::default(), &event)).await??) }.await;
            if let Err(error) = created {
                tracing::warn!(name, %error, "an Event was lost; the status holds the finding");
            }
        }
        Ok(())
    }

    async fn apply_status(&self, object: &KarpenterHealth, status: &KarpenterHealthStatus) -> Result<(), Error> {
        let name = object.name_any();
        // With the version as a precondition, two replicas that both think they lead cannot both announce a finding.
        // A server-side apply would be refused by a CRD that lacks one of the fields.
        let operations = json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": object.resource_version()},
        {"op": "add", "path": "/status", "value": status},
        ]);
        let patch = Patch::<()>::Json(serde_json::from_value(operations).map_err(kube::Error::SerdeError)?);
        let params = PatchParams { field_manager: Some("karpenter-health".into()), ..PatchParams::default() };
        let mut stored = timeout(REQUEST_TIME, self.objects().patch_status(&name, &params, &patch)).await??;
        self.pruned().remove(&name);
        if stored.data["status"] != json!(status) {
            self.pruned().insert(name, (stored.data["status"].take(), status.clone()));
        }
        Ok(())
    }
}
