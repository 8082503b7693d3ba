//! The controller cannot reach AWS. Each timeout is the SDK's real one, so these are slow.

use e2e::World;
use e2e::world::{Egress, Endpoint};
use serde_json::json;

use super::private;
use crate::fault::{Nudge, Shows, fault};
use crate::scenario::Scenario;

pub fn scenarios(healthy: &World) -> Vec<Scenario> {
    let private = &private(healthy);
    let endpoint = |service: &'static str, endpoint: Endpoint| {
        move |world: &mut World| drop(world.account.network.endpoints.insert(service, endpoint))
    };
    let only_reads = json!({"Effect": "Allow", "Principal": "*", "Action": "ec2:Describe*", "Resource": "*"});
    let policy = e2e::world::policies::document([only_reads]);
    [
        fault("fault-the-nat-gateway-is-deleted", healthy, |world| {
            world.account.network.egress = Egress::DeletedNatGateway
        })
        .shows(Shows::Timeout)
        .error("EgressRouteBroken", &["blackhole", "ec2.us-west-2.amazonaws.com"]),
        fault(
            "fault-the-endpoint-admits-another-range",
            private,
            endpoint("ec2", Endpoint { admits: "10.9.0.0/16", ..Endpoint::default() }),
        )
        .shows(Shows::Timeout)
        .error("VpcEndpointBlocked", &["10.9.0.0/16"]),
        fault(
            "fault-the-endpoint-has-no-private-dns",
            private,
            endpoint("ec2", Endpoint { private_dns: false, ..Endpoint::default() }),
        )
        .shows(Shows::Timeout)
        .error("VpcEndpointPrivateDnsDisabled", &["--private-dns-enabled"])
        // Karpenter may recover before the operator reads the endpoint again.
        .in_passing("PartiallyChecked"),
        fault(
            "fault-the-endpoint-allows-only-reads",
            private,
            endpoint("ec2", Endpoint { policy, ..Endpoint::default() }),
        )
        .shows(Shows::Logs("VPC endpoint policy"))
        .error("VpcEndpointPolicyDenies", &["ec2:CreateLaunchTemplate"])
        .then(Nudge::RevalidateClass),
        fault("fault-coredns-waits-for-a-karpenter-node", healthy, |world| world.dns_ready = false)
            .shows(Shows::Logs("lookup ec2"))
            .error("DnsBootstrapDeadlock", &["dnsPolicy"])
            // The controller's last words stand from the repair until its next container is ready.
            .in_passing("DnsResolutionFailed"),
        fault("fault-coredns-keeps-crashing", healthy, |world| world.dns_crashes = true)
            .shows(Shows::Logs("lookup ec2"))
            .error("DnsResolutionFailed", &["kube-dns"]),
    ]
    .map(Into::into)
    .into()
}
