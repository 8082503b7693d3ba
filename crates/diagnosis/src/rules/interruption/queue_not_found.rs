use karpenter_health_api::Source::Sqs;
use karpenter_health_releases::behaviour;

use crate::rules::prelude::*;

pub const RULE: Rule = Rule {
    reason: "InterruptionQueueNotFound",
    area: Area::Interruption,
    page: Page {
        meaning: "The interruption queue does not exist, or is given as an ARN or URL. Releases 0.33 to 1.3 panic; on \
                  others it is a Warning, as they run without interruption handling.",
        proof: "`INTERRUPTION_QUEUE` against SQS. SQS also says that it has no such queue to a caller without \
                permission, so this is `Likely` until Karpenter is told the same.",
        fix: "Set `settings.interruptionQueue` to the queue's name. CloudFormation names it after the cluster, and \
              Terraform's module `Karpenter-<cluster>`.",
        example: pinned!("InterruptionQueueNotFound"),
    },
    needs: needs![Queue],
    prove: Some(prove),
    infer: Some(infer),
};

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let settings = &cx.controller()?.settings;
    let Some(given) = &settings.interruption_queue else { return Ok(()) };
    let name = given.rsplit([':', '/']).next().unwrap_or_default();
    let cause = if settings.queue_name().is_none() {
        Cause::confirmed(
            Subject::Queue(name.into()),
            format!("The interruption queue is given as {given}, where a name belongs."),
        )
        .edit(format!("Set the Helm value settings.interruptionQueue to {name}."))
    } else if cx.aws.queue.known()?.is_none() {
        Cause::confirmed(
            Subject::Queue(name.into()),
            format!("The interruption queue {name} does not exist, or its readers lack permission."),
        )
        // SQS gives the same answer to a caller that may not see the queue.
        .likely_if(cx.lasting_symptom(Sign::QueueNotFound).is_none())
        .seen(
            Sqs,
            format!("SQS knows no queue {name} in {}, or hides it from a caller without sqs:GetQueueUrl", cx.region()),
        )
        .fix(advice(cx))
    } else {
        return Ok(());
    };
    proof.add(
        cause
            .warning_if(!cx.version().is_ok_and(behaviour::panics_without_its_queue))
            .seen(Kubernetes, format!("INTERRUPTION_QUEUE is {given}"))
            .hiding(needs![Queue])
            .causing([
                Effect::Shows(Sign::QueueNotFound),
                Effect::Denies("sqs:GetQueueUrl".into()),
                Effect::CannotStart,
            ]),
    );
    Ok(())
}

fn advice(cx: &Context) -> String {
    format!(
        "Set the Helm value settings.interruptionQueue to the queue's name, or create the queue. CloudFormation names \
         it {0}, and Terraform's module Karpenter-{0}.",
        cx.cluster_name()
    )
}

fn infer(cx: &Context, symptom: &Symptom) -> Option<Cause> {
    let name = cx.controller().ok().and_then(|controller| controller.settings.queue_name()).unwrap_or("interruption");
    symptom.is(Sign::QueueNotFound).then(|| {
        Cause::likely(
            Subject::Queue(name.into()),
            "SQS does not know the interruption queue: it is absent, misnamed, or given as an ARN.",
        )
        .warning_if(!symptom.fatal)
        .fix(advice(cx))
        .causing([Effect::Shows(Sign::QueueNotFound), Effect::CannotStart])
    })
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.aws.queue = Fact::Absent;
    }

    #[test]
    fn it_is_fatal_only_where_it_panics() {
        check(fault).warns(&RULE);
        check(|world| {
            fault(world);
            world.run_version("1.3.0");
            world.crash(Some("panic: AWS.SimpleQueueService.NonExistentQueue"));
        })
        .proves(&RULE);
    }

    #[test]
    fn an_arn_is_not_a_name() {
        check(|world| world.controller().settings.interruption_queue = Some("arn:aws:sqs:us-west-2:1:demo".into()))
            .warns(&RULE)
            .mentions(&["interruptionQueue to demo"]);
    }

    #[test]
    fn no_queue_is_set() {
        check(|world| {
            fault(world);
            world.controller().settings.interruption_queue = None;
        })
        .is_quiet();
    }

    #[test]
    fn our_own_read_alone_does_not_prove_absence() {
        assert_eq!(check(fault).0.findings[0].confidence, karpenter_health_api::Confidence::Likely);
    }
}
