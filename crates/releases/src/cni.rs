//! The EC2 actions without which the VPC CNI does not start, by its release.

use karpenter_health_api::Version;

use crate::since;

pub fn needed_actions(cni: Option<Version>, ipv6: bool) -> Vec<&'static str> {
    let mut actions = vec!["ec2:DescribeNetworkInterfaces"];
    if ipv6 {
        actions.push("ec2:AssignIpv6Addresses");
    } else {
        actions.extend(["ec2:CreateNetworkInterface", "ec2:AttachNetworkInterface", "ec2:AssignPrivateIpAddresses"]);
    }
    let is_up_to = |last| cni.is_some_and(|cni| (since(1, 22)..=last).contains(&cni));
    actions.extend(is_up_to(Version::new(1, 22, 1)).then_some("ec2:DescribeSecurityGroups"));
    actions.extend((ipv6 && is_up_to(Version::new(1, 23, 1))).then_some("ec2:DescribeSubnets"));
    actions.extend(cni.is_some_and(|cni| cni >= since(1, 22)).then_some(TAGGING));
    actions
}

/// It tags its interfaces as it starts. Older releases are held to this only once the CNI is seen to be down.
pub const TAGGING: &str = "ec2:CreateTags";
