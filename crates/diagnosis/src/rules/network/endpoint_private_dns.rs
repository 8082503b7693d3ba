use crate::{model::network::Reach, rules::prelude::*};

pub const RULE: Rule = Rule {
    reason: "VpcEndpointPrivateDnsDisabled",
    area: Area::Network,
    page: Page {
        meaning: "The endpoint exists, but the service's name does not resolve to it, so calls go to a public \
            address that the subnet cannot reach.",
        proof: "Its private DNS is off; there is no route out; and something \
            fails for it. A private hosted zone can stand in, so state alone proves nothing.",
        fix: "Turn private DNS on.",
        example: pinned!("VpcEndpointPrivateDnsDisabled"),
    },
    needs: needs![
        Pods,
        Nodes,
        Classes,
        Pools,
        Logs,
        Instances,
        Subnets,
        SecurityGroups,
        RouteTables,
        Endpoints,
        NatGateways,
        NetworkAcls
    ],
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let unnamed = super::gather(proof.paths(cx), |path| match path.reach {
        Reach::NoPrivateDns(endpoint) => Some((&path.need.service, endpoint)),
        _ => None,
    });
    proof.each(unnamed, |((service, endpoint), paths)| {
        let message = format!(
            "The {} endpoint {} exists, but the service's name does not resolve to it.",
            endpoint.service_name, endpoint.id
        );
        let enable = AwsCall::new("ec2", "modify-vpc-endpoint")
            .with("vpc-endpoint-id", &endpoint.id)
            .with_switch("private-dns-enabled", true)
            .in_region(cx.known_region());
        // A VPC can have no hosted zone of that name while private DNS is on, so none stands in yet.
        let subject = Subject::Endpoint(service.clone());
        let cause = match endpoint.loses_private_dns {
            true => super::cut(subject, message, &paths).likely_if(true),
            false => super::unnamed(cx, subject, message, &paths)?,
        };
        Ok(Some(cause.fix("Turn private DNS on; a second endpoint is not needed:").run(enable)))
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn unnamed(world: &mut Snapshot) {
        world.go_private(&[]);
        world.endpoint("sqs").private_dns = false;
    }

    pub fn fault(world: &mut Snapshot) {
        unnamed(world);
        world.logs(&timeout("sqs", "52.94.1.1"));
    }

    #[test]
    fn the_last_containers_timeout_counts_while_the_next_one_hangs() {
        check(|world| {
            unnamed(world);
            world.logged(&timeout("sqs", "52.94.1.1"), 2);
            (world.pod().ready, world.pod().restarts, world.pod().running_since) = (false, 1, Some(ago(1)));
            world.pod().last_exit = Some(Exit { code: 1, started: ago(4), finished: ago(2), ..Exit::default() });
            world.logs.edit("karpenter-0")[0].count = 1;
        })
        .mentions(&["modify-vpc-endpoint"]);
    }

    #[test]
    fn calls_go_to_a_public_address() {
        check(fault).proves(&RULE).mentions(&["modify-vpc-endpoint"]);
    }

    #[test]
    fn a_hosted_zone_may_stand_in() {
        check(unnamed).is_quiet();
    }

    #[test]
    fn unread_endpoints_are_unknown() {
        check_without(Source::Ec2, unnamed).is_unknown();
    }
}
