use crate::{model::network::Reach, rules::prelude::*};

pub const RULE: Rule = Rule {
    reason: "VpcDnsDisabled",
    area: Area::Network,
    page: Page {
        meaning: "One of the VPC's two DNS attributes is off, so the private names of its endpoints, or of the \
            cluster's private API, do not resolve.",
        proof: "`enableDnsSupport` or `enableDnsHostnames` is off, there is no other way to the service, and \
            something fails for it. A resolver of your own can stand in, so state alone proves nothing.",
        fix: "Turn both attributes on.",
        example: pinned!("VpcDnsDisabled"),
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
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let unnamed =
        super::gather(proof.paths(cx), |path| matches!(path.reach, Reach::NoVpcDns).then_some(&path.client.subnet.vpc));
    proof.each(unnamed, |(vpc, paths)| {
        let services = list(distinct(paths.iter().map(|path| &path.need.service)), 8);
        let message = format!("The DNS attributes of {vpc} are off, so the endpoints of {services} have no names.");
        Ok(Some(turn_on(cx, vpc, super::unnamed(cx, Subject::Vpc(vpc.clone()), message, &paths)?)))
    })?;
    let Some(symptom) = cx.lasting_symptom(Sign::Unregistered) else { return Ok(()) };
    let cluster = cx.eks_cluster()?;
    let is_off = cx.aws.vpc_dns.peek().is_some_and(|dns| !dns.support || !dns.hostnames);
    if is_off && cluster.private_access && cluster.public_cidrs.is_empty() {
        let vpc = &cluster.vpc;
        let message =
            format!("The DNS attributes of {vpc} are off, so nodes cannot resolve the cluster's private API.");
        let cause = Cause::likely(Subject::Vpc(vpc.clone()), message).shown_by(symptom);
        proof.add(turn_on(cx, vpc, cause.causing([Effect::NodesCannotJoin(Subject::Unnamed)])));
    }
    Ok(())
}

fn turn_on(cx: &Context, vpc: &str, cause: Cause) -> Cause {
    let dns = cx.aws.vpc_dns.peek().cloned().unwrap_or_default();
    let attributes = [("enable-dns-support", dns.support), ("enable-dns-hostnames", dns.hostnames)];
    let enable = |(flag, _): (&str, bool)| {
        AwsCall::new("ec2", "modify-vpc-attribute")
            .with("vpc-id", vpc)
            .with(flag, "Value=true")
            .in_region(cx.known_region())
    };
    let cause = cause
        .seen(Ec2, format!("enableDnsSupport is {}, and enableDnsHostnames is {}", dns.support, dns.hostnames))
        .fix("Turn both on. EC2 changes one in each call:");
    attributes.into_iter().filter(|(_, is_on)| !is_on).map(enable).fold(cause, Cause::run)
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    fn without_hostnames(world: &mut Snapshot) {
        world.aws.vpc_dns.edit().hostnames = false;
    }

    pub fn fault(world: &mut Snapshot) {
        world.go_private(&[]);
        without_hostnames(world);
        world.crash(Some(&timeout("ec2", "52.94.1.1")));
    }

    #[test]
    fn every_endpoint_loses_its_name_for_one_cause() {
        assert_eq!(check(fault).proves(&RULE).mentions(&["enable-dns-hostnames"]).0.findings.len(), 1);
    }

    #[test]
    fn nodes_do_not_find_a_private_api() {
        check(|world| {
            without_hostnames(world);
            world.launch_without_joining();
        })
        .suspects(&RULE);
    }

    #[test]
    fn another_resolver_may_stand_in() {
        check(|world| {
            world.go_private(&[]);
            without_hostnames(world);
        })
        .is_quiet();
    }
}
