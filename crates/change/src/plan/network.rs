//! VPC endpoints, routes and gateways.

use karpenter_health_api::Source::Ec2;
use karpenter_health_cluster::{Endpoint, Fact, Route, RouteTable, VpcDns};
use karpenter_health_objects::fields::{items, name};
use serde_json::Value;

use super::{Kind, Planner, State};

/// Those that Karpenter or its nodes may call.
const SERVICES: [&str; 12] = [
    "arc-zonal-shift",
    "ec2",
    "ecr.api",
    "ecr.dkr",
    "eks",
    "eks-auth",
    "iam",
    "pricing.api",
    "s3",
    "sqs",
    "ssm",
    "sts",
];
const TARGETS: [&str; 10] = [
    "nat_gateway_id",
    "gateway_id",
    "transit_gateway_id",
    "vpc_peering_connection_id",
    "vpc_endpoint_id",
    "egress_only_gateway_id",
    "network_interface_id",
    "core_network_arn",
    "local_gateway_id",
    "carrier_gateway_id",
];

pub const KINDS: &[Kind] = &[
    Kind { types: &["aws_vpc"], attributes: &["enable_dns_support", "enable_dns_hostnames"], apply: vpc },
    Kind {
        types: &["aws_vpc_endpoint"],
        attributes: &["private_dns_enabled", "subnet_ids", "security_group_ids", "route_table_ids", "policy"],
        apply: endpoint,
    },
    Kind {
        types: &[
            "aws_vpc_endpoint_policy",
            "aws_vpc_endpoint_private_dns",
            "aws_vpc_endpoint_route_table_association",
            "aws_vpc_endpoint_security_group_association",
            "aws_vpc_endpoint_subnet_association",
        ],
        attributes: &["policy", "private_dns_enabled"],
        apply: part_of_an_endpoint,
    },
    Kind { types: &["aws_route_table", "aws_default_route_table"], attributes: &["route"], apply: route_table },
    Kind { types: &["aws_route"], attributes: &TARGETS, apply: route },
    Kind { types: &["aws_route_table_association"], attributes: &["route_table_id"], apply: route_table_association },
    Kind { types: &["aws_main_route_table_association"], attributes: &["route_table_id"], apply: main_route_table },
    Kind { types: &["aws_nat_gateway", "aws_internet_gateway"], attributes: &[], apply: gateway },
    Kind {
        types: &["aws_network_acl", "aws_default_network_acl", "aws_network_acl_rule", "aws_network_acl_association"],
        attributes: &["ingress", "egress", "subnet_ids", "network_acl_id"],
        apply: network_acl,
    },
];

impl Planner<'_, '_> {
    pub(super) fn is_in_the_vpc(&mut self, id: Option<&str>) -> bool {
        id.is_some() && self.aws().cluster.peek().is_none_or(|cluster| Some(cluster.vpc.as_str()) == id)
    }

    /// Reports a resource that would change a list which could not be read, and returns whether that is so.
    pub(super) fn cannot_see<T>(&mut self, state: State, list: fn(&karpenter_health_cluster::Aws) -> &Fact<T>) -> bool {
        let gap = list(&self.draft.before.aws).gap().cloned();
        gap.map(|gap| self.unjudged::<()>(state, &gap.message, gap.source)).is_some()
    }

    fn table(&mut self, id: Option<&str>) -> Option<&mut RouteTable> {
        let Fact::Present(tables) = &mut self.aws().route_tables else { return None };
        tables.iter_mut().find(|table| Some(table.id.as_str()) == id)
    }
}

fn vpc(planner: &mut Planner, state: State) -> bool {
    let is_ours = state.is_new && planner.is_in_the_vpc(state.text("id"));
    if is_ours {
        let is_on = |name| *state.get(name) != false;
        planner.aws().vpc_dns =
            Fact::Present(VpcDns { support: is_on("enable_dns_support"), hostnames: is_on("enable_dns_hostnames") });
    }
    is_ours
}

