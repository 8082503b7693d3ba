//! Which calls this release makes with this configuration.

use karpenter_health_cluster::{Known, NodeClass, Os};
use karpenter_health_releases::{
    behaviour,
    calls::{CALLS, Call, When},
};

use crate::model::Context;

pub fn needed_calls(cx: &Context) -> Known<Vec<&'static Call>> {
    let (version, settings) = (cx.version()?, &cx.controller()?.settings);
    // Without its CRDs there are no classes, and the other calls can still be judged.
    cx.k8s.classes.known()?;
    let classes = cx.k8s.classes_in_use();
    let any = |test: &dyn Fn(&NodeClass) -> bool| classes.iter().any(|class| test(class));
    // An option that may be set out of sight is given the benefit of the doubt.
    let isolated = settings.isolated_vpc || settings.incomplete;
    let applies = |when: When| match when {
        When::Always => true,
        When::Pricing => {
            !(isolated || behaviour::skips_prices_in_govcloud(version) && cx.region().starts_with("us-gov-"))
        }
        When::AmiFromSsm => any(&|class| {
            class.alias().is_some_and(|(family, _)| Os::of_family(family).is_some())
                || class.ami_terms.iter().any(|term| term.ssm_parameter.is_some())
        }),
        When::ClusterLookup => {
            (settings.cluster_endpoint.is_none() && !settings.incomplete)
                || settings.eks_control_plane
                || settings.zonal_shift
                || (behaviour::looks_up_the_cluster_for_al2023(version)
                    && any(&|class| class.family() == Some(Os::AL2023)))
        }
        When::Queue => settings.queue_name().is_some() && !cx.aws.queue.is_absent(),
        When::ManagedProfile => any(&|class| class.role.is_some()),
        When::ProfileCleanUp => !(isolated && behaviour::skips_profile_clean_up_if_isolated(version)),
        When::Reservations => {
            settings.gate("ReservedCapacity").unwrap_or(behaviour::reserves_capacity_by_default(version))
                && any(&|class| class.uses_reservations)
        }
        When::PlacementGroup => any(&|class| class.uses_placement_group),
        When::ZonalShift => settings.zonal_shift,
    };
    Ok(CALLS.iter().filter(|call| version >= call.since && applies(call.when)).collect())
}
