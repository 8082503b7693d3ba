use karpenter_scheduling::Ignored;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "PodIgnored",
    area: Area::Scheduling,
    page: Page {
        meaning: "Karpenter will not look at a workload's pods, and before 1.7 says so only in its debug log. It is a \
            Warning.",
        proof: "The pod selects a restricted label or no valid capacity type, has `matchFields`, most prefers a node \
            without a NodePool, or has a volume claim that is missing or cannot be bound. A pod that opts out is left alone.",
        fix: "Correct the pod's selector or affinity, or its volume claim.",
        example: pinned!("PodIgnored"),
    },
    needs: needs![PendingPods, Refusals],
    prove: Some(prove),
    infer: Some(infer),
};

const HEADLINE: &str = "Karpenter ignores its pods";

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    cx.k8s.pending_pods.require()?;
    for pod in cx.k8s.waiting_pods().filter(|it| it.pod.is_lasting(cx.now) && !cx.k8s.leaves_to_other_nodes(it.needs()))
    {
        let needs = pod.needs();
        let mut nodes = cx.k8s.nodes.items();
        let is_for_a_group = nodes.any(|node| !node.labels.is_empty() && needs.selects(&node.labels));
        match cx.why_ignored(pod) {
            None | Some(Ignored::OptsOut) => {}
            Some(Ignored::RestrictedLabel(_)) if is_for_a_group => {}
            Some(why) => proof.add(super::of_workload(pod, &format!("{HEADLINE}: {why}.")).fix(why.remedy())),
        }
    }
    super::refused::prove_by_karpenters_word(cx, proof, &RULE, &format!("{HEADLINE}."));
    Ok(())
}

fn infer(_: &Context, symptom: &Symptom) -> Option<Cause> {
    super::from_words(symptom, Sign::PodIgnored, &format!("{HEADLINE}."))
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.leave_any_pod_pending();
        let placement = VolumePlacement::Unusable("does not exist".into());
        world.give_volume("absent", Fact::Present(placement));
    }

    #[test]
    fn a_missing_claim_is_named_and_an_opt_out_is_not() {
        check(fault).warns(&RULE).mentions(&["absent"]);
        check(|world| {
            world.leave_any_pod_pending();
            let opt_out = Requirement {
                operator: "DoesNotExist".into(),
                ..Requirement::one_of("karpenter.sh/nodepool", [""; 0])
            };
            world.pending_pod().terms = vec![vec![opt_out]];
        })
        .is_quiet();
        paste("Failed to schedule pod, ignoring pod, failed to validate pvc, claim is being deleted").warns(&RULE);
    }

    #[test]
    fn a_preference_can_make_karpenter_ignore_a_pod() {
        let preferring = |version: &'static str, preferences: Vec<Requirement>| {
            check(move |world| {
                world.run_version(version);
                world.leave_any_pod_pending();
                world.pending_pod().preferences = preferences.into_iter().map(|term| vec![term]).collect();
            })
        };
        let no_pool = Requirement {
            key: "karpenter.sh/nodepool".into(),
            operator: "DoesNotExist".into(),
            ..Requirement::default()
        };
        let host = Requirement::one_of("kubernetes.io/hostname", ["a"]);
        preferring("1.14.1", vec![no_pool.clone()]).warns(&RULE).mentions(&["heaviest preference"]);
        preferring("1.14.1", vec![host.clone(), no_pool]).lacks(&RULE);
        preferring("1.4.1", vec![host]).warns(&RULE).mentions(&["kubernetes.io/hostname"]);
    }

    #[test]
    fn the_label_of_a_class_is_restricted() {
        check(|world| {
            world.leave_any_pod_pending();
            world.pending_pod().selector = vec![Requirement::one_of("karpenter.k8s.aws/ec2nodeclass", ["default"])];
        })
        .warns(&RULE);
    }
}
