use crate::{
    rules::prelude::*,
    time::{GRACE, within},
};

pub const RULE: Rule = Rule {
    reason: "Undetermined",
    area: Area::Controller,
    page: Page {
        meaning: "Something is lastingly wrong, and no rule explains it. It is an Error for a controller that does \
                  not come up, launches that keep failing, or a node that does not join; otherwise a Warning. It may \
                  appear in any area.",
        proof: "The symptom itself, and the list of causes that were checked and ruled out.",
        fix: "Follow the finding's pointer. If you find the cause, please report it with `karpenter-health snapshot`.",
        example: "A launched node has not joined, and no known cause was found.",
    },
    prove: None,
    infer: None,
};

/// The symptom nearest to its cause goes first, and takes those that follow from it.
pub fn rank(symptom: &Symptom) -> u8 {
    match symptom.clue.sign {
        Sign::CrashLoop | Sign::ControllerUnready => 0,
        _ if symptom.fatal => 1,
        Sign::Unregistered | Sign::LaunchFailing => 2,
        sign if sign.is_stall() => 4,
        _ => 3,
    }
}

pub fn describe(cx: &Context, symptom: &Symptom, ruled_out: &[&Rule]) -> Option<(Area, Cause)> {
    let sign = symptom.clue.sign;
    let is_outage = is_outage(cx, symptom)?;
    let subject = symptom.class.as_ref().map_or_else(|| cx.subject(), |class| format!("EC2NodeClass/{class}"));
    let what = if sign == Sign::Unrecognised {
        "The controller logs an error of no known kind".into()
    } else {
        capitalized(&symptom.summary)
    };
    let related = related_areas(sign);
    let cleared: Vec<&str> =
        ruled_out.iter().filter(|rule| related.contains(&rule.area)).map(|rule| rule.reason).collect();
    let last_words: Vec<&Symptom> = cx.symptoms.iter().filter(|said| said.fatal && sign == Sign::CrashLoop).collect();
    let cause = Cause::likely(subject, format!("{what}, and no known cause was found."))
        .warning_if(!is_outage)
        .shown_by(symptom)
        .seen_all(Kubernetes, cleared.chunks(16).map(|reasons| format!("Ruled out: {}", reasons.join(", "))))
        .causing([symptom.class.clone().map_or(Effect::Shows(sign), |class| Effect::ShowsFor(sign, class))])
        .causing(last_words.iter().map(|said| Effect::Shows(said.clue.sign)))
        .causing([Effect::Stalls(symptom.class.clone())]);
    Some((sign.area(), where_to_look(cx, last_words.first().unwrap_or(&symptom), cause)))
}

/// None for what is not worth a finding.
fn is_outage(cx: &Context, symptom: &Symptom) -> Option<bool> {
    let is_current = symptom
        .last_seen
        .is_none_or(|last| cx.is_pasted() || (within(last, cx.now, GRACE) && last > symptom.first_seen));
    match symptom.clue.sign {
        Sign::CrashLoop | Sign::ControllerUnready => Some(!cx.has_ready_pod()),
        // Some releases complain of versions that they support.
        Sign::KubernetesVersion if !symptom.fatal => None,
        _ if symptom.fatal && cx.is_pasted() => Some(true),
        _ if !is_current => None,
        Sign::Unregistered => Some(true),
        Sign::LaunchFailing => Some(!cx.is_pasted() && !cx.launched_since(symptom, symptom.first_seen)),
        // A denial that names nothing cannot be checked against a fix.
        Sign::Denied if symptom.name().is_none() && symptom.quote.contains("fleet") => {
            Some(!cx.launched_since(symptom, symptom.first_seen))
        }
        _ => Some(symptom.class.is_some() && symptom.clue.sign != Sign::NodeNotReady && cx.pods_are_waiting()),
    }
}

fn related_areas(sign: Sign) -> Vec<Area> {
    match sign.area() {
        Area::Controller => vec![Area::Controller, Area::Crds, Area::Identity, Area::Permissions, Area::Network],
        Area::Provisioning => vec![Area::Provisioning, Area::Permissions, Area::Network],
        Area::Nodes => vec![Area::Nodes, Area::Network],
        area => vec![area],
    }
}

