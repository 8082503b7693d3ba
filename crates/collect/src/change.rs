//! The further reads of `check`. AWS's earlier answers are used again, so only what a change newly names costs a call.

use karpenter_health_api::KarpenterHealthSpec;
use karpenter_health_cluster::{Document, Facts, Labels, NewlyNamed, Snapshot};

use crate::{Collector, kubernetes::baseline};

impl Collector {
    pub async fn read_config_maps(&self, namespace: &str, names: Vec<String>) -> Facts<Labels> {
        baseline::read_config_maps(&self.client, namespace, names).await
    }

    /// Adds the running pods, the DaemonSets and the instance types to the baseline.
    pub async fn read_workloads(&self, snapshot: &mut Snapshot, spec: &KarpenterHealthSpec) {
        let ((), catalogue) = tokio::join!(
            baseline::read_workloads(&self.client, &mut snapshot.baseline),
            self.aws.read_catalogue(&snapshot.kubernetes, spec)
        );
        if snapshot.aws.catalogue.peek().is_none() {
            snapshot.baseline.catalogue = catalogue;
        }
    }

    /// Reads what the Kubernetes objects of a changed snapshot refer to.
    pub async fn read_newly_named(&self, changed: &mut Snapshot, spec: &KarpenterHealthSpec, named: &NewlyNamed) {
        baseline::read_newly_named(&self.client, &mut changed.kubernetes).await;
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
