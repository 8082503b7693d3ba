use karpenter_health_releases::behaviour;
use serde_json::json;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "StaticCapacityDisabled",
    area: Area::Provisioning,
    page: Page {
        meaning: "A NodePool has `spec.replicas` and the feature gate `StaticCapacity` is off, so Karpenter \
            ignores the pool without a word.",
        proof: "The pool's spec against the controller's `FEATURE_GATES`.",
        fix: "Turn the gate on, or make a pool without `replicas`.",
        example: pinned!("StaticCapacityDisabled"),
    },
    needs: needs![Pools],
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let settings = &cx.controller()?.settings;
    proof.each(cx.pools()?.into_iter().filter(|pool| pool.replicas.is_some()), |pool| {
        if !behaviour::knows_static_pools(cx.version()?) || settings.gate("StaticCapacity") == Some(true) {
            return Ok(None);
        }
        if settings.incomplete && settings.feature_gates.is_none() {
            return Err(Unknown::out_of_sight(
                Kubernetes,
                "the feature gates, which may be set in a Secret or ConfigMap",
            ));
        }
        Ok(Some(
            Cause::confirmed(
                pool,
                format!("{} is static and the gate StaticCapacity is off, so it is ignored.", pool.subject()),
            )
            .warning_if(pool.replicas == Some(0))
            .seen(Kubernetes, format!("spec.replicas is {}", pool.replicas.unwrap_or_default()))
            .seen(Kubernetes, format!("FEATURE_GATES is {}", settings.feature_gates.as_deref().unwrap_or("not set")))
            .edit("Set the Helm value settings.featureGates.staticCapacity to true:")
            .run(set_variable(cx, "FEATURE_GATES", &with_the_gate_on(settings.feature_gates.as_deref()), json!({"featureGates": {"staticCapacity": true}})))
            .fix("If the pool should follow pods instead, make a new one without replicas: that field cannot be removed.")
            .causing([Effect::Stalls(pool.into())]),
        ))
    })
}

fn with_the_gate_on(gates: Option<&str>) -> String {
    let gates = gates.unwrap_or_default().split(',').map(str::trim);
    let others = gates.filter(|gate| !gate.is_empty() && !gate.starts_with("StaticCapacity="));
    Vec::from_iter(others.chain(["StaticCapacity=true"])).join(",")
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.pool().replicas = Some(3);
    }

    #[test]
    fn the_gate_is_off_by_default() {
        check(fault).proves(&RULE).mentions(&["staticCapacity"]);
    }

    #[test]
    fn with_the_gate_on_a_static_pool_serves_no_waiting_pod() {
        check(|world| {
            fault(world);
            world.controller().settings.feature_gates = Some("StaticCapacity=true".into());
            world.leave_any_pod_pending();
        })
        .warns(&crate::rules::scheduling::no_match::RULE)
        .mentions(&["static"]);
    }

    #[test]
    fn the_fix_keeps_the_other_gates() {
        check(|world| {
            fault(world);
            world.controller().settings.feature_gates = Some("StaticCapacity=false,NodeRepair=true".into());
        })
        .mentions(&["FEATURE_GATES=NodeRepair=true,StaticCapacity=true"]);
    }
}
