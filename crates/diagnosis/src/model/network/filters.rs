//! Security groups and network ACLs on the way to TCP 443. Only a certain refusal counts.

use std::{collections::BTreeSet, net::IpAddr};

use ipnet::IpNet;
use karpenter_health_api::Source;
use karpenter_health_cluster::{
    Endpoint, Known, Peers, SecurityGroup, Subject, Subnet, Unknown, aws_names::is_private, text::list,
};

use super::{Break, Client};
use crate::model::Context;

const HTTPS: (u16, u16) = (443, 443);
/// The ports that Linux gives to clients.
const REPLIES: (u16, u16) = (32768, 60999);

fn overlap(a: &IpNet, b: &IpNet) -> bool {
    a.contains(b) || b.contains(a)
}

fn is_partly_public(net: &IpNet) -> bool {
    net.prefix_len() < 8 || !matches!(net.addr(), IpAddr::V4(address) if is_private(address))
}

/// A group that is not visible, as in a shared VPC, may admit anything.
fn groups<'a>(cx: &Context<'a>, ids: &[String]) -> Known<Vec<&'a SecurityGroup>> {
    let all = cx.aws.security_groups.require()?;
    let unseen = |id| Unknown::out_of_sight(Source::Ec2, format!("{id}, which this account does not see"));
    ids.iter().map(|id| all.iter().find(|group| &group.id == id).ok_or_else(|| unseen(id))).collect()
}

fn may_admit(peers: &Peers, nets: &[IpNet], groups: &[String]) -> bool {
    peers.prefix_lists
        || peers.groups.iter().any(|group| groups.contains(group))
        || peers.cidrs.iter().any(|cidr| nets.iter().any(|net| overlap(cidr, net)))
}

fn subnets<'a>(cx: &Context<'a>, ids: &[String]) -> Known<Vec<&'a Subnet>> {
    let all = cx.aws.subnets.require()?;
    let places = cx.subnet_places.get_or_init(|| all.iter().map(|subnet| subnet.id.as_str()).zip(0..).collect());
    let wanted = BTreeSet::from_iter(ids.iter().filter_map(|id| places.get(id.as_str())));
    Ok(wanted.into_iter().map(|place| &all[*place]).collect())
}

impl Client<'_> {
    /// Whether a server with these groups may let it in. What is not known may.
    pub fn is_admitted_by(&self, cx: &Context, server_groups: &[String]) -> bool {
        let (Some(addresses), Some(own), Ok(guards)) = (self.addresses, &self.groups, groups(cx, server_groups)) else {
            return true;
        };
        guards.is_empty() || guards.iter().any(|group| may_admit(&group.https_in, &[addresses], own))
    }
}

/// Why security groups keep the client from a server that has these groups and sits in these subnets.
pub fn group_refusal(
    cx: &Context,
    client: &Client,
    server_groups: &[String],
    server_subnets: &[String],
) -> Known<Option<String>> {
    let (Some(addresses), Some(own)) = (client.addresses, &client.groups) else { return Err(Unknown::Undecidable) };
    let guards = groups(cx, server_groups)?;
    if !client.is_admitted_by(cx, server_groups) {
        let cidrs = guards.iter().flat_map(|group| &group.https_in.cidrs).map(ToString::to_string);
        let admitted: Vec<String> =
            cidrs.chain(guards.iter().flat_map(|group| group.https_in.groups.clone())).collect();
        let admitted = if admitted.is_empty() { "nobody".into() } else { format!("only {}", list(admitted, 4)) };
        let from = client.subnet.cidr.unwrap_or(addresses);
        return Ok(Some(format!(
            "{} admits {admitted} on TCP 443, not {from} or {}",
            list(server_groups, 3),
            list(own, 3)
        )));
    }
    let nets: Vec<IpNet> = subnets(cx, server_subnets)?.iter().filter_map(|subnet| subnet.cidr).collect();
    let lets_out =
        nets.is_empty() || groups(cx, own)?.iter().any(|group| may_admit(&group.https_out, &nets, server_groups));
    Ok((!lets_out).then(|| format!("{} lets no TCP 443 out to {}", list(own, 3), list(nets, 3))))
}

