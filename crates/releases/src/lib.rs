//! What each Karpenter release needs, as tables. A new release changes only these.

pub mod ami;
pub mod behaviour;
pub mod calls;
pub mod cni;
pub mod commits;
pub mod crds;
pub mod defects;
mod digests;
pub mod upgrades;

use karpenter_health_api::Version;

/// The first patch of a minor release.
pub const fn since(major: u16, minor: u16) -> Version {
    Version::new(major, minor, 0)
}
