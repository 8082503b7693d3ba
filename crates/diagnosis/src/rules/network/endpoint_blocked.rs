use crate::{
    model::network::{Path, Reach},
    rules::prelude::*,
};

pub const RULE: Rule = Rule {
    reason: "VpcEndpointBlocked",
    area: Area::Network,
    page: Page {
        meaning: "The endpoint exists, but its state, its security groups or a network ACL keep the client out. With \
            private DNS on, that breaks the service even where there is a NAT gateway.",
        proof: "The endpoint's groups, the client's egress rules and both subnets' ACLs are checked for TCP 443. \
            If EC2 cannot be read, a timeout on a private address makes it likely.",
        fix: "Admit TCP 443 from the client's subnets.",
        example: pinned!("VpcEndpointBlocked"),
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
        NetworkAcls,
        VpcDns
    ],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let blocked = super::gather(proof.paths(cx), |path| match path.reach {
        Reach::Blocked(endpoint) => Some((&path.need.service, endpoint)),
        _ => None,
    });
    for ((service, endpoint), paths) in blocked {
        let why = paths[0].hops.last().map_or("", String::as_str);
        let mut cause = super::cut(
            Subject::Endpoint(service.into()),
            format!("The {} endpoint {} exists, but {why}.", endpoint.service_name, endpoint.id),
            &paths,
        )
        .fix("Let TCP 443 through from these subnets to the endpoint, or recreate it if it has failed.");
        let is_kept_out = |path: &&Path| !path.client.is_admitted_by(cx, &endpoint.security_groups);
        if let Some(group) = endpoint.security_groups.first().filter(|_| paths.iter().any(is_kept_out)) {
            for cidr in distinct(paths.iter().filter_map(|path| path.client.subnet.cidr)).into_iter().take(6) {
                cause = cause.run(
                    AwsCall::new("ec2", "authorize-security-group-ingress")
                        .with("group-id", group)
                        .with("protocol", "tcp")
                        .with("port", "443")
                        .with("cidr", cidr)
                        .in_region(cx.known_region()),
                );
            }
        }
        proof.add(cause);
    }
    Ok(())
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let service = symptom.service().filter(|service| symptom.is(Sign::PrivateTimeout) && *service != "pricing")?;
    let message = format!(
        "Calls to {service} time out on a private address: the {} endpoint exists, but something blocks it.",
        cx.endpoint_service(service)
    );
    Some(super::logged_cut(symptom, Subject::Endpoint(service.into()), message).fix(
        "Check that the endpoint's security group admits TCP 443 from the controller's subnets, then the network ACLs.",
    ))
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn guard(world: &mut Snapshot, cidr: &str) {
        world.go_private(&[]);
        let https_in = Peers { cidrs: vec![cidr.parse().unwrap()], ..Peers::default() };
        world.aws.security_groups.edit().push(SecurityGroup {
            id: "sg-2".into(),
            vpc: "vpc-1".into(),
            https_in,
            ..SecurityGroup::default()
        });
        world.endpoint("ssm").security_groups = vec!["sg-2".into()];
    }

    pub fn fault(world: &mut Snapshot) {
        guard(world, "10.9.0.0/16");
    }

    #[test]
    fn its_group_admits_another_range() {
        check(fault).proves(&RULE).mentions(&["10.9.0.0/16", "--cidr 10.0.1.0/24"]);
    }

    #[test]
    fn an_acl_drops_the_replies() {
        check(|world| {
            guard(world, "10.0.0.0/16");
            let subnet = Subnet { id: "subnet-2".into(), cidr: "10.0.2.0/24".parse().ok(), ..Subnet::default() };
            world.aws.subnets.edit().push(subnet);
            world.endpoint("ssm").subnets = vec!["subnet-2".into()];
            let entry = |outbound| AclEntry {
                number: 100,
                outbound,
                allow: true,
                cidr: ipnet::IpNet::default(),
                ports: (443, 443),
            };
            world.aws.network_acls.edit().push(NetworkAcl {
                id: "acl-1".into(),
                subnets: vec!["subnet-2".into()],
                entries: vec![entry(false), entry(true)],
            });
        })
        .proves(&RULE)
        .mentions(&["acl-1"]);
    }

    #[test]
    fn its_group_admits_the_vpc() {
        check(|world| guard(world, "10.0.0.0/16")).is_quiet();
    }

    #[test]
    fn without_ec2_a_timeout_tells() {
        check_without(Source::Ec2, fault).is_unknown();
        check_without(Source::Ec2, |world| world.logs(&timeout("ssm", "10.0.1.9"))).suspects(&RULE);
    }
}
