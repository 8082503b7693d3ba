//! What a plan does to the node groups that Karpenter itself runs on.

use super::ResourceChange;
use crate::Draft;

impl<'a> Draft<'a> {
    fn changes_of_node_groups(&self) -> Vec<&'a ResourceChange> {
        let mut changes = self.resource_changes();
        changes.retain(|change| change.states().any(|state| self.is_node_group(state)) && !change.only_relabels());
        changes
    }

    /// The names of the groups that the plans delete. None if they also make or alter one, whose nodes are not known.
    pub(crate) fn deleted_node_groups(&self) -> Option<Vec<&'a str>> {
        let name = |change: &'a ResourceChange| {
            change.old_state()?.text("node_group_name").filter(|_| change.new_state().is_none())
        };
        self.changes_of_node_groups().into_iter().map(name).collect()
    }

    /// The other groups of a role are not read, so it is not known whether this one is the last.
    pub(super) fn doubt_about_a_shared_role(&self, change: &ResourceChange) -> Option<String> {
        let old = change.old_state().filter(|old| change.does("delete") && self.is_node_group(*old))?;
        let role = old.text("node_role_arn")?.rsplit('/').next()?;
        let classes = self.before.kubernetes.classes_in_use();
        let class = classes.into_iter().find(|class| class.role_name() == Some(role))?;
        Some(format!(
            "{} is deleted, and has the role of EC2NodeClass {}. If no other node group has that role, EKS takes its \
             access to the cluster away, and Karpenter's nodes turn NotReady",
            change.address, class.name
        ))
    }
}
