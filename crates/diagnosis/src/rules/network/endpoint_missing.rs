use std::collections::BTreeMap;

use karpenter_health_api::Step;
use karpenter_health_cluster::SecurityGroup;

use crate::{
    model::network::{Path, Reach, table_of},
    rules::prelude::*,
};

pub const RULE: Rule = Rule {
    reason: "VpcEndpointMissing",
    area: Area::Network,
    page: Page {
        meaning: "A service that the controller or its nodes need has no VPC endpoint, and their subnet has no other \
                  way to it. There is one finding for each service, so that all can be fixed at once.",
        proof: "The needed services follow from the release, the identity and the classes. With no route out and no \
                proxy, a missing endpoint is proven before anything logs it. If EC2 cannot be read, a timeout on a \
                public address makes it likely.",
        fix: "Create the endpoint, with private DNS and TCP 443 open to the subnets.",
        example: pinned!("VpcEndpointMissing"),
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
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let missing =
        super::gather(proof.paths(cx), |path| matches!(path.reach, Reach::NoEndpoint).then_some(&path.need.service));
    for (service, paths) in missing {
        let first = paths[0];
        let name = cx.endpoint_service(&first.client.endpoints_for(service)[0]);
        let needs = if first.client.class.is_some() { "need" } else { "needs" };
        let message = format!(
            "There is no {name} endpoint and no route out, and {} {needs} it {}.",
            first.client.name, first.need.why
        );
        proof.add(create(cx, super::cut(Subject::Endpoint(service.into()), message, &paths), service, &paths));
    }
    Ok(())
}

fn create(cx: &Context, cause: Cause, service: &str, paths: &[&Path]) -> Cause {
    let client = &paths[0].client;
    let (name, vpc) = (cx.endpoint_service(&client.endpoints_for(service)[0]), &client.subnet.vpc);
    let create = AwsCall::new("ec2", "create-vpc-endpoint")
        .with("vpc-id", vpc)
        .with("service-name", &name)
        .in_region(cx.known_region());
    let subnets = paths.iter().map(|path| &path.client.subnet).filter(|subnet| subnet.vpc == *vpc);
    match service {
        "iam" => cause.edit(
            "IAM has an endpoint only in its home region. The usual way is to do without: use spec.instanceProfile in \
             place of spec.role, and set the Helm value settings.isolatedVPC, which stops the clean-up from 1.8.3.",
        ),
        "s3" => {
            let tables = subnets.map(|subnet| table_of(cx, &subnet.id).map_or("<route table>", |table| &table.id));
            cause
                .fix("Create a gateway endpoint, or add the subnets' route tables to the one that exists:")
                .run(create.with("vpc-endpoint-type", "Gateway").with_all("route-table-ids", distinct(tables)))
        }
        _ => {
            // An endpoint takes one subnet in each zone.
            let by_zone: BTreeMap<_, _> = subnets.map(|subnet| (&subnet.zone, &subnet.id)).collect();
            let create = create
                .with("vpc-endpoint-type", "Interface")
                .with_switch("private-dns-enabled", true)
                .with_all("subnet-ids", by_zone.into_values());
            behind_an_open_group(cx, cause, create, service, &client.subnet.id, vpc)
        }
    }
}

/// Private DNS sends the whole VPC to the endpoint, so a group that admits less would cut others off from the service.
fn behind_an_open_group(cx: &Context, cause: Cause, create: AwsCall, service: &str, subnet: &str, vpc: &str) -> Cause {
    let local =
        table_of(cx, subnet).into_iter().flat_map(|table| &table.routes).filter(|route| route.target == "local");
    let ranges = Vec::from_iter(local.filter_map(|route| route.destination).filter(|range| range.addr().is_ipv4()));
    let admits_all = |group: &&SecurityGroup| {
        group.vpc == vpc
            && ranges.iter().all(|range| group.https_in.cidrs.iter().any(|admitted| admitted.contains(range)))
    };
    // Only a group that guards endpoints already is used again, since other groups may trust the members of any other.
    let guards_endpoints =
        |group: &&SecurityGroup| cx.aws.endpoints.items().any(|it| it.security_groups.contains(&group.id));
    if ranges.is_empty() {
        return cause
            .fix("Create it with private DNS, and with a security group that admits TCP 443 from the whole VPC.");
    }
    if let Some(group) = cx.aws.security_groups.items().filter(guards_endpoints).find(admits_all) {
        return cause
            .fix(format!("Create it with {}, which admits TCP 443 from the whole VPC:", group.id))
            .run(create.with("security-group-ids", &group.id));
    }
    let name = format!("karpenter_{}_endpoint", service.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
    let make = AwsCall::new("ec2", "create-security-group")
        .with("group-name", &name)
        .with("description", "HTTPS from the VPC")
        .with("vpc-id", vpc)
        .with("query", "GroupId")
        .with("output", "text")
        .in_region(cx.known_region());
    let admit = |range: &ipnet::IpNet| {
        AwsCall::new("ec2", "authorize-security-group-ingress")
            .with("protocol", "tcp")
            .with("port", "443")
            .with("cidr", range)
            .in_region(cx.known_region())
            .with_kept("group-id", &name)
    };
    let calls = ranges.iter().map(admit).chain([create.with_kept("security-group-ids", &name)]);
    cause
        .fix("Create a group that admits TCP 443 from the whole VPC, and the endpoint with it:")
        .run(make.kept_as(&name))
        .run(Step::Aws { calls: calls.collect() })
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let service = symptom.service().filter(|service| symptom.is(Sign::PublicTimeout) && *service != "pricing")?;
    let name = cx.endpoint_service(service);
    let cause = super::logged_cut(
        symptom,
        Subject::Endpoint(service.into()),
        format!("Calls to {service} time out on a public address: the VPC probably lacks a {name} endpoint."),
    );
    Some(if service == "iam" {
        cause.edit(
            "In a private cluster, use spec.instanceProfile in place of spec.role, and set the Helm value \
             settings.isolatedVPC. Otherwise check the subnet's route out.",
        )
    } else {
        cause
            .fix(
                "Check that the endpoint exists with private DNS on. If the subnet should have a way out instead, \
                 check its NAT or transit gateway, firewall or proxy.",
            )
            .run(regional!(
                cx,
                "aws ec2 describe-vpc-endpoints --filters {}",
                format!("Name=service-name,Values={name}")
            ))
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.go_private(&["eks-auth", "ssm"]);
    }

    #[test]
    fn each_service_is_a_finding_before_anything_logs_it() {
        assert_eq!(
            check(fault)
                .proves(&RULE)
                .mentions(&["us-west-2.eks-auth", "us-west-2.ssm", "no route out"])
                .0
                .findings
                .len(),
            2
        );
    }

    #[test]
    fn one_command_mends_every_subnet() {
        check(|world| {
            world.go_private(&["s3", "ecr.api"]);
            let first = world.aws.subnets.edit()[0].clone();
            for (id, zone) in [("subnet-2", "us-west-2b"), ("subnet-3", "us-west-2b")] {
                world.aws.subnets.edit().push(Subnet { id: id.into(), zone: zone.into(), ..first.clone() });
            }
            let main = world.aws.route_tables.edit()[0].clone();
            let second = RouteTable { id: "rtb-9".into(), main: false, subnets: vec!["subnet-2".into()], ..main };
            world.aws.route_tables.edit().push(second);
        })
        .proves(&RULE)
        .mentions(&["--route-table-ids rtb-1 rtb-9", "--subnet-ids subnet-1 subnet-3 --security-group-ids"]);
    }

    #[test]
    fn only_the_services_in_use_are_needed() {
        check(|world| world.go_private(&["sts"])).is_quiet();
    }

    #[test]
    fn a_proxy_a_peering_or_a_shared_vpc_cannot_be_told() {
        check(|world| {
            fault(world);
            world.controller().settings.redirected = true;
        })
        .is_quiet();
        check(|world| {
            fault(world);
            world.aws.subnets.edit()[0].owner = "444455556666".into();
            world.rewrite_policy(CONTROLLER_ROLE, "ec2:*:*:subnet", "ec2:*:4*:subnet");
        })
        .is_quiet();
        let peering = Route { destination: "10.9.0.0/16".parse().ok(), target: "pcx-1".into(), blackhole: false };
        check(|world| {
            fault(world);
            world.aws.route_tables.edit()[0].routes.push(peering);
        })
        .is_quiet();
    }

    #[test]
    fn without_ec2_a_timeout_tells() {
        check_without(Source::Ec2, fault).is_unknown();
        check_without(Source::Ec2, |world| world.crash(Some(&timeout("sts", "52.94.1.1"))))
            .suspects(&RULE)
            .mentions(&["us-west-2.sts"]);
    }

    #[test]
    fn a_controller_that_calls_fips_hosts_needs_their_endpoints() {
        let with = |suffix: &'static str| {
            check(move |world| {
                world.go_private(&[]);
                world.controller().settings.uses_fips = true;
                ["ec2", "eks", "ssm", "sts"].iter().for_each(|service| world.endpoint(service).service_name += suffix);
            })
        };
        with("-fips").is_quiet();
        with("").proves(&RULE).mentions(&["us-west-2.ec2-fips"]);
    }

    #[test]
    fn an_s3_endpoint_for_inbound_queries_does_not_serve_the_vpc() {
        let interface = |is_inbound_only: bool| {
            check(move |world| {
                world.go_private(&[]);
                let s3 = world.endpoint("s3");
                (s3.gateway, s3.private_dns, s3.dns_only_for_inbound) = (false, true, is_inbound_only);
            })
        };
        interface(false).is_quiet();
        interface(true).proves(&RULE).mentions(&["only for inbound"]);
    }
}
