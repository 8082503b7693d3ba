//! What would keep the same from happening again.

use karpenter_health_api::{Ending, EndingCause::*};

const PIN: &str = "Give a pod that must finish, such as a job's, the annotation karpenter.sh/do-not-disrupt: \"true\".";

pub fn prevention(ending: &Ending) -> Vec<&'static str> {
    match (ending.cause, ending.drift.as_deref()) {
        (Empty, _) => vec!["To keep empty nodes for longer, raise the pool's consolidateAfter."],
        (Underutilized, _) => vec![
            PIN,
            "To move pods less often, raise the pool's consolidateAfter, or set its consolidationPolicy to WhenEmpty.",
        ],
        (Drifted, Some("AMIDrift")) => vec![
            "Pin the class's image to a version in place of @latest, so that nodes are replaced only when you change it.",
            PIN,
        ],
        (Drifted, _) => vec![
            "`karpenter-health check` says which nodes a change would replace, and a budget for Drifted sets when.",
            PIN,
        ],
        (Expired, _) => vec![
            "Raise the pool's expireAfter, or set it to Never. That holds for new nodes, and drifts the present ones.",
            "A PodDisruptionBudget or do-not-disrupt delays the drain of an expired node only until its terminationGracePeriod ends.",
        ],
        (SpotInterrupted, _) => vec![
            "Nothing stops a Spot interruption. A pod that cannot bear one should select karpenter.sh/capacity-type: on-demand.",
            "A pool that allows more instance types and zones is interrupted less often.",
        ],
        (Unhealthy | InstanceLost, _) => {
            vec!["Nothing in Karpenter prevents this. Spread the workload's replicas over several nodes."]
        }
        (NeverRegistered, _) => vec!["`karpenter-health diagnose` says why nodes do not join."],
        (PoolDeleted, _) => vec!["`karpenter-health check` says first if a change deletes or renames a pool."],
        (ScaledDown, _) => {
            vec!["Karpenter takes empty nodes first, and then those without a pod that has do-not-disrupt."]
        }
        (Deleted, _) => vec!["Search the cluster's audit log for the deletion of the Node or the NodeClaim."],
        (Unknown, _) => vec!["The operator records the cause of each ending for as long as it runs."],
    }
}
