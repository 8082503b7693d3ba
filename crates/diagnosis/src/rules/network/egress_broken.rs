use crate::model::network::Reach;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "EgressRouteBroken",
    area: Area::Network,
    page: Page {
        meaning: "The subnet is meant to have a way out, and it does not work: a blackhole route, a NAT gateway that \
            leads nowhere, an internet gateway with no public address, or a filter that drops TCP 443.",
        proof: "The path from each of the controller's and the classes' subnets, hop by hop. A transit gateway, \
            peering or proxy cannot be followed, and is not a fault.",
        fix: "Repair the hop that the finding names.",
        example: "There is no way out of subnet-1: the default route of rtb-1 is a blackhole, as nat-1 is gone.",
    },
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let broken = super::gather(cx.paths(proof), |path| match &path.reach {
        Reach::BrokenEgress(fault) => Some((&fault.subject, &fault.problem, &fault.fix)),
        _ => None,
    });
    for ((subject, problem, fix), paths) in broken {
        let subnets = list(distinct(paths.iter().map(|path| &path.client.subnet.id)), 3);
        let services = list(distinct(paths.iter().map(|path| &path.need.service)), 8);
        let hosts_controller = paths.iter().any(|path| path.client.class.is_none());
        // The hops differ only by service, so one path for each client says it all.
        let mut cause = super::cut(
            subject.clone(),
            format!("There is no way out of {subnets}: {problem}. That cuts off {services}."),
            &paths,
        );
        let mut clients = Vec::new();
        cause.evidence.retain(|path| {
            let client = path.detail.split(" → ").next().map(str::to_owned);
            let is_first = !clients.contains(&client);
            clients.push(client);
            is_first
        });
        let also = [Effect::Unreachable("pricing".into()), Effect::PullsFail { anywhere: true }];
        proof.add(
            cause.fix(fix).causing(also.into_iter().filter(|_| hosts_controller || cx.seen(Sign::ImagePull).is_some())),
        );
    }
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.aws.route_tables.edit()[0].routes[1].blackhole = true;
    }

    #[test]
    fn a_blackhole_is_one_finding() {
        let checked = check(|world| {
            fault(world);
            world.crash(Some(&timeout("ec2", "52.94.1.1")));
            world.launch_without_joining();
        });
        assert_eq!(checked.proves(&RULE).mentions(&["main route table rtb-1", "nat-1"]).0.findings.len(), 1);
    }

    #[test]
    fn a_nat_gateway_in_a_private_subnet() {
        check(|world| world.aws.nat_gateways.edit()[0].subnet = Some("subnet-1".into()))
            .proves(&RULE)
            .mentions(&["NatGateway/nat-1"]);
    }

    #[test]
    fn an_internet_gateway_needs_a_public_address() {
        let public = |world: &mut Snapshot| {
            world.aws.route_tables.edit()[0].routes[1].target = "igw-1".into();
            world.aws.instances.edit("i-0a1").public_ip = "198.51.100.9".parse().ok();
        };
        check(public).proves(&RULE);
        check(|world| {
            public(world);
            world.class().associate_public_ip = Some(true);
        })
        .is_quiet();
    }

    #[test]
    fn a_transit_gateway_cannot_be_told() {
        check(|world| world.aws.route_tables.edit()[0].routes[1].target = "tgw-1".into()).is_quiet();
    }

    #[test]
    fn unread_routes_are_unknown() {
        check_without(Source::Ec2, fault).is_unknown();
    }
}
