//! The interruption queue, its policy and the rules that feed it.

use iam_policy::Arn;
use karpenter_health_api::Source::{Eventbridge, Sqs};
use karpenter_health_cluster::{Fact, Queue};

use super::{Kind, Planner, State};

pub const KINDS: &[Kind] = &[
    Kind { types: &["aws_sqs_queue"], attributes: &["policy", "kms_master_key_id"], apply: queue },
    Kind { types: &["aws_sqs_queue_policy"], attributes: &["policy"], apply: policy },
    Kind { types: &["aws_cloudwatch_event_target"], attributes: &["arn"], apply: target },
    Kind { types: &["aws_cloudwatch_event_rule"], attributes: &["state", "is_enabled", "event_pattern"], apply: rule },
];

impl Planner<'_, '_> {
    fn queue_name(&self) -> Option<String> {
        self.draft.after.kubernetes.controller.peek()?.settings.queue_name().map(Into::into)
    }

    /// By its name, its URL or its ARN. A reference that is not known yet is to a new queue, which this one may be.
    fn refers_to_the_queue(&self, state: State, attribute: &str) -> bool {
        let Some(name) = self.queue_name() else { return false };
        let mut queues = self
            .draft
            .resource_changes()
            .into_iter()
            .filter(|change| change.kind() == "aws_sqs_queue")
            .filter_map(|change| change.new_state());
        match state.text(attribute) {
            Some(reference) => {
                reference.rsplit(['/', ':']).next() == Some(&name)
                    && (attribute != "arn" || reference.contains(":sqs:"))
            }
            None => {
                state.is_unknown(attribute)
                    && queues.any(|queue| queue.is_created() && queue.text("name") == Some(&name))
            }
        }
    }
}

fn queue(planner: &mut Planner, state: State) -> bool {
    let Some(name) = state.text("name").filter(|_| planner.refers_to_the_queue(state, "name")) else { return false };
    let aws = planner.aws();
    let home = aws.cluster.peek().and_then(|cluster| Arn::parse(&cluster.arn));
    let arn = home.map(|home| format!("arn:{}:sqs:{}:{}:{name}", home.partition, home.region, home.account));
    if aws.queue_rules == Fact::NotRead {
        aws.queue_rules = Fact::Present(Vec::new());
    }
    // The policy of a new queue is unknown if it is not set here, as when it has a resource of its own.
    let unknown =
        state.first_unknown(if state.is_created() { &["kms_master_key_id"] } else { &["kms_master_key_id", "policy"] });
    planner.aws().queue = match unknown {
        _ if !state.is_new => Fact::Absent,
        Some(attribute) => planner.unknown(state, attribute, Sqs),
        None => Fact::Present(Queue {
            arn: arn.unwrap_or_default(),
            policy: state.text("policy").map(Into::into),
            kms_key: state.text("kms_master_key_id").map(Into::into),
        }),
    };
    true
}

fn policy(planner: &mut Planner, state: State) -> bool {
    if !planner.refers_to_the_queue(state, "queue_url") {
        return false;
    }
    if let Some(attribute) = state.first_unknown(&["queue_url", "policy"]) {
        planner.aws().queue = planner.unknown(state, attribute, Sqs);
    } else if let Fact::Present(queue) = &mut planner.aws().queue {
        queue.policy = state.text("policy").filter(|_| state.is_new).map(Into::into);
    }
    planner.cannot_see(state, |aws| &aws.queue);
    true
}

fn target(planner: &mut Planner, state: State) -> bool {
    if !planner.refers_to_the_queue(state, "arn") {
        return false;
    }
    if state.is_unknown("arn") {
        planner.aws().queue_rules = planner.unknown(state, "arn", Eventbridge);
    } else if let Fact::Present(rules) = &mut planner.aws().queue_rules {
        let rule = state.text("rule").unwrap_or(state.address());
        rules.retain(|known| known != rule);
        rules.extend(state.is_new.then(|| rule.into()));
    }
    planner.cannot_see(state, |aws| &aws.queue_rules);
    true
}

/// Which events a rule matches is not read, so a new pattern cannot be judged.
fn rule(planner: &mut Planner, state: State) -> bool {
    let (Fact::Present(rules), Some(name)) = (&mut planner.aws().queue_rules, state.text("name")) else { return false };
    let feeds_it = rules.iter().any(|known| known == name);
    // Whichever of the two attributes is not in use keeps its old value in a plan.
    let is_set_by_state = state.change.alters(&["state"]) && state.text("state").is_some();
    let is_off = state.text("state") == Some("DISABLED") || (!is_set_by_state && *state.get("is_enabled") == false);
    if if state.is_new { is_off } else { state.change.new_state().is_none() } {
        rules.retain(|known| known != name);
    } else if feeds_it && state.is_superseded() && state.change.alters(&["event_pattern"]) {
        planner.unjudged::<()>(state, "which events a rule matches is not modelled", Eventbridge);
    }
    feeds_it
}
