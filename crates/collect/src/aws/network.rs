//! The cluster's VPC. Subnets and groups are read for the whole region, as Karpenter's selectors are.

use aws_sdk_ec2::types::{
    self, ConnectivityType, IpPermission, RouteState, RuleAction, VpcAttributeName, VpcEndpointType,
};
use iam_policy::wildcard_match;
use karpenter_health_cluster::{
    AclEntry, Aws, Endpoint, Fact, Labels, NatGateway, NetworkAcl, NodeClass, Peers, Route, RouteTable, SecurityGroup,
    Subnet, Term, VpcDns,
};

use super::{
    iam::all_of,
    instances::{filter, tags},
    session::{Session, present, whole},
};

/// Converts each page as it arrives, so that the SDK's large types are never all held.
macro_rules! all_pages {
    ($request:expr, $field:ident, $convert:expr) => {
        async {
            let (mut pages, mut all) = ($request.into_paginator().send(), Vec::new());
            while let Some(page) = pages.try_next().await? {
                for item in whole(page.$field)? {
                    all.push(whole($convert(item))?);
                }
            }
            Ok(all)
        }
    };
}

impl Session<'_> {
    async fn vpc(&self) -> Fact<String> {
        match self.eks_cluster().await {
            Fact::Present(cluster) => Fact::Present(cluster.vpc),
            unread => {
                let instances = self.controller_instances().await;
                instances
                    .peek()
                    .and_then(|instances| instances.first()?.vpc.clone())
                    .map_or_else(|| unread.dependent(), Fact::Present)
            }
        }
    }

    pub async fn network(&self) -> Aws {
        let ec2 = &self.clients.ec2;
        let (subnets, groups, vpc, (route_tables, nat_gateways, network_acls, (endpoints, vpc_dns))) = tokio::join!(
            self.ask("ec2:DescribeSubnets", "", all_pages!(ec2.describe_subnets().max_results(500), subnets, subnet)),
            self.ask(
                "ec2:DescribeSecurityGroups",
                "",
                all_pages!(ec2.describe_security_groups().max_results(500), security_groups, group)
            ),
            self.vpc(),
            async {
                tokio::join!(self.route_tables(), self.nat_gateways(), self.network_acls(), async {
                    tokio::join!(self.endpoints(), self.vpc_dns())
                })
            },
        );
        let classes = self.cluster.classes_in_use();
        let terms =
            |of: fn(&NodeClass) -> &Vec<Term>| -> Vec<&Term> { classes.iter().flat_map(|class| of(class)).collect() };
        let (subnet_terms, group_terms) =
            (terms(|class| &class.subnet_terms), terms(|class| &class.security_group_terms));
        let is_kept = |terms: &[&Term], id: &str, name: &str, in_vpc: &str, tags: &mut Labels| {
            tags.retain(|key, _| {
                let mut asked = terms.iter().flat_map(|term| term.tags.keys());
                asked.any(|asked| asked.eq_ignore_ascii_case(key.trim()) || wildcard_match(asked, key))
            });
            vpc.peek().is_some_and(|vpc| vpc == in_vpc) || terms.iter().any(|term| term.matches(id, name, tags))
        };
        let subnets = subnets.map(|mut all: Vec<Subnet>| {
            all.retain_mut(|subnet| is_kept(&subnet_terms, &subnet.id, "", &subnet.vpc, &mut subnet.tags));
            all.sort_by(|a, b| a.id.cmp(&b.id));
            all
        });
        let security_groups = groups.map(|mut all: Vec<SecurityGroup>| {
            all.retain_mut(|group| is_kept(&group_terms, &group.id, &group.name, &group.vpc, &mut group.tags));
            all.sort_by(|a, b| a.id.cmp(&b.id));
            all
        });
        Aws { subnets, security_groups, route_tables, nat_gateways, network_acls, endpoints, vpc_dns, ..Aws::default() }
    }

    /// By VPC: a subnet that uses the main table is not listed in it.
    async fn route_tables(&self) -> Fact<Vec<RouteTable>> {
        let vpc = present!(self.vpc().await);
        let request = self.clients.ec2.describe_route_tables().filters(filter("vpc-id", [&*vpc])).max_results(100);
        self.ask("ec2:DescribeRouteTables", &vpc, all_pages!(request, route_tables, route_table)).await
    }

    async fn nat_gateways(&self) -> Fact<Vec<NatGateway>> {
        let vpc = present!(self.vpc().await);
        let request = self.clients.ec2.describe_nat_gateways().filter(filter("vpc-id", [&*vpc]));
        self.ask("ec2:DescribeNatGateways", &vpc, all_pages!(request, nat_gateways, nat_gateway)).await
    }

    async fn network_acls(&self) -> Fact<Vec<NetworkAcl>> {
        let vpc = present!(self.vpc().await);
        let request = self.clients.ec2.describe_network_acls().filters(filter("vpc-id", [&*vpc]));
        self.ask("ec2:DescribeNetworkAcls", &vpc, all_pages!(request, network_acls, network_acl)).await
    }

    async fn endpoints(&self) -> Fact<Vec<Endpoint>> {
        let vpc = present!(self.vpc().await);
        let request = self.clients.ec2.describe_vpc_endpoints().filters(filter("vpc-id", [&*vpc]));
        self.ask("ec2:DescribeVpcEndpoints", &vpc, all_pages!(request, vpc_endpoints, endpoint)).await
    }

    async fn vpc_dns(&self) -> Fact<VpcDns> {
        let nodes_are_late = self.cluster.claims.peek().is_some_and(|claims| !claims.unfinished.is_empty());
        if !nodes_are_late && !present!(self.endpoints().await).iter().any(|endpoint| endpoint.private_dns) {
            return Fact::NotRead;
        }
        let vpc = present!(self.vpc().await);
        let (support, hostnames) = tokio::join!(
            self.attribute(&vpc, VpcAttributeName::EnableDnsSupport),
            self.attribute(&vpc, VpcAttributeName::EnableDnsHostnames)
        );
        all_of([support, hostnames]).map(|both| VpcDns { support: both[0], hostnames: both[1] })
    }

    async fn attribute(&self, vpc: &str, name: VpcAttributeName) -> Fact<bool> {
        self.ask("ec2:DescribeVpcAttribute", &format!("{vpc} {name}"), async {
            let reply = self.clients.ec2.describe_vpc_attribute().vpc_id(vpc).attribute(name.clone()).send().await?;
            whole(
                if name == VpcAttributeName::EnableDnsSupport {
                    reply.enable_dns_support
                } else {
                    reply.enable_dns_hostnames
                }
                .and_then(|attribute| attribute.value),
            )
        })
        .await
    }
}

