//! What a decision on consolidation needs beyond the cluster: prices, overlays and reservations.

use karpenter_health_api::KarpenterHealthSpec;
use karpenter_health_cluster::{Question, Snapshot};

use crate::{Collector, kubernetes};

pub(crate) fn is_wanted(snapshot: &Snapshot, question: &Question) -> bool {
    let fleet = snapshot.kubernetes.fleet.peek();
    match question {
        Question::Node(name) => fleet
            .and_then(|it| it.managed_named(name))
            .is_some_and(|it| it.deleted().is_none() && it.claim.initialized.is_some()),
        Question::Everything => fleet.is_some_and(|it| !it.claims.is_empty()),
        other => *other == Question::Savings,
    }
}

impl Collector {
    pub async fn read_market(&self, snapshot: &mut Snapshot, spec: &KarpenterHealthSpec, question: &Question) {
        if snapshot.kubernetes.controller.peek().is_some_and(|it| it.settings.gate("NodeOverlay") == Some(true)) {
            snapshot.baseline.overlays = kubernetes::overlays(&self.client).await;
        }
        let seeks_idle_ones = matches!(question, Question::Savings | Question::Everything);
        let with_reservations =
            seeks_idle_ones || snapshot.kubernetes.classes.items().any(|class| class.uses_reservations);
        self.aws.read_market(snapshot, spec, with_reservations, &*self.progress).await;
    }
}
