//! What upstream's upgrade guide asks on the way from one release to another.

use karpenter_health_api::Version;

use crate::since;

/// The patch of each v1beta1 minor from which 1.0 can be rolled back.
const LAST_BEFORE_V1: [Version; 5] = [
    Version::new(0, 33, 12),
    Version::new(0, 34, 13),
    Version::new(0, 35, 12),
    Version::new(0, 36, 9),
    Version::new(0, 37, 7),
];

/// The releases between the two that cannot be skipped, each with what it is needed for.
pub fn stops(from: Version, to: Version) -> Vec<(Version, &'static str)> {
    let before_v1 = LAST_BEFORE_V1.into_iter().find(|patch| patch.without_patch() == from.without_patch());
    let before_v1 = before_v1.unwrap_or(Version::new(0, 37, 7));
    [
        (since(0, 32), since(0, 33), Version::minor(0, 32), "only it serves both the alpha and the beta API"),
        (
            before_v1,
            since(1, 0),
            before_v1,
            "1.0 is reached from, and rolled back to, only the last patches of 0.33 to 0.37",
        ),
        (Version::new(1, 0, 6), since(1, 1), Version::minor(1, 0), "only it rewrites the stored objects as v1"),
    ]
    .into_iter()
    .filter(|(unless_from, if_to, ..)| from < *unless_from && to >= *if_to)
    .map(|(.., stop, why)| (stop, why))
    .collect()
}

/// What a release changes that its user may have to act on, and that no rule can see.
const NOTES: &[(Version, &str)] = &[
    (since(0, 32), "Move each Provisioner and AWSNodeTemplate to a NodePool and an EC2NodeClass while 0.32 runs."),
    (since(0, 33), "0.33 no longer reads the ConfigMap karpenter-global-settings, and turns drift on."),
    (since(0, 34), "0.34 disrupts up to 10% of a pool's nodes at once, unless the pool has budgets of its own."),
    (
        since(1, 0),
        "Follow upstream's v1 migration guide: the webhook must be reachable, and each class needs amiSelectorTerms.",
    ),
    (since(1, 0), "1.0 ignores the annotations do-not-evict and do-not-consolidate; use karpenter.sh/do-not-disrupt."),
    (
        since(1, 1),
        "Before 1.1, give each nodeClassRef its group and kind, and move the pools' kubelet settings to their classes.",
    ),
    (since(1, 2), "1.2 writes the label reason of its disruption metrics in lower case."),
    (since(1, 3), "1.3 renames karpenter_ignored_pod_count to karpenter_scheduler_ignored_pod_count."),
    (
        since(1, 6),
        "1.6 uses an open capacity reservation only if a class selects it with capacityReservationSelectorTerms.",
    ),
    (since(1, 7), "1.7 ignores pods with resource claims, and renames karpenter_pods_pods_drained_total."),
    (
        since(1, 9),
        "The CloudFormation template of 1.9 splits the controller's policy into five. If you use it, attach them all.",
    ),
    (since(1, 10), "For interruptible reservations, 1.10 needs one more detail-type in the queue's EventBridge rules."),
    (
        since(1, 12),
        "Upstream warns that 1.12 drifts every node. Its controller stamps them with the new hash instead, so only \
        those that are drifted already go.",
    ),
    (
        since(1, 15),
        "From 1.15, node repair waits for budgets, under the reason Unhealthy, and for PodDisruptionBudgets.",
    ),
    (since(1, 15), "1.15 writes the label reason of its budget metrics in lower case."),
];

pub fn notes(from: Version, to: Version) -> impl Iterator<Item = &'static str> {
    NOTES.iter().filter(move |(release, _)| from < *release && *release <= to).map(|(_, note)| *note)
}

/// Drift is turned on at 0.33, and the two steps to v1 change fields that it compares.
pub fn may_replace_nodes(from: Version, to: Version) -> bool {
    [since(0, 32), since(0, 33), since(1, 0), since(1, 1)].iter().any(|release| from < *release && *release <= to)
}

/// Each version that the control plane passes through, as EKS goes one minor at a time. There is none past the tables.
pub fn kubernetes_minors(from: Version, to: Option<Version>) -> Vec<Version> {
    let to = to.filter(|to| crate::behaviour::first_to_support(*to).is_some() && from >= since(1, 0));
    let later = std::iter::successors(Some(from.next_minor()), |minor| Some(minor.next_minor()));
    later.take_while(|minor| Some(*minor) <= to).collect()
}
