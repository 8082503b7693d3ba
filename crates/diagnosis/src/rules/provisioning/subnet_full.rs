use karpenter_health_cluster::time::{GRACE, within};

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "SubnetIpsExhausted",
    area: Area::Provisioning,
    page: Page {
        meaning: "A subnet has no address left for a node. Karpenter reports it as a lack of capacity.",
        proof: "Every subnet of a class is full, or a recent fleet error says that one is.",
        fix: "Add subnets, as from a secondary CIDR, or lower what the VPC CNI keeps in reserve.",
        example: pinned!("SubnetIpsExhausted"),
    },
    needs: needs![Classes, Pools, Subnets],
    prove: Some(prove),
    infer: Some(infer),
};

fn exhausted(cause: Cause, scope: Subject) -> Cause {
    cause
        .fix(
            "Add larger subnets and let the class select them. To free addresses now, lower WARM_ENI_TARGET or set \
             WARM_IP_TARGET on aws-node.",
        )
        .causing([Effect::ShowsFor(Sign::NoCapacity, scope.clone()), Effect::Stalls(scope)])
}

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    proof.each(cx.classes()?, |class| {
        let subnets = cx.subnets_of(class)?;
        // An IPv6-only subnet has no IPv4 address to count.
        if subnets.is_empty() || subnets.iter().any(|subnet| subnet.cidr.is_none() || subnet.free_addresses != 0) {
            return Ok(None);
        }
        let cause = Cause::confirmed(class, format!("Every subnet of {} is out of addresses.", class.subject()))
            .seen_all(
                Ec2,
                subnets.iter().map(|subnet| format!("{} in {} has no free address", subnet.id, subnet.zone)),
            );
        Ok(Some(exhausted(cause.causing([Effect::ShowsFor(Sign::SubnetFull, class.into())]), class.into())))
    })
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    symptom.is(Sign::SubnetFull).then(|| {
        let name = symptom.name().unwrap_or("a selected subnet");
        let cause = Cause::likely(
            Subject::Subnet(symptom.name().unwrap_or("unnamed").to_string()),
            format!("Launches fail because {name} has too few free addresses."),
        );
        // Free addresses come and go by the second, so a count does not contradict a recent error.
        let is_recent = symptom.last_seen.is_none_or(|last| within(last, cx.now, GRACE));
        let cause = cause.warning_if(cx.is_outdone(symptom)).beyond_state_if(is_recent);
        exhausted(cause.causing([Effect::like(symptom)]), symptom.subject.clone())
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    const FLEET: &str = "insufficient capacity, InsufficientFreeAddressesInSubnet: There are not enough free \
                         addresses in subnet 'subnet-1'";

    pub fn fault(world: &mut Snapshot) {
        world.aws.subnets.edit()[0].free_addresses = 0;
    }

    #[test]
    fn every_subnet_is_full() {
        check(fault).proves(&RULE).mentions(&["subnet-1"]);
        check(|world| world.logs(FLEET)).suspects(&RULE);
    }

    #[test]
    fn addresses_were_freed_since() {
        check(|world| world.logged(FLEET, 9)).is_quiet();
    }
}
