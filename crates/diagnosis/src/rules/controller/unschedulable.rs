use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "ControllerUnschedulable",
    area: Area::Controller,
    page: Page {
        meaning: "No node outside Karpenter can take a controller pod. A Warning while one replica runs.",
        proof: "The scheduler has marked the pod unschedulable for over five minutes, and no other finding explains \
                why. For a proposed change, no node has the labels, taints and size that its pod needs.",
        fix: "Add capacity that Karpenter does not manage: a node group or a Fargate profile. Two replicas need two \
              such nodes, from 1.0 in two zones.",
        example: pinned!("ControllerUnschedulable"),
    },
    needs: needs![Pods],
    prove: Some(prove),
    infer: Some(infer),
};

/// Of a controller that is deployed, the scheduler's word is the proof.
fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    if let Some(unplaced) = &cx.controller()?.unplaced {
        proof.add(
            without_a_node(cx, &unplaced.why, unplaced.is_only_a_spare)
                .seen(Kubernetes, format!("Among the nodes that are not Karpenter's, {}", unplaced.why)),
        );
    }
    cx.pods().map(drop)
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let why = cx
        .pods()
        .ok()?
        .iter()
        .find_map(|pod| pod.unschedulable.as_ref())
        .filter(|_| symptom.is(Sign::ControllerPending))?;
    let runs = cx.pods().ok()?.iter().any(|pod| pod.node.is_some());
    Some(without_a_node(cx, why, runs).beyond_state_if(true))
}

fn without_a_node(cx: &Context, why: &str, runs: bool) -> Cause {
    let what = if runs { "the controller's spare replica" } else { "the controller" };
    Cause::confirmed(cx.deployment_subject(), format!("No node can take {what}: {why}"))
        .warning_if(runs)
        .fix(
            "Add or enlarge a node group that Karpenter does not manage, or a Fargate profile. Each replica needs \
                 a node of its own, and tolerates only CriticalAddonsOnly.",
        )
        .fix("Do not let the controller run on Karpenter's nodes: it could remove the node that it runs on.")
        .causing([Effect::Shows(Sign::ControllerPending)])
        .causing((!runs).then_some(Effect::ControllerDown))
        .hiding(needs![Pods])
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        let pod = world.pod();
        (pod.node, pod.ready, pod.unschedulable) =
            (None, false, Some("0/2 nodes are available: 2 Insufficient cpu.".into()));
    }

    #[test]
    fn no_replica_has_a_node() {
        check(fault).proves(&RULE).mentions(&["Insufficient cpu"]);
    }

    #[test]
    fn a_pending_spare_is_a_warning() {
        check(|world| {
            let running = world.pod().clone();
            fault(world);
            world.pod().leader = false;
            world.kubernetes.pods.edit().push(running);
        })
        .warns(&RULE);
    }

    #[test]
    fn the_scheduler_gets_a_minute_after_a_node_turns_ready() {
        let with_a_node_ready_for = |minutes| {
            check(|world| {
                fault(world);
                world.pod().unschedulable = Some("0/2 nodes are available: 2 node(s) had untolerated taint(s).".into());
                let (r#type, status) = ("Ready".into(), "True".into());
                let ready = Condition { r#type, status, last_transition_time: ago(minutes), ..Condition::default() };
                world.kubernetes.nodes.edit()[0].ready = Some(ready);
            })
        };
        assert_eq!(with_a_node_ready_for(0).0.findings, []);
        with_a_node_ready_for(2).proves(&RULE);
    }

    #[test]
    fn a_new_pod_may_wait() {
        let checked = check(|world| {
            fault(world);
            world.pod().created = ago(1);
        });
        assert_eq!((checked.0.findings.len(), checked.condition("Ready")), (0, ("Unknown", "Starting")));
    }
}
