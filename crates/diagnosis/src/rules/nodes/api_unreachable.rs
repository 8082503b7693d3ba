use karpenter_health_cluster::Cluster;

use crate::{
    model::network::{Client, Egress, group_refusal},
    rules::prelude::*,
};

pub const RULE: Rule = Rule {
    reason: "ClusterApiUnreachable",
    area: Area::Nodes,
    page: Page {
        meaning: "Nodes cannot reach the Kubernetes API: no security group rule lets them, or the endpoint is public \
                  only and they have no allowed way to it.",
        proof: "The groups that the class selects against the control plane's on TCP 443; for a public endpoint, the \
                subnet's way out against `publicAccessCidrs`.",
        fix: "Also select the cluster's security group, or turn private endpoint access on.",
        example: pinned!("ClusterApiUnreachable"),
    },
    needs: needs![Classes, Pools, Cluster, Subnets, SecurityGroups],
    prove: Some(prove),
    infer: None,
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let cluster = cx.eks_cluster()?;
    proof.each(cx.classes()?, |class| {
        let mut clients = Client::of_class(cx, class)?.into_iter();
        let Some(Obstacle { path, why, fix, command }) =
            clients.find_map(|client| obstacle(cx, cluster, &client).transpose()).transpose()?
        else {
            return Ok(None);
        };
        Ok(Some(
            Cause::confirmed(class, format!("Nodes of {} cannot reach the Kubernetes API: {why}.", class.subject()))
                .seen(Eks, format!("Private endpoint access is {}", if cluster.private_access { "on" } else { "off" }))
                .seen(Ec2, path)
                .fix(fix)
                .run_if(command)
                .causing([Effect::NodesCannotJoin(class.into())]),
        ))
    })
}

struct Obstacle {
    path: String,
    why: String,
    fix: String,
    command: Option<AwsCall>,
}

/// None if the control plane admits them already, so that it is their own group that lets nothing out.
fn admit(cx: &Context, cluster: &Cluster, client: &Client) -> Option<AwsCall> {
    let (guard, own) = (cluster.security_groups.first()?, client.groups.as_ref()?.first()?);
    (!client.is_admitted_by(cx, &cluster.security_groups)).then(|| {
        AwsCall::new("ec2", "authorize-security-group-ingress")
            .with("group-id", guard)
            .with("source-group", own)
            .with("protocol", "tcp")
            .with("port", "443")
            .in_region(cx.known_region())
    })
}

fn obstacle(cx: &Context, cluster: &Cluster, client: &Client) -> Known<Option<Obstacle>> {
    let mut hops = vec![format!("{} in {}", client.name, client.subnet.id)];
    let (why, fix) = if cluster.private_access {
        let Some(why) = group_refusal(cx, client, &cluster.security_groups, &cluster.subnets)? else { return Ok(None) };
        let group = cluster.security_groups.first().map_or("", String::as_str);
        (
            why,
            format!(
                "Add the cluster's security group {group} to spec.securityGroupSelectorTerms, or let it admit TCP 443 \
                 from the nodes' group."
            ),
        )
    } else {
        let is_allowed = |address: &std::net::IpAddr| cluster.public_cidrs.iter().any(|cidr| cidr.contains(address));
        let why = match client.egress(cx, &mut hops)? {
            Egress::None => "the endpoint is public only, and the subnet has no way out".into(),
            Egress::Open(from) if !from.is_empty() && !from.iter().any(is_allowed) => {
                format!(
                    "they come from {}, and publicAccessCidrs has only {}",
                    list(from, 3),
                    list(&cluster.public_cidrs, 4)
                )
            }
            _ => return Ok(None),
        };
        (why, "Turn the cluster's private endpoint access on. Do not open the public endpoint to everyone.".into())
    };
    hops.push(why.clone());
    let command = admit(cx, cluster, client).filter(|_| cluster.private_access);
    Ok(Some(Obstacle { path: hops.join(" → "), why, fix, command }))
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.aws.security_groups.edit().push(SecurityGroup {
            id: "sg-control".into(),
            vpc: "vpc-1".into(),
            ..SecurityGroup::default()
        });
        world.aws.cluster.edit().security_groups = vec!["sg-control".into()];
    }

    fn public_only(world: &mut Snapshot, cidr: &str) {
        let cluster = world.aws.cluster.edit();
        (cluster.private_access, cluster.public_cidrs) = (false, vec![cidr.parse().unwrap()]);
    }

    #[test]
    fn no_group_admits_the_nodes() {
        check(|world| {
            fault(world);
            world.launch_without_joining();
        })
        .proves(&RULE)
        .mentions(&["sg-control", "has not joined"]);
    }

    #[test]
    fn the_nat_address_must_be_allowed() {
        check(|world| public_only(world, "203.0.113.0/24")).proves(&RULE).mentions(&["198.51.100.7"]);
        check(|world| {
            fault(world);
            public_only(world, "198.51.100.0/24");
        })
        .is_quiet();
    }
}
