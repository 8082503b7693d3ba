use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "NodeNotInitializing",
    area: Area::Nodes,
    page: Page {
        meaning: "A node joined, but a startup taint stays or an expected resource never registers. Karpenter neither \
                  uses nor replaces such a node.",
        proof: "The claim's `Initialized` condition, ten minutes after it registered.",
        fix: "Repair the DaemonSet that should remove the taint or advertise the resource, or take the taint out of \
              the NodePool.",
        example: pinned!("NodeNotInitializing"),
    },
    needs: needs![Claims],
    prove: None,
    infer: Some(infer),
};

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let (problem, fix) = match symptom.name().filter(|_| symptom.is(Sign::Uninitialized))? {
        "StartupTaintsExist" | "KnownEphemeralTaintsExist" => (
            "a startup taint stays",
            "Check that the DaemonSet that removes this taint runs on the node and tolerates it. If nothing does, \
             take it out of the NodePool's startupTaints.",
        ),
        "ResourceNotRegistered" if cx.k8s.cni.peek().is_some_and(|cni| cni.gives_pods_interfaces) => (
            "an expected resource never registers",
            "Check the device plugin or driver for that resource on the node. For vpc.amazonaws.com/pod-eni, aws-node \
             is set up already, so check that the cluster's role has the policy AmazonEKSVPCResourceController.",
        ),
        "ResourceNotRegistered" | "DRADriverPoolsNotPublished" => (
            "an expected resource never registers",
            "Check the device plugin or driver for that resource on the node. For vpc.amazonaws.com/pod-eni, set \
             ENABLE_POD_ENI=true on aws-node.",
        ),
        _ => return None,
    };
    Some(
        Cause::confirmed(cx.class_subject(symptom), format!("A node joined but does not initialize: {problem}."))
            .fix(fix)
            .causing([Effect::like(symptom), Effect::ShowsFor(Sign::PodsPending, symptom.subject.clone())]),
    )
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.stick_claim("Initialized", "StartupTaintsExist", 30);
    }

    #[test]
    fn a_taint_stays() {
        check(fault).proves(&RULE).mentions(&["default-x7k2p", "startupTaints"]);
    }

    #[test]
    fn a_driver_may_take_a_while() {
        check(|world| world.stick_claim("Initialized", "ResourceNotRegistered", 7)).is_quiet();
    }

    #[test]
    fn a_setting_that_is_set_is_not_asked_for() {
        let asks_for_it = |is_set| {
            let checked = check(|world| {
                world.stick_claim("Initialized", "ResourceNotRegistered", 20);
                world.kubernetes.cni.edit().gives_pods_interfaces = is_set;
            });
            checked.0.findings[0].fix.contains("ENABLE_POD_ENI")
        };
        assert_eq!([false, true].map(asks_for_it), [true, false]);
    }
}
