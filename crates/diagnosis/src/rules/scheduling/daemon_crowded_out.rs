use std::collections::BTreeMap;

use karpenter_health_cluster::{
    Member, NoRoom, Place,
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
    let mut lasting = BTreeMap::<_, Vec<_>>::new();
    for Member { group, pod } in cx.k8s.pending_pods.require()?.members() {
        if let Place::NoRoom(lack) = &pod.place
            && !within(lack.since, cx.now, GRACE)
        {
            lasting.entry(&group.workload).or_default().push((lack.since, &pod.name, &**lack));
        }
    }
    proof.each(lasting, |(daemon_set, mut pods)| {
        pods.sort_by_key(|(since, name, _)| (*since, *name));
        let seen = |(_, pod, lack): &(_, &String, &NoRoom)| format!("Pod {pod} on {}: {}", lack.node, lack.lacks);
        let why = "Its pods have no room on their nodes, and Karpenter launches nothing for a DaemonSet.";
        let cause = Cause::confirmed(daemon_set.clone(), why).warning();
        Ok(Some(cause.counting(pods.len()).seen_all(Kubernetes, pods.iter().take(3).map(seen)).fix(FIX)))
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn crowd_out(world: &mut Snapshot, minutes: i64) {
        let place = Place::NoRoom(Box::new(NoRoom {
            node: "worker-0".into(),
            since: ago(minutes),
            lacks: "Insufficient cpu".into(),
        }));
        let pods = vec![Pod { name: "kube-system/logs-x7k2p".into(), place, ..Pod::default() }];
        world.kubernetes.pending_pods.edit().0.push(PodGroup {
            workload: Subject::DaemonSet("kube-system/logs".into()),
            pods,
            ..PodGroup::default()
        });
    }

    pub fn fault(world: &mut Snapshot) {
        crowd_out(world, 20);
    }

    #[test]
    fn it_counts_once_it_has_lasted() {
        check(fault).warns(&RULE).mentions(&["DaemonSet/kube-system/logs", "priority"]);
        check(|world| crowd_out(world, 1)).is_quiet();
    }
}
