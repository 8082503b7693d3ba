//! Who last wrote a Kubernetes object, and who would put a direct edit back.

use jiff::Timestamp;

use crate::data;

data! {
    pub struct Written {
        pub time: Timestamp,
        /// The field manager, such as `kustomize-controller`.
        pub manager: String,
        /// That of a Deployment.
        pub revision: Option<u64>,
    }

    pub struct Owner {
        /// Flux, Argo CD, Helm or Terraform.
        pub tool: String,
        /// Such as `HelmRelease karpenter`.
        pub object: Option<String>,
        /// That of a Flux object.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub namespace: Option<String>,
        /// The object is marked so that Flux does not prune it.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        pub spares_it: bool,
    }
}

impl std::fmt::Display for Owner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.tool)?;
        self.object.iter().try_for_each(|object| write!(f, " ({object})"))
    }
}
