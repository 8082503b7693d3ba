//! The AWS actions that the controller needs, by release and configuration.

use karpenter_health_api::Version;

use crate::{behaviour::OLDEST, since};

#[derive(Debug, PartialEq)]
pub struct Call {
    pub action: &'static str,
    pub since: Version,
    pub when: When,
    pub shape: Shape,
    pub without: Loss,
}

/// The configuration in which a call is made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    Always,
    /// Not in an isolated VPC, and from 1.7 not in GovCloud.
    Pricing,
    /// A class has an AMI alias or an SSM parameter.
    AmiFromSsm,
    /// The endpoint or version is to be discovered, zonal shift is on, or a class is AL2023.
    ClusterLookup,
    Queue,
    /// A class has `spec.role`.
    ManagedProfile,
    /// Unless the VPC is isolated, which is honoured from 1.8.3.
    ProfileCleanUp,
    Reservations,
    PlacementGroup,
    ZonalShift,
}

/// The resources and condition keys of a call's requests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// Resource `*`.
    Unscoped,
    /// Creates these EC2 resource types, tagging them.
    Creates(&'static [&'static str]),
    /// As `Creates`, and also uses the launch template, subnets, groups and images.
    Launches(&'static [&'static str]),
    /// On creation, and on the instance after it registers.
    Tags,
    /// Acts on an EC2 resource that Karpenter made.
    Owned(&'static str),
    PassRole,
    NewProfile,
    TagProfile,
    OwnedProfile,
    /// Lists the instance profiles under the cluster's path, and under a class's.
    ProfilePath,
    Parameter,
    Queue,
    Cluster,
}

/// What it costs when a call is refused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    /// The controller cannot start.
    Start,
    Nodes,
    Prices,
    Interruptions,
    /// A side feature, described here.
    Feature(&'static str),
    /// Karpenter asks in case it may, and goes on without an answer.
    Nothing,
}

const fn call(action: &'static str, since: Version, when: When, shape: Shape, without: Loss) -> Call {
    Call { action, since, when, shape, without }
}

pub const FLEET: &[&str] = &["fleet", "instance", "volume"];
pub const INSTANCE: &[&str] = &["instance", "volume", "network-interface", "spot-instances-request"];

const REMOVAL: &str = "the removal of nodes, whose instances keep running";

#[rustfmt::skip]
pub const CALLS: &[Call] = {
    use {Loss::{Feature, Interruptions, Nodes, Prices, Start}, Shape::*, When::Always};
    &[
        call("ec2:DescribeInstanceTypes",          OLDEST,       Always,               Unscoped,                      Start),
        call("ec2:DescribeInstanceTypeOfferings",  OLDEST,       Always,               Unscoped,                      Start),
        call("ec2:DescribeImages",                 OLDEST,       Always,               Unscoped,                      Nodes),
        call("ec2:DescribeSubnets",                OLDEST,       Always,               Unscoped,                      Nodes),
        call("ec2:DescribeSecurityGroups",         OLDEST,       Always,               Unscoped,                      Nodes),
        call("ec2:DescribeInstances",              OLDEST,       Always,               Unscoped,                      Feature(REMOVAL)),
        call("ec2:DescribeLaunchTemplates",        OLDEST,       Always,               Unscoped,                      Nodes),
        call("ec2:CreateLaunchTemplate",           OLDEST,       Always,               Creates(&["launch-template"]), Nodes),
        call("ec2:CreateFleet",                    OLDEST,       Always,               Launches(FLEET),               Nodes),
        call("ec2:RunInstances",                   OLDEST,       Always,               Launches(INSTANCE),            Nodes),
        call("ec2:CreateTags",                     OLDEST,       Always,               Tags,                          Nodes),
        call("ec2:TerminateInstances",             OLDEST,       Always,               Owned("instance"),             Feature(REMOVAL)),
        call("ec2:DeleteLaunchTemplate",           OLDEST,       Always,               Owned("launch-template"),      Feature("launch-template clean-up")),
        call("iam:PassRole",                       OLDEST,       Always,               PassRole,                      Nodes),
        call("ssm:GetParameter",                   OLDEST,       When::AmiFromSsm,     Parameter,                     Nodes),
        call("eks:DescribeCluster",                OLDEST,       When::ClusterLookup,  Cluster,                       Start),
        call("iam:GetInstanceProfile",             OLDEST,       When::ManagedProfile, OwnedProfile,                  Nodes),
        call("iam:CreateInstanceProfile",          OLDEST,       When::ManagedProfile, NewProfile,                    Nodes),
        call("iam:TagInstanceProfile",             OLDEST,       When::ManagedProfile, TagProfile,                    Nodes),
        call("iam:AddRoleToInstanceProfile",       OLDEST,       When::ManagedProfile, OwnedProfile,                  Nodes),
        call("iam:RemoveRoleFromInstanceProfile",  OLDEST,       When::ManagedProfile, OwnedProfile,                  Feature("instance-profile clean-up")),
        call("iam:DeleteInstanceProfile",          OLDEST,       When::ManagedProfile, OwnedProfile,                  Feature("instance-profile clean-up")),
        call("sqs:GetQueueUrl",                    OLDEST,       When::Queue,          Queue,                         Interruptions),
        call("sqs:ReceiveMessage",                 OLDEST,       When::Queue,          Queue,                         Interruptions),
        call("sqs:DeleteMessage",                  OLDEST,       When::Queue,          Queue,                         Interruptions),
        call("ec2:DescribeSpotPriceHistory",       OLDEST,       Always,               Unscoped,                      Prices),
        call("pricing:GetProducts",                OLDEST,       When::Pricing,        Unscoped,                      Prices),
        call("ec2:DescribeCapacityReservations",   since(1, 3),  When::Reservations,   Unscoped,                      Nodes),
        call("iam:ListInstanceProfiles",           since(1, 7),  When::ProfileCleanUp, ProfilePath,                   Feature("instance-profile clean-up")),
        call("ec2:DescribePlacementGroups",        since(1, 11), When::PlacementGroup, Unscoped,                      Nodes),
        call("ec2:DescribeInstanceStatus",         since(1, 12), Always,               Unscoped,                      Feature("instance health checks")),
        call("arc-zonal-shift:GetManagedResource", since(1, 12), When::ZonalShift,     Cluster,                       Start),
    ]
};

pub fn find(action: &str) -> Option<&'static Call> {
    CALLS.iter().find(|call| call.action.eq_ignore_ascii_case(action))
}

pub fn service_of(action: &str) -> &str {
    action.split(':').next().unwrap_or_default()
}

impl Call {
    pub fn service(&self) -> &'static str {
        service_of(self.action)
    }

    /// Whether it only fills a class's status. Launches read that status, and it outlasts a refusal and a restart.
    pub fn only_resolves_classes(&self, karpenter: Version) -> bool {
        let looks_up = ["ec2:DescribeImages", "ec2:DescribeSubnets", "ec2:DescribeSecurityGroups", "ssm:GetParameter"];
        let makes_profile = self.when == When::ManagedProfile && self.without == Loss::Nodes;
        karpenter >= since(1, 0) && (looks_up.contains(&self.action) || makes_profile)
    }
}
