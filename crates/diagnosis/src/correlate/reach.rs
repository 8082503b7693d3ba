//! Which pools a cause reaches, and so whether it is worth waking somebody.

use std::collections::{BTreeMap, BTreeSet};

use karpenter_health_api::Severity;
use karpenter_health_cluster::{NodePool, Subject};

use crate::{
    cause::Cause,
    model::{Context, Effect},
};

fn scopes(cause: &Cause) -> BTreeSet<&Subject> {
    cause.effects.iter().filter_map(Effect::scope).chain(&cause.pods).collect()
}

pub fn pools_reached<'a>(cx: &Context<'a>, cause: &Cause) -> Vec<&'a NodePool> {
    let behind = scopes(cause).into_iter().flat_map(|scope| cx.pools_behind(scope));
    BTreeMap::from_iter(behind.map(|pool| (&pool.name, pool))).into_values().collect()
}

/// A fault that is confined to pools which nobody needs is a Warning, as long as another pool can launch.
pub fn lower_idle_errors(cx: &Context, causes: &mut [Cause]) {
    let errors = causes.iter().filter(|cause| cause.stops_nodes());
    let stopped: BTreeSet<&str> =
        errors.flat_map(|cause| pools_reached(cx, cause)).map(|pool| pool.name.as_str()).collect();
    // One that is stopped by another fault counts too: that fault is the Error, and this one would outlast its repair.
    let has_another = |cause: &Cause| {
        let own = pools_reached(cx, cause);
        let mut others = cx.k8s.own_pools().filter(|pool| own.iter().all(|reached| reached.name != pool.name));
        others.any(|pool| if stopped.contains(pool.name.as_str()) { cx.is_needed(pool) } else { cx.can_launch(pool) })
    };
    for cause in causes.iter_mut().filter(|cause| cause.stops_nodes()) {
        let pools = pools_reached(cx, cause);
        let is_confined = !pools.is_empty() && !scopes(cause).contains(&Subject::Unnamed);
        if is_confined && !pools.iter().any(|pool| cx.is_needed(pool)) && has_another(cause) {
            (cause.severity, cause.is_idle) = (Severity::Warning, true);
        }
    }
}
