use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "DnsResolutionFailed",
    area: Area::Network,
    page: Page {
        meaning: "The controller cannot resolve an AWS service's name. This is not a missing endpoint: no address was \
                  ever dialled.",
        proof: "Its log has a recurring `lookup` error, or cluster DNS has no ready pod, and no deadlock was found.",
        fix: "For a timeout, check CoreDNS and the way to it on port 53. For `no such host`, check the region, \
              private hosted zones and resolver rules.",
        example: pinned!("DnsResolutionFailed"),
    },
    needs: needs![Logs],
    prove: None,
    infer: Some(infer),
};

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    // CoreDNS that waits for a node is a deadlock, which has a reason of its own.
    if symptom.is(Sign::DnsDown) && cx.k8s.dns.peek()?.pods.iter().all(|pod| pod.unschedulable.is_none()) {
        return Some(
            Cause::confirmed(
                Subject::Service("kube-system/kube-dns".into()),
                "The controller needs cluster DNS, which has no ready pod.",
            )
            .edit("Repair CoreDNS, or set the Helm value dnsPolicy to Default so that the controller does not need it.")
            .run(sh!("kubectl -n kube-system describe pods -l k8s-app=kube-dns"))
            .causing([Effect::NoDns]),
        );
    }
    let Detail::Host { name: host, has_no_record } = &symptom.detail else { return None };
    if !symptom.is(Sign::LookupFailed) || symptom.service() == Some("pricing") {
        return None;
    }
    let cause =
        super::logged_cut(symptom, Subject::Host(host.into()), format!("The controller cannot resolve {host}."));
    Some(if *has_no_record {
        cause
            .fix(format!(
                "The resolver has no record of it. Check the name and region, and any private hosted zone or resolver \
                 rule that covers it. In a VPC without public DNS it needs a {} endpoint.",
                cx.endpoint_service(symptom.service()?)
            ))
            .causing([Effect::Names(Sign::LookupFailed, host.into())])
    } else if symptom.fatal && is_served_by_coredns(cx) {
        // A controller that is backing off may not have tried since CoreDNS came up.
        cause
            .fix("CoreDNS is ready now. If it has only just been repaired, make the controller try again:")
            .run(restart(cx))
            .fix("If it fails again, check that security groups pass port 53 between the nodes.")
            .causing([Effect::NoDns])
    } else {
        cause
            .edit(
                "The resolver does not answer. If CoreDNS is Pending for want of a Karpenter node, set the Helm value \
                 dnsPolicy to Default. Otherwise check CoreDNS, and that security groups pass port 53 between the \
                 nodes.",
            )
            .run(sh!("kubectl -n kube-system get pods -l k8s-app=kube-dns -o wide"))
            .causing([Effect::NoDns])
    })
}

fn is_served_by_coredns(cx: &Context) -> bool {
    cx.k8s.controller.peek().is_some_and(|controller| controller.uses_cluster_dns)
        && cx.k8s.dns.peek().is_some_and(|dns| dns.ready_endpoints > 0)
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    const LOOKUP: &str = r#"Post "https://ec2.us-west-2.amazonaws.com/": dial tcp: lookup ec2.us-west-2.amazonaws.com on 172.20.0.10:53: no such host"#;

    pub fn fault(world: &mut Snapshot) {
        world.logs(LOOKUP);
    }

    #[test]
    fn coredns_that_has_only_just_got_a_node_is_starting() {
        let placed = |minutes| {
            check(|world| {
                let pod = SystemPod { created: ago(60), scheduled: Some(ago(minutes)), ..SystemPod::default() };
                *world.kubernetes.dns.edit() = ClusterDns { ready_endpoints: 0, pods: vec![pod] };
            })
        };
        placed(1).is_quiet();
        placed(10).proves(&RULE);
    }

    #[test]
    fn a_name_has_no_record() {
        check(fault).suspects(&RULE).mentions(&["hosted zone"]);
    }

    #[test]
    fn last_words_may_be_older_than_the_repair_of_coredns() {
        let crashed =
            |world: &mut Snapshot| world.crash(Some("dial tcp: lookup sts.us-west-2.amazonaws.com: i/o timeout"));
        check(crashed).suspects(&RULE).mentions(&["CoreDNS is ready now", "rollout restart"]);
        check(|world| {
            crashed(world);
            world.controller().uses_cluster_dns = false;
        })
        .suspects(&RULE)
        .mentions(&["The resolver does not answer"]);
    }

    #[test]
    fn one_failed_lookup_is_a_blip() {
        check(|world| {
            fault(world);
            world.logs.edit("karpenter-0")[0].count = 1;
        })
        .is_quiet();
    }
}
