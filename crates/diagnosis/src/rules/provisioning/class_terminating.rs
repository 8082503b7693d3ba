use karpenter_health_cluster::{NodePool, condition};

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "NodeClassTerminating",
    area: Area::Provisioning,
    page: Page {
        meaning: "An EC2NodeClass is being deleted, as after a prune, so its pools launch nothing. Its NodeClaims \
            keep it from going.",
        proof: "The class has a deletion timestamp, and a NodePool still refers to it.",
        fix: "A deletion cannot be undone. Apply the class under a new name and point the pools at it.",
        example: pinned!("NodeClassTerminating"),
    },
    needs: needs![Classes, Pools],
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    for class in cx.classes()? {
        let pools = cx.pools_behind(&class.into());
        let is_reported = |pool: &&NodePool| {
            condition(&pool.conditions, "NodeClassReady").is_some_and(|ready| ready.reason == "NodeClassTerminating")
        };
        let remaining: Vec<_> = pools.iter().filter(|pool| pool.deleted.is_none()).collect();
        if remaining.is_empty() || (class.deleted.is_none() && !pools.iter().any(is_reported)) {
            continue;
        }
        let holders = cx.k8s.claims.peek().and_then(|claims| claims.by_class.get(&class.name));
        let held = holders.map(|claims| {
            format!("Its NodeClaims hold it: {} in all, such as {}", claims.count, list(&claims.examples, 3))
        });
        let since = class.deleted.map(|deleted| format!(" since {deleted:.0}")).unwrap_or_default();
        let names = list(remaining.iter().map(|pool| &pool.name), 3);
        proof.add(
            Cause::confirmed(
                class,
                format!("{} is being deleted, so NodePool {names} launches nothing.", class.subject()),
            )
            .seen(Kubernetes, format!("It is terminating{since}"))
            .seen_all(Kubernetes, held)
            .fix(
                "A deletion cannot be undone. Apply the class again under a new name, and put that name in the \
                     pools' nodeClassRef. Their nodes then drift, and the old class goes with the last of them.",
            )
            .fix("Do not remove its finalizer while it has claims: that leaks its instance profile.")
            .causing([Effect::Stalls(class.into())]),
        );
    }
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.class().deleted = Some(ago(60));
        world.pool_fails("NodeClassReady", "NodeClassTerminating", "NodeClass is Terminating");
    }

    #[test]
    fn the_only_class_was_pruned() {
        assert_eq!(check(fault).proves(&RULE).mentions(&["default-a1b2c"]).0.findings.len(), 1);
    }

    #[test]
    fn a_class_that_its_pools_have_left_may_go() {
        check(|world| {
            let old = NodeClass { name: "old".into(), deleted: Some(ago(60)), ..world.class().clone() };
            world.kubernetes.classes.edit().push(old);
        })
        .is_quiet();
    }
}
