use karpenter_disruption::Blocker;
use karpenter_health_cluster::Trouble;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "DriftBlocked",
    area: Area::Disruption,
    page: Page {
        meaning: "Nodes have been drifted for over a day, and something keeps Karpenter from replacing them. They keep \
            their old image and settings. It is a Warning.",
        proof: "A PodDisruptionBudget, a `do-not-disrupt` annotation, or Karpenter's Event that the pods would not \
            fit elsewhere. A budget of `0`, or a window that somebody set, is left alone.",
        fix: "Lift the blocker, or set `terminationGracePeriod` in the pool, with which drift overrides the \
            blockers of pods.",
        example: pinned!("DriftBlocked"),
    },
    needs: needs![Pods, Pools, Fleet, Pdbs, Tenants],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.each(cx.troubled(Trouble::LongDrifted)?, |(pool, nodes)| {
        cx.needs_a_working_controller()?;
        let mut held = Vec::new();
        for &node in &nodes {
            let mut blockers = cx.assess(node)?.blockers;
            let is_frozen_on_purpose = blockers.iter().any(
                |blocker| matches!(blocker, Blocker::Budget { budget, allowed: 0, .. } if budget.schedule.is_none()),
            );
            blockers.retain(|blocker| {
                !blocker.passes()
                    && !matches!(blocker, Blocker::InvalidBudget { .. } | Blocker::PinnedPod { until: Some(_), .. })
            });
            held.extend((!blockers.is_empty() && !is_frozen_on_purpose).then_some((node, blockers)));
        }
        let Some((first, blockers)) = held.first() else { return Ok(None) };
        let (reason, since) = first.claim.drift.clone().unwrap_or_default();
        let message =
            format!("Drifted nodes of NodePool {pool} have not been replaced for over a day: {}.", blockers[0]);
        let cause = super::of_pool(pool, message)
            .counting(nodes.len())
            .seen(Kubernetes, format!("{} has had {reason} since {since:.0}", first.name()));
        Ok(Some(super::with_blockers(cx, cause, &held)))
    })
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    let headline = "Karpenter cannot disrupt a node, which matters only if that node is drifted or underused.";
    super::from_words(symptom, Sign::DisruptionBlocked, headline)
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.drift_for(3000);
        world.guard_with_a_pdb();
    }

    #[test]
    fn a_pdb_holds_it_and_only_the_advisory_condition_fails() {
        let checked = check(fault);
        checked.warns(&RULE).mentions(&["apps/web", "AMIDrift"]);
        assert_eq!([checked.condition("Ready").0, checked.condition("DisruptionReady").0], ["True", "False"]);
    }

    #[test]
    fn recent_drift_a_current_node_a_grace_period_and_a_budget_of_zero_are_quiet() {
        let changes: [fn(&mut Snapshot); 4] = [
            |world| world.drift_for(600),
            |world| world.claim().drift = None,
            |world| world.claim().termination_grace_period = Some("48h".into()),
            |world| world.pool().disruption.budgets = Some(vec![Budget { nodes: "0".into(), ..Budget::default() }]),
        ];
        for change in changes {
            check(|world| {
                fault(world);
                change(world);
            })
            .is_quiet();
        }
    }

    #[test]
    fn a_denied_read_of_pdbs_makes_only_the_advisory_condition_unknown() {
        let checked = check(|world| {
            fault(world);
            world.kubernetes.pdbs =
                Fact::Unreadable(karpenter_health_cluster::Gap::failed(Source::Kubernetes, "it is forbidden"));
        });
        assert_eq!(
            [checked.condition("Ready"), checked.condition("DisruptionReady")],
            [("True", "Healthy"), ("Unknown", "SourceUnavailable")]
        );
    }

    #[test]
    fn each_releases_event_is_known_if_pasted() {
        for said in [
            r#"Cannot disrupt Node: pdb "apps/web" prevents pod evictions"#,
            "Pdb prevents pod evictions (PodDisruptionBudget=[apps/web])",
            r#"Pod has "karpenter.sh/do-not-disrupt" annotation (Pod=apps/web)"#,
        ] {
            paste(format!("  Normal  DisruptionBlocked  2m (x9 over 1h)  karpenter  {said}"))
                .warns(&RULE)
                .mentions(&["apps/web"]);
        }
    }
}
