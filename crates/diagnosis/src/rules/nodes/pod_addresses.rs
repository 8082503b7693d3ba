use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "PodIpsExhausted",
    area: Area::Nodes,
    page: Page {
        meaning: "Nodes are Ready, and the pods on them get no address from the VPC CNI. Karpenter does not count \
            addresses, so it keeps launching into the same subnets. It is a Warning.",
        proof: "A pod has had a node and no address for five minutes, and its Events say that none could be \
            assigned. It is `Confirmed` if a subnet of a class in use has fewer than 16 free addresses.",
        fix: "Add subnets to the class, or lower the CNI's warm targets. If the subnets have room, `maxPods` may \
            exceed what the node's interfaces hold, or a subnet is too fragmented for prefixes.",
        example: pinned!("PodIpsExhausted"),
    },
    needs: needs![Events],
    prove: None,
    infer: Some(infer),
};

/// One prefix, which is what the CNI asks for at a time under prefix delegation.
const FEW: u32 = 16;

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    if !symptom.is(Sign::NoPodAddress) {
        return None;
    }
    let subnets = cx.k8s.classes_in_use().into_iter().flat_map(|class| cx.subnets_of(class).unwrap_or_default());
    let full = distinct(subnets.filter(|subnet| subnet.free_addresses < FEW));
    let (subject, why, fix) = match full.first() {
        Some(subnet) => (
            Subject::Subnet(subnet.id.clone()),
            format!(", as {} is full", subnet.id),
            "Select more subnets in the EC2NodeClass, or lower WARM_ENI_TARGET or WARM_IP_TARGET in the CNI.",
        ),
        None => (
            Subject::DaemonSet("kube-system/aws-node".into()),
            String::new(),
            "Check the subnets' free addresses, that the class's maxPods is no more than the node's interfaces hold, and under \
             prefix delegation that the subnet has a whole /28 free.",
        ),
    };
    let counts = full.iter().map(|subnet| format!("{} has {} free addresses", subnet.id, subnet.free_addresses));
    let cause =
        Cause::confirmed(subject, format!("Pods on ready nodes get no address{why}.")).likely_if(full.is_empty());
    Some(cause.warning().seen_all(Ec2, counts).fix(fix).causing([Effect::Shows(Sign::NoPodAddress)]))
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    const NO_ADDRESS: &str = "add cmd: failed to assign an IP address to container";

    fn starve(world: &mut Snapshot, why: &str) {
        let message = format!("Failed to create pod sandbox: {why}");
        let event = Event {
            reason: "FailedCreatePodSandBox".into(),
            object: "Pod/web-1".into(),
            message,
            count: 1,
            last_seen: ago(1),
        };
        world.kubernetes.events.edit().push(event);
    }

    pub fn fault(world: &mut Snapshot) {
        starve(world, NO_ADDRESS);
        world.aws.subnets.edit()[0].free_addresses = 9;
    }

    #[test]
    fn a_full_subnet_confirms_it_and_another_failure_is_not_it() {
        check(fault).warns(&RULE).mentions(&["Confirmed", "9 free addresses"]);
        check(|world| starve(world, NO_ADDRESS)).warns(&RULE).mentions(&["Likely", "maxPods"]);
        check(|world| starve(world, "the runtime is busy")).is_quiet();
    }
}
