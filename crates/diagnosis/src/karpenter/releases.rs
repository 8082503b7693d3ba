//! Kubernetes compatibility, and behaviour that changed between releases.

use karpenter_health_api::Version;

use super::since;

/// Older controllers get log triage alone.
pub const OLDEST: Version = since(0, 32);
/// Newer controllers are judged as this one.
pub const NEWEST: Version = Version::minor(1, 14);

/// From this release on: the oldest and newest supported minor of Kubernetes 1.
const KUBERNETES: &[(Version, u16, u16)] = &[
    (since(0, 21), 21, 24),
    (since(0, 25), 21, 25),
    (since(0, 28), 23, 27),
    (since(0, 31), 23, 28),
    (since(0, 34), 23, 29),
    (since(0, 37), 23, 30),
    (since(1, 0), 25, 30),
    (Version::new(1, 0, 5), 25, 31),
    (since(1, 2), 25, 32),
    (since(1, 5), 26, 33),
    (since(1, 6), 26, 34),
    (since(1, 9), 26, 35),
    (since(1, 13), 26, 36),
];

/// Nothing is known of a release newer than the table.
pub fn supported_kubernetes(karpenter: Version) -> Option<(Version, Version)> {
    let (_, oldest, newest) = KUBERNETES.iter().rev().find(|(from, ..)| (*from..=NEWEST).contains(&karpenter))?;
    Some((Version::minor(1, *oldest), Version::minor(1, *newest)))
}

pub fn first_to_support(kubernetes: Version) -> Option<Version> {
    KUBERNETES.iter().find(|(_, _, newest)| kubernetes <= Version::minor(1, *newest)).map(|(from, ..)| *from)
}

pub fn panics_on_unsupported_kubernetes(karpenter: Version) -> bool {
    (since(1, 1)..=Version::new(1, 1, 1)).contains(&karpenter)
}

pub fn panics_without_its_queue(karpenter: Version) -> bool {
    (since(0, 33)..since(1, 4)).contains(&karpenter)
}

/// It tries each class's launch as a dry run, with an empty `karpenter.sh/nodepool` tag.
pub(crate) fn validates_by_dry_run(karpenter: Version) -> bool {
    karpenter >= since(1, 3)
}

/// From 1.4 only the last segment of `spec.role` is used, so a path or a whole ARN works.
pub fn strips_role_paths(karpenter: Version) -> bool {
    karpenter >= since(1, 4)
}

/// The patches that brought v1 conversion to each v1beta1 minor, and turned the webhook on by default.
const CONVERTING_PATCHES: &[Version] = &[
    Version::new(0, 33, 8),
    Version::new(0, 34, 9),
    Version::new(0, 35, 8),
    Version::new(0, 36, 5),
    Version::new(0, 37, 3),
];

pub fn serves_conversions(karpenter: Version, disabled: Option<bool>) -> bool {
    let patched = |patch: &Version| (*patch..=patch.without_patch()).contains(&karpenter);
    let by_default = karpenter >= since(1, 0) || CONVERTING_PATCHES.iter().any(patched);
    karpenter < since(1, 1) && disabled.map_or(by_default, |disabled| !disabled)
}

pub fn serves_admission(karpenter: Version, disabled: Option<bool>) -> bool {
    karpenter < since(1, 0)
        && disabled != Some(true)
        && (karpenter < since(0, 33) || disabled.is_some() || serves_conversions(karpenter, None))
}
