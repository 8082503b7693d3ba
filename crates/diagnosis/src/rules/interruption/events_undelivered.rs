use iam_policy::{Layer, Principal, Request, evaluate};
use karpenter_health_api::Source::{Eventbridge, Sqs};

use crate::{model::iam, rules::prelude::*};

pub const RULE: Rule = Rule {
    reason: "InterruptionEventsUndelivered",
    area: Area::Interruption,
    page: Page {
        meaning: "The queue exists, but no interruption reaches it, so nodes are reclaimed without being drained. \
                  Always a Warning.",
        proof: "No EventBridge rule targets the queue, its policy refuses `events.amazonaws.com`, or it is \
                encrypted with `alias/aws/sqs`.",
        fix: "Create the rules of Karpenter's CloudFormation template or Terraform module, and let EventBridge send \
              to the queue.",
        example: pinned!("InterruptionEventsUndelivered"),
    },
    needs: needs![Queue, QueueRules],
    prove: Some(prove),
    infer: None,
};

fn interruptions() -> serde_json::Value {
    let kinds = [
        "AWS Health Event",
        "EC2 Capacity Reservation Instance Interruption Warning",
        "EC2 Instance Rebalance Recommendation",
        "EC2 Instance State-change Notification",
        "EC2 Spot Instance Interruption Warning",
    ];
    serde_json::json!({"source": ["aws.ec2", "aws.health"], "detail-type": kinds})
}

fn prove(cx: &Context, proof: &mut Proof) -> Known<()> {
    let Some(name) = cx.controller()?.settings.queue_name() else { return Ok(()) };
    let queue = cx.aws.queue.require()?;
    let undelivered = |message: String| {
        Cause::confirmed(
            Subject::Queue(name.into()),
            format!("{message}, so nodes are reclaimed without being drained."),
        )
        .warning()
    };
    if cx.aws.queue_rules.require()?.is_empty() {
        let rule = String::from_iter(format!("interruptions-{name}").chars().take(64));
        let target = serde_json::json!([{"Id": "karpenter", "Arn": queue.arn}]);
        proof.add(
            undelivered(format!("No EventBridge rule targets the interruption queue {name}"))
                .seen(Eventbridge, format!("No rule of the default bus targets {}", queue.arn))
                .fix(
                    "Add rules for Spot interruption warnings, rebalance recommendations, instance state changes and \
                     AWS Health events, as Karpenter's CloudFormation template has them. One rule can match them all:",
                )
                .run(
                    AwsCall::new("events", "put-rule")
                        .with("name", &rule)
                        .with("event-pattern", interruptions())
                        .in_region(cx.known_region()),
                )
                .run(
                    AwsCall::new("events", "put-targets")
                        .with("rule", rule)
                        .with("targets", target)
                        .in_region(cx.known_region()),
                ),
        );
        return Ok(());
    }
    if queue.kms_key.as_ref().is_some_and(|key| key.ends_with("alias/aws/sqs")) {
        proof.add(
            undelivered(format!("EventBridge cannot write to the interruption queue {name} under AWS's own key"))
                .seen(Sqs, "The queue is encrypted with alias/aws/sqs, whose policy cannot be changed")
                .fix("Use SQS-managed encryption, or a key of your own that admits events.amazonaws.com."),
        );
        return Ok(());
    }
    let request = Request::new("sqs:SendMessage", &queue.arn)
        .by(Principal::Service("events.amazonaws.com".into()))
        .with("aws:SecureTransport", "true");
    let policy = queue.policy.iter().map(|json| iam::parse(name, json, Sqs)).collect::<Known<Vec<_>>>()?;
    if let Some(why) = iam::why_refused(&request, Layer::Identity, &evaluate(&policy, &request)) {
        proof.add(
            undelivered(format!("The policy of the interruption queue {name} refuses EventBridge"))
                // A rule may send as a role of its own.
                .likely_if(true)
                .seen(Sqs, why.replace("identity-based policy", "statement of the queue's policy"))
                .fix(format!(
                    "Allow the service events.amazonaws.com sqs:SendMessage on {} in the queue's policy.",
                    queue.arn
                )),
        );
    }
    Ok(())
}

#[cfg(test)]
pub mod tests {
    use super::RULE;
    use crate::testing::*;

    pub fn fault(world: &mut Snapshot) {
        world.aws.queue_rules.edit().clear();
    }

    #[test]
    fn no_rule_or_no_leave_to_send() {
        check(fault).warns(&RULE);
        check(|world| world.aws.queue.edit().policy = None).warns(&RULE).mentions(&["sqs:SendMessage"]);
    }

    #[test]
    fn a_policy_that_demands_tls() {
        let statements = json!([
            {"Effect": "Allow", "Principal": {"Service": ["events.amazonaws.com"]}, "Action": "sqs:SendMessage", "Resource": "*"},
            {"Effect": "Deny", "Principal": "*", "Action": "sqs:*", "Resource": "*", "Condition": {"Bool": {"aws:SecureTransport": false}}},
        ]);
        check(|world| world.aws.queue.edit().policy = Some(json!({"Statement": statements}).to_string())).is_quiet();
    }

    #[test]
    fn only_awss_own_key_keeps_eventbridge_out() {
        let encrypted = |key: &'static str| check(move |world| world.aws.queue.edit().kms_key = Some(key.into()));
        encrypted("alias/aws/sqs").warns(&RULE);
        encrypted("alias/platform").is_quiet();
    }
}
