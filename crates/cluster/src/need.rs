//! A name for each fact of a snapshot, by which a rule says what it needs.

use karpenter_health_api::Source;

use crate::{Fact, Facts, Gap, Snapshot};

macro_rules! facts {
    ($($need:ident: $source:ident, $($field:ident).+, $words:literal;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Need { $($need),+ }

        impl Need {
            pub const ALL: &[Self] = &[$(Self::$need),+];

            pub fn source(self) -> Source {
                match self { $(Self::$need => Source::$source),+ }
            }

            pub fn words(self) -> &'static str {
                match self { $(Self::$need => $words),+ }
            }
        }

        impl Snapshot {
            pub fn fact(&self, need: Need) -> &dyn AnyFact {
                match need { $(Need::$need => &self.$($field).+),+ }
            }

            pub fn differs_from(&self, other: &Self, need: Need) -> bool {
                match need { $(Need::$need => self.$($field).+ != other.$($field).+),+ }
            }

            pub fn fact_mut(&mut self, need: Need) -> &mut dyn AnyFact {
                match need { $(Need::$need => &mut self.$($field).+),+ }
            }
        }
    };
}

facts! {
    Controller: Kubernetes, kubernetes.controller, "Karpenter's Deployment";
    Version: Kubernetes, kubernetes.version, "the Kubernetes version";
    Pods: Kubernetes, kubernetes.pods, "the controller's pods";
    Lease: Kubernetes, kubernetes.lease, "Karpenter's Lease";
    ServiceAccounts: Kubernetes, kubernetes.service_accounts, "the ServiceAccounts";
    Nodes: Kubernetes, kubernetes.nodes, "the nodes";
    Daemons: Kubernetes, kubernetes.daemons, "the daemons on the nodes";
    DaemonSets: Kubernetes, kubernetes.daemon_sets, "the DaemonSets";
    Cni: Kubernetes, kubernetes.cni, "the VPC CNI";
    Dns: Kubernetes, kubernetes.dns, "cluster DNS";
    AwsAuth: Kubernetes, kubernetes.aws_auth, "aws-auth";
    Crds: Kubernetes, kubernetes.crds, "the CRDs";
    Webhooks: Kubernetes, kubernetes.admission_webhooks, "the admission webhooks";
    Services: Kubernetes, kubernetes.services, "the webhooks' Services";
    Classes: Kubernetes, kubernetes.classes, "the EC2NodeClasses";
    Pools: Kubernetes, kubernetes.pools, "the NodePools";
    Claims: Kubernetes, kubernetes.claims, "the NodeClaims";
    PendingPods: Kubernetes, kubernetes.pending_pods, "the pending pods";
    Refusals: Kubernetes, kubernetes.refusals, "what Karpenter says of the pending pods";
    Events: Kubernetes, kubernetes.events, "the Events";
    Fleet: Kubernetes, kubernetes.fleet, "the nodes that Karpenter manages";
    Pdbs: Kubernetes, kubernetes.pdbs, "the PodDisruptionBudgets";
    Attachments: Kubernetes, kubernetes.attachments, "the VolumeAttachments";
    Tenants: Kubernetes, kubernetes.tenants, "the pods on nodes that do not leave";
    Neighbours: Kubernetes, kubernetes.neighbours, "the pods that spreads and affinities name";
    Logs: Logs, logs, "the controller's log";
    Caller: Sts, aws.caller, "the caller's identity";
    Cluster: Eks, aws.cluster, "the EKS cluster";
    ClusterNames: Eks, aws.cluster_names, "the other clusters";
    Associations: Eks, aws.associations, "the Pod Identity associations";
    OtherAssociations: Eks, aws.other_associations, "the other Pod Identity associations";
    AccessEntries: Eks, aws.access_entries, "the access entries";
    Roles: Iam, aws.roles, "the IAM roles";
    Profiles: Iam, aws.instance_profiles, "the instance profiles";
    OidcProviders: Iam, aws.oidc_providers, "the OIDC providers";
    SpotRole: Iam, aws.spot_role, "the Spot service-linked role";
    Instances: Ec2, aws.instances, "the instances";
    Images: Ec2, aws.images, "the images";
    ImageMatches: Ec2, aws.image_matches, "the images that classes select";
    Consoles: Ec2, aws.consoles, "the consoles of instances that do not join";
    Catalogue: Ec2, aws.catalogue, "the instance types";
    Subnets: Ec2, aws.subnets, "the subnets";
    SecurityGroups: Ec2, aws.security_groups, "the security groups";
    RouteTables: Ec2, aws.route_tables, "the route tables";
    Endpoints: Ec2, aws.endpoints, "the VPC endpoints";
    NatGateways: Ec2, aws.nat_gateways, "the NAT gateways";
    NetworkAcls: Ec2, aws.network_acls, "the network ACLs";
    VpcDns: Ec2, aws.vpc_dns, "the VPC's DNS attributes";
    Parameters: Ssm, aws.parameters, "AWS's AMI parameters";
    Queue: Sqs, aws.queue, "the interruption queue";
    QueueRules: Eventbridge, aws.queue_rules, "the queue's EventBridge rules";
}

#[macro_export]
macro_rules! needs {
    ($($need:ident),* $(,)?) => { &[$($crate::Need::$need),*] };
}

/// What one fact and a set of facts have in common.
pub trait AnyFact {
    fn gaps(&self) -> Vec<&Gap>;
    /// Whether its source was called for it.
    fn was_asked(&self) -> bool;
    fn make_unreadable(&mut self, gap: &Gap);
}

impl<T> AnyFact for Fact<T> {
    fn gaps(&self) -> Vec<&Gap> {
        self.gap().into_iter().collect()
    }

    fn was_asked(&self) -> bool {
        !self.is_unread() && !self.gap().is_some_and(Gap::is_skipped)
    }

    fn make_unreadable(&mut self, gap: &Gap) {
        if self.was_asked() {
            *self = Fact::Unreadable(gap.clone());
        }
    }
}

impl<T> AnyFact for Facts<T> {
    fn gaps(&self) -> Vec<&Gap> {
        Facts::gaps(self).collect()
    }

    fn was_asked(&self) -> bool {
        self.0.values().any(AnyFact::was_asked)
    }

    fn make_unreadable(&mut self, gap: &Gap) {
        self.0.values_mut().for_each(|fact| fact.make_unreadable(gap));
    }
}
