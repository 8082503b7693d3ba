//! The thing that a symptom, an effect or a finding is about.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! subjects {
    ($($variant:ident: $kind:literal,)+) => {
        /// Each holds a name, which is `namespace/name` for a namespaced object.
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub enum Subject {
            /// Nothing in particular is named, so it may concern every pool.
            #[default]
            Unnamed,
            $($variant(String),)+
        }

        impl fmt::Display for Subject {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    Self::Unnamed => f.write_str("Karpenter"),
                    $(Self::$variant(name) => write!(f, "{}/{name}", $kind),)+
                }
            }
        }
    };
}

subjects! {
    Class: "EC2NodeClass",
    Pool: "NodePool",
    Claim: "NodeClaim",
    Node: "Node",
    Pod: "Pod",
    Deployment: "Deployment",
    DaemonSet: "DaemonSet",
    StatefulSet: "StatefulSet",
    ReplicaSet: "ReplicaSet",
    Job: "Job",
    CronJob: "CronJob",
    Pdb: "PodDisruptionBudget",
    Attachment: "VolumeAttachment",
    Service: "Service",
    ServiceAccount: "ServiceAccount",
    Crd: "CustomResourceDefinition",
    MutatingWebhook: "MutatingWebhookConfiguration",
    ValidatingWebhook: "ValidatingWebhookConfiguration",
    Role: "IamRole",
    Profile: "InstanceProfile",
    OidcProvider: "OidcProvider",
    Vpc: "Vpc",
    Endpoint: "VpcEndpoint",
    Subnet: "Subnet",
    RouteTable: "RouteTable",
    NatGateway: "NatGateway",
    SecurityGroup: "SecurityGroup",
    NetworkAcl: "NetworkAcl",
    Host: "Host",
    Queue: "SqsQueue",
    Quota: "ServiceQuota",
    AwsService: "AwsService",
}

impl Subject {
    /// Karpenter names a claim after its pool, with a generated suffix. The pool outlives its claims.
    pub fn pool_of_claim(name: &str) -> Self {
        name.rsplit_once('-').map_or(Self::Unnamed, |(pool, _)| Self::Pool(pool.into()))
    }

    /// The pool or class behind an Event's `Kind/name`.
    pub fn behind_event(object: &str) -> Self {
        match object.split_once('/') {
            Some(("NodeClaim", name)) => Self::pool_of_claim(name),
            Some(("NodePool", name)) => Self::Pool(name.into()),
            Some(("EC2NodeClass", name)) => Self::Class(name.into()),
            _ => Self::Unnamed,
        }
    }
}
