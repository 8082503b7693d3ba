pub mod conversion_misdirected;
pub mod missing;
pub mod stale_admission;
pub mod stored_version;
pub mod version_skew;

use karpenter_health_api::Version;

use super::prelude::*;
use crate::{cause::Command, karpenter::since};

fn install_crds(cx: &Context, version: Version) -> Command {
    // Helm reads `~1.14` as that minor's last patch, and the tags had a prefix until 0.35.
    let prefix = if version == version.without_patch() {
        "~"
    } else if version < since(0, 35) {
        "v"
    } else {
        ""
    };
    sh!(
        "helm upgrade --install karpenter-crd oci://public.ecr.aws/karpenter/karpenter-crd --version {} -n {} \
         --take-ownership",
        format!("{prefix}{version}"),
        cx.deployment().0,
    )
}
