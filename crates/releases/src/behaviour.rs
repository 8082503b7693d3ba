//! Kubernetes compatibility, and behaviour that changed between releases.

use karpenter_health_api::Version;
use karpenter_health_cluster::{Settings, image_version};
use karpenter_scheduling::Behaviour;

use crate::{digests, since};

/// Older controllers get log triage alone.
pub const OLDEST: Version = since(0, 32);
/// Newer controllers are judged as this one.
pub const NEWEST: Version = Version::minor(1, 15);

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

/// The last release whose published compatibility matrix was read.
const LAST_WITH_A_MATRIX: Version = Version::minor(1, 14);

/// Nothing is known of a release newer than the table.
pub fn supported_kubernetes(karpenter: Version) -> Option<(Version, Version)> {
    let (_, oldest, newest) =
        KUBERNETES.iter().rev().find(|(from, ..)| (*from..=LAST_WITH_A_MATRIX).contains(&karpenter))?;
    Some((Version::minor(1, *oldest), Version::minor(1, *newest)))
}

/// From 1.15 a class's `kubelet` takes any field, and `kubelet: {}` drifts no node that had none.
pub fn hashes_an_empty_kubelet(karpenter: Version) -> bool {
    karpenter < since(1, 15)
}

pub fn hashes_the_cluster_certificate(karpenter: Version) -> bool {
    karpenter >= since(1, 12)
}

/// An earlier release ignores the option, whatever its value.
pub fn has_preference_policy(karpenter: Version) -> bool {
    karpenter >= since(1, 4)
}

pub fn has_min_values_policy(karpenter: Version) -> bool {
    karpenter >= since(1, 6)
}

pub fn selects_only_available_images(karpenter: Version) -> bool {
    karpenter >= since(1, 2)
}

/// For a release that is newer than the matrix, where its notes state one.
pub fn oldest_kubernetes(karpenter: Version) -> Option<Version> {
    (karpenter >= since(1, 16)).then_some(Version::minor(1, 32))
}

/// Whether the cluster is new enough for this release.
pub fn starts_on(karpenter: Version, kubernetes: Version) -> bool {
    let listed = supported_kubernetes(karpenter.min(LAST_WITH_A_MATRIX)).map(|(oldest, _)| oldest);
    oldest_kubernetes(karpenter).or(listed) <= Some(kubernetes.without_patch())
}

/// The release that an image runs, by its digest or else by its tag. A mirror may retag by date or build number.
pub fn of_image(image: &str) -> Option<Version> {
    digests::release_of(image).or_else(|| image_version(image).filter(|version| *version < since(3, 0)))
}

