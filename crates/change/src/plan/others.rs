//! Resources of the types that no rule reads.

use super::{ResourceChange, State};
use crate::{Draft, concerns::Concern};

/// These only live in a VPC, and do not change it for others.
const TENANTS: [&str; 13] = [
    "aws_alb",
    "aws_db_",
    "aws_docdb_",
    "aws_ecs_",
    "aws_efs_",
    "aws_elasticache_",
    "aws_flow_log",
    "aws_instance",
    "aws_lambda_",
    "aws_lb",
    "aws_msk_",
    "aws_opensearch",
    "aws_rds_",
];
/// These exist only in Terraform's state, or only watch.
const INERT: [&str; 7] =
    ["random_", "time_", "tls_", "local_", "grafana_", "aws_cloudwatch_dashboard", "aws_cloudwatch_metric_alarm"];

impl Draft<'_> {
    pub(super) fn concern_of_resource(&self, change: &ResourceChange) -> Option<Concern> {
        let is_among = |starts: &[&str]| starts.iter().any(|start| change.kind().starts_with(start));
        if is_among(&INERT) || change.only_relabels() {
            return None;
        }
        let named = change.states().filter_map(|state| self.concerns.named_in(state.values()));
        let is_a_node_group = change.states().any(|state| self.is_node_group(state));
        named
            .chain(change.is_named_for_karpenter().then_some(Concern::Karpenter))
            .chain(is_a_node_group.then_some(Concern::NodeGroup))
            .min()
            .filter(|concern| *concern != Concern::Network || !is_among(&TENANTS))
    }

    pub(super) fn is_node_group(&self, state: State) -> bool {
        match state.change.kind() {
            "aws_eks_node_group" | "aws_eks_fargate_profile" => self.is_of_this_cluster(state, "cluster_name"),
            "aws_autoscaling_group" | "aws_launch_template" => {
                self.after.aws.cluster_name.as_ref().is_some_and(|name| {
                    state.values().to_string().contains(&format!("\"kubernetes.io/cluster/{name}\""))
                })
            }
            _ => false,
        }
    }
}
