//! Applies the output of `terraform show -json` or `tofu show -json` to a draft.
//!
//! A resource that changes is first taken away as it was, and then put in as it will be. A value that is known only
//! after apply makes the fact that it belongs to unreadable, so no rule concludes anything from it.

mod eks;
mod groups;
mod iam;
mod kubernetes;
mod network;
mod node_groups;
mod order;
mod others;
mod queue;
mod resource;

use iam_policy::Arn;
use karpenter_health_api::Source;
use karpenter_health_cluster::{Document, Fact, Facts, Gap};
pub(crate) use resource::Plan;
pub use resource::{ResourceChange, State};

use crate::Draft;

/// A kind of resource that the rules can see.
struct Kind {
    types: &'static [&'static str],
    /// An update of any other attribute changes nothing for Karpenter.
    attributes: &'static [&'static str],
    /// It is called for the old state and then for the new, and returns whether the resource bears on Karpenter.
    apply: fn(&mut Planner, State) -> bool,
}

/// Each comes after those that say whether it bears on Karpenter.
const KINDS: [&[Kind]; 5] = [eks::KINDS, iam::KINDS, network::KINDS, groups::KINDS, queue::KINDS];

struct Planner<'d, 'a> {
    draft: &'d mut Draft<'a>,
    /// The managed policies that the plans attach, by ARN.
    policies: Facts<Document>,
}

impl Planner<'_, '_> {
    fn aws(&mut self) -> &mut karpenter_health_cluster::Aws {
        &mut self.draft.after.aws
    }

    /// Reports an attribute that is known only after apply, and gives the fact that stands for what it decides.
    fn unknown<T>(&mut self, state: State, attribute: &str, source: Source) -> Fact<T> {
        self.unjudged(state, &format!("its {attribute} is known only after apply"), source)
    }

    fn unjudged<T>(&mut self, state: State, why: &str, source: Source) -> Fact<T> {
        let message = format!("{} could not be judged: {why}", state.address());
        self.draft.leave_unjudged(state.address(), &message);
        Fact::Unreadable(Gap::failed(source, message))
    }
}

impl<'a> Draft<'a> {
    /// The changes in the cluster's region, or in none.
    fn resource_changes(&self) -> Vec<&'a ResourceChange> {
        let account = self.before.aws.cluster.peek().and_then(|cluster| Some(Arn::parse(&cluster.arn)?.account));
        let is_here = |change: &&ResourceChange| {
            // Before version 6 of the provider a resource has no `region`. A target's `arn` is another resource's.
            let has_own_arn = change.kind() != "aws_cloudwatch_event_target";
            let arn = change.old_state().filter(|_| has_own_arn).and_then(|state| Arn::parse(state.text("arn")?));
            let stated = change.states().find_map(|state| state.text("region"));
            let region = stated.or(arn.as_ref().map(|arn| arn.region.as_str()).filter(|region| !region.is_empty()));
            // A role in another account may be the target of an association, and a network may be shared.
            let queue = arn.as_ref().filter(|_| change.kind() == "aws_sqs_queue");
            region.zip(self.before.aws.region.as_deref()).is_none_or(|(region, own)| region == own)
                && queue.zip(account.as_ref()).is_none_or(|(queue, own)| queue.account == *own)
        };
        self.proposal.resources.iter().filter(|change| change.changes_something()).filter(is_here).collect()
    }

    pub(crate) fn plans_touch_security_groups(&self) -> bool {
        self.resource_changes().iter().any(|change| ["aws_security_group", "aws_ec2_tag"].contains(&change.kind()))
    }

    pub(crate) fn plans_touch_subnets(&self) -> bool {
        let is_known = |id: &str| self.before.aws.subnets.items().any(|subnet| subnet.id == id);
        let mut states = self
            .resource_changes()
            .into_iter()
            .filter(|change| ["aws_subnet", "aws_ec2_tag"].contains(&change.kind()))
            .flat_map(ResourceChange::states);
        states.any(|state| state.text("resource_id").or(state.text("id")).is_some_and(is_known))
    }

    pub(crate) fn apply_aws_half_of_plans(&mut self, policies: Facts<Document>) {
        let mut changes = self.resource_changes();
        changes.retain(|change| !kubernetes::is_its(change));
        self.outcome.passed_over += self.proposal.resources.iter().filter(|change| !kubernetes::is_its(change)).count();
        let mut planner = Planner { draft: self, policies };
        let mut bearing = std::collections::BTreeSet::new();
        for kind in KINDS.into_iter().flatten() {
            let own = changes.extract_if(.., |change| kind.types.contains(&change.kind()));
            let mut states =
                Vec::from_iter(own.filter(|change| change.alters(kind.attributes)).flat_map(ResourceChange::states));
            states.sort_by_key(|state| state.is_new);
            for state in states {
                if (kind.apply)(&mut planner, state) {
                    bearing.insert(state.address());
                }
            }
        }
        self.doubt_the_order(&bearing);
        self.doubt_deferred_changes();
        self.outcome.passed_over -= bearing.len();
        bearing.into_iter().for_each(|address| self.count_as_judged(address));
        for change in changes {
            let doubt = self
                .doubt_about_a_shared_role(change)
                .or_else(|| Some(self.concern_of_resource(change)?.message(&change.address)));
            if let Some(doubt) = doubt {
                self.leave_unjudged(&change.address, &doubt);
                self.outcome.passed_over -= 1;
            }
        }
    }
}
