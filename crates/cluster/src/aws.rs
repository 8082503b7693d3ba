//! The AWS account, apart from its network.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use jiff::Timestamp;

use crate::{
    Console, Endpoint, Fact, Facts, InstanceType, Labels, NatGateway, NetworkAcl, RouteTable, SecurityGroup, Subnet,
    VpcDns, data,
};

data! {
    pub struct Aws {
        pub region: Option<String>,
        pub cluster_name: Option<String>,
        /// The ARN that the reads were made as.
        pub caller: Fact<String>,

        pub cluster: Fact<Cluster>,
        /// Read only when the named cluster is absent.
        pub cluster_names: Fact<Vec<String>>,
        /// By the `namespace/name` of Karpenter's and `aws-node`'s ServiceAccounts.
        pub associations: Facts<Association>,
        /// The cluster's other associations, read only when Karpenter has none.
        pub other_associations: Fact<Vec<Association>>,
        /// By the node role's name, in lower case.
        pub access_entries: Facts<AccessEntry>,

        /// By ARN as it was referred to, or by name for a role that a class names.
        pub roles: Facts<Role>,
        /// The name of each instance profile's role, if it has one.
        pub instance_profiles: Facts<Option<String>>,
        /// The audiences of each provider, by ARN.
        pub oidc_providers: Facts<Vec<String>>,
        pub spot_role: Fact<()>,

        /// Those of the sampled nodes and claims.
        pub instances: Facts<Instance>,
        /// The names of the images that classes resolved to, by id.
        pub images: Fact<Labels>,
        /// When each of those images was made.
        pub image_dates: BTreeMap<String, Timestamp>,
        /// By class, that of an instance that did not join.
        pub consoles: Facts<Console>,
        /// For a class without images: the ids that its terms select, by class name.
        pub image_matches: Facts<Vec<String>>,
        /// The region's instance types. They are read only while a pod waits.
        pub catalogue: Fact<Arc<Vec<InstanceType>>>,
        /// The cluster VPC's, and any that a selector matches. The same goes for security groups.
        pub subnets: Fact<Vec<Subnet>>,
        pub security_groups: Fact<Vec<SecurityGroup>>,
        pub route_tables: Fact<Vec<RouteTable>>,
        pub endpoints: Fact<Vec<Endpoint>>,
        pub nat_gateways: Fact<Vec<NatGateway>>,
        pub network_acls: Fact<Vec<NetworkAcl>>,
        pub vpc_dns: Fact<VpcDns>,

        /// AWS's public AMI parameters, by path.
        pub parameters: Facts<()>,
        pub queue: Fact<Queue>,
        /// The names of the EventBridge rules that target the queue.
        pub queue_rules: Fact<Vec<String>>,
    }

    pub struct Cluster {
        pub name: String,
        pub arn: String,
        pub endpoint: String,
        /// Without `https://`.
        pub issuer: Option<String>,
        pub authentication_mode: String,
        pub ipv6: bool,
        pub vpc: String,
        pub subnets: Vec<String>,
        /// The control plane's, starting with the one that EKS made.
        pub security_groups: Vec<String>,
        pub private_access: bool,
        pub public_cidrs: Vec<ipnet::IpNet>,
        /// A digest of its CA bundle.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub certificate: Option<String>,
    }

    pub struct Association {
        pub id: String,
        pub namespace: String,
        pub service_account: String,
        pub role_arn: String,
        pub target_role_arn: Option<String>,
        pub external_id: Option<String>,
        pub session_policy: Option<String>,
        pub session_tags_disabled: bool,
        pub created: Timestamp,
        pub modified: Timestamp,
    }

    pub struct AccessEntry {
        pub principal_arn: String,
        pub r#type: String,
        pub created: Timestamp,
    }

    pub struct Role {
        pub name: String,
        pub arn: String,
        pub created: Timestamp,
        pub trust: String,
        /// Inline and attached. Unreadable as a whole if any one is.
        pub policies: Fact<Vec<Document>>,
        pub boundary: Fact<Document>,
    }

    pub struct Document {
        pub name: String,
        pub json: String,
        /// IAM does not date inline policies.
        pub changed: Option<Timestamp>,
        /// Those of a managed policy.
        pub arn: Option<String>,
        pub version: Option<String>,
    }

    pub struct Instance {
        pub id: String,
        pub state: String,
        pub state_reason: Option<String>,
        pub vpc: Option<String>,
        pub subnet: Option<String>,
        pub ip: Option<IpAddr>,
        pub public_ip: Option<IpAddr>,
        pub security_groups: Vec<String>,
        pub instance_profile: Option<String>,
        /// Whether a pod without `hostNetwork` can reach the metadata service.
        pub pods_reach_metadata: bool,
        /// The cluster that its tags name.
        pub cluster: Option<String>,
    }

    pub struct Queue {
        pub arn: String,
        pub policy: Option<String>,
        pub kms_key: Option<String>,
    }
}

impl Association {
    /// `namespace/name` of its ServiceAccount.
    pub fn service_account_key(&self) -> String {
        format!("{}/{}", self.namespace, self.service_account)
    }

    /// The role that the pod ends up acting as.
    pub fn acting_role(&self) -> &str {
        self.target_role_arn.as_deref().unwrap_or(&self.role_arn)
    }

    /// Whether its names suggest Karpenter. That selects what to read, and proves nothing.
    pub fn is_named_like_karpenter(&self) -> bool {
        [&self.service_account, self.acting_role()].iter().any(|name| {
            let name = name.to_ascii_lowercase().replace(['-', '_'], "");
            name.contains("karpenter") && !name.contains("karpenterhealth")
        })
    }
}

impl Cluster {
    /// The ARN that this cluster's OIDC provider has in the account of `role`.
    pub fn oidc_provider_for(&self, role: &str) -> Option<String> {
        let role = iam_policy::Arn::parse(role)?;
        Some(format!("arn:{}:iam::{}:oidc-provider/{}", role.partition, role.account, self.issuer.as_ref()?))
    }
}
