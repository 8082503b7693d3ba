//! The AWS side of a world. `e2e/aws` receives it as JSON.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::{CLUSTER, CONTROLLER_ROLE, ISSUER, NODE_PROFILE, NODE_ROLE, REGION, SYSTEM_ROLE, policies, role_arn};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Account {
    pub eks: Eks,
    pub iam: Iam,
    pub network: Network,
    pub interruption: Interruption,
    pub launches: Launches,
}

/// What goes wrong when a running Karpenter launches an instance.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Launches {
    /// Every fleet fails with this.
    pub fleet_error: Option<FleetError>,
    /// Instances are terminated as soon as they are launched.
    pub volume_key_disabled: bool,
    /// Instances run, and never start their kubelet.
    pub boot_hangs: bool,
    /// There are three times as many instance types, and their Spot prices differ by zone.
    pub wide_catalogue: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct FleetError {
    pub code: &'static str,
    pub message: &'static str,
}

#[derive(Clone, Debug, Serialize)]
pub struct Eks {
    pub name: &'static str,
    pub version: &'static str,
    pub endpoint: String,
    pub issuer: &'static str,
    /// `API`, `CONFIG_MAP` or `API_AND_CONFIG_MAP`.
    pub authentication_mode: &'static str,
    /// The type of each principal's entry, by ARN.
    pub access_entries: BTreeMap<String, &'static str>,
    pub associations: Vec<Association>,
    pub add_ons: Vec<&'static str>,
    pub node_group_role: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Association {
    pub namespace: String,
    pub service_account: String,
    pub role_arn: String,
    /// In seconds since the Unix epoch.
    pub created_at: i64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Iam {
    pub roles: BTreeMap<String, Role>,
    /// The role in each profile.
    pub instance_profiles: BTreeMap<&'static str, &'static str>,
    pub oidc_provider: bool,
    /// A service control policy. The product cannot read it, and a running Karpenter is held to it.
    pub organization_policy: Option<Value>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Role {
    pub path: &'static str,
    pub trust: Value,
    /// Managed policies. Each is named `<role>-<key>`, and gets a new version when edited.
    pub attached: BTreeMap<&'static str, Value>,
    pub inline: BTreeMap<&'static str, Value>,
    pub boundary: Option<Value>,
}

/// The VPC 10.0.0.0/16, with the private subnets 10.0.1.0/24 and 10.0.2.0/24.
#[derive(Clone, Debug, Serialize)]
pub struct Network {
    pub egress: Egress,
    /// By the last part of the service's name, such as `sts` or `ecr.api`.
    pub endpoints: BTreeMap<&'static str, Endpoint>,
    pub subnet_tags: BTreeMap<&'static str, &'static str>,
    pub security_group_tags: BTreeMap<&'static str, &'static str>,
    /// Whether the subnets of another VPC have [`Self::subnet_tags`] too.
    pub other_vpc_is_tagged: bool,
    /// The instance profile of each instance.
    instances: [&'static str; 3],
}

/// Where the private subnets' default route leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Egress {
    NatGateway,
    DeletedNatGateway,
    TransitGateway,
    None,
}

#[derive(Clone, Debug, Serialize)]
pub struct Endpoint {
    pub private_dns: bool,
    /// The range that its security group lets in on port 443.
    pub admits: &'static str,
    pub policy: Value,
}

#[derive(Clone, Debug, Serialize)]
pub struct Interruption {
    pub queue: Option<&'static str>,
    /// Whether EventBridge rules feed it.
    pub rules: bool,
}

impl Default for Eks {
    fn default() -> Self {
        // Other workloads come first, and push Karpenter's entries to a later page.
        let mut associations = Vec::from(["cart", "checkout"].map(|name| Association::new("shop", name, "shop")));
        associations.push(Association::new("kube-system", "karpenter", CONTROLLER_ROLE));
        let entries =
            [("admins", "STANDARD"), ("deployer", "STANDARD"), (NODE_ROLE, "EC2_LINUX"), (SYSTEM_ROLE, "EC2_LINUX")];
        Self {
            name: CLUSTER,
            version: "1.34",
            endpoint: format!("https://5EED5EED5EED5EED5EED5EED5EED5EED.gr7.{REGION}.eks.amazonaws.com"),
            issuer: ISSUER,
            authentication_mode: "API_AND_CONFIG_MAP",
            access_entries: entries.map(|(role, kind)| (role_arn(role), kind)).into(),
            associations,
            add_ons: vec!["coredns", "eks-pod-identity-agent", "kube-proxy", "vpc-cni"],
            node_group_role: role_arn(SYSTEM_ROLE),
        }
    }
}

impl Association {
    /// One that is older than any pod.
    pub fn new(namespace: &str, service_account: &str, role: &str) -> Self {
        let (namespace, service_account) = (namespace.to_owned(), service_account.to_owned());
        Self { namespace, service_account, role_arn: role_arn(role), created_at: 1_704_067_200 }
    }
}

impl Default for Iam {
    fn default() -> Self {
        let node_role = || {
            let policies = [("worker", policies::worker()), ("cni", policies::cni())];
            Role::new(policies::service_trust("ec2.amazonaws.com"), policies)
        };
        let controller = [("launch", policies::controller_launch()), ("support", policies::controller_support())];
        let spot = Role::new(policies::service_trust("spot.amazonaws.com"), []);
        let roles = [
            (CONTROLLER_ROLE, Role::new(policies::pod_identity_trust(), controller)),
            (NODE_ROLE, node_role()),
            (SYSTEM_ROLE, node_role()),
            ("shop", Role::new(policies::pod_identity_trust(), [])),
            ("AWSServiceRoleForEC2Spot", Role { path: "/aws-service-role/spot.amazonaws.com/", ..spot }),
        ];
        Self {
            roles: roles.map(|(name, role)| (name.to_owned(), role)).into(),
            instance_profiles: [(SYSTEM_ROLE, SYSTEM_ROLE), (NODE_PROFILE, NODE_ROLE)].into(),
            oidc_provider: true,
            organization_policy: None,
        }
    }
}

impl Role {
    pub fn new(trust: Value, attached: impl Into<BTreeMap<&'static str, Value>>) -> Self {
        Self { path: "/", trust, attached: attached.into(), inline: BTreeMap::new(), boundary: None }
    }

    /// Takes `action` out of every attached statement that lists it. Panics if none does.
    pub fn revoke(&mut self, action: &str) {
        let before = self.attached.clone();
        for statements in self.attached.values_mut().filter_map(|policy| policy["Statement"].as_array_mut()) {
            for actions in statements.iter_mut().filter_map(|statement| statement["Action"].as_array_mut()) {
                actions.retain(|granted| granted != action);
            }
            statements.retain(|statement| statement["Action"] != json!([]));
        }
        assert_ne!(self.attached, before, "{action} was not granted by name");
    }
}

impl Default for Network {
    fn default() -> Self {
        let discovery = BTreeMap::from([("karpenter.sh/discovery", CLUSTER)]);
        Self {
            egress: Egress::NatGateway,
            endpoints: BTreeMap::new(),
            subnet_tags: discovery.clone(),
            security_group_tags: discovery,
            other_vpc_is_tagged: false,
            instances: [SYSTEM_ROLE, SYSTEM_ROLE, NODE_PROFILE],
        }
    }
}

impl Default for Endpoint {
    fn default() -> Self {
        let anything = json!({"Effect": "Allow", "Principal": "*", "Action": "*", "Resource": "*"});
        Self { private_dns: true, admits: "10.0.0.0/16", policy: policies::document([anything]) }
    }
}

impl Default for Interruption {
    fn default() -> Self {
        Self { queue: Some(CLUSTER), rules: true }
    }
}
