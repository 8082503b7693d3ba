use karpenter_health_cluster::{NodePool, Requirement, condition};
use karpenter_scheduling::{Objection, Shortfall};

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "NodePoolUnsatisfiable",
    area: Area::Provisioning,
    page: Page {
        meaning: "A NodePool's requirements admit no instance type, or none that could take any pod.",
        proof: "Its requirements contradict each other, no type of the region meets them, too few do for its \
                `minValues`, or reserves and DaemonSets fill every one. The types are read only \
                while a pod waits. Without them, Karpenter must keep saying that the requirements filter everything out, \
                while EC2 has refused none of the pool's launches.",
        fix: "Loosen the requirements, and check that the class has an image for the architecture and a subnet in the \
              zones.",
        example: pinned!("NodePoolUnsatisfiable"),
    },
    needs: needs![DaemonSets, Pools, Catalogue],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    // A pool that Karpenter refuses, or whose class is not ready, has that finding instead.
    let is_refused =
        |pool: &NodePool| condition(&pool.conditions, "ValidationSucceeded").is_some_and(|it| it.status == "False");
    for pool in cx.pools()?.into_iter().filter(|pool| !is_refused(pool)) {
        let (why, source, detail) = match contradiction(pool) {
            Some((key, values)) => (
                format!("no value of {key} meets all its requirements"),
                Kubernetes,
                format!("It asks for {key} in [{}], and its other requirements exclude each", values.join(", ")),
            ),
            None if cx.can_launch(pool) && cx.admits_any_type(pool) == Some(false) => (
                "none that its zones offer meets all its requirements".into(),
                Ec2,
                format!("No type in {} has {}", cx.region(), list(pool.requirements.iter().map(describe), 6)),
            ),
            None => {
                proof.causes.extend(takes_no_pod(cx, pool));
                let unread = cx.aws.catalogue.gap().or(cx.k8s.daemon_sets.gap());
                let is_awaited = || cx.has_pods_waiting_for(&pool.into());
                proof.unknowns.extend(unread.filter(|_| is_awaited()).cloned().map(Unknown::Gap));
                continue;
            }
        };
        let message = format!("{} admits no instance type: {why}.", pool.subject());
        proof.add(empty(Cause::confirmed(pool, message).seen(source, detail), pool.into()));
    }
    Ok(())
}

fn takes_no_pod(cx: &Context, pool: &NodePool) -> Option<Cause> {
    let objection = cx.objection_to_every_pod(pool).filter(|_| cx.can_launch(pool))?;
    let (why, fix) = match objection {
        Objection::TooLarge(Shortfall { resource, .. }) => (
            format!("the kubelet's reserves and the DaemonSets leave no {resource} on any of its instance types"),
            "Admit larger types, or lower what spec.kubelet of its class reserves and what the DaemonSets request."
                .into(),
        ),
        other => (other.to_string(), other.remedy(&pool.name)),
    };
    Some(
        Cause::confirmed(pool, format!("{} can take no pod at all: {why}.", pool.subject()))
            .seen(Ec2, format!("Even for the smallest pod, {objection}"))
            .fix(fix)
            .causing([Sign::PoolEmpty, Sign::PodsPending].map(|sign| Effect::ShowsFor(sign, pool.into()))),
    )
}

fn describe(requirement: &Requirement) -> String {
    format!("{} {} [{}]", requirement.key, requirement.operator, requirement.values.join(", "))
}

fn empty(cause: Cause, pool: Subject) -> Cause {
    cause
        .edit(
            "Loosen spec.template.spec.requirements. Check that the types exist in this region, and that the class has \
             an image for their architecture and a subnet in their zones.",
        )
        .causing([Sign::PoolEmpty, Sign::PodsPending].map(|sign| Effect::ShowsFor(sign, pool.clone())))
}