fn where_to_look(cx: &Context, symptom: &Symptom, cause: Cause) -> Cause {
    let hint = match symptom.clue.sign {
        Sign::Unregistered | Sign::NodeNotReady => {
            let mut claims = cx.k8s.claims.peek().into_iter().flat_map(|claims| &claims.unfinished);
            let instance =
                claims.find(|claim| symptom.quote.contains(&claim.name)).and_then(|claim| claim.instance_id.as_deref());
            return cause
                .fix(
                    "Read the instance's console. `Connect timeout` is the network, `Unable to locate credentials` \
                     the role, and a nodeadm or early-boot-config error the user data.",
                )
                .run(regional!(
                    cx,
                    "aws ec2 get-console-output --instance-id {} --latest --output text",
                    instance.unwrap_or("<instance>")
                ));
        }
        Sign::AliasUnresolved => {
            "Karpenter drops the error behind this. It is a denied ssm:GetParameter, a missing ssm VPC endpoint, \
             missing credentials, or an AMI version that does not exist."
        }
        Sign::ClusterCidr => "eks:DescribeCluster is failing: check the role, its boundary, and the eks VPC endpoint.",
        Sign::AuthCheckFailed => {
            "The dry run may be refused for iam:PassRole, a tag condition or an organization policy, or the result is \
             cached: change any annotation on the EC2NodeClass to retry it."
        }
        Sign::CniDown => {
            "ipamd is not up, which has many causes; the commonest is a role without AmazonEKS_CNI_Policy. Read \
             /var/log/aws-routed-eni/ipamd.log on the node."
        }
        Sign::Denied => {
            "Find the call in CloudTrail, or decode its message with `aws sts decode-authorization-message`. If a \
             policy was just fixed, this passes by itself."
        }
        Sign::PublicTimeout | Sign::PrivateTimeout | Sign::Timeout => {
            "Check DNS first, then what lies past the route table: a firewall, a proxy, or a network policy."
        }
        Sign::CredentialsRejected => {
            "The pod may predate a change of its identity: recreate it. Otherwise check its static keys, and that the \
             region is enabled."
        }
        Sign::ConversionFailed => {
            "The control plane must reach the controller's pods on port 8443: check the nodes' security group, and \
             that the controller is ready."
        }
        Sign::PodsPending => "Karpenter gives its reason in the pod's Events: `kubectl describe pod` shows them.",
        Sign::ClassNotReady | Sign::NoReadyPool => {
            "This follows from another fault. Read the conditions in `kubectl describe ec2nodeclass`, and the errors \
             before it in the log."
        }
        _ => {
            "Read the controller's log around this. If it exits without a word, set logLevel to debug and lengthen its \
             liveness probe's delay."
        }
    };
    if cx.is_pasted() {
        cause.fix(hint).fix("`karpenter-health diagnose`, run against the cluster, checks these.")
    } else {
        cause.fix(hint).run(show_logs(cx))
    }
}

fn capitalized(text: &str) -> String {
    let is_prose = text.split(' ').next().is_some_and(|word| word.chars().all(|c| c.is_ascii_lowercase()));
    let mut text = text.to_owned();
    if let Some(first) = text.get_mut(..1).filter(|_| is_prose) {
        first.make_ascii_uppercase();
    }
    text
}

#[cfg(test)]
mod tests {
    use super::RULE;
    use crate::testing::*;

    #[test]
    fn a_node_that_does_not_join_for_no_known_cause() {
        let checked = check(Snapshot::launch_without_joining);
        checked.suspects(&RULE).mentions(&["get-console-output --instance-id i-0b2", "NodeRoleNotAuthorized"]);
        assert_eq!(checked.condition("NodesReady"), ("False", "Undetermined"));
    }

    #[test]
    fn a_crash_and_its_last_words_are_one_finding() {
        let checked = check(|world| world.crash(Some("panic: runtime error: invalid memory address")));
        assert_eq!(checked.suspects(&RULE).mentions(&["invalid memory address"]).0.findings.len(), 1);
    }

    #[test]
    fn launches_that_are_refused_without_a_reason() {
        check(|world| world.logs("launching nodeclaim, with fleet error(s), UnauthorizedOperation"))
            .suspects(&RULE)
            .mentions(&["decode-authorization-message"]);
    }

    #[test]
    fn any_other_recurring_error_is_a_warning() {
        check(|world| world.logs("the flux capacitor is empty")).warns(&RULE);
    }

    #[test]
    fn a_young_node_one_among_many_and_known_noise_are_nothing() {
        check(|world| world.stick_claim("Registered", "NodeNotFound", 2)).is_quiet();
        check(|world| world.logs("the object has been modified; please apply your changes")).is_quiet();
        check(|world| {
            world.launch_without_joining();
            world.kubernetes.claims.edit().last_registration.insert("default".into(), ago(1));
        })
        .is_quiet();
    }

    #[test]
    fn what_was_not_read_is_not_ruled_out() {
        let checked = check_without(Source::Eks, Snapshot::launch_without_joining);
        assert!(!format!("{:?}", checked.suspects(&RULE).0.findings).contains("NodeRoleNotAuthorized"));
    }
}
