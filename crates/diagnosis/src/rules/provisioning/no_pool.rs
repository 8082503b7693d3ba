use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "NoNodePool",
    area: Area::Provisioning,
    page: Page {
        meaning: "There is no NodePool, so Karpenter launches nothing, which is a Warning. It is an Error if \
                  `spec.nodePools` names a pool that does not exist.",
        proof: "The list of NodePools is empty, Auto Mode's aside. Karpenter's `no nodepools found` proves \
            nothing, as it also means that none is ready.",
        fix: "Create an EC2NodeClass and a NodePool.",
        example: pinned!("NoNodePool"),
    },
    needs: needs![Pools],
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let pools = cx.pools()?;
    for name in cx.judged.iter().filter(|name| pools.iter().all(|pool| pool.name != **name)) {
        proof.add(
            Cause::confirmed(
                Subject::Pool(name.clone()),
                format!("There is no NodePool {name}, which is to be judged."),
            )
            .seen(
                Kubernetes,
                format!("The cluster has {} NodePools: {}", pools.len(), list(pools.iter().map(|pool| &pool.name), 8)),
            )
            .fix("Create that NodePool, or correct its name in spec.nodePools or --node-pools."),
        );
    }
    if pools.is_empty() {
        proof.add(
            Cause::confirmed(cx.deployment_subject(), "There is no NodePool, so Karpenter launches nothing.")
                .warning()
                .seen(Kubernetes, "No NodePool refers to an EC2NodeClass")
                .fix("Create an EC2NodeClass, and a NodePool that refers to it.")
                .causing([Effect::Shows(Sign::NoReadyPool), Effect::Shows(Sign::PodsPending)]),
        );
    }
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.kubernetes.pools.edit().clear();
    }

    #[test]
    fn it_explains_the_log() {
        check(|world| {
            fault(world);
            world.logs("no nodepools found");
        })
        .warns(&RULE)
        .mentions(&["no NodePool is ready"]);
    }

    #[test]
    fn the_message_alone_is_no_proof() {
        check(|world| world.logged("no nodepools found", 8)).is_quiet();
    }
}
