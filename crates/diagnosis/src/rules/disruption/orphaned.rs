use karpenter_health_cluster::Trouble;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "NodeClaimOrphaned",
    area: Area::Disruption,
    page: Page {
        meaning: "A NodeClaim has registered, and its Node no longer exists. Its instance may still run, and Karpenter \
            can neither use nor disrupt it. It is a Warning.",
        proof: "The claim is over 15 minutes old, is not being deleted, and names a Node that is absent.",
        fix: "Delete the claim, which terminates its instance. Then find out what removed the Node's finalizer.",
        example: pinned!("NodeClaimOrphaned"),
    },
    needs: needs![Pods, Fleet],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    for (pool, nodes) in cx.troubled(Trouble::LostNode)? {
        cx.needs_a_working_controller()?;
        let lost = nodes
            .iter()
            .take(super::SHOWN_NODES)
            .map(|node| format!("NodeClaim {} names the Node {}, which does not exist", node.claim.name, node.name()));
        let cause = super::of_pool(pool, format!("NodeClaims of NodePool {pool} have lost their Nodes."))
            .counting(nodes.len())
            .seen_all(Kubernetes, lost)
            .fix("Delete them, which terminates their instances:");
        proof.add(
            nodes
                .iter()
                .take(super::SHOWN_NODES)
                .fold(cause, |cause, node| cause.run(sh!("kubectl delete nodeclaim {}", node.claim.name))),
        );
    }
    Ok(())
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    let headline =
        "A NodeClaim has no Node. That is usual in its first minutes; later, its node never joined or was deleted.";
    super::from_words(symptom, Sign::ClaimWithoutNode, headline)
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.claim();
        world.kubernetes.fleet.edit().nodes.clear();
    }

    #[test]
    fn only_a_claim_that_had_a_node_and_is_not_leaving() {
        check(fault).warns(&RULE).mentions(&["kubectl delete nodeclaim default-a1b2c"]);
        for change in [|claim: &mut NodeClaim| claim.node = None, |claim: &mut NodeClaim| claim.deleted = Some(ago(1))]
        {
            check(|world| {
                fault(world);
                change(world.claim());
            })
            .is_quiet();
        }
        paste("Normal  DisruptionBlocked  karpenter  Nodeclaim does not have an associated node").warns(&RULE);
    }
}