fn contradiction(pool: &NodePool) -> Option<(&str, &[String])> {
    let fits = |key: &str, value: &str| match (key, value.split_once('.')) {
        ("node.kubernetes.io/instance-type", Some((family, size))) => {
            let category = family.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
            let parts = [("family", family), ("size", size), ("category", category)];
            pool.admits(key, value)
                && parts.iter().all(|(part, value)| pool.admits(&format!("karpenter.k8s.aws/instance-{part}"), value))
        }
        _ => pool.admits(key, value),
    };
    let mut choices =
        pool.requirements.iter().filter(|requirement| requirement.operator == "In" && !requirement.values.is_empty());
    choices
        .find(|choice| !choice.values.iter().any(|value| fits(&choice.key, value)))
        .map(|choice| (choice.key.as_str(), choice.values.as_slice()))
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    // Karpenter counts only the offerings that EC2 has not refused lately, so a sold-out pool reads the same.
    let refuses_offerings = |failure: &Symptom| {
        matches!(failure.sign, Sign::NoCapacity | Sign::Quota | Sign::SubnetFull | Sign::SpotRoleRefused)
            && cx.is_within(failure, &symptom.subject)
    };
    (symptom.is(Sign::PoolEmpty) && !cx.symptoms.iter().any(refuses_offerings)).then(|| {
        let pool = Subject::Pool(symptom.name().unwrap_or("unnamed").into());
        let cause = Cause::likely(pool, "The pool's requirements filter out every instance type.");
        empty(cause.beyond_state_if(cx.aws.catalogue.peek().is_none()), symptom.subject.clone())
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn require(world: &mut Snapshot, category: &str) {
        let one_of = |key: &str, value: &str| Requirement::one_of(key, [value]);
        world.pool().requirements.extend([
            one_of("node.kubernetes.io/instance-type", "t3.large"),
            one_of("karpenter.k8s.aws/instance-category", category),
        ]);
    }

    pub fn fault(world: &mut Snapshot) {
        require(world, "m");
    }

    #[test]
    fn a_type_outside_its_category() {
        check(fault).proves(&RULE).mentions(&["t3.large"]);
    }

    #[test]
    fn karpenters_word_counts_too() {
        check(|world| world.logs("skipping, nodepool requirements filtered out all instance types (NodePool=default)"))
            .suspects(&RULE);
    }

    #[test]
    fn a_pool_whose_offerings_were_refused_reads_the_same() {
        let refused = |claim: &str| {
            check(|world| {
                world.logs("skipping, nodepool requirements filtered out all instance types (NodePool=default)");
                let (object, message) = (format!("NodeClaim/{claim}"), "InsufficientInstanceCapacity".into());
                world.kubernetes.events.edit().push(Event { object, message, last_seen: ago(1), ..Event::default() });
            })
        };
        assert!(refused("default-x7k2p").0.findings.iter().all(|finding| finding.reason != RULE.reason));
        refused("gpu-x7k2p").mentions(&[RULE.reason]);
    }

    #[test]
    fn a_narrow_pool_that_fits() {
        check(|world| require(world, "t")).is_quiet();
    }

    #[test]
    fn the_catalogue_tells_a_typo_from_a_pool_that_is_sold_out() {
        let of_family = |family: &'static str| {
            check(move |world| {
                world.pool().requirements.push(Requirement::one_of("karpenter.k8s.aws/instance-family", [family]));
                world.leave_pod_pending();
                world.logs("skipping, nodepool requirements filtered out all instance types (NodePool=default)");
            })
        };
        of_family("m55").proves(&RULE);
        of_family("m5").suspects(&crate::rules::provisioning::capacity::RULE);
    }

    #[test]
    fn a_pool_that_can_take_no_pod_is_the_cause_and_not_the_pod() {
        let waiting = |change: fn(&mut Snapshot)| {
            check(|world| {
                world.leave_any_pod_pending();
                world.refuse("no instance type has enough resources");
                change(world);
            })
        };
        let reserved = waiting(|world| world.class().node.kube_reserved = labels([("cpu", "3")]));
        assert_eq!(reserved.proves(&RULE).mentions(&["no cpu"]).0.findings.len(), 1);
        waiting(|world| {
            let family = Requirement::one_of("karpenter.k8s.aws/instance-family", ["m5", "m55"]);
            world.pool().requirements.push(Requirement { min_values: Some(2), ..family });
        })
        .proves(&RULE)
        .mentions(&["minValues"]);
        waiting(|world| world.class().node.kube_reserved = labels([("cpu", "1500m")])).lacks(&RULE);
    }

    #[test]
    fn a_pool_that_karpenter_has_yet_to_validate_is_judged() {
        check(|world| {
            fault(world);
            world.pool_fails("ValidationSucceeded", "AwaitingReconciliation", "");
            for condition in &mut world.pool().conditions {
                (condition.status, condition.last_transition_time) = ("Unknown".into(), ago(0));
            }
        })
        .proves(&RULE);
    }
}
