//! The verdict on each pool.

use std::collections::HashMap;

use karpenter_health_api::{KarpenterHealthStatus, PoolStatus};
use karpenter_health_cluster::{NodePool, is_failing, text};

use super::findings::Findings;
use crate::model::Context;

const MAX_POOLS: usize = 50;

/// `status` has its conditions already.
pub fn add(status: &mut KarpenterHealthStatus, cx: &Context, found: &Findings) {
    let mut waiting = HashMap::<&str, u64>::new();
    for pod in cx.waiting_pods() {
        pod.pools.iter().for_each(|pool| *waiting.entry(&pool.name).or_default() += pod.first.group.count());
    }
    let is_known = status.condition("Ready").is_some_and(|ready| ready.status != "Unknown")
        && status.conditions.iter().all(|condition| condition.reason != "SourceUnavailable");
    let counted = Vec::from_iter(found.list.iter().filter(|it| !it.ignored && it.target_version.is_none()));
    let (mut stopping, mut bearing) = (HashMap::new(), HashMap::new());
    for finding in counted.iter().rev() {
        let stops_nodes = finding.is_outage() || found.stopping_nodes.contains(&finding.key());
        let own = finding.subject.strip_prefix("NodePool/");
        // An Error that names no pool stops them all.
        let names = finding
            .pools
            .iter()
            .map(String::as_str)
            .chain(own)
            .map(Some)
            .chain((finding.is_outage() && finding.pools.is_empty() && own.is_none()).then_some(None));
        names.for_each(|name| _ = if stops_nodes { &mut stopping } else { &mut bearing }.insert(name, &finding.reason));
    }
    let of_pool = |pool: &NodePool| {
        let name = Some(pool.name.as_str());
        let stopper = stopping.get(&None).or(stopping.get(&name));
        let is_unready = !cx.can_launch(pool) && (!cx.is_static(pool) || is_failing(&pool.conditions, "Ready"));
        PoolStatus {
            name: text::plain(&pool.name, 253),
            can_launch: if stopper.is_some() || is_unready { Some(false) } else { is_known.then_some(true) },
            reason: stopper.or(bearing.get(&name)).map(|reason| (*reason).clone()),
            nodes: cx.nodes_of(&pool.name).and_then(|count| count.try_into().ok()),
            waiting_pods: cx
                .k8s
                .pending_pods
                .peek()
                .and_then(|_| waiting.get(pool.name.as_str()).copied().unwrap_or(0).try_into().ok()),
        }
    };
    let mut pools = Vec::from_iter(cx.judged_pools().map(of_pool));
    pools.sort_by_key(|pool| (pool.can_launch != Some(false), pool.reason.is_none(), pool.waiting_pods == Some(0)));
    status.omitted_pools = pools.len().saturating_sub(MAX_POOLS).try_into().ok().filter(|count| *count > 0);
    pools.truncate(MAX_POOLS);
    status.pools = pools;
}
