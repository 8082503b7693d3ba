use karpenter_health_cluster::{Console, NodeClaim};

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "NodeBootstrapFailed",
    area: Area::Nodes,
    page: Page {
        meaning: "The console of an instance that does not join says why, and no other rule does. A timeout or a \
            denial there is `Likely`, and a Warning until the node is overdue.",
        proof: "The console of one unregistered instance of each class, once it is five minutes old. Only a known \
            phrase is kept of it. The kubelet does not write there, so a clean console rules nothing out.",
        fix: "Correct the user data or the image. For a timeout or a denial, check the way to AWS and the node's role.",
        example: pinned!("NodeBootstrapFailed"),
    },
    needs: needs![Claims, Consoles],
    prove: None,
    infer: Some(infer),
};

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let (meaning, class) = (symptom.refusal().filter(|_| symptom.sign.is_on_a_console())?, &symptom.subject);
    let is_cut_off = symptom.is(Sign::BootCutOff);
    let is_overdue = cx.failure_to_join(class).is_some_and(|failure| failure.detail == Detail::Overdue);
    let class_name = cx.class_behind(class)?;
    let console = cx.aws.consoles.peek(class_name)?;
    let mut cause = Cause::confirmed(class.clone(), format!("A node of {class} fails as it boots: {meaning}."))
        .likely_if(is_cut_off)
        .warning_if(is_cut_off && !is_overdue);
    if let Some(claim) = claim_from_before_an_edit(cx, class_name, console) {
        cause = cause
            .fix("The class was edited after this launch, and may be repaired already. To launch from it as it is now:")
            .run(sh!("kubectl delete nodeclaim {}", claim.name));
    }
    let fix = if is_cut_off {
        "Check what lies past the subnet's route table, such as a firewall or a proxy, and that no organization policy \
         denies the node's role."
    } else {
        "Correct spec.userData, or select an image that it suits."
    };
    Some(
        cause
            .fix(format!("{fix} The whole console may say more, and may hold secrets:"))
            .run(regional!(cx, "aws ec2 get-console-output --instance-id {} --latest --output text", console.instance))
            .causing([
                Effect::like(symptom),
                Effect::NodesCannotJoin(class.clone()),
                Effect::ShowsFor(Sign::Unregistered, class.clone()),
            ]),
    )
}

/// Pods go on waiting for such a claim until Karpenter gives up on it, although a new one might join.
fn claim_from_before_an_edit<'a>(cx: &'a Context, class: &str, console: &Console) -> Option<&'a NodeClaim> {
    cx.k8s.class_named(class)?.written.as_ref().filter(|written| written.time > console.launched)?;
    let mut claims = cx.k8s.claims.peek()?.unfinished.iter();
    claims.find(|claim| {
        claim.instance_id.as_ref() == Some(&console.instance) && claim.vanished.is_none() && !claim.is("Registered")
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    const TIMEOUT: &str = "pluto: Timed out retrieving private DNS name from EC2";

    pub fn fault(world: &mut Snapshot) {
        world.fail_to_boot(r#"nodeadm[1612]: Command failed {"error": "no config in chain"}"#);
    }

    #[test]
    fn the_console_says_why() {
        check(fault).proves(&RULE).mentions(&["NodeConfig", "no config in chain", "has not joined"]);
        check(|world| world.fail_to_boot(TIMEOUT)).suspects(&RULE);
    }

    #[test]
    fn an_edit_after_the_launch_may_have_repaired_it() {
        let edited = |minutes| {
            check(|world| {
                fault(world);
                world.class().written = Some(Written { time: ago(minutes), ..Written::default() });
            })
        };
        edited(1).proves(&RULE).mentions(&["may be repaired already", "kubectl delete nodeclaim default-"]);
        edited(30).proves(&RULE).mentions(&["Correct spec.userData"]);
    }

    #[test]
    fn a_timeout_is_evidence_for_the_missing_endpoint() {
        let checked = check(|world| {
            world.go_private(&["ecr.api"]);
            world.fail_to_boot(TIMEOUT);
        });
        checked.mentions(&["VpcEndpointMissing", "The console of i-0b2"]).lacks(&RULE);
    }

    #[test]
    fn it_outlasts_the_instance_for_as_long_as_the_pool_keeps_failing() {
        let gone = |world: &mut Snapshot| {
            fault(world);
            world.kubernetes.claims.edit().unfinished.clear();
        };
        check(gone).is_quiet();
        check(|world| {
            gone(world);
            world.record_on_pool("RegistrationFailed", "Failed to register node");
            world.leave_pod_pending();
        })
        .proves(&RULE);
    }

    #[test]
    fn a_clean_or_unreadable_console_leaves_it_undetermined() {
        let undetermined = &crate::rules::undetermined::RULE;
        check(|world| world.fail_to_boot("Cloud-init finished")).suspects(undetermined);
        check_without(Source::Ec2, fault).suspects(undetermined);
    }
}
