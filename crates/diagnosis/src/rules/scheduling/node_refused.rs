use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "NodeRefusedByScheduler",
    area: Area::Scheduling,
    page: Page {
        meaning: "Karpenter expects a workload's pods to fit a node, and kube-scheduler does not place them there. \
            Karpenter then waits, or launches more nodes of the same kind. It is a Warning.",
        proof: "Karpenter's last Event nominates the pod for a node that is ready, and the pod has waited ten \
            minutes. It is `Likely`, as other pods may have taken that room.",
        fix: FIX,
        example: pinned!("NodeRefusedByScheduler"),
    },
    needs: needs![Claims, PendingPods, Refusals],
    prove: Some(prove),
    infer: None,
};

pub const FIX: &str = "Act on kube-scheduler's message. The real node may be smaller than Karpenter reckons, as when user \
    data reserves more than the class's spec.kubelet says, or may have a taint or a label that its pool does not state.";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    cx.k8s.claims.require()?;
    cx.k8s.pending_pods.require()?;
    proof.each(cx.waiting_pods(), |waiting| {
        let pod = waiting.first.pod;
        Ok(pod.waiting_since().and_then(|since| cx.place_refused_by_the_scheduler(&pod.name, since)).map(|place| {
            super::of_workload(
                waiting.first,
                "Karpenter has a node for its pods, and kube-scheduler does not place them there.",
            )
            .likely_if(true)
            .seen(Kubernetes, format!("Karpenter says that it should schedule on {place}"))
            .fix(format!("{FIX} This quotes that message:"))
            .run(why_pod(&pod.name))
        }))
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn nominate(world: &mut Snapshot, place: &str) {
        world.leave_any_pod_pending();
        let nomination = Nomination::of_event(&format!("Pod should schedule on: {place}"), ago(2));
        world.kubernetes.nominations.insert("apps/web".into(), nomination);
    }

    pub fn fault(world: &mut Snapshot) {
        nominate(world, "nodeclaim/default-x7k2p, node/worker-0");
    }

    #[test]
    fn it_is_the_workloads_warning_and_no_stall() {
        check(fault).warns(&RULE).mentions(&["worker-0"]);
    }

    #[test]
    fn a_node_that_is_not_ready_yet_or_never_came_is_not_refused() {
        let initialized = |minutes: Option<i64>| {
            check(|world| {
                nominate(world, "nodeclaim/default-x7k2p");
                let lately = &mut world.kubernetes.claims.edit().lately_initialized;
                lately.extend(minutes.map(|minutes| ("default-x7k2p".into(), ago(minutes))));
            })
        };
        initialized(Some(2)).warns(&RULE);
        initialized(Some(0)).lacks(&RULE);
        initialized(None).lacks(&RULE);
        check(|world| {
            fault(world);
            world.stick_claim("Initialized", "NodeNotReady", 2);
        })
        .is_quiet();
    }
}
