//! Which pools a cause reaches, and so whether it is worth waking somebody.

use std::collections::{BTreeMap, BTreeSet};

use karpenter_health_api::Severity;
use karpenter_health_cluster::{NodePool, Subject, text::list};

use crate::{
    cause::Cause,
    model::{Context, Effect},
    rules::provisioning::capacity,
};

fn scopes(cause: &Cause) -> BTreeSet<&Subject> {
    cause.effects.iter().filter_map(Effect::scope).chain(&cause.pods).collect()
}

pub fn pools_reached<'a>(cx: &Context<'a>, cause: &Cause) -> Vec<&'a NodePool> {
    let behind = scopes(cause).into_iter().flat_map(|scope| cx.pools_behind(scope));
    BTreeMap::from_iter(behind.map(|pool| (&pool.name, pool))).into_values().collect()
}

/// A fault that is confined to pools which nobody needs is a Warning, as long as another pool can launch.
fn lower_idle_errors(cx: &Context, causes: &mut [Cause]) {
    let errors = causes.iter().filter(|cause| cause.stops_nodes());
    let stopped: BTreeSet<&str> =
        errors.flat_map(|cause| pools_reached(cx, cause)).map(|pool| pool.name.as_str()).collect();
    // One that is stopped by another fault counts too: that fault is the Error, and this one would outlast its repair.
    let has_another = |cause: &Cause| {
        let own = pools_reached(cx, cause);
        let mut others = cx.judged_pools().filter(|pool| own.iter().all(|reached| reached.name != pool.name));
        others.any(|pool| if stopped.contains(pool.name.as_str()) { cx.is_needed(pool) } else { cx.can_launch(pool) })
    };
    for cause in causes.iter_mut().filter(|cause| cause.stops_nodes() && !cause.is_minor) {
        let pools = pools_reached(cx, cause);
        let is_confined = !pools.is_empty() && !scopes(cause).contains(&Subject::Unnamed);
        if is_confined && !pools.iter().any(|pool| cx.is_needed(pool)) && has_another(cause) {
            (cause.severity, cause.is_idle) = (Severity::Warning, true);
        }
    }
}

/// Sets the severities by reach, and takes out what is confined to pools that are not judged. Returns the latter.
pub fn weigh(cx: &Context, causes: &mut Vec<Cause>) -> Vec<Cause> {
    let set_aside = causes.extract_if(.., |cause| !bears_on_the_judged(cx, cause)).collect();
    lower_idle_errors(cx, causes);
    causes
        .iter_mut()
        .filter(|cause| cause.reason == capacity::RULE.reason)
        .for_each(|cause| weigh_a_shortage(cx, cause));
    set_aside
}

fn bears_on_the_judged(cx: &Context, cause: &Cause) -> bool {
    if cx.judged.is_empty() || cx.k8s.pools.peek().is_none() || scopes(cause).contains(&Subject::Unnamed) {
        return true;
    }
    let pools = match (&cause.subject, pools_reached(cx, cause)) {
        (Subject::Pool(name), _) => return cx.judged.contains(name),
        (Subject::Class(_), _) => cx.pools_behind(&cause.subject),
        (_, reached) if !reached.is_empty() => reached,
        (Subject::Claim(_) | Subject::Node(_), _) => cx.pools_behind(&cause.subject),
        // A pod that no pool takes belongs with the pool that it names, or else with the nearest.
        _ if !cause.pods.is_empty() => {
            return cause.pods.iter().filter_map(|pod| cx.pool_meant_for(pod)).any(|pool| cx.judged.contains(&pool));
        }
        _ => return true,
    };
    pools.iter().any(|pool| cx.is_judged(pool))
}

/// EC2 is often out of one kind of instance. That is worth waking somebody only if it stops much of the cluster.
fn weigh_a_shortage(cx: &Context, cause: &mut Cause) {
    let stalled =
        cause.effects.iter().filter_map(|effect| if let Effect::Stalls(scope) = effect { Some(scope) } else { None });
    let stopped = BTreeSet::from_iter(
        stalled.flat_map(|scope| cx.pools_behind(scope)).filter(|pool| cx.is_judged(pool)).map(|pool| &pool.name),
    );
    if stopped.is_empty() {
        cause.severity = if cx.k8s.pools.peek().is_some() { Severity::Warning } else { cause.severity };
        return;
    }
    cause.message = format!("EC2 has no capacity for the instance types that NodePool {} allows.", list(&stopped, 4));
    let held: Option<u64> = stopped.iter().map(|pool| cx.nodes_of(pool)).sum();
    let all: Option<u64> = cx.judged_pools().map(|pool| cx.nodes_of(&pool.name)).sum();
    if stopped.len() < cx.judged_pools().count() && held.zip(all).is_some_and(|(held, all)| 2 * held < all) {
        (cause.severity, cause.is_minor) = (Severity::Warning, true);
    }
}
