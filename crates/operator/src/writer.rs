//! Writes a status where it has changed, and the Events that follow from the change.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use karpenter_health_api::{KarpenterHealth, KarpenterHealthStatus};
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
    has_old_crd: AtomicBool,
}

/// Without the fields that the CRD of 0.1 does not declare.
fn for_the_first_crd(mut status: KarpenterHealthStatus) -> KarpenterHealthStatus {
    status.findings.iter_mut().for_each(|finding| (finding.pools, finding.count, finding.changed) = Default::default());
    status.karpenter.iter_mut().for_each(|it| (it.cluster_name, it.region, it.account) = Default::default());
    status
}

impl Writer {
    pub fn new(client: kube::Client, identity: String) -> Self {
        Self { client, identity, has_old_crd: AtomicBool::new(false) }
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
        previous: &KarpenterHealthStatus,
        status: &KarpenterHealthStatus,
        is_interval: bool,
    ) -> Result<(), Error> {
        let for_old_crd = for_the_first_crd(status.clone());
        // The CRD may have been upgraded meanwhile, so the whole status is tried again at each interval.
        let stored = if self.has_old_crd.load(Ordering::Relaxed) && !is_interval { &for_old_crd } else { status };
        let is_same =
            *previous == KarpenterHealthStatus { last_check_time: previous.last_check_time.clone(), ..stored.clone() };
        if is_same && (!is_interval || previous.last_check_time == status.last_check_time) {
            return Ok(());
        }
        let name = object.name_any();
        match self.apply_status(object, stored).await? {
            // Helm does not upgrade CRDs, and the API server refuses a field that the CRD of 0.1 does not declare.
            Err(kube::Error::Api(refusal)) if refusal.message.contains("field not declared in schema") => {
                if !self.has_old_crd.swap(true, Ordering::Relaxed) {
                    tracing::warn!(
                        "the KarpenterHealth CRD is out of date, so the status lacks some fields; apply `karpenter-health crd`"
                    );
                }
                self.apply_status(object, &for_old_crd).await??;
            }
            written => {
                written?;
                self.has_old_crd.fetch_and(*stored == for_old_crd, Ordering::Relaxed);
            }
        }

        let api = Api::namespaced(self.client.clone(), events::NAMESPACE);
        for event in events::between(object, previous, status, &self.identity) {
            tracing::info!(name, reason = event.reason, note = event.note, "a finding changed");
            let created: Result<_, Error> =
                async { Ok(timeout(REQUEST_TIME, api.create(&PostParams::default(), &event)).await??) }.await;
            if let Err(error) = created {
                tracing::warn!(name, %error, "an Event was lost; the status holds the finding");
            }
        }
        Ok(())
    }

    async fn apply_status(
        &self,
        object: &KarpenterHealth,
        status: &KarpenterHealthStatus,
    ) -> Result<kube::Result<()>, Error> {
        let name = object.name_any();
        // With the version as a precondition, two replicas that both think they lead cannot both announce a finding.
        let patch = Patch::Apply(serde_json::json!({
            "apiVersion": KarpenterHealth::api_version(&()),
            "kind": KarpenterHealth::kind(&()),
            "metadata": {"name": name, "resourceVersion": object.resource_version()},
            "status": status,
        }));
        let (objects, params) = (self.objects(), PatchParams::apply("karpenter-health").force());
        Ok(timeout(REQUEST_TIME, objects.patch_status(&name, &params, &patch)).await?.map(drop))
    }
}
