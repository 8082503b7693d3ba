//! Changes whose outcome depends on when Terraform makes them.

use std::collections::{BTreeSet, HashMap};

use super::{ResourceChange, State, kubernetes};
use crate::Draft;

/// AWS lets these be made while they exist, so that destroying an old one also takes its new namesake away.
fn identity_of(state: State<'_>) -> Option<(&str, Vec<&str>)> {
    let attributes: &[&str] = match state.change.kind() {
        "aws_iam_role_policy_attachment" => &["role", "policy_arn"],
        "aws_iam_role_policy" => &["role", "name"],
        "aws_sqs_queue_policy" => &["queue_url"],
        _ => return None,
    };
    Some((state.change.kind(), attributes.iter().map(|attribute| state.text(attribute)).collect::<Option<_>>()?))
}

impl Draft<'_> {
    /// `bearing` has the addresses that bear on Karpenter.
    pub(super) fn doubt_the_order(&mut self, bearing: &BTreeSet<&str>) {
        let changes = self.resource_changes();
        let doing = |action| changes.iter().copied().filter(move |change| change.does(action));
        let created = doing("create").filter_map(|change| Some((identity_of(change.new_state()?)?, change)));
        let created = HashMap::<_, &ResourceChange>::from_iter(created);
        for old in doing("delete").filter(|change| bearing.contains(change.address.as_str())) {
            let new = old.old_state().and_then(identity_of).and_then(|identity| created.get(&identity));
            if let Some(new) = new.filter(|new| new.address != old.address || old.destroys_last()) {
                let message = format!(
                    "{} could not be judged: it may be destroyed after {} makes the same thing, which is then gone. \
                     Use a moved block",
                    old.address, new.address
                );
                self.leave_unjudged(&old.address, &message);
            }
        }
    }

    pub(super) fn doubt_deferred_changes(&mut self) {
        for change in &self.proposal.deferred {
            if kubernetes::applies_what_may_matter(change) || self.concern_of_resource(change).is_some() {
                let message = format!("{} could not be judged: Terraform defers it to a later plan", change.address);
                self.leave_unjudged(&change.address, &message);
            } else {
                self.outcome.passed_over += 1;
            }
        }
    }
}
