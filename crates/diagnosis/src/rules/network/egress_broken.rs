use crate::model::network::Reach;
use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "EgressRouteBroken",
    area: Area::Network,
    page: Page {
        meaning: "The subnet is meant to have a way out, and it does not work: a blackhole route, a NAT gateway that \
            leads nowhere, an internet gateway with no public address or under Block Public Access, or a filter that drops TCP 443.",
        proof: "The path from each of the controller's and the classes' subnets, hop by hop. A transit gateway, \
            peering or proxy cannot be followed, and is not a fault.",
        fix: "Repair the hop that the finding names.",
        example: pinned!("EgressRouteBroken"),
    },
    needs: needs![
        Pods,
        Nodes,
        Classes,
        Pools,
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
    let broken = super::gather(proof.paths(cx), |path| match &path.reach {
        Reach::BrokenEgress(fault) => Some((&fault.subject, &fault.problem, &fault.fix)),
        _ => None,
    });
    for ((subject, problem, fix), paths) in broken {
        let subnets = list(distinct(paths.iter().map(|path| &path.client.subnet.id)), 3);
        let services = list(distinct(paths.iter().map(|path| &path.need.service)), 8);
        let hosts_controller = paths.iter().any(|path| path.client.class.is_none());
        // The hops differ only by service, so one path for each client says it all.
        let clients = distinct(paths.iter().map(|path| (&path.client.name, &path.client.subnet.id)));
        let first_of = |client| paths.iter().find(|path| (&path.client.name, &path.client.subnet.id) == client);
        let mut cause = super::cut(
            subject.clone(),
            format!("There is no way out of {subnets}: {problem}. That cuts off {services}."),
            &paths,
        );
        cause.evidence.clear();
        let cause = cause.seen_all(Ec2, clients.into_iter().filter_map(first_of).map(|path| path.describe()));
        let also = [Effect::Unreachable("pricing".into()), Effect::PullsFail { anywhere: true }];
        proof.add(
            cause.fix(fix).causing(
                also.into_iter().filter(|_| hosts_controller || cx.lasting_symptom(Sign::ImagePull).is_some()),
            ),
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
        check(|world| world.aws.route_tables.edit()[0].routes[1].target = "tgw-1".into())
            .is_partly_checked("NetworkReady");
    }

    #[test]
    fn central_endpoints_may_stand_in_until_a_call_goes_out() {
        let with_side_exit = |world: &mut Snapshot| {
            fault(world);
            let exit = Route { destination: "10.0.0.0/8".parse().ok(), target: "tgw-1".into(), blackhole: false };
            world.aws.route_tables.edit()[0].routes.push(exit);
        };
        check(with_side_exit).is_partly_checked("NetworkReady");
        check(|world| {
            with_side_exit(world);
            world.logs(&timeout("ec2", "52.94.1.1"));
        })
        .proves(&RULE);
    }

    #[test]
    fn block_public_access_stops_a_nat_gateway_only_in_both_directions() {
        let blocked = |mode: &'static str| {
            check(move |world| {
                let public =
                    Subnet { id: "subnet-public".into(), public_access_block: Some(mode.into()), ..Subnet::default() };
                world.aws.subnets.edit().push(public);
            })
        };
        blocked("block-bidirectional").proves(&RULE).mentions(&["Block Public Access"]);
        blocked("block-ingress").is_quiet();
    }
}
