//! Writes a status where it has changed, and the Events that follow from the change.

use std::time::Duration;

use karpenter_health_api::{KarpenterHealth, KarpenterHealthStatus};
use karpenter_health_diagnosis::{History, Verdict};
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams},
};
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
}

impl Writer {
    pub fn new(client: kube::Client, identity: String) -> Self {
        Self { client, identity }
    }

    pub fn objects(&self) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), &ApiResource::erase::<KarpenterHealth>(&()))
    }

    /// As the API server has it now.
    pub async fn current(&self, name: &str) -> Result<Option<DynamicObject>, Error> {
        Ok(timeout(REQUEST_TIME, self.objects().get_opt(name)).await??)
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
        let patch = Patch::Apply(serde_json::json!({
            "apiVersion": KarpenterHealth::api_version(&()),
            "kind": KarpenterHealth::kind(&()),
            "metadata": {"name": name, "resourceVersion": object.resource_version()},
            "status": status,
        }));
        let (objects, params) = (self.objects(), PatchParams::apply("karpenter-health").force());
        timeout(REQUEST_TIME, objects.patch_status(&name, &params, &patch)).await??;
        Ok(())
    }
}
