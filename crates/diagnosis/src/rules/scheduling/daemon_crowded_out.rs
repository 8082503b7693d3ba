use karpenter_health_cluster::{
    CrowdedDaemon,
    time::{GRACE, within},
};

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "DaemonSetPodHasNoRoom",
    area: Area::Scheduling,
    page: Page {
        meaning: "A DaemonSet's pods do not fit on nodes of Karpenter's, as when the DaemonSet came or grew after \
            they were launched. Karpenter neither resizes nor replaces a node for that. It is a Warning.",
        proof: "kube-scheduler's message on a pod that has waited five minutes for its node.",
        fix: FIX,
        example: pinned!("DaemonSetPodHasNoRoom"),
    },
    needs: needs![Claims, PendingPods],
    prove: Some(prove),
    infer: None,
};

pub const FIX: &str = "Give the DaemonSet a priorityClassName above the workloads' priority. kube-scheduler then makes room \
    for it, and Karpenter finds nodes for the pods that have to move.";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    cx.k8s.claims.require()?;
    cx.k8s.pending_pods.require()?;
    let mut lasting = Vec::from_iter(cx.k8s.crowded_daemons.iter().filter(|it| !within(it.since, cx.now, GRACE)));
    lasting.sort_by_key(|it| (&it.daemon_set, it.since, &it.pod));
    proof.each(lasting.chunk_by(|a, b| a.daemon_set == b.daemon_set), |pods| {
        let seen = |CrowdedDaemon { pod, node, lacks, .. }: &&CrowdedDaemon| format!("Pod {pod} on {node}: {lacks}");
        let why = "Its pods have no room on their nodes, and Karpenter launches nothing for a DaemonSet.";
        let cause = Cause::confirmed(Subject::DaemonSet(pods[0].daemon_set.clone()), why).warning();
        Ok(Some(cause.counting(pods.len()).seen_all(Kubernetes, pods.iter().take(3).map(seen)).fix(FIX)))
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.kubernetes.crowded_daemons.push(CrowdedDaemon {
            daemon_set: "kube-system/logs".into(),
            pod: "kube-system/logs-x7k2p".into(),
            node: "worker-0".into(),
            since: ago(20),
            lacks: "Insufficient cpu".into(),
        });
    }

    #[test]
    fn it_counts_once_it_has_lasted() {
        check(fault).warns(&RULE).mentions(&["DaemonSet/kube-system/logs", "priority"]);
        check(|world| {
            fault(world);
            world.kubernetes.crowded_daemons[0].since = ago(1);
        })
        .is_quiet();
    }
}
