use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "NodeClassNotFound",
    area: Area::Provisioning,
    page: Page {
        meaning: "A NodePool refers to an EC2NodeClass that does not exist. Karpenter then reports no NodePools, or \
            exceeded limits.",
        proof: "The pool's `nodeClassRef` against the classes. Auto Mode pools are left alone.",
        fix: "Correct the name, or create the class.",
        example: pinned!("NodeClassNotFound"),
    },
    needs: needs![Classes, Pools],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let classes = cx.k8s.classes.require()?;
    for pool in cx.pools()?.into_iter().filter(|pool| !classes.iter().any(|class| class.name == pool.class)) {
        let existing =
            if classes.is_empty() { "none".into() } else { list(classes.iter().map(|class| &class.name), 6) };
        proof.add(
            Cause::confirmed(
                pool,
                format!("{} refers to EC2NodeClass {}, which does not exist.", pool.subject(), pool.class),
            )
            .seen(Kubernetes, format!("The classes are: {existing}"))
            .edit(format!("Correct spec.template.spec.nodeClassRef.name, or create the class {}.", pool.class))
            .causing([Effect::Names(Sign::ClassNotFound, pool.class.clone()), Effect::Stalls(pool.into())]),
        );
    }
    Ok(())
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    let class = symptom.name().filter(|_| symptom.is(Sign::ClassNotFound))?;
    Some(
        Cause::likely(
            Subject::Class(class.into()),
            format!("A NodePool refers to EC2NodeClass {class}, which does not exist."),
        )
        .fix("Compare the pools' nodeClassRef with `kubectl get ec2nodeclasses`.")
        .causing([Effect::Names(Sign::ClassNotFound, class.into()), Effect::Stalls(symptom.subject.clone())]),
    )
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.kubernetes.pools.edit().push(NodePool {
            name: "gpu".into(),
            class: "gpus".into(),
            labels: labels([("karpenter.sh/capacity-type", "on-demand")]),
            ..NodePool::default()
        });
        world.give_claim_to("gpu");
    }

    #[test]
    fn it_is_behind_the_limits_message() {
        check(|world| {
            fault(world);
            world.logs(r#"all available instance types exceed limits for nodepool: "gpu""#);
        })
        .proves(&RULE)
        .mentions(&["gpus"]);
    }

    #[test]
    fn an_auto_mode_pool_is_left_alone() {
        check(|world| {
            fault(world);
            world.kubernetes.pools.edit()[1].foreign = true;
        })
        .is_quiet();
    }
}