fn endpoint(planner: &mut Planner, state: State) -> bool {
    let service = state.text("service_name").unwrap_or_default();
    let is_needed = state.is_unknown("service_name")
        || SERVICES.iter().any(|name| service.trim_end_matches("-fips").ends_with(&format!(".{name}")));
    if !is_needed || !planner.is_in_the_vpc(state.text("vpc_id")) || planner.cannot_see(state, |aws| &aws.endpoints) {
        return false;
    }
    let (id, gateway) = (
        state.text("id").unwrap_or(state.address()),
        state.text("vpc_endpoint_type").is_none_or(|kind| kind == "Gateway"),
    );
    let mut decisive = if gateway {
        vec!["service_name", "route_table_ids"]
    } else {
        vec!["service_name", "subnet_ids", "security_group_ids"]
    };
    // A new endpoint without a policy of its own gets one that allows everything.
    decisive.extend((!state.is_created()).then_some("policy"));
    if let Some(attribute) = state.first_unknown(&decisive) {
        planner.aws().endpoints = planner.unknown(state, attribute, Ec2);
    } else if let Fact::Present(endpoints) = &mut planner.aws().endpoints {
        endpoints.retain(|endpoint| endpoint.id != id);
        endpoints.extend(state.is_new.then(|| Endpoint {
            id: id.into(),
            service_name: service.into(),
            gateway,
            state: "available".into(),
            private_dns: *state.get("private_dns_enabled") == true,
            loses_private_dns: turns_private_dns_off(state),
            dns_only_for_inbound: *state.get("dns_options/0/private_dns_only_for_inbound_resolver_endpoint") == true,
            subnets: state.texts("subnet_ids"),
            security_groups: state.texts("security_group_ids"),
            route_tables: state.texts("route_table_ids"),
            policy: state.text("policy").map(Into::into),
        }));
    }
    true
}

fn turns_private_dns_off(state: State) -> bool {
    let is_on = |state: State| *state.get("private_dns_enabled") == true;
    state.change.old_state().is_some_and(is_on) && !is_on(state)
}

fn part_of_an_endpoint(planner: &mut Planner, state: State) -> bool {
    let is_it = |endpoint: &Endpoint| Some(endpoint.id.as_str()) == state.text("vpc_endpoint_id");
    if !planner.aws().endpoints.items().any(is_it) {
        return planner.cannot_see(state, |aws| &aws.endpoints);
    }
    if let Some(attribute) =
        state.first_unknown(&["policy", "private_dns_enabled", "route_table_id", "security_group_id", "subnet_id"])
    {
        planner.aws().endpoints = planner.unknown(state, attribute, Ec2);
    }
    let Fact::Present(endpoints) = &mut planner.aws().endpoints else { return true };
    for endpoint in endpoints.iter_mut().filter(|endpoint| is_it(endpoint)) {
        if state.change.kind() == "aws_vpc_endpoint_policy" {
            endpoint.policy = state.text("policy").filter(|_| state.is_new).map(Into::into);
        }
        // Destroying this resource leaves the setting as it is.
        if state.change.kind() == "aws_vpc_endpoint_private_dns" && state.is_new {
            let is_on = *state.get("private_dns_enabled") == true;
            (endpoint.loses_private_dns, endpoint.private_dns) = (endpoint.private_dns && !is_on, is_on);
        }
        for (attribute, list) in [
            ("route_table_id", &mut endpoint.route_tables),
            ("security_group_id", &mut endpoint.security_groups),
            ("subnet_id", &mut endpoint.subnets),
        ] {
            set_membership(list, state.text(attribute), state.is_new);
        }
    }
    true
}

fn set_membership(list: &mut Vec<String>, member: Option<&str>, is_in: bool) {
    list.retain(|known| Some(known.as_str()) != member);
    list.extend(member.filter(|_| is_in).map(String::from));
}

