use karpenter_health_cluster::Gap;
use karpenter_scheduling::Fit;

use crate::{model::WaitingPod, rules::prelude::*};

pub const RULE: Rule = Rule {
    reason: "ProvisioningStalled",
    area: Area::Provisioning,
    page: Page {
        meaning: "Pods that a ready pool could serve have waited ten minutes, no node came for them, and nothing \
            else explains it.",
        proof: "The scheduling model says that the pod fits the pool, with its instance types, limits and \
            DaemonSets, and Karpenter has not refused it. The pool has launched nothing for ten minutes, and has no node on its way. It is \
            always `Likely`, as prices and capacity are hidden in Karpenter.",
        fix: "Delete a claim that never launched, since one blocks every pool. Otherwise check that the \
            controller has enough CPU, and restart it.",
        example: pinned!("ProvisioningStalled"),
    },
    needs: needs![Pods, DaemonSets, Pools, Claims, PendingPods, Refusals, Neighbours, Catalogue],
    prove: Some(prove),
    infer: Some(infer),
};

/// A pod of which the model cannot tell is a gap in the proof that pods get nodes.
fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    cx.pools()?;
    cx.k8s.claims.require()?;
    cx.k8s.pending_pods.require()?;
    proof.each(cx.waiting_pods(), |waiting| {
        let pools = cx.idle_pools_of(waiting);
        let Some((_, fit)) = pools.iter().min_by_key(|(_, fit)| fit.distance()) else { return Ok(None) };
        let (pod, refusal) = (&waiting.first.pod.name, cx.k8s.refusals.known(&waiting.first.pod.name));
        match (fit, refusal) {
            (Fit::CannotTell(_), _) if let Some(gap) = cx.gap_in_judging(waiting.first) => {
                Err(Unknown::Gap(gap.clone()))
            }
            (_, Err(gap @ Unknown::Gap(_))) => Err(gap),
            // Karpenter answers every pod that it looks at, so its silence may be a stall.
            (Fit::CannotTell(what), Ok(_)) => Err(Unknown::Gap(Gap::failed(
                Kubernetes,
                format!("Karpenter has neither served nor refused {pod}, and it is not known {what}"),
            ))),
            (Fit::CannotTell(what), Err(_)) => Err(Unknown::out_of_sight(
                Kubernetes,
                format!("whether a pool can serve {pod}, as it is not known {what}"),
            )),
            _ => Ok(None),
        }
    })
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let Subject::Pod(name) = &symptom.subject else { return None };
    let was_read = |waiting: &&WaitingPod| cx.k8s.claims.peek().is_some() && cx.gap_in_judging(waiting.first).is_none();
    let waiting = cx.waiting_pod(name).filter(|waiting| was_read(waiting) && cx.has_ready_pod())?;
    let (pool, _) = cx.idle_pools_of(waiting).into_iter().find(|(_, fit)| *fit == Fit::Fits)?;
    let others = Some(waiting.first.group.count() - 1)
        .filter(|others| *others > 0)
        .map(|others| format!(", as do {others} like it"));
    let cause = Cause::likely(
        pool,
        format!("Pods that {} could serve have waited over ten minutes, and no node came.", pool.subject()),
    )
    .beyond_state_if(true)
    .seen(Kubernetes, format!("Pod {name} fits the pool{}", others.unwrap_or_default()))
    .causing([Effect::ShowsFor(Sign::PodsPending, pool.into()), Effect::Shows(Sign::SyncWaiting)]);
    let unlaunched = cx.other_symptoms.iter().find(|symptom| symptom.is(Sign::ClaimUnlaunched));
    Some(match unlaunched.map(|symptom| (symptom, &symptom.subject)) {
        Some((symptom, Subject::Claim(claim))) => cause
            .shown_by(symptom)
            .fix("One claim without an instance stops every pool, until it launches or is deleted:")
            .run(sh!("kubectl delete nodeclaim {}", claim))
            .causing([Effect::Shows(Sign::ClaimUnlaunched)]),
        _ => cause
            .fix("The pod's Events show whether Karpenter has looked at it:")
            .run(describe_pod(name))
            .fix("If it has not, check that the controller is not starved of CPU, and restart it:")
            .run(restart(cx)),
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.leave_any_pod_pending();
    }

    fn with(change: fn(&mut Snapshot)) -> Checked {
        check(|world| {
            fault(world);
            change(world);
        })
    }

    #[test]
    fn a_pod_fits_and_nothing_happens() {
        check(fault).suspects(&RULE).mentions(&["apps/web"]);
    }

    #[test]
    fn a_claim_that_never_launches_blocks_everything() {
        let checked = with(|world| {
            world.stick_claim("Launched", "AwaitingReconciliation", 30);
            world.logs("cluster is waiting on sync for extended duration");
        });
        assert_eq!(checked.suspects(&RULE).mentions(&["kubectl delete nodeclaim default-x7k2p"]).0.findings.len(), 1);
    }

    #[test]
    fn karpenter_gets_time_to_act() {
        with(|world| world.wait_for(8)).is_quiet();
        with(|world| world.stick_claim("Registered", "NodeNotFound", 2)).is_quiet();
        with(|world| world.pool().edited = Some(ago(1))).is_quiet();
        with(|world| world.kubernetes.lease.edit().acquired = ago(1)).is_quiet();
    }

    #[test]
    fn a_pod_that_no_pool_could_take_is_not_a_stall() {
        with(|world| world.pending_pod().requests = Resources::default().with("cpu", 64)).lacks(&RULE);
        with(|world| world.pending_pod().selector = vec![Requirement::one_of("team", ["ml"])]).lacks(&RULE);
        with(|world| world.pending_pod().matches_fields = true).lacks(&RULE);
    }

    #[test]
    fn a_proof_that_was_not_made_is_unknown() {
        with(|world| {
            world.aws.catalogue = Fact::Unreadable(karpenter_health_cluster::Gap::failed(Source::Ec2, "slow"))
        })
        .is_unknown();
        with(|world| world.pending_pod().has_resource_claims = true).is_unknown();
    }

    #[test]
    fn a_pool_may_carry_a_node_groups_label() {
        fn asking_for(group: &str, world: &mut Snapshot) {
            world.pool().labels = labels([("eks.amazonaws.com/nodegroup", "moved")]);
            world.pending_pod().selector = vec![Requirement::one_of("eks.amazonaws.com/nodegroup", [group])];
        }
        with(|world| asking_for("moved", world)).suspects(&RULE);
        with(|world| asking_for("system", world)).is_quiet();
    }
}
