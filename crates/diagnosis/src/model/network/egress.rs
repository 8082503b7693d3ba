//! The way out of the VPC.

use std::net::IpAddr;

use karpenter_health_api::Source;
use karpenter_health_cluster::{Known, Route, RouteTable, Subject, Unknown};

use super::{Client, filters};
use crate::model::Context;

pub enum Egress {
    /// With the addresses that traffic leaves from, where they are known.
    Open(Vec<IpAddr>),
    /// There is none, by design.
    None,
    Broken(Break),
}

pub struct Break {
    pub subject: Subject,
    pub problem: String,
    pub fix: String,
}

pub fn table_of<'a>(cx: &Context<'a>, subnet: &str) -> Known<&'a RouteTable> {
    let tables = cx.aws.route_tables.require()?;
    let own = tables.iter().find(|table| table.subnets.iter().any(|id| id == subnet));
    own.or(tables.iter().find(|table| table.main)).ok_or(Unknown::Undecidable)
}

/// Without a default route, any other that leaves the VPC may lead to a proxy or to shared endpoints.
fn default_route(table: &RouteTable) -> Known<Option<&Route>> {
    let is_default =
        |route: &&Route| route.destination.is_some_and(|net| net.prefix_len() == 0 && net.addr().is_ipv4());
    match (table.routes.iter().find(is_default), side_exit(table)) {
        (None, Some(exit)) => Err(beyond(exit)),
        (route, _) => Ok(route),
    }
}

/// A route to another private network.
pub fn side_exit(table: &RouteTable) -> Option<&Route> {
    let stays = |route: &Route| route.target == "local" || route.target.starts_with("vpce-");
    table
        .routes
        .iter()
        .find(|route| !stays(route) && !route.blackhole && route.destination.is_none_or(|net| net.prefix_len() > 0))
}

pub fn beyond(route: &Route) -> Unknown {
    Unknown::out_of_sight(Source::Ec2, format!("what lies beyond {}", route.target))
}

/// VPC Block Public Access. In its ingress mode it still lets NAT gateways out.
fn public_access_block(cx: &Context, subnet: &str, is_nat: bool) -> Option<Egress> {
    let mode = cx.aws.subnets.peek()?.iter().find(|known| known.id == subnet)?.public_access_block.as_ref()?;
    (!is_nat || mode == "block-bidirectional").then(|| {
        Egress::Broken(Break {
            subject: Subject::Subnet(subnet.into()),
            problem: format!("VPC Block Public Access ({mode}) closes the internet gateway to {subnet}"),
            fix: format!("Have an exclusion made for {subnet}, or add VPC endpoints for these services."),
        })
    })
}

pub fn of(cx: &Context, client: &Client, hops: &mut Vec<String>) -> Known<Egress> {
    let table = table_of(cx, &client.subnet.id)?;
    let name = format!("{}route table {}", if table.main { "main " } else { "" }, table.id);
    let Some(route) = default_route(table)? else {
        hops.push(format!("{name} has no route out of the VPC"));
        return Ok(Egress::None);
    };
    hops.push(format!("{name} sends 0.0.0.0/0 to {}", route.target));
    let egress = match route.target.split('-').next() {
        _ if route.blackhole => blackhole(table, route),
        Some("nat") => through_nat(cx, &route.target)?,
        Some("igw") if client.has_public_ip => {
            public_access_block(cx, &client.subnet.id, false).unwrap_or(Egress::Open(Vec::new()))
        }
        Some("igw") if !cx.aws.cluster.peek().is_some_and(|cluster| cluster.ipv6) => Egress::Broken(Break {
            subject: Subject::Subnet(client.subnet.id.to_string()),
            problem: format!("{} leads to an internet gateway but gives no public address", client.subnet.id),
            fix: "Select private subnets behind a NAT gateway, or set associatePublicIPAddress on the EC2NodeClass."
                .into(),
        }),
        _ => return Err(beyond(route)),
    };
    let egress = match egress {
        Egress::Open(from) => filters::internet_refusal(cx, client)?.map_or(Egress::Open(from), Egress::Broken),
        other => other,
    };
    if let Egress::Broken(fault) = &egress {
        hops.push(fault.problem.clone());
    }
    Ok(egress)
}

fn blackhole(table: &RouteTable, route: &Route) -> Egress {
    Egress::Broken(Break {
        subject: Subject::RouteTable(table.id.to_string()),
        problem: format!("the default route of {} is a blackhole, as {} is gone", table.id, route.target),
        fix: format!("Point 0.0.0.0/0 of {} at a gateway that exists, with `aws ec2 replace-route`.", table.id),
    })
}

fn through_nat(cx: &Context, id: &str) -> Known<Egress> {
    let nat = cx.aws.nat_gateways.require()?.iter().find(|nat| nat.id == id);
    let nat =
        nat.ok_or_else(|| Unknown::out_of_sight(Source::Ec2, format!("{id}, which this account does not see")))?;
    let broken = |problem: String, fix: &str| {
        Ok(Egress::Broken(Break {
            subject: Subject::NatGateway(id.into()),
            problem: format!("{id} {problem}"),
            fix: fix.into(),
        }))
    };
    if ["failed", "deleting", "deleted"].contains(&nat.state.as_str()) {
        return broken(
            format!("is {}", nat.state),
            "Create a NAT gateway in a public subnet, and point the route at it.",
        );
    }
    let Some(subnet) = &nat.subnet else { return Ok(Egress::Open(Vec::new())) };
    let table = table_of(cx, subnet)?;
    let move_it = "A NAT gateway must be a public one, in a subnet whose default route is an internet gateway.";
    match default_route(table)? {
        Some(route) if route.blackhole => Ok(blackhole(table, route)),
        Some(route) if route.target.starts_with("igw-") && nat.private => {
            broken("is private, so it cannot use an internet gateway".into(), move_it)
        }
        Some(route) if route.target.starts_with("igw-") => {
            Ok(public_access_block(cx, subnet, true).unwrap_or(Egress::Open(nat.public_ips.clone())))
        }
        Some(route) if route.target != id => Err(beyond(route)),
        _ => broken(format!("is in {subnet}, which has no route to an internet gateway"), move_it),
    }
}

impl Client<'_> {
    pub fn egress(&self, cx: &Context, hops: &mut Vec<String>) -> Known<Egress> {
        if self.redirected { Err(self.behind_a_proxy()) } else { of(cx, self, hops) }
    }
}