fn subnet(subnet: types::Subnet) -> Option<Subnet> {
    Some(Subnet {
        id: subnet.subnet_id?,
        vpc: subnet.vpc_id?,
        owner: subnet.owner_id?,
        zone: subnet.availability_zone.unwrap_or_default(),
        cidr: subnet.cidr_block.and_then(|cidr| cidr.parse().ok()),
        free_addresses: subnet.available_ip_address_count.map_or(u32::MAX, i32::unsigned_abs),
        assigns_public_ip: subnet.map_public_ip_on_launch == Some(true),
        public_access_block: (subnet.block_public_access_states)
            .and_then(|states| Some(states.internet_gateway_block_mode?.as_str().to_owned()))
            .filter(|mode| mode != "off"),
        tags: tags(subnet.tags),
    })
}

fn https_peers(rules: Option<Vec<IpPermission>>) -> Peers {
    let covers_https = |rule: &IpPermission| match rule.ip_protocol() {
        Some("-1") => true,
        Some("tcp" | "6") => (rule.from_port.unwrap_or(0)..=rule.to_port.unwrap_or(65535)).contains(&443),
        _ => false,
    };
    let mut peers = Peers::default();
    for rule in rules.into_iter().flatten().filter(covers_https) {
        let cidrs = rule
            .ip_ranges()
            .iter()
            .map(|range| range.cidr_ip())
            .chain(rule.ipv6_ranges().iter().map(|range| range.cidr_ipv6()));
        peers.cidrs.extend(cidrs.filter_map(|cidr| cidr?.parse::<ipnet::IpNet>().ok()));
        peers.groups.extend(rule.user_id_group_pairs().iter().filter_map(|pair| pair.group_id.clone()));
        peers.prefix_lists |= !rule.prefix_list_ids().is_empty();
    }
    peers
}

