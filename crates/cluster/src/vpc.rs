//! The cluster's network.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::{Labels, data};

data! {
    pub struct Subnet {
        pub id: String,
        pub vpc: String,
        pub owner: String,
        pub zone: String,
        pub cidr: Option<IpNet>,
        pub free_addresses: u32,
        pub assigns_public_ip: bool,
        /// The mode of VPC Block Public Access, where that is on: `block-ingress` or `block-bidirectional`.
        pub public_access_block: Option<String>,
        /// Only those that a selector asks for or nearly does.
        pub tags: Labels,
    }

    pub struct SecurityGroup {
        pub id: String,
        pub name: String,
        pub vpc: String,
        pub tags: Labels,
        /// Who may connect on TCP 443.
        pub https_in: Peers,
        /// Where TCP 443 may go.
        pub https_out: Peers,
    }

    pub struct Peers {
        pub cidrs: Vec<IpNet>,
        pub groups: Vec<String>,
        pub prefix_lists: bool,
    }

    pub struct RouteTable {
        pub id: String,
        pub main: bool,
        pub subnets: Vec<String>,
        pub routes: Vec<Route>,
    }

    pub struct Route {
        /// None for a prefix list.
        pub destination: Option<IpNet>,
        /// An id such as `nat-…`, or `local`.
        pub target: String,
        pub blackhole: bool,
    }

    pub struct Endpoint {
        pub id: String,
        pub service_name: String,
        pub gateway: bool,
        /// In lower case.
        pub state: String,
        pub private_dns: bool,
        /// Its private DNS answers only queries from outside the VPC, as S3's may.
        pub dns_only_for_inbound: bool,
        /// Its private DNS is on, and a proposed change turns it off.
        #[serde(skip)]
        pub loses_private_dns: bool,
        pub subnets: Vec<String>,
        pub security_groups: Vec<String>,
        pub route_tables: Vec<String>,
        pub policy: Option<String>,
    }

    pub struct NatGateway {
        pub id: String,
        pub state: String,
        /// A regional gateway has none.
        pub subnet: Option<String>,
        pub private: bool,
        pub public_ips: Vec<IpAddr>,
    }

    pub struct NetworkAcl {
        pub id: String,
        pub subnets: Vec<String>,
        /// Those that cover TCP, in the order of their numbers.
        pub entries: Vec<AclEntry>,
    }

    pub struct AclEntry {
        pub number: i32,
        pub outbound: bool,
        pub allow: bool,
        pub cidr: IpNet,
        pub ports: (u16, u16),
    }

    pub struct VpcDns {
        pub support: bool,
        pub hostnames: bool,
    }
}
