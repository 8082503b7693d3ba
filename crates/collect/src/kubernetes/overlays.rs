//! The NodeOverlays that change prices.

use karpenter_health_cluster::{Fact, Overlay};
use karpenter_health_objects::overlay;

use super::{api::Api, crds, resources};

const CRD: &str = "nodeoverlays.karpenter.sh";

pub async fn read(client: &kube::Client) -> Fact<Vec<Overlay>> {
    let api = Api::new(client);
    let crds = crds::read_as(&api, [CRD].into_iter(), karpenter_health_objects::crd::describe).await;
    resources::list(&api, &crds, CRD, overlay::describe).await.map(|all| all.into_iter().flatten().collect())
}
