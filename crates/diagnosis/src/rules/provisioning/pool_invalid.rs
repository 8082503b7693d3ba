use karpenter_health_cluster::condition;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "NodePoolInvalid",
    area: Area::Provisioning,
    page: Page {
        meaning: "Karpenter's own validation refuses a NodePool that its CRD accepted, and ignores the pool.",
        proof: "The pool's `ValidationSucceeded` condition, which the finding quotes.",
        fix: "Correct the field that the condition names.",
        example: pinned!("NodePoolInvalid"),
    },
    needs: needs![Pools],
    prove: Some(prove),
    infer: Some(infer),
};

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    super::refused_on_apply(cx, symptom, Sign::PoolRefused, Subject::Pool("unnamed".into()))
}

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    for pool in cx.pools()? {
        let validation = condition(&pool.conditions, "ValidationSucceeded");
        proof.causes.extend(validation.filter(|validation| validation.status == "False").map(|refusal| {
            Cause::confirmed(pool, format!("Karpenter refuses {}: {}", pool.subject(), refusal.message))
                .seen(Kubernetes, format!("{} has {refusal}", pool.subject()))
                .edit("Correct that in the pool's spec.")
                .causing([Effect::Stalls(pool.into())])
        }));
    }
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn invalid(world: &mut Snapshot) {
        world.pool_fails("ValidationSucceeded", "NodePoolValidationFailed", "no valid values found in [ondemand]");
    }

    pub fn fault(world: &mut Snapshot) {
        world.use_spot(&["ondemand"]);
        invalid(world);
    }

    #[test]
    fn it_is_not_also_unsatisfiable() {
        let checked = check(|world| {
            fault(world);
            world.leave_pod_pending();
        });
        assert_eq!(checked.proves(&RULE).mentions(&["ondemand"]).0.findings.len(), 1);
    }

    #[test]
    fn a_pool_that_is_not_validated_yet_is_not_invalid() {
        check(|world| {
            invalid(world);
            let condition = &mut world.pool().conditions[0];
            (condition.status, condition.last_transition_time) = ("Unknown".into(), ago(0));
            world.pool().conditions.truncate(1);
        })
        .is_quiet();
    }

    #[test]
    fn a_refusal_is_quoted_as_kubectl_or_terraform_prints_it() {
        for text in [
            "The NodePool \"default\" is invalid: \n* spec.disruption.consolidateAfter: Required value",
            "│ Error: default failed to run apply: NodePool.karpenter.sh \"default\" is invalid:\n│ spec.disruption.consolidateAfter: Required value",
        ] {
            paste(text).suspects(&RULE).mentions(&["consolidateAfter: Required value"]);
        }
    }
}
