use karpenter_health_cluster::{NodePool, Place};
use karpenter_scheduling::{Fit, Objection};

use crate::{model::WaitingPod, rules::prelude::*};

pub const RULE: Rule = Rule {
    reason: "NodePoolLimitReached",
    area: Area::Provisioning,
    page: Page {
        meaning: "Pods wait because their NodePool is at its limits. Always a Warning: a limit is a budget.",
        proof: "A pod waits that the pool could otherwise take, and every instance type that holds it would pass a \
            limit. Without the instance types, Karpenter's word counts for such a pod.",
        fix: "Raise `spec.limits`, if the budget allows.",
        example: pinned!("NodePoolLimitReached"),
    },
    needs: needs![Pools, PendingPods],
    prove: Some(prove),
    infer: Some(infer),
};

pub const FIX: &str = "Raise the pool's spec.limits, if the budget allows.";

fn reached(pool: &str) -> Cause {
    let subject = Subject::Pool(pool.into());
    Cause::confirmed(subject.clone(), format!("Pods wait because NodePool {pool} is at its limits."))
        .warning()
        .fix(FIX)
        .causing([Effect::ShowsFor(Sign::PoolLimit, subject)])
}

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let pools = cx.pools()?;
    cx.k8s.pending_pods.require()?;
    for pool in pools.iter().filter(|pool| !pool.limits.is_empty()) {
        // Karpenter tests limits first, so it also blames them for pods that the pool could never take.
        let said = cx
            .lasting_symptom_of(&Effect::ShowsFor(Sign::PoolLimit, Subject::from(*pool)))
            .filter(|said| said.subject != Subject::Unnamed || pools.len() == 1);
        let is_held = |waiting: &&WaitingPod| match waiting.fit(pool).filter(|_| waiting.waits_for(pool)) {
            _ if waiting.overruling.iter().flat_map(|it| &it.full).any(|full| full.name == pool.name) => true,
            Some(Fit::Refused(objections)) => {
                objections.iter().any(|objection| matches!(objection, Objection::Limit { .. }))
            }
            Some(Fit::CannotTell(_)) => said.is_some(),
            _ => false,
        };
        let is_known = |waiting: &&WaitingPod| waiting.is_lasting(cx.now) || said.is_some();
        let held: Vec<_> = cx.waiting_pods().iter().filter(is_known).filter(is_held).collect();
        if held.is_empty() && (said.is_none() || cx.k8s.waiting_pods().next().is_some()) {
            continue;
        }
        let limits = pool.limits.iter().map(|(resource, limit)| {
            format!(
                "Its limit of {resource} is {limit}, and it has {}",
                pool.usage.get(resource).map_or("0", String::as_str)
            )
        });
        if !held.is_empty() && held.iter().all(|waiting| waiting.first.pod.place == Place::Supposed) {
            proof.add(admits_no_node(pool, &held));
            continue;
        }
        let pods = held.iter().map(|waiting| &waiting.first.pod.name);
        proof.add(
            reached(&pool.name)
                .seen_all(Kubernetes, limits)
                .seen_all(Kubernetes, pods.clone().take(10).map(|pod| format!("Pod {pod} waits for it")))
                .holding(pods),
        );
    }
    Ok(())
}

/// For pods that run or are proposed, which are judged as if the pool had no node yet.
fn admits_no_node(pool: &NodePool, held: &[&WaitingPod]) -> Cause {
    let workloads = list(held.iter().map(|waiting| waiting.first.subject()), 3);
    let message = format!("The limits of NodePool {} admit not even one node for {workloads}.", pool.name);
    Cause::confirmed(Subject::from(pool), message)
        .warning()
        .seen_all(Kubernetes, pool.limits.iter().map(|(resource, limit)| format!("Its limit of {resource} is {limit}")))
        .fix("Raise the pool's spec.limits. A limit of memory without a unit, such as Gi, counts bytes.")
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::PoolLimit).then(|| {
        reached(symptom.name().unwrap_or("unnamed"))
            .likely_if(true)
            .fix("Check first that its EC2NodeClass exists and is ready: a missing one reads the same.")
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn at_limit(world: &mut Snapshot) {
        (world.pool().limits, world.pool().usage) = (labels([("memory", "1Ti")]), labels([("memory", "1024Gi")]));
    }

    pub fn fault(world: &mut Snapshot) {
        at_limit(world);
        world.leave_pod_pending();
    }

    #[test]
    fn pods_wait_on_it() {
        check(fault).warns(&RULE).mentions(&["1Ti", "apps/web"]);
    }

    #[test]
    fn a_full_pool_that_nothing_waits_for() {
        check(at_limit).is_quiet();
    }

    #[test]
    fn karpenter_also_blames_a_full_pool_for_a_pod_that_it_could_never_take() {
        check(|world| {
            at_limit(world);
            world.leave_any_pod_pending();
            world.pending_pod().selector = vec![Requirement::one_of("taem", ["web"])];
            world.logs("all available instance types exceed limits for nodepool (NodePool=default)");
        })
        .lacks(&RULE);
    }

    #[test]
    fn a_limit_of_no_gpus_is_not_a_full_pool() {
        check(|world| {
            world.pool().limits = labels([("nvidia.com/gpu", "0")]);
            world.leave_pod_pending();
        })
        .lacks(&RULE);
    }
}
