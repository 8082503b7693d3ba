use karpenter_scheduling::Fit;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "ProvisioningStalled",
    area: Area::Provisioning,
    page: Page {
        meaning: "Pods that a ready pool could serve have waited ten minutes, no node came for them, and nothing \
            else explains it.",
        proof: "The scheduling model says that the pod fits the pool, with its instance types, limits and \
            DaemonSets. The pool has launched nothing for ten minutes, and has no node on its way. It is \
            always `Likely`, as prices and capacity are hidden in Karpenter.",
        fix: "Delete a claim that never launched, since one blocks every pool. Otherwise check that the \
            controller has enough CPU, and restart it.",
        example: pinned!("ProvisioningStalled"),
    },
    needs: needs![Pods, DaemonSets, Pools, Claims, PendingPods, Catalogue],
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
        let unread = [cx.aws.catalogue.gap(), cx.k8s.daemon_sets.gap()].into_iter().flatten().next();
        match pools.first().filter(|_| pools.iter().all(|(_, fit)| *fit != Fit::Fits)) {
            Some((_, Fit::CannotTell(what))) => Err(unread.cloned().map(Unknown::Gap).unwrap_or_else(|| {
                Unknown::out_of_sight(
                    Kubernetes,
                    format!("whether a pool can serve {}, as it is not known {what}", waiting.pod.name),
                )
            })),
            _ => Ok(None),
        }
    })
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let Subject::Pod(name) = &symptom.subject else { return None };
    let waiting = cx.waiting_pod(name).filter(|_| cx.has_ready_pod() && cx.k8s.claims.peek().is_some())?;
    let (pool, _) = cx.idle_pools_of(waiting).into_iter().find(|(_, fit)| *fit == Fit::Fits)?;
    let others =
        Some(waiting.pod.others).filter(|others| *others > 0).map(|others| format!(", as do {others} like it"));
    let cause = Cause::likely(
        pool,
        format!("Pods that {} could serve have waited over ten minutes, and no node came.", pool.subject()),
    )
    .beyond_state_if(true)
    .seen(Kubernetes, format!("Pod {name} fits the pool{}", others.unwrap_or_default()))
    .causing([Effect::ShowsFor(Sign::PodsPending, pool.into()), Effect::Shows(Sign::SyncWaiting)]);
    let unlaunched = cx.symptoms.iter().find(|symptom| symptom.is(Sign::ClaimUnlaunched));
    Some(match unlaunched.map(|symptom| (symptom, &symptom.subject)) {
        Some((symptom, Subject::Claim(claim))) => cause
            .shown_by(symptom)
            .fix("One claim without an instance stops every pool, until it launches or is deleted:")
            .run(sh!("kubectl delete nodeclaim {}", claim))
            .causing([Effect::Shows(Sign::ClaimUnlaunched)]),
        _ => cause
            .fix("Karpenter gives its reason in the pod's Events, if it has one:")
            .run(describe_pod(name))
            .fix("If it gives none, check that the controller is not starved of CPU, and restart it:")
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
        with(|world| world.kubernetes.pending_pods.edit()[0].since = ago(8)).is_quiet();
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
    fn an_install_that_may_not_read_the_catalogue_keeps_its_ready() {
        let checked =
            with(|world| world.aws.catalogue = Fact::Unreadable(crate::Gap::out_of_sight(Source::Ec2, "denied")));
        checked.is_quiet();
        assert_eq!(checked.condition("ProvisioningReady"), ("True", "PartiallyChecked"));
    }
}
