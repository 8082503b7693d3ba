use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "NodeClaimRefused",
    area: Area::Provisioning,
    page: Page {
        meaning: "An admission webhook, an admission policy or a ResourceQuota refuses the NodeClaims that \
            Karpenter makes. A Warning once a later launch has succeeded.",
        proof: "The API server's refusal in the controller's log, which the finding quotes.",
        fix: "Exempt NodeClaims from that policy, or meet it through the NodePool's template.",
        example: pinned!("NodeClaimRefused"),
    },
    needs: needs![Logs],
    prove: None,
    infer: Some(infer),
};

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let why = symptom.refusal().filter(|_| symptom.is(Sign::ClaimRefused))?;
    Some(
        Cause::likely(cx.deployment_subject(), format!("The API server refuses new NodeClaims: {why}."))
            .warning_if(cx.is_outdone(symptom))
            .edit(
                "Exempt nodeclaims.karpenter.sh from that policy, webhook or quota. If it asks for a label or an \
                 annotation, add that to the NodePool's spec.template.metadata instead.",
            )
            .causing([Effect::like(symptom), Effect::Stalls(symptom.subject.clone())]),
    )
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.logs(
            r#"creating node claim, admission webhook "validate.kyverno.svc-fail" denied the request: no team label"#,
        );
        world.leave_pod_pending();
    }

    #[test]
    fn the_webhook_is_named() {
        check(fault).suspects(&RULE).mentions(&["validate.kyverno.svc-fail", "pods wait"]);
    }

    #[test]
    fn a_refused_eviction_is_no_refused_claim() {
        check(|world| world.logs(r#"evicting pod, admission webhook "guard" denied the request"#)).lacks(&RULE);
    }
}
