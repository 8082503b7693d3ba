pub mod conversion_misdirected;
pub mod missing;
pub mod stale_admission;
pub mod stored_version;
pub mod version_skew;

use karpenter_health_api::{Command, Version};
use karpenter_health_releases::behaviour;

use super::prelude::*;

pub(crate) fn install_crds(cx: &Context, version: Version) -> Command {
    sh!(
        "helm upgrade --install karpenter-crd oci://public.ecr.aws/karpenter/karpenter-crd --version {} -n {} \
         --take-ownership",
        behaviour::chart_tag(version),
        cx.deployment_key().0,
    )
}