/// The ACL of `subnet`, if it drops every packet to these ports for a peer. None is the internet.
fn dropping_acl<'a>(
    cx: &Context<'a>,
    subnet: &Subnet,
    outbound: bool,
    peer: Option<IpNet>,
    ports: (u16, u16),
) -> Known<Option<&'a str>> {
    let Some(acl) = cx.aws.network_acls.require()?.iter().find(|acl| acl.subnets.contains(&subnet.id)) else {
        return Ok(None);
    };
    for entry in acl.entries.iter().filter(|entry| entry.outbound == outbound && entry.cidr.addr().is_ipv4()) {
        let touches = entry.ports.0 <= ports.1
            && ports.0 <= entry.ports.1
            && peer.map_or(is_partly_public(&entry.cidr), |peer| overlap(&entry.cidr, &peer));
        let covers = entry.ports.0 <= ports.0
            && ports.1 <= entry.ports.1
            && peer.map_or(entry.cidr.prefix_len() == 0, |peer| entry.cidr.contains(&peer));
        if entry.allow && touches {
            return Ok(None);
        } else if covers {
            break;
        }
    }
    Ok(Some(&acl.id))
}

fn acl_between<'a>(cx: &Context<'a>, client: &Subnet, server: &Subnet) -> Known<Option<&'a str>> {
    // An ACL does not see traffic within its subnet.
    if client.id == server.id || client.cidr.is_none() || server.cidr.is_none() {
        return Ok(None);
    }
    let legs = [
        (client, true, server, HTTPS),
        (server, false, client, HTTPS),
        (server, true, client, REPLIES),
        (client, false, server, REPLIES),
    ];
    legs.into_iter()
        .find_map(|(at, outbound, peer, ports)| dropping_acl(cx, at, outbound, peer.cidr, ports).transpose())
        .transpose()
}

pub fn endpoint_refusal(cx: &Context, client: &Client, endpoint: &Endpoint) -> Known<Option<String>> {
    // It is pending for a while after each change, and serves meanwhile.
    if !["available", "pending", "partial"].contains(&endpoint.state.as_str()) {
        return Ok(Some(format!("its state is {}", endpoint.state)));
    }
    if let Some(why) = group_refusal(cx, client, &endpoint.security_groups, &endpoint.subnets)? {
        return Ok(Some(why));
    }
    let servers = subnets(cx, &endpoint.subnets)?;
    let acls =
        servers.iter().map(|server| acl_between(cx, client.subnet, server)).collect::<Known<Option<Vec<_>>>>()?;
    Ok(acls.and_then(|acls| acls.first().map(|acl| format!("network ACL {acl} drops TCP 443 or its replies"))))
}

pub fn internet_refusal(cx: &Context, client: &Client) -> Known<Option<Break>> {
    if let Some(own) = client.groups.as_ref().filter(|own| !own.is_empty()) {
        let lets_out =
            |group: &&SecurityGroup| group.https_out.prefix_lists || group.https_out.cidrs.iter().any(is_partly_public);
        if !groups(cx, own)?.iter().any(lets_out) {
            return Ok(Some(Break {
                subject: Subject::SecurityGroup(own[0].to_string()),
                problem: format!("{} lets no TCP 443 out of the VPC", list(own, 3)),
                fix: format!("Allow outbound TCP 443 on {}, or add VPC endpoints for these services.", own[0]),
            }));
        }
    }
    let acl =
        dropping_acl(cx, client.subnet, true, None, HTTPS)?.or(dropping_acl(cx, client.subnet, false, None, REPLIES)?);
    Ok(acl.map(|acl| Break {
        subject: Subject::NetworkAcl(acl.into()),
        problem: format!("network ACL {acl} drops TCP 443 to the internet, or its replies"),
        fix: format!("Allow outbound TCP 443 and inbound TCP 1024-65535 in {acl}."),
    }))
}
