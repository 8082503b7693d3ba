//! Nodes that do not leave, or leave too often. A finding is about a pool, however many of its nodes are held.

pub mod budget_exhausted;
pub mod budget_ineffective;
pub mod budget_invalid;
pub mod churn;
pub mod drift_blocked;
pub mod orphaned;
pub mod termination_stuck;

use karpenter_disruption::Blocker;
use karpenter_health_api::Command;
use karpenter_health_cluster::{
    ManagedNode,
    time::{minutes, within},
};

use super::prelude::*;

/// Every node is judged, and so many are quoted.
pub const SHOWN_NODES: usize = 20;

fn of_pool(pool: &str, message: impl AsRef<str>) -> Cause {
    Cause::confirmed(Subject::Pool(pool.into()), message).warning()
}

fn why_node(name: &str) -> Command {
    sh!("karpenter-health why node {}", name)
}

/// Karpenter itself gives a node fifteen minutes to join.
pub fn is_overdue_to_start(cx: &Context, node: ManagedNode) -> bool {
    !within(node.claim.created, cx.now, minutes(15))
}

/// A clause that quotes the condition at which its claim is stuck.
pub fn awaited_by(cx: &Context, node: ManagedNode) -> Option<String> {
    let conditions = &cx.k8s.claim_named(&node.claim.name)?.conditions;
    let stages =
        ["Launched", "Registered", "Initialized"].map(|stage| karpenter_health_cluster::condition(conditions, stage));
    stages.into_iter().flatten().find(|stage| !stage.is_true()).map(|stage| format!(", as its claim has {stage}"))
}

/// Karpenter evicts the first pods within seconds, and an evicted pod is marked as deleted.
fn has_evicted_nothing(cx: &Context, node: ManagedNode) -> bool {
    node.deleted().is_some_and(|since| !within(since, cx.now, minutes(30)))
        && cx
            .pods_on(node)
            .is_ok_and(|pods| pods.iter().all(|it| it.pod.deleted.is_none() || it.group.guards.stays_through_a_drain))
}

