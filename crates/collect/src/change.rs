//! The further reads of `check`. AWS's earlier answers are used again, so only what a change newly names costs a call.

use karpenter_health_api::KarpenterHealthSpec;
use karpenter_health_cluster::{Document, Facts, Labels, NewlyNamed, Question, Snapshot};

use crate::{
    Collector,
    kubernetes::{Folders, Further, proposed},
};

impl Collector {
    pub async fn read_config_maps(&self, namespace: &str, names: Vec<String>) -> Facts<Labels> {
        proposed::read_config_maps(&self.client, namespace, names).await
    }

    /// Adds what a further question wants.
    pub async fn read_for(&self, snapshot: &mut Snapshot, spec: &KarpenterHealthSpec, question: &Question) {
        let mut further = Further { client: &self.client, question, logged: &|_| None, folders: Folders::default() };
        further.read(snapshot, |_| true).await;
        self.complete_sizes(snapshot, spec).await;
    }

    /// Reads what the Kubernetes objects of a changed snapshot refer to.
    pub async fn read_newly_named(&self, changed: &mut Snapshot, spec: &KarpenterHealthSpec, named: &NewlyNamed) {
        proposed::read_newly_named(&self.client, &mut changed.kubernetes).await;
        self.aws.read_newly_named(changed, spec, named).await;
    }

    /// Managed policies, by ARN.
    pub async fn read_policies(
        &self,
        snapshot: &Snapshot,
        spec: &KarpenterHealthSpec,
        arns: Vec<String>,
    ) -> Facts<Document> {
        self.aws.read_policies(&snapshot.kubernetes, spec, arns).await
    }
}
