//! Reads and writes the `KarpenterHistory` objects.

use std::time::Duration;

use karpenter_health_api::{Ending, KarpenterHistory};
use karpenter_health_cluster::Fact;
use karpenter_health_collect::{innermost_cause, scan_history};
use karpenter_health_history::{Journal, Stored, Write};
use kube::{Api, ResourceExt, api::PostParams};
use tokio::time::Instant;

const RETRY: Duration = Duration::from_secs(20);
const NO_CRD: &str =
    "the CRD karpenterhistories.karpenterhealth.io is not installed; apply the output of `karpenter-health crd`";
const NO_RIGHT: &str = "grant list, create, update and delete on karpenterhistories.karpenterhealth.io with RBAC";

pub struct Store {
    client: kube::Client,
    /// None while the journal agrees with what is stored.
    read_at: Option<Instant>,
    trouble: Option<String>,
}

impl Store {
    pub fn new(client: kube::Client) -> Self {
        Self { client, read_at: Some(Instant::now()), trouble: None }
    }

    pub fn trouble(&self) -> Option<String> {
        self.trouble.as_ref().map(|why| format!("The ends of nodes are not recorded: {why}"))
    }

    /// Returns whether the journal may be written.
    pub async fn read_if_stale(&mut self, journal: &mut Journal, mut each: impl FnMut(&[Ending])) -> bool {
        if self.read_at.is_some_and(|due| due <= Instant::now()) {
            journal.begin_reading();
            let failure = match scan_history(&self.client, |stored| each(journal.read(stored))).await {
                Fact::Present(()) => None,
                Fact::Unreadable(gap) if gap.message.contains("forbidden") => Some(NO_RIGHT.into()),
                Fact::Unreadable(gap) => Some(gap.message),
                _ => Some(NO_CRD.into()),
            };
            self.read_at = failure.is_some().then(|| Instant::now() + RETRY);
            // That it can be read does not show that it can be written.
            self.trouble = failure.or(self.trouble.take().filter(|why| why == NO_RIGHT));
        }
        self.read_at.is_none()
    }

    pub async fn write(&mut self, write: Write, journal: &mut Journal) {
        let (api, params) = (Api::<KarpenterHistory>::all(self.client.clone()), PostParams::default());
        let written = match write {
            Write::Delete { name } => api.delete(&name, &Default::default()).await.map(|_| journal.forget(&name)),
            Write::Put { name, version, spec } => {
                let mut object = KarpenterHistory::new(&name, spec);
                object.metadata.resource_version = version;
                let answer = match object.resource_version() {
                    Some(_) => api.replace(&name, &params, &object).await,
                    None => api.create(&params, &object).await,
                };
                answer.map(|it| {
                    let created = it.creation_timestamp().map(|time| time.0).unwrap_or_default();
                    journal.read(Stored {
                        name,
                        created,
                        version: it.resource_version().unwrap_or_default(),
                        spec: it.spec,
                    });
                })
            }
        };
        // After any failure it is not known what is stored. A conflict is somebody else's write, and no trouble.
        (self.read_at, self.trouble) = match written {
            Ok(()) => (None, None),
            Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => (Some(Instant::now()), None),
            Err(kube::Error::Api(status)) if status.code == 403 => {
                (Some(Instant::now() + RETRY), Some(NO_RIGHT.into()))
            }
            Err(error) => (Some(Instant::now()), Some(innermost_cause(&error))),
        };
    }
}