/// The smallest change that would end a blocker. A command only looks, unless it undoes just that blocker.
pub fn remedy(cx: &Context, node: ManagedNode, blocker: &Blocker) -> (String, Option<Command>) {
    let in_namespace = |key: &str| {
        key.split_once('/').map(|(namespace, name)| (namespace.to_owned(), name.to_owned())).unwrap_or_default()
    };
    let (advice, command) = match blocker {
        Blocker::PinnedNode => (
            "If the node may go, remove its annotation:",
            Some(sh!("kubectl annotate node {} karpenter.sh/do-not-disrupt-", node.name())),
        ),
        Blocker::UnconsolidatedNode => (
            "If the node may go, remove its annotation:",
            Some(sh!("kubectl annotate node {} karpenter.sh/do-not-consolidate-", node.name())),
        ),
        Blocker::UnevictablePod { pod } => {
            let (namespace, name) = in_namespace(pod);
            let advice = "If the pod may be evicted, remove the annotation from its template, and from the pod:";
            (advice, Some(sh!("kubectl -n {} annotate pod {} karpenter.sh/do-not-evict-", namespace, name)))
        }
        Blocker::NoSpareNode => ("Raise the pool's limits.nodes above its replicas.", None),
        Blocker::Nominated => (
            "This ends once the pod lands. If it lasts, kube-scheduler refuses that pod here, and its Events say why.",
            None,
        ),
        Blocker::TypesUnlisted => {
            ("Repair the pool's EC2NodeClass. `karpenter-health diagnose` says what is wrong.", None)
        }
        Blocker::PinnedPod { pod, .. } => {
            let (namespace, name) = in_namespace(pod);
            let advice = "A terminationGracePeriod in the pool bounds such waits for later nodes. If the pod may be evicted, remove the annotation from its template, and from the pod:";
            (advice, Some(sh!("kubectl -n {} annotate pod {} karpenter.sh/do-not-disrupt-", namespace, name)))
        }
        Blocker::Pdb { pdb, .. } => {
            let (namespace, name) = in_namespace(&pdb.name);
            let advice =
                "Let the budget allow one eviction: add a replica, repair the pods that are unready, or loosen it.";
            (advice, Some(sh!("kubectl -n {} describe pdb {}", namespace, name)))
        }
        Blocker::SeveralPdbs { .. } => ("Narrow their selectors until only one selects the pod.", None),
        Blocker::NoReplacement(_) => {
            ("Leave room for one more node in the pool's limits, or correct what its pods need.", None)
        }
        Blocker::NoNode => (
            "Delete the claim, which terminates its instance:",
            Some(sh!("kubectl delete nodeclaim {}", node.claim.name)),
        ),
        Blocker::PoolGone => ("Apply the NodePool again, or delete the claim.", None),
        Blocker::InvalidBudget { .. } => ("Correct the schedule: five cron fields, in UTC.", None),
        Blocker::Budget { budget, allowed: 0, .. } if budget.schedule.is_none() => {
            ("Raise the budget, or give it a schedule and a duration. As it is, it never ends.", None)
        }
        Blocker::Budget { allowed: 0, .. } => ("Wait for the budget's window to end, or raise the budget.", None),
        Blocker::Budget { .. } => ("Repair or remove the nodes that use the budget up, or raise it.", None),
        Blocker::Starting if is_overdue_to_start(cx, node) => {
            let advice = format!(
                "Waiting will not start it{}. Repair what it waits for, or delete the claim:",
                awaited_by(cx, node).unwrap_or_default()
            );
            return (
                karpenter_health_cluster::text::quote(&advice, 1000),
                Some(sh!("kubectl describe nodeclaim {}", node.claim.name)),
            );
        }
        Blocker::Draining { .. } if has_evicted_nothing(cx, node) => (
            "No pod is being evicted. Unless the controller's log says who refuses the evictions, its queue of them is \
             stuck, and a restart clears that:",
            Some(restart(cx)),
        ),
        Blocker::Starting | Blocker::ConsolidationTimer { .. } => ("This passes with time.", None),
        Blocker::Draining { pod } => (
            "If the pod stays past its grace period, the controller's log says who refuses its eviction, such as a webhook.",
            Some(describe_pod(pod)),
        ),
        Blocker::Attachment(attachment) => (
            "The CSI driver has not detached the volume, and the attachment's status says why:",
            Some(sh!("kubectl describe volumeattachment {}", attachment.name)),
        ),
        Blocker::Instance { .. } => (
            "If this lasts, look for TerminateInstances in the controller's log: it may be denied, or the instance may have termination protection.",
            None,
        ),
        Blocker::Finalizer(_) => ("That finalizer is not Karpenter's. Repair the controller that owns it.", None),
    };
    (advice.into(), command)
}

/// Adds each node's blockers as proof, and the remedies for those of the first.
fn with_blockers(cx: &Context, cause: Cause, held: &[(ManagedNode, Vec<Blocker>)]) -> Cause {
    let each = held
        .iter()
        .take(SHOWN_NODES)
        .flat_map(|(node, blockers)| blockers.iter().map(|blocker| format!("{}: {blocker}", node.name())));
    let Some((node, blockers)) = held.first() else { return cause };
    let mut remedies = Vec::from_iter(blockers.iter().map(|blocker| remedy(cx, *node, blocker)));
    remedies.dedup_by(|later, earlier| later.0 == earlier.0);
    let cause = cause.seen_all(Kubernetes, each);
    let cause = remedies.into_iter().fold(cause, |cause, (advice, command)| cause.fix(advice).run_if(command));
    cause.fix("This shows all that holds the node:").run(why_node(node.name()))
}

/// For pasted text, which names one blocker and says nothing of how long it has held.
fn from_words(symptom: &Symptom, sign: Sign, headline: &str) -> Option<Cause> {
    let said = symptom.refusal().map(|words| format!(" It says: {words}.")).unwrap_or_default();
    let cause = of_pool("unnamed", format!("{headline}{said}")).likely_if(true);
    let cause = cause.fix("Karpenter names only the first blocker. This shows them all:").run(why_node("NAME"));
    symptom.is(sign).then(|| cause.causing([Effect::like(symptom)]))
}
