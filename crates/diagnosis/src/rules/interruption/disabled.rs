use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "InterruptionHandlingDisabled",
    area: Area::Interruption,
    page: Page {
        meaning: "A NodePool uses Spot and no interruption queue is set, so Spot nodes are reclaimed without being \
                  drained. Always a Warning.",
        proof: "A pool admits Spot, and `INTERRUPTION_QUEUE` is empty.",
        fix: "Create the queue and its rules, and set `settings.interruptionQueue`. If Node Termination Handler does \
              this job, `ignore` the finding.",
        example: pinned!("InterruptionHandlingDisabled"),
    },
    needs: needs![Pools],
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let settings = &cx.controller()?.settings;
    if settings.interruption_queue.is_some() || settings.incomplete {
        return Ok(());
    }
    let pools: Vec<&String> =
        cx.pools()?.into_iter().filter(|pool| pool.admits_capacity("spot")).map(|pool| &pool.name).collect();
    if !pools.is_empty() {
        proof.add(
            Cause::confirmed(
                cx.deployment_subject(),
                format!(
                    "NodePool {} uses Spot, and no interruption queue is set, so nodes are reclaimed without being \
                     drained.",
                    list(pools, 3)
                ),
            )
            .warning()
            .seen(Kubernetes, "INTERRUPTION_QUEUE is not set")
            .edit(
                "Create the queue and its EventBridge rules, and set the Helm value settings.interruptionQueue to its \
                 name.",
            ),
        );
    }
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.use_spot(&["spot"]);
        world.controller().settings.interruption_queue = None;
    }

    #[test]
    fn spot_without_a_queue() {
        check(fault).warns(&RULE);
    }

    #[test]
    fn the_queue_may_come_from_a_config_map() {
        check(|world| {
            fault(world);
            world.controller().settings.incomplete = true;
        })
        .is_quiet();
    }
}
