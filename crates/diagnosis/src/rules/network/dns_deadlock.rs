use karpenter_health_api::Target;
use serde_json::json;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "DnsBootstrapDeadlock",
    area: Area::Network,
    page: Page {
        meaning: "The controller looks names up through CoreDNS, and CoreDNS waits for a node that only the \
                  controller could launch. The errors blame STS or credentials.",
        proof: "The controller has `dnsPolicy: ClusterFirst`, kube-dns has no ready endpoint, and CoreDNS is \
                unschedulable.",
        fix: "Set `dnsPolicy: Default`, or give CoreDNS a place outside Karpenter.",
        example: pinned!("DnsBootstrapDeadlock"),
    },
    needs: needs![Pods, Dns],
    prove: None,
    infer: Some(infer),
};

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let is_waiting = cx.k8s.dns.peek()?.pods.iter().any(|pod| pod.unschedulable.is_some());
    let (namespace, name) = cx.deployment_key();
    let patch = serde_json::json!({"spec": {"template": {"spec": {"dnsPolicy": "Default"}}}});
    (symptom.is(Sign::DnsDown) && is_waiting).then(|| {
        Cause::confirmed(
            cx.deployment_subject(),
            "The controller needs cluster DNS, and CoreDNS is waiting for a node.",
        )
        .seen(Kubernetes, "The controller has dnsPolicy ClusterFirst")
        .edit("Set the Helm value dnsPolicy to Default, so that it uses the VPC's resolver:")
        .run(
            sh!("kubectl -n {} patch deployment {} --type=merge -p {}", namespace, name, patch)
                .declared_as(Target::HelmValues, json!({"dnsPolicy": "Default"})),
        )
        .fix("Or let CoreDNS tolerate the nodes that the controller runs on.")
        .fix("IAM and VPC endpoints are not at fault, whatever the errors say.")
        .causing([Effect::NoDns])
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        let coredns = SystemPod {
            created: ago(60),
            unschedulable: Some("2 node(s) had untolerated taint".into()),
            ..SystemPod::default()
        };
        *world.kubernetes.dns.edit() = ClusterDns { ready_endpoints: 0, pods: vec![coredns] };
    }

    #[test]
    fn it_explains_the_failed_lookup() {
        check(|world| {
            fault(world);
            world.crash(Some("dial tcp: lookup sts.us-west-2.amazonaws.com: i/o timeout"));
        })
        .proves(&RULE)
        .mentions(&["dnsPolicy", "crash-looping"]);
    }

    #[test]
    fn the_nodes_resolver_needs_no_coredns() {
        check(|world| {
            fault(world);
            world.controller().uses_cluster_dns = false;
        })
        .is_quiet();
    }
}
