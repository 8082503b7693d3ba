use karpenter_health_api::Target;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "InstanceMetadataDisabled",
    area: Area::Nodes,
    page: Page {
        meaning: "A class turns the instance metadata service off, so its nodes can read neither their user data nor \
            their credentials, and never join.",
        proof: "`spec.metadataOptions.httpEndpoint` is `disabled`. Under `Custom` the finding is `Likely`.",
        fix: "Turn it on. To keep pods away from the node's credentials, leave the hop limit at 1 and require tokens.",
        example: pinned!("InstanceMetadataDisabled"),
    },
    needs: needs![Classes, Pools],
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    for class in cx.classes()?.into_iter().filter(|class| class.disables_metadata && !cx.has_proved_itself(class)) {
        let message = format!(
            "Nodes of {} cannot join: it turns off the metadata service, which gives them their user data and credentials.",
            class.subject()
        );
        let patch = serde_json::json!({"spec": {"metadataOptions": {"httpEndpoint": "enabled"}}});
        proof.add(
            Cause::confirmed(class, message)
                .likely_if(class.family().is_none())
                .seen(Kubernetes, "spec.metadataOptions.httpEndpoint is disabled")
                .fix(
                    "Turn it on. A hop limit of 1 with required tokens, which is the default, keeps pods away from it:",
                )
                .run(sh!("kubectl patch ec2nodeclass {} --type=merge -p {}", class.name, patch).declared_as(
                    Target::Objects { kind: "ec2nodeclass".into(), names: vec![class.name.clone()] },
                    patch,
                ))
                .causing([
                    Effect::NodesCannotJoin(class.into()),
                    Effect::ShowsFor(Sign::BootMisconfigured, class.into()),
                ]),
        );
    }
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.class().disables_metadata = true;
    }

    #[test]
    fn it_explains_the_nodes_that_do_not_join() {
        check(|world| {
            fault(world);
            world.launch_without_joining();
        })
        .proves(&RULE)
        .mentions(&["httpEndpoint", "has not joined"]);
    }

    #[test]
    fn a_class_that_no_pool_uses_is_quiet() {
        check(|world| {
            let unused = NodeClass { name: "unused".into(), disables_metadata: true, ..world.class().clone() };
            world.kubernetes.classes.edit().push(unused);
        })
        .is_quiet();
    }
}