fn group(group: types::SecurityGroup) -> Option<SecurityGroup> {
    Some(SecurityGroup {
        id: group.group_id?,
        name: group.group_name.unwrap_or_default(),
        vpc: group.vpc_id.unwrap_or_default(),
        tags: tags(group.tags),
        https_in: https_peers(group.ip_permissions),
        https_out: https_peers(group.ip_permissions_egress),
    })
}

fn route_table(table: types::RouteTable) -> Option<RouteTable> {
    let route = |route: types::Route| Route {
        destination: route
            .destination_cidr_block
            .or(route.destination_ipv6_cidr_block)
            .and_then(|cidr| cidr.parse().ok()),
        target: [
            route.nat_gateway_id,
            route.gateway_id,
            route.transit_gateway_id,
            route.vpc_peering_connection_id,
            route.network_interface_id,
        ]
        .into_iter()
        .flatten()
        .find(|target| !target.is_empty())
        .unwrap_or("another target".into()),
        blackhole: route.state == Some(RouteState::Blackhole),
    };
    Some(RouteTable {
        main: table.associations().iter().any(|association| association.main == Some(true)),
        subnets: table.associations().iter().filter_map(|association| association.subnet_id.clone()).collect(),
        id: table.route_table_id?,
        routes: table.routes?.into_iter().map(route).collect(),
    })
}

fn nat_gateway(nat: types::NatGateway) -> Option<NatGateway> {
    Some(NatGateway {
        public_ips: nat
            .nat_gateway_addresses()
            .iter()
            .filter_map(|address| address.public_ip()?.parse().ok())
            .collect(),
        id: nat.nat_gateway_id?,
        state: nat.state?.as_str().into(),
        subnet: nat.subnet_id,
        private: nat.connectivity_type == Some(ConnectivityType::Private),
    })
}

fn network_acl(acl: types::NetworkAcl) -> Option<NetworkAcl> {
    let entry = |entry: &types::NetworkAclEntry| {
        let port = |port: Option<i32>| u16::try_from(port?).ok();
        let range = entry.port_range().and_then(|range| port(range.from).zip(port(range.to)));
        Some(AclEntry {
            number: entry.rule_number?,
            outbound: entry.egress?,
            allow: entry.rule_action == Some(RuleAction::Allow),
            cidr: entry.cidr_block()?.parse().ok()?,
            ports: match entry.protocol()? {
                "-1" => (0, u16::MAX),
                "6" | "tcp" => range.unwrap_or((0, u16::MAX)),
                _ => return None,
            },
        })
    };
    let mut entries: Vec<AclEntry> = acl.entries.as_ref()?.iter().filter_map(entry).collect();
    entries.sort_by_key(|entry| entry.number);
    let subnets = acl.associations().iter().filter_map(|association| association.subnet_id.clone()).collect();
    Some(NetworkAcl { id: acl.network_acl_id?, subnets, entries })
}

fn endpoint(endpoint: types::VpcEndpoint) -> Option<Endpoint> {
    Some(Endpoint {
        id: endpoint.vpc_endpoint_id?,
        service_name: endpoint.service_name.unwrap_or_default(),
        gateway: endpoint.vpc_endpoint_type == Some(VpcEndpointType::Gateway),
        // The wire's case is not the model's, so the SDK's enum does not recognise it.
        state: endpoint.state?.as_str().to_ascii_lowercase(),
        private_dns: endpoint.private_dns_enabled == Some(true),
        loses_private_dns: false,
        dns_only_for_inbound: (endpoint.dns_options)
            .is_some_and(|options| options.private_dns_only_for_inbound_resolver_endpoint == Some(true)),
        subnets: endpoint.subnet_ids.unwrap_or_default(),
        security_groups: endpoint.groups.into_iter().flatten().filter_map(|group| group.group_id).collect(),
        route_tables: endpoint.route_table_ids.unwrap_or_default(),
        policy: endpoint.policy_document.filter(|policy| !policy.trim().is_empty()),
    })
}