pub fn reads_settings_from_a_config_map(karpenter: Version) -> bool {
    karpenter < since(0, 33)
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
pub fn validates_by_dry_run(karpenter: Version) -> bool {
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

/// It serves and stores only v1, and has no webhook.
pub fn has_dropped_v1beta1(karpenter: Version) -> bool {
    karpenter >= since(1, 1)
}

pub fn has_the_unregistered_taint(karpenter: Version) -> bool {
    karpenter >= since(1, 0)
}

/// Later patches only warn of a node that registers without the taint `karpenter.sh/unregistered`.
pub fn demands_the_unregistered_taint(karpenter: Version) -> bool {
    [(0, 8), (1, 3), (2, 1)]
        .iter()
        .any(|(minor, last)| (since(1, *minor)..=Version::new(1, *minor, *last)).contains(&karpenter))
}

pub fn chart_tag(karpenter: Version) -> String {
    // Helm reads `~1.14` as that minor's last patch.
    match karpenter {
        _ if karpenter == karpenter.without_patch() => format!("~{karpenter}"),
        _ if karpenter < since(0, 35) => format!("v{karpenter}"),
        _ => karpenter.to_string(),
    }
}

pub fn honours_assume_role_arn(karpenter: Version) -> bool {
    karpenter < since(1, 0)
}

/// An older release drops `spec.replicas` or ignores it, and runs the pool as any other.
pub fn knows_static_pools(karpenter: Version) -> bool {
    karpenter >= since(1, 8)
}

/// The tag that holds the cluster's name.
pub fn cluster_tag(karpenter: Version) -> &'static str {
    if karpenter >= since(1, 0) { "eks:eks-cluster-name" } else { "karpenter.sh/managed-by" }
}

pub fn tags_spot_requests(karpenter: Version) -> bool {
    karpenter >= since(0, 33)
}

pub fn tags_templates_with_their_cluster(karpenter: Version) -> bool {
    karpenter < since(1, 1)
}

pub fn launches_into_reservations(karpenter: Version) -> bool {
    karpenter >= since(1, 3)
}

pub fn launches_into_placement_groups(karpenter: Version) -> bool {
    karpenter >= since(1, 11)
}

pub fn gives_profiles_a_path(karpenter: Version) -> bool {
    karpenter >= since(1, 7)
}

pub fn skips_prices_in_govcloud(karpenter: Version) -> bool {
    karpenter >= since(1, 7)
}

pub fn skips_profile_clean_up_if_isolated(karpenter: Version) -> bool {
    karpenter >= Version::new(1, 8, 3)
}

pub fn looks_up_the_cluster_for_al2023(karpenter: Version) -> bool {
    karpenter >= since(0, 35)
}

pub fn reserves_capacity_by_default(karpenter: Version) -> bool {
    karpenter >= since(1, 6)
}

pub fn disruption_behaviour(karpenter: Version, settings: &Settings) -> karpenter_disruption::Behaviour {
    karpenter_disruption::Behaviour {
        pins_for_a_duration: karpenter >= since(1, 12),
        honours_older_annotations: karpenter < since(1, 0),
        overlooks_free_pods: karpenter >= since(1, 14),
        has_budgets: karpenter >= since(0, 34),
        expires_gently: karpenter < since(1, 0),
        repairs_nodes: karpenter >= since(1, 1) && settings.gate("NodeRepair") == Some(true),
    }
}

pub fn consolidation_behaviour(karpenter: Version, settings: &Settings) -> karpenter_consolidation::Behaviour {
    karpenter_consolidation::Behaviour {
        replaces_spot_by_spot: settings.gate("SpotToSpotConsolidation") == Some(true),
        weighs_savings: karpenter >= since(1, 14),
        spares_recent_nodes: karpenter >= since(1, 14),
        waives_min_values: scheduling_behaviour(karpenter, settings).waives_min_values,
    }
}

/// The release from which each of these is a well-known label.
const LABELS: [(Version, &str); 4] = [
    (since(1, 1), "karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz"),
    (since(1, 3), "karpenter.k8s.aws/capacity-reservation-id"),
    (since(1, 7), "karpenter.k8s.aws/instance-capability-flex"),
    (since(1, 9), "karpenter.k8s.aws/instance-tenancy"),
];

pub fn scheduling_behaviour(karpenter: Version, settings: &Settings) -> Behaviour {
    let overhead = settings.memory_overhead.as_ref().and_then(|share| share.parse().ok());
    Behaviour {
        memory_overhead: overhead.unwrap_or(Behaviour::default().memory_overhead),
        reserved_interfaces: settings.reserved_interfaces,
        restricts_kubernetes_labels: karpenter < since(1, 9),
        validates_preferences: karpenter < since(1, 5),
        later_labels: LABELS.iter().filter(|(from, _)| karpenter < *from).map(|(_, label)| *label).collect(),
        sets_gpu_present: karpenter >= since(1, 16),
        narrows_spreads_by_volume: karpenter < since(1, 9),
        reads_spread_policies: karpenter >= since(1, 3),
        counts_pod_level_requests: karpenter >= since(1, 8),
        stops_at_node_limit: karpenter >= since(1, 11),
        counts_soft_eviction: karpenter < since(1, 9),
        counts_daemons_by_type: karpenter >= since(1, 14),
        checks_daemons_host_ports: karpenter >= since(1, 4),
        reads_every_volume_term: karpenter >= since(1, 12),
        ignores_half_bound_claims: karpenter >= since(1, 7),
        ignores_deleted_volumes: karpenter >= since(1, 10),
        waives_min_values: karpenter >= since(1, 6) && settings.min_values_policy.as_deref() == Some("BestEffort"),
        ignores_preferences: karpenter >= since(1, 4) && settings.preference_policy.as_deref() == Some("Ignore"),
        narrows_types_by_class: karpenter >= since(1, 11),
        waits_for_readiness_rules: karpenter >= since(1, 13),
        has_overlays: settings.gate("NodeOverlay") == Some(true),
    }
}

#[cfg(test)]
mod tests {
    use super::of_image;

    #[test]
    fn a_known_digest_outranks_the_tag() {
        let version =
            |image: &str| of_image(&format!("public.ecr.aws/karpenter/controller:{image}")).unwrap().to_string();
        assert_eq!(version("1.14.1@sha256:ec27ec5b66f313d89174e3d"), "1.8.2");
        assert_eq!(version("1.14.1@sha256:abababababababababababa"), "1.14.1");
    }
}