/// From a resource of its own, or from a block of a table. None if its target is not known.
fn described_route(route: &Value) -> Option<Route> {
    let ranges = ["destination_cidr_block", "destination_ipv6_cidr_block", "cidr_block", "ipv6_cidr_block"];
    let destination = ranges.iter().find_map(|attribute| route[attribute].as_str()?.parse().ok());
    Some(Route { destination, target: TARGETS.iter().find_map(|attribute| name(&route[attribute]))?, blackhole: false })
}

fn route_table(planner: &mut Planner, state: State) -> bool {
    if state.is_superseded() || planner.table(state.text("id")).is_none() {
        return planner.is_in_the_vpc(state.text("vpc_id")) && planner.cannot_see(state, |aws| &aws.route_tables);
    }
    let routes: Option<Vec<Route>> = items(state.get("route")).map(described_route).collect();
    match (planner.table(state.text("id")), routes.filter(|_| !state.is_wholly_unknown("route"))) {
        // Its subnets fall back to the main table.
        (Some(table), _) if !state.is_new => table.subnets.clear(),
        (Some(table), Some(routes)) => {
            table.routes.retain(|route| route.target == "local" || route.destination.is_none());
            table.routes.extend(routes);
        }
        _ => planner.aws().route_tables = planner.unknown(state, "route", Ec2),
    }
    true
}

fn route(planner: &mut Planner, state: State) -> bool {
    match (planner.table(state.text("route_table_id")), described_route(state.values())) {
        (None, _) => return planner.cannot_see(state, |aws| &aws.route_tables),
        (Some(table), Some(route)) if state.first_unknown(&["destination_cidr_block"]).is_none() => {
            table.routes.retain(|known| known.destination.is_none() || known.destination != route.destination);
            table.routes.extend(state.is_new.then_some(route));
        }
        _ if state.is_new => planner.aws().route_tables = planner.unknown(state, "target or destination", Ec2),
        _ => {}
    }
    true
}

fn route_table_association(planner: &mut Planner, state: State) -> bool {
    let subnet = state.text("subnet_id");
    if !planner.aws().subnets.items().any(|known| Some(known.id.as_str()) == subnet) {
        return planner.cannot_see(state, |aws| &aws.subnets);
    }
    match planner.table(state.text("route_table_id")) {
        Some(table) => set_membership(&mut table.subnets, subnet, state.is_new),
        None if state.is_new => planner.aws().route_tables = planner.unknown(state, "route_table_id", Ec2),
        None => {}
    }
    true
}

/// Destroying the association puts the VPC's first main table back.
fn main_route_table(planner: &mut Planner, state: State) -> bool {
    if state.is_superseded() || !planner.is_in_the_vpc(state.text("vpc_id")) {
        return false;
    }
    let attribute = if state.is_new { "route_table_id" } else { "original_route_table_id" };
    if planner.table(state.text(attribute)).is_none() {
        planner.aws().route_tables = planner.unjudged(state, "the table that would be the main one is not known", Ec2);
    } else if let Fact::Present(tables) = &mut planner.aws().route_tables {
        tables.iter_mut().for_each(|table| table.main = Some(table.id.as_str()) == state.text(attribute));
    }
    true
}

/// The routes that are left pointing at a deleted gateway lead nowhere.
fn gateway(planner: &mut Planner, state: State) -> bool {
    let (Fact::Present(tables), Some(id), false) = (&mut planner.aws().route_tables, state.text("id"), state.is_new)
    else {
        return !state.is_new && planner.cannot_see(state, |aws| &aws.route_tables);
    };
    let routes = tables.iter_mut().flat_map(|table| &mut table.routes).filter(|route| route.target == id);
    routes.fold(false, |_, route| {
        route.blackhole = true;
        true
    })
}

fn network_acl(planner: &mut Planner, state: State) -> bool {
    let id = state.text("network_acl_id").or(state.text("id"));
    let is_known = planner.aws().network_acls.items().any(|acl| Some(acl.id.as_str()) == id);
    let bears = is_known || planner.is_in_the_vpc(state.text("vpc_id"));
    if bears {
        planner.unjudged::<()>(state, "changes to network ACLs are not modelled", Ec2);
    }
    bears
}
