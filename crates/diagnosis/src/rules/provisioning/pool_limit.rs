use crate::rules::prelude::*;
use crate::snapshot::NodePool;

pub const RULE: Rule = Rule {
    reason: "NodePoolLimitReached",
    area: Area::Provisioning,
    page: Page {
        meaning: "Pods wait because their NodePool is at its limits. Always a Warning: a limit is a budget.",
        proof: "The pool has limits, and Karpenter says that pods exceed them, or its usage has reached one while \
            pods wait for it.",
        fix: "Raise `spec.limits`, if the budget allows.",
        example: "Pods wait because NodePool/default is at its limits.",
    },
    prove: Some(prove),
    infer: Some(infer),
};

fn reached(pool: &str) -> Cause {
    Cause::confirmed(format!("NodePool/{pool}"), format!("Pods wait because NodePool {pool} is at its limits."))
        .warning()
        .fix("Raise the pool's spec.limits, if the budget allows.")
        .causing([Sign::PoolLimit, Sign::PodsPending].map(|sign| Effect::ShowsFor(sign, pool.into())))
}

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let pools = cx.pools()?;
    for pool in pools.iter().filter(|pool| !pool.limits.is_empty()) {
        let said = cx
            .shows(&Effect::ShowsFor(Sign::PoolLimit, pool.name.clone()))
            .filter(|said| said.name().is_some() || is_full(pool) || pools.len() == 1);
        let waits_for_it = |symptom: &&Symptom| {
            symptom.is(Sign::PodsPending)
                && symptom.name().map_or(pools.iter().all(|pool| is_full(pool)), |name| name == pool.name)
        };
        if let Some(symptom) = said.or(cx.symptoms.iter().find(waits_for_it).filter(|_| is_full(pool))) {
            let limits = pool.limits.iter().map(|(resource, limit)| format!("Its limit of {resource} is {limit}"));
            proof.add(reached(&pool.name).seen_all(Kubernetes, limits).shown_by(symptom));
        }
    }
    Ok(())
}

fn is_full(pool: &NodePool) -> bool {
    pool.limits.iter().any(|(resource, limit)| {
        amount(limit)
            .is_some_and(|limit| pool.usage.get(resource).and_then(|used| amount(used)).unwrap_or(0.0) >= limit)
    })
}

/// A Kubernetes quantity.
fn amount(quantity: &str) -> Option<f64> {
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let scale = match &quantity.as_bytes()[number.len()..] {
        [] => 1.0,
        [b'm'] => 0.001,
        [unit, rest @ ..] => {
            let base: f64 = if rest == b"i" { 1024.0 } else { 1000.0 };
            base.powi(b"KMGTPE".iter().position(|known| known.eq_ignore_ascii_case(unit))? as i32 + 1)
        }
    };
    Some(number.parse::<f64>().ok()? * scale)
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
    fn unread_pools_are_unknown() {
        check_without(Source::Kubernetes, fault).is_unknown();
    }
}
