//! Classes and pools that launch nothing, fleets that fail, and interruptions that go unheard.

use e2e::World;
use serde_json::json;

use super::{fail_fleets, one_of, spend_the_vcpu_quota, use_capacity};
use crate::fault::{Nudge, Shows, fault};
use crate::scenario::Scenario;

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    let on_spot = healthy.clone().with(|world| use_capacity(world, "spot"));
    [
        fault("fault-no-subnet-is-tagged", healthy, |world| world.account.network.subnet_tags.clear())
            .shows(Shows::Class("SubnetsReady", "SubnetsNotFound"))
            .error("SubnetSelectorMatchesNothing", &["karpenter.sh/discovery=demo"])
            .then(Nudge::Restart),
        fault("fault-the-security-group-selector-has-a-typo", healthy, |world| {
            world.node_class["securityGroupSelectorTerms"] = json!([{"name": "Cluster"}]);
        })
        .shows(Shows::Class("SecurityGroupsReady", "SecurityGroupsNotFound"))
        .error("SecurityGroupSelectorMatchesNothing", &["Near miss"]),
        fault("fault-another-vpc-has-the-same-tag", healthy, |world| world.account.network.other_vpc_is_tagged = true)
            .shows(Shows::Logs("belong to different networks"))
            .error("SelectorCrossesVpc", &["outside the cluster's"])
            .then(Nudge::Restart),
        fault("fault-the-image-alias-is-retired", healthy, |world| {
            world.node_class["amiSelectorTerms"] = json!([{"alias": "al2023@v20200101"}]);
        })
        .shows(Shows::Logs("failed to discover"))
        .error("AmiNotFound", &["v20200101"]),
        fault("fault-the-pool-names-no-class", healthy, |world| world.point_pool_at("retired"))
            .shows(Shows::Logs("nodepools found"))
            .error("NodeClassNotFound", &["retired"]),
        fault("fault-there-is-no-pool", healthy, |world| world.node_pool = None)
            .shows(Shows::Logs("nodepools found"))
            .warning("NoNodePool", &[]),
        fault("fault-the-pools-requirements-contradict", healthy, |world| {
            let category = one_of("karpenter.k8s.aws/instance-category", &["c"]);
            world.edit_pool_template(
                json!({"requirements": [one_of("node.kubernetes.io/instance-type", &["m5.xlarge"]), category]}),
            );
        })
        .shows(Shows::Logs("filtered out all"))
        .error("NodePoolUnsatisfiable", &["m5.xlarge"]),
        fault("fault-the-pool-is-at-its-limit", healthy, |world| world.edit_pool(json!({"limits": {"cpu": "0"}})))
            .shows(Shows::Logs("exceed limits"))
            .warning("NodePoolLimitReached", &["limit of cpu"]),
        fault("fault-the-vcpu-quota-is-spent", healthy, spend_the_vcpu_quota)
            .while_running()
            .shows(Shows::Logs("VcpuLimitExceeded"))
            .error("Ec2QuotaExceeded", &["VcpuLimitExceeded"])
            .then(Nudge::Restart),
        fault("fault-the-subnets-are-out-of-addresses", healthy, |world| {
            let message =
                "There are not enough free addresses in the subnet to satisfy the requested number of instances.";
            fail_fleets(world, "InsufficientFreeAddressesInSubnet", message);
        })
        .while_running()
        .shows(Shows::Logs("InsufficientFreeAddressesInSubnet"))
        .after_minutes(0)
        .error("SubnetIpsExhausted", &["free addresses"])
        .then(Nudge::Restart),
        fault("fault-every-offering-is-sold-out", healthy, |world| {
            fail_fleets(world, "InsufficientInstanceCapacity", "We currently do not have sufficient capacity.");
        })
        .while_running()
        .shows(Shows::Logs("InsufficientInstanceCapacity"))
        .error("InsufficientCapacity", &["no capacity"])
        .then(Nudge::Restart),
        fault("fault-the-queue-does-not-exist", healthy, |world| world.account.interruption.queue = None)
            .warning("InterruptionQueueNotFound", &["demo"])
            .then(Nudge::Restart),
        fault("fault-no-rule-feeds-the-queue", healthy, |world| world.account.interruption.rules = false)
            .warning("InterruptionEventsUndelivered", &["EventBridge"]),
        fault("fault-spot-is-used-without-a-queue", &on_spot, |world| {
            drop(world.controller.env.remove("INTERRUPTION_QUEUE"))
        })
        .warning("InterruptionHandlingDisabled", &["Spot"]),
    ]
    .map(Into::into)
    .into()
}
