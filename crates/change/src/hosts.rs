//! Whether some node would take the controller's pods, once they are made again.

use karpenter_health_cluster::{Fact, Node, PodNeeds, Requirement, Resources, Subject, Unplaced, labels, text::list};

use crate::Draft;

const NODE_GROUP: &str = "eks.amazonaws.com/nodegroup";

impl Draft<'_> {
    pub(crate) fn place_the_controller(&mut self) {
        // A node group that is made or altered is unjudged by itself.
        let Some(deleted) = self.deleted_node_groups() else { return };
        let Some(controller) = self.after.kubernetes.controller.peek().filter(|it| it.replicas > 0) else { return };
        if self.controller_needs.is_none() && deleted.is_empty() {
            return;
        }
        let (subject, cluster) = (Subject::from(controller), &self.before.kubernetes);
        let needs = self.controller_needs.clone().unwrap_or_default();
        let is_deleted = |node: &Node| node.label(NODE_GROUP).is_some_and(|group| deleted.contains(&group));
        let known = self.nodes.iter().flatten().chain(cluster.nodes.items().filter(|_| self.nodes.is_none()));
        let staying = Vec::from_iter(known.filter(|node| node.pool.is_none() && !is_deleted(node)));
        let hosts = Vec::from_iter(staying.iter().filter(|node| objection(&needs, node).is_none()));

        let is_one_to_a_node = needs.repulsions().any(|term| term.key == labels::HOSTNAME && term.preference.is_none());
        let has_grown = cluster.controller.peek().is_none_or(|old| old.replicas < controller.replicas);
        // Fargate makes a node for each pod.
        let is_short = hosts.len() < controller.replicas as usize && !hosts.iter().any(|node| node.is("fargate"));
        let why = match hosts.len() {
            0 if staying.is_empty() && !deleted.is_empty() => {
                format!("the plan deletes the node group {}", list(&deleted, 3))
            }
            0 if staying.is_empty() => "every node is one of Karpenter's own".into(),
            0 => list(
                karpenter_health_cluster::text::distinct(staying.iter().filter_map(|node| objection(&needs, node))),
                3,
            ),
            count if is_short && is_one_to_a_node && has_grown => {
                format!(
                    "each of its {} replicas needs a node of its own, and only {count} would do",
                    controller.replicas
                )
            }
            _ => return,
        };
        let is_offered = |demand: &Requirement| cluster.own_pools().any(|pool| pool.offers(demand));
        let may_run_on_a_pool = self.controller_needs.is_some()
            && !cluster.leaves_to_other_nodes(&needs)
            && (!needs.selector.is_empty() || staying.is_empty())
            && needs.selector.iter().all(is_offered);
        let runs_on_a_pool = cluster.controller_nodes().any(|node| node.pool.is_some() && needs.selects(&node.labels));
        let unplaced = Unplaced { why, is_only_a_spare: !hosts.is_empty() };
        if runs_on_a_pool {
            return;
        }
        if may_run_on_a_pool {
            self.leave_unjudged(&subject, &format!("{subject} could run only on nodes that Karpenter itself launches"));
        } else if self.nodes.is_none() {
            self.leave_unjudged(
                &subject,
                &format!("Whether a node would take {subject} is not known: not every node was read"),
            );
        } else if let Fact::Present(controller) = &mut self.after.kubernetes.controller {
            controller.unplaced = Some(unplaced);
        }
    }
}

/// What passes, such as a cordon or the other pods of the moment, is not held against a node.
fn objection(needs: &PodNeeds, node: &Node) -> Option<String> {
    if !needs.selects(&node.labels) {
        return Some("a node lacks the labels that its nodeSelector and affinity ask for".into());
    }
    if node.is("fargate") {
        return None;
    }
    let mut lasting = node.taints.iter().filter(|taint| !taint.key.starts_with("node.kubernetes.io/"));
    if let Some(taint) = lasting.find(|taint| !needs.tolerates(taint)) {
        return Some(format!("it does not tolerate the taint {taint}"));
    }
    let allocatable = Resources::parse(&node.allocatable);
    let is_too_much = |(resource, asked): &(&str, i64)| allocatable.find(resource).is_some_and(|has| has < *asked);
    needs.requests.iter().find(is_too_much).map(|(resource, _)| format!("it requests more {resource} than a node has"))
}
