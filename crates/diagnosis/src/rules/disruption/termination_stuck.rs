use karpenter_disruption::Want;
use karpenter_health_cluster::{
    Trouble,
    time::{minutes, within},
};

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "NodeTerminationStuck",
    area: Area::Disruption,
    page: Page {
        meaning: "Nodes have been deleting for over 30 minutes past their pods' grace periods. They cost money, and \
            use up their pool's disruption budget. It is a Warning.",
        proof: "The first unfinished stage, of the drain, the volumes, the instance and the finalizers, and what \
            holds it. A node within its `terminationGracePeriod` is left alone.",
        fix: "Lift what holds it. Do not remove Karpenter's finalizer: that leaves the instance running.",
        example: pinned!("NodeTerminationStuck"),
    },
    needs: needs![Pods, Pools, Fleet, Pdbs, Attachments, Tenants],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.each(cx.troubled(Trouble::LongDeleting)?, |(pool, deleting)| {
        let mut nodes = Vec::new();
        for node in deleting {
            nodes.extend(cx.termination_due(node)?.filter(|due| !within(*due, cx.now, minutes(30))).map(|_| node));
        }
        let Some(&first) = nodes.first() else { return Ok(None) };
        cx.needs_a_working_controller()?;
        let held = nodes.iter().map(|node| Ok((*node, cx.assess(*node)?.blockers))).collect::<Known<Vec<_>>>()?;
        let Want::Terminate(stage) = cx.assess(first)?.want else { return Ok(None) };
        let message = format!("Nodes of NodePool {pool} are stuck at {stage}: {}.", list(&held[0].1, 1));
        let since = first.deleted().unwrap_or_default();
        let cause = super::of_pool(pool, message)
            .counting(nodes.len())
            .seen(Kubernetes, format!("{} has been deleting since {since:.0}", first.name()));
        Ok(Some(super::with_blockers(cx, cause, &held).causing([Effect::Shows(Sign::RemovalFailing)])))
    })
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    let headline = "A node's termination waits, which is a fault only if it lasts past its pods' grace periods.";
    super::from_words(symptom, Sign::TerminationStuck, headline)
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.claim().deleted = Some(ago(300));
        world.kubernetes.tenants.edit().0.clear();
        let attachment = Attachment { name: "csi-0123".into(), node: "worker-0".into(), volume: "pv-gone".into() };
        world.kubernetes.attachments.edit().push(attachment);
    }

    #[test]
    fn the_stage_and_what_holds_it_are_named() {
        check(fault).warns(&RULE).mentions(&["detachment of volumes", "csi-0123"]);
        paste("  Warning  FailedDraining  3m  karpenter  Failed to drain node, 7 pods are waiting to be evicted")
            .warns(&RULE);
    }

    #[test]
    fn a_long_grace_period_is_waited_for() {
        let deleting = |change: fn(&mut Snapshot)| {
            check(|world| {
                world.claim().deleted = Some(ago(300));
                change(world);
            })
        };
        deleting(|_| {}).warns(&RULE).mentions(&["apps/web-1"]);
        deleting(|world| world.tenant().guards.grace_seconds = 5 * 3600).is_quiet();
        deleting(|world| world.claim().termination_grace_period = Some("24h".into())).is_quiet();
    }

    #[test]
    fn a_controller_that_is_down_is_the_only_finding() {
        check(|world| {
            fault(world);
            world.kubernetes.lease.edit().renewed = ago(400);
        })
        .lacks(&RULE);
    }
}
