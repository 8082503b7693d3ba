//! What keeps a node from being consolidated until somebody changes it.

use karpenter_consolidation::{Candidate, Lever};
use karpenter_disruption::{Blocker, Budgets, Reason, Want};
use karpenter_health_api::Step;
use karpenter_health_cluster::{Known, ManagedNode, Subject};

use super::levers::{self, Kind};
use crate::{model::Context, rules::disruption::remedy, why::shown};

#[derive(Clone, Debug)]
pub struct Hold {
    pub kind: Kind,
    pub subject: Subject,
    /// The workload that it is for, or the tool that manages it.
    pub owner: Option<String>,
    pub message: String,
    pub steps: Vec<Step>,
}

/// None for a node that Karpenter cannot consolidate at all for now.
pub fn of_node<'a>(cx: &Context<'a>, candidate: &Candidate<'a>) -> Known<Option<Vec<Hold>>> {
    let Some(claim) = candidate.claim.filter(|_| !candidate.pool.is_static) else { return Ok(None) };
    let (node, pool) = (ManagedNode { claim, node: Some(candidate.node) }, candidate.pool.spec);
    // Drift overrides some of the blockers that consolidation minds.
    let undrifted = karpenter_health_cluster::NodeClaim { drift: None, ..claim.clone() };
    let assessed = cx.assess(ManagedNode { claim: &undrifted, ..node })?;
    let pods = cx.pods_on(node)?;
    let workload_of =
        |blocker: &Blocker| pods.iter().find(|it| Some(it.pod.name.as_str()) == blocker.pod()).map(|it| it.subject());
    let of_pool = |kind, message: String, steps| Hold {
        kind,
        subject: pool.into(),
        owner: pool.owner.as_ref().map(ToString::to_string),
        message,
        steps,
    };
    let mut holds = Vec::new();
    for blocker in &assessed.blockers {
        let (kind, subject) = match blocker {
            Blocker::PinnedNode | Blocker::UnconsolidatedNode => (Kind::Annotation, Subject::Node(node.name().into())),
            Blocker::PinnedPod { until: None, .. } | Blocker::UnevictablePod { .. } => {
                (Kind::Annotation, workload_of(blocker).unwrap_or_default())
            }
            Blocker::Pdb { pdb, .. } => (Kind::PodDisruptionBudget, Subject::Pdb(pdb.name.clone())),
            Blocker::SeveralPdbs { pdbs, .. } => (Kind::PodDisruptionBudget, Subject::Pdb(pdbs[0].clone())),
            Blocker::TypesUnlisted => return Ok(None),
            _ => continue,
        };
        let (advice, command) = remedy(cx, node, blocker);
        let steps = [Step::say(advice)].into_iter().chain(command.map(Step::from)).collect();
        holds.push(Hold {
            kind,
            subject,
            owner: workload_of(blocker).map(|it| it.to_string()),
            message: blocker.to_string(),
            steps,
        });
    }
    let reason = if let Want::Disrupt(reason) = assessed.want { reason } else { Reason::Underutilized };
    if assessed.want == Want::Keep {
        let setting = match &pool.disruption {
            policy if policy.never_consolidates() => "consolidateAfter is Never",
            policy if policy.removes_only_empty_nodes() => "consolidationPolicy is WhenEmpty",
            _ => return Ok(None),
        };
        holds.push(of_pool(Kind::Policy, format!("the pool's {setting}"), levers::policy_steps(pool)));
    }
    if let Some(blocker) =
        cx.budget_blocker(pool, reason)?.filter(|_| pool.disruption.next_opening(reason, cx.now).is_none())
    {
        let advice = if matches!(blocker, Blocker::InvalidBudget { .. }) {
            remedy(cx, node, &blocker).0
        } else {
            "Raise the budget, or leave hours in which no budget of 0 applies.".into()
        };
        holds.push(of_pool(Kind::Budget, blocker.to_string(), vec![Step::say(advice)]));
    }
    Ok(Some(holds))
}

pub fn of_lever(cx: &Context, lever: &Lever) -> Hold {
    let advice = levers::describe(cx, lever);
    let (owner, message) = match advice.kind {
        Kind::Gate => (
            cx.controller().ok().and_then(|it| it.owner.as_ref()).map(ToString::to_string),
            "the feature gate SpotToSpotConsolidation is off",
        ),
        Kind::Policy => (
            cx.pools_behind(&advice.subject).first().and_then(|it| it.owner.as_ref()).map(ToString::to_string),
            "the policy Balanced finds the saving too small",
        ),
        _ => (Some(advice.subject.to_string()), "Karpenter opens a new node sooner than give up its pods' preferences"),
    };
    Hold { kind: advice.kind, subject: advice.subject, owner, message: shown(message), steps: advice.steps }
}
