use karpenter_health_api::Target;
use serde_json::json;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "ControllerScaledToZero",
    area: Area::Controller,
    page: Page {
        meaning: "Karpenter's Deployment asks for no replicas, so nothing launches or removes nodes.",
        proof: "The Deployment has `spec.replicas: 0`.",
        fix: "Scale it up, and set `replicas` in the Helm values so that it stays so.",
        example: pinned!("ControllerScaledToZero"),
    },
    needs: needs![],
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let controller = cx.controller()?;
    if controller.replicas == 0 {
        proof.add(
            Cause::confirmed(controller, format!("{} is scaled to zero.", controller.subject()))
                .seen(Kubernetes, "spec.replicas is 0")
                .edit("Set the Helm value replicas to 2, or for now:")
                .run(
                    sh!("kubectl -n {} scale deployment {} --replicas=2", controller.namespace, controller.name)
                        .declared_as(Target::HelmValues, json!({"replicas": 2})),
                )
                .causing([Effect::ControllerDown])
                .hiding(needs![Pods, Logs]),
        );
    }
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.controller().replicas = 0;
        world.kubernetes.pods.edit().clear();
    }

    #[test]
    fn it_explains_waiting_pods() {
        check(|world| {
            fault(world);
            world.leave_pod_pending();
        })
        .proves(&RULE)
        .mentions(&["pods wait"]);
    }

    #[test]
    fn one_replica_is_enough() {
        check(|world| world.controller().replicas = 1).is_quiet();
    }
}
