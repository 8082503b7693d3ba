use itertools::Itertools;
use karpenter_health_api::Source;
use karpenter_health_cluster::{Replacement, Trouble};

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "NodeChurn",
    area: Area::Disruption,
    page: Page {
        meaning: "A pool's nodes are disrupted within minutes of their launch, and so are the ones that replace them. \
            It is a Warning.",
        proof: "The last 15 minutes of the record or the log show young nodes being disrupted, and then more that were launched after \
            that: 3 for drift, or for consolidation 6 and a fifth of the pool. One wave after an edit, and the \
            removal of empty nodes, are left alone.",
        fix: "For drift, stop whatever keeps changing the pool, the class or the instances. For consolidation, \
            raise `consolidateAfter`.",
        example: pinned!("NodeChurn"),
    },
    needs: needs![Pools, Logs],
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    for (pool, reason) in cx.pools()?.into_iter().flat_map(|pool| [(pool, "drifted"), (pool, "underutilized")]) {
        let is_its =
            |young: &&Replacement| young.reason == reason && Subject::pool_of_claim(&young.claim) == pool.into();
        let young = Vec::from_iter(cx.snapshot.replacements.iter().filter(is_its));
        let first = young.iter().map(|young| young.disrupted).min();
        let again = Vec::from_iter(young.iter().filter(|young| Some(young.launched) > first));
        let size = cx
            .k8s
            .claims
            .peek()
            .and_then(|claims| claims.by_pool.as_ref()?.get(&pool.name))
            .map_or(0, |claims| claims.count);
        if (again.len() as u64) < if reason == "drifted" { 3 } else { (size / 5).max(6) } {
            continue;
        }
        let drifted = cx.troubled(Trouble::DriftedYoung).unwrap_or_default().remove(pool.name.as_str());
        let drift = drifted.into_iter().flatten().find_map(|node| Some(node.claim.drift.as_ref()?.0.as_str()));
        let drift = commonest(again.iter().filter_map(|young| young.drift.as_deref()))
            .or(drift)
            .filter(|_| reason == "drifted");
        let moved = commonest(again.iter().flat_map(|young| &young.workloads).map(String::as_str))
            .filter(|_| reason != "drifted");
        let driver = moved.map(|workload| format!(" The pods of {workload} move most often.")).unwrap_or_default();
        let lives = again.iter().take(3).map(|young| {
            format!("{} was launched at {:.0}, and disrupted at {:.0}", young.claim, young.launched, young.disrupted)
        });
        let why = drift.map(|drift| format!(" ({drift})")).unwrap_or_default();
        proof.add(
            super::of_pool(
                &pool.name,
                format!(
                    "Young nodes of NodePool {} are replaced again and again, as {reason}{why}.{driver}",
                    pool.name
                ),
            )
            .counting(young.len())
            .seen_all(
                if again.iter().any(|young| !young.workloads.is_empty()) { Kubernetes } else { Source::Logs },
                lives,
            )
            .fix(advice(reason, drift)),
        );
    }
    cx.snapshot.logs.gaps().next().map_or(Ok(()), |gap| Err(Unknown::Gap(gap.clone())))
}

fn commonest<'n>(names: impl Iterator<Item = &'n str>) -> Option<&'n str> {
    names.counts().into_iter().max_by_key(|(name, count)| (*count, std::cmp::Reverse(*name))).map(|(name, _)| name)
}

fn advice(reason: &str, drift: Option<&str>) -> &'static str {
    match (reason, drift) {
        ("underutilized", _) => {
            "Raise the pool's consolidateAfter, and look for pods whose preferences ask for larger nodes than they need."
        }
        (_, Some("SecurityGroupDrift")) => {
            "Something adds a security group to the instances. Stop it, or select that group in the class too."
        }
        (_, Some("RequirementsDrifted")) => "New nodes lack a label that the pool requires. Correct that requirement.",
        (_, Some("NodePoolDrifted" | "NodeClassDrift")) => {
            "Two writers take turns at the pool or its class, and its managedFields name them."
        }
        _ => "Read the Drifted condition of a new NodeClaim, and stop whatever keeps changing what it names.",
    }
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    /// Each is a launch and a disruption, in minutes ago.
    fn replace(world: &mut Snapshot, reason: &str, lives: &[(i64, i64)]) {
        world.replacements.extend(lives.iter().enumerate().map(|(number, (launched, disrupted))| Replacement {
            claim: format!("default-a{number}"),
            launched: ago(*launched),
            disrupted: ago(*disrupted),
            reason: reason.into(),
            ..Replacement::default()
        }));
    }

    const LOOP: [(i64, i64); 4] = [(14, 12), (11, 9), (8, 6), (5, 3)];

    pub fn fault(world: &mut Snapshot) {
        replace(world, "drifted", &LOOP);
        (world.claim().created, world.claim().drift) = (ago(2), Some(("SecurityGroupDrift".into(), ago(1))));
    }

    #[test]
    fn a_loop_is_named_by_its_drift() {
        check(fault).warns(&RULE).mentions(&["SecurityGroupDrift"]);
    }

    #[test]
    fn the_record_names_the_workload_that_keeps_moving() {
        check(|world| {
            replace(world, "underutilized", &[(14, 13), (12, 11), (10, 9), (8, 7), (6, 5), (4, 3), (2, 1)]);
            world.replacements.iter_mut().for_each(|young| young.workloads = vec!["Job/apps/report".into()]);
            world.replacements[3].workloads.insert(0, "Deployment/apps/api".into());
        })
        .warns(&RULE)
        .mentions(&["Job/apps/report move most"]);
    }

    #[test]
    fn one_wave_empty_nodes_and_a_little_consolidation_are_quiet() {
        check(|world| replace(world, "drifted", &[(14, 9), (14, 8), (14, 7), (13, 6), (13, 5)])).is_quiet();
        check(|world| replace(world, "empty", &LOOP)).is_quiet();
        check(|world| replace(world, "underutilized", &LOOP)).is_quiet();
    }
}
