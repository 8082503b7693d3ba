use karpenter_health_cluster::{Condition, Trouble};

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "NodeUnhealthy",
    area: Area::Nodes,
    page: Page {
        meaning: "A node that had worked has been NotReady for over 35 minutes, and nothing replaces it: Karpenter \
            does that only with node repair on. It is a Warning.",
        proof: "The Node's `Ready` condition, while its claim has initialized and is not being deleted.",
        fix: "Delete its claim. Turn on the feature gate `NodeRepair` to have Karpenter do that.",
        example: pinned!("NodeUnhealthy"),
    },
    needs: needs![Fleet],
    prove: Some(prove),
    infer: Some(infer),
};

const REPAIR: &str = "Karpenter replaces such nodes itself only with the feature gate NodeRepair.";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    // Karpenter can work without this being known, and `DisruptionReady` says that it is not.
    for (pool, nodes) in cx.troubled(Trouble::LongUnready).map_err(|_| Unknown::Undecidable)? {
        let names = Vec::from_iter(nodes.iter().map(|node| node.name()));
        let unready = nodes.iter().take(crate::rules::disruption::SHOWN_NODES).filter_map(|node| {
            let Condition { last_transition_time: since, message: words, .. } = node.unready()?;
            Some(format!("Node {} has been NotReady since {since:.0}: {words}", node.name()))
        });
        let cause = Cause::confirmed(
            Subject::Pool(pool.into()),
            format!("NodePool {pool} has nodes that stay NotReady: {}.", list(&names, 3)),
        )
        .warning()
        .counting(nodes.len())
        .seen_all(Kubernetes, unready)
        .fix(format!("{REPAIR} If many fail at once, look for a common cause first. This replaces one:"));
        proof.add(cause.run(sh!("kubectl delete nodeclaim {}", nodes[0].claim.name)));
    }
    Ok(())
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::NodeSilent).then(|| {
        Cause::likely(
            Subject::Node("unnamed".into()),
            "A node is NotReady. The usual causes are a lack of memory and a lost instance.",
        )
        .warning()
        .fix(format!("If it stays so, delete its NodeClaim. {REPAIR} This shows what holds it:"))
        .run(sh!("karpenter-health why node NAME"))
        .causing([Effect::like(symptom)])
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.make_unready(70);
    }

    #[test]
    fn only_a_node_that_had_worked_and_has_been_down_for_long() {
        check(fault).warns(&RULE).mentions(&["worker-0", "Kubelet stopped"]);
        check(|world| world.make_unready(20)).is_quiet();
        check(|world| {
            fault(world);
            world.claim().initialized = None;
        })
        .is_quiet();
        paste("  Ready  Unknown  Mon, 21 Sep 2026  NodeStatusUnknown  Kubelet stopped posting node status.")
            .warns(&RULE);
    }
}
