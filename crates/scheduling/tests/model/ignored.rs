//! Pods that Karpenter does not look at.

use crate::*;

#[test]
fn some_pods_are_ignored() {
    let older = Behaviour { restricts_kubernetes_labels: true, ..Behaviour::default() };
    let selecting = |key: &str| pod(json!({"nodeSelector": {key: "x"}}));
    let role = "node-role.kubernetes.io/web";
    assert_eq!(ignored(&selecting(role), &older), Some(Ignored::RestrictedLabel(role.into())));
    assert_eq!(ignored(&selecting(role), &Behaviour::default()), None);
    assert_eq!(ignored(&selecting("node.kubernetes.io/lifecycle"), &older), None);
    assert_eq!(ignored(&selecting("karpenter.sh/capacity-type"), &older), Some(Ignored::NoValidCapacityType));
    let elsewhere = with_terms(&[&[requirement("karpenter.sh/nodepool", "DoesNotExist", &[])]]);
    assert_eq!(ignored(&elsewhere, &older), Some(Ignored::OptsOut));
}

#[test]
fn newer_releases_ignore_a_pod_whose_volume_is_half_bound_or_going() {
    let older = Behaviour { ignores_half_bound_claims: false, ignores_deleted_volumes: false, ..Behaviour::default() };
    for volume in
        [Volume { is_half_bound: true, ..Volume::default() }, Volume { is_being_deleted: true, ..Volume::default() }]
    {
        let (volumes, pod) =
            ([("apps/data".into(), Fact::Present(volume))].into_iter().collect(), pod(with_claim("data")));
        assert!(matches!(
            Ignored::of(first(&pod), &volumes, &Behaviour::default()),
            Some(Ignored::UnusableVolume { .. })
        ));
        assert_eq!(Ignored::of(first(&pod), &volumes, &older), None);
    }
}

#[test]
fn a_preference_is_validated_only_by_older_releases() {
    let preferring = |term: Value| {
        let terms = json!([{"weight": 1, "preference": term}]);
        pod(json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}}))
    };
    let by_field = preferring(json!({"matchFields": [requirement("metadata.name", "In", &["a1"])]}));
    let by_host = preferring(json!({"matchExpressions": [requirement(HOST, "In", &["a1"])]}));
    let older = Behaviour { validates_preferences: true, ..Behaviour::default() };
    assert_eq!(ignored(&by_field, &older), Some(Ignored::MatchesFields));
    assert_eq!(ignored(&by_host, &older), Some(Ignored::RestrictedLabel(HOST.into())));
    assert_eq!([&by_field, &by_host].map(|it| ignored(it, &Behaviour::default())), [None, None]);
    assert_eq!(ignored(&pod(json!({})), &older), None);
    let away = preferring(json!({"matchExpressions": [requirement("karpenter.sh/nodepool", "DoesNotExist", &[])]}));
    assert_eq!(ignored(&away, &Behaviour::default()), Some(Ignored::PrefersOtherNodes));
}

#[test]
fn karpenters_own_domains_are_restricted_and_a_sound_volume_is_no_reason() {
    let is_ignored = |key: &str| ignored(&pod(json!({"nodeSelector": {key: "x"}})), &Behaviour::default()).is_some();
    assert_eq!(["karpenter.sh/team", "example.com/team", ZONE].map(is_ignored), [true, false, false]);
    let mut world = world();
    world.add_volume("data", &["a"]);
    assert_eq!(Ignored::of(first(&pod(with_claim("data"))), &world.cluster.volumes, &world.behaviour), None);
}

#[test]
fn a_claim_that_cannot_be_used_is_named() {
    let volume = Volume { placement: VolumePlacement::Unusable("does not exist".into()), ..Volume::default() };
    let (volumes, pod) = ([("apps/data".into(), Fact::Present(volume))].into_iter().collect(), pod(with_claim("data")));
    let ignored = Ignored::of(first(&pod), &volumes, &Behaviour::default()).unwrap();
    assert_eq!(ignored.to_string(), "its volume claim data does not exist");
}
