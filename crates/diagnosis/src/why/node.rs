//! Why a node does not go away.

use karpenter_disruption::{Assessment, Blocker, Reason, Want};
use karpenter_health_api::Step;
use karpenter_health_cluster::{
    Known, ManagedNode, NodeClaim, Snapshot, Subject, Word,
    time::{minutes, within},
};

use super::{Answer, BlockerAnswer, Verdict, answer::shown, obstacles::Obstacles, past};
use crate::{
    model::Context,
    rules::disruption::{self, remedy},
    why::answer::{Details, NodeDetails},
};

/// `name` is that of a Node or of a NodeClaim. None if the snapshot was read and has neither.
pub fn why_node(snapshot: &Snapshot, name: &str) -> Option<Answer> {
    let (cx, subject) = (Context::new(snapshot, None), Subject::Node(name.into()));
    let answer = match cx.fleet().map(|fleet| (fleet, fleet.managed_named(name))) {
        Ok((_, Some(node))) => answer(&cx, node).map(|answer| with_its_ending(&cx, node, answer)),
        Ok((fleet, None)) if fleet.node_named(name).is_none() => return past::gone_node(&cx, name),
        Ok(_) => {
            Ok(Answer::new(&subject, Verdict::Unmanaged, "It has no NodeClaim, so Karpenter will never remove it."))
        }
        // The record may be open to somebody who cannot list the nodes, but a name may have been used again.
        Err(unknown) => past::gone_node(&cx, name)
            .filter(|it| it.ending.iter().any(|it| it.node.claim.as_deref() == Some(name)))
            .ok_or(unknown),
    };
    Some(answer.unwrap_or_else(|unknown| Answer::unknown(&subject, unknown)))
}

fn answer(cx: &Context, node: ManagedNode) -> Known<Answer> {
    let Assessment { want, blockers, expires } = cx.assess(node)?;
    let subject = node.claim.node.clone().map_or(Subject::Claim(node.claim.name.clone()), Subject::Node);
    let wants = wants(cx, node, want);
    let lasting = blockers.iter().find(|blocker| match blocker {
        Blocker::Starting => disruption::is_overdue_to_start(cx, node),
        other => !other.passes(),
    });
    let more = match blockers.len() {
        0 | 1 => String::new(),
        count => format!(" There are {count} blockers in all."),
    };
    let (verdict, state) = match (want, lasting.or(blockers.first())) {
        (Want::Terminate(_), Some(first)) => (Verdict::Leaving, format!("It waits because {first}.{more}")),
        (_, Some(first)) if lasting.is_some() => {
            (Verdict::Blocked, format!("It cannot be disrupted, as {first}.{more}"))
        }
        (_, Some(first)) => (Verdict::Waiting, format!("It waits because {first}.{more}")),
        (Want::Repair(_) | Want::Disrupt(Reason::Drifted | Reason::Empty), None) => {
            (Verdict::Leaving, "Nothing holds it.".into())
        }
        (_, None) => {
            let said = node
                .claim
                .unconsolidatable
                .as_ref()
                .map(|words| format!(" Karpenter last said: {words}."))
                .unwrap_or_default();
            (Verdict::Stays, format!("Nothing holds it.{said}"))
        }
    };
    let is_overdue = cx.termination_due(node)?.is_some_and(|due| !within(due, cx.now, minutes(30)));
    let reason = match lasting {
        _ if is_overdue => Some(&disruption::termination_stuck::RULE),
        Some(Blocker::NoNode) => Some(&disruption::orphaned::RULE),
        Some(Blocker::InvalidBudget { .. }) => Some(&disruption::budget_invalid::RULE),
        Some(_) if want == Want::Disrupt(Reason::Drifted) => Some(&disruption::drift_blocked::RULE),
        _ => None,
    };
    let remedies = blockers.iter().map(|blocker| remedy(cx, node, blocker));
    let steps = remedies.flat_map(|(advice, command)| [Some(Step::say(advice)), command.map(Step::from)]);
    let shown_blocker =
        |blocker: &Blocker| BlockerAnswer { subject: shown(subject_of(node, blocker)), message: shown(blocker) };
    let details = NodeDetails {
        blockers: blockers.iter().map(shown_blocker).collect(),
        wants: shown(&wants),
        drifted: node.claim.drift.as_ref().map(|(reason, _)| shown(reason)),
        expires: expires.filter(|_| node.deleted().is_none()),
    };
    let answer = Answer::new(&subject, verdict, format!("{state} {wants}"))
        .fixed_in(karpenter_health_cluster::text::distinct(steps.flatten()));
    let answer = Answer { reason: reason.map(|rule| rule.reason), details: Some(Details::Node(details)), ..answer };
    let (obstacles, is_starting) = (Obstacles::of(cx), blockers.contains(&Blocker::Starting));
    let is_promised = matches!(verdict, Verdict::Leaving | Verdict::Waiting);
    let needs_a_replacement =
        want == Want::Disrupt(Reason::Drifted) && cx.pods_on(node)?.iter().any(|member| member.is_movable());
    Ok(if let Some(cause) = obstacles.of_the_controller().filter(|_| is_promised) {
        answer.held_by(Verdict::Blocked, "Nothing happens to it while Karpenter's controller does not work.", cause)
    } else if is_starting
        && let Some(cause) = obstacles.of_claim(&node.claim.name).or(obstacles.of_pool(&node.claim.pool))
    {
        let opening = format!("It does not start{}.", disruption::awaited_by(cx, node).unwrap_or_default());
        answer.held_by(Verdict::Blocked, &opening, cause)
    } else if let Some(cause) = obstacles.of_pool(&node.claim.pool).filter(|_| is_promised && needs_a_replacement) {
        let opening = format!("{wants} Unless its pods fit elsewhere that needs a new node, and its pool gives none.");
        answer.held_by(Verdict::Waiting, &opening, cause)
    } else {
        answer
    })
}

fn with_its_ending(cx: &Context, node: ManagedNode, answer: Answer) -> Answer {
    let coming = match cx.assess(node).map(|it| it.want) {
        _ if node.deleted().is_some() => None,
        _ if answer.verdict != Verdict::Leaving => return answer,
        Ok(Want::Disrupt(reason)) => Some(Word::Disrupted(format!("{reason:?}"))),
        _ => Some(Word::Repaired),
    };
    answer.ended_by(past::of_claim(cx, &NodeClaim { deleted: node.deleted(), ..node.claim.clone() }, coming))
}

fn wants(cx: &Context, node: ManagedNode, want: Want) -> String {
    match (want, &node.claim.drift) {
        (Want::Terminate(stage), _) => format!("Karpenter is terminating it, and is at {stage}."),
        (Want::Repair(due), _) => format!("It is NotReady, so node repair deletes it by force at {due:.0}."),
        (_, Some((reason, since))) => {
            format!("Karpenter wants to replace it, as it has had {reason} since {since:.0}.")
        }
        (Want::Disrupt(Reason::Empty), _) => "Karpenter wants to remove it, as it is empty.".into(),
        (Want::Disrupt(_), _) => {
            "Karpenter would consolidate it only if its pods could run more cheaply elsewhere.".into()
        }
        (Want::Keep, _) if cx.k8s.own_pools().any(|pool| pool.name == node.claim.pool && cx.is_static(pool)) => {
            "Its pool is static, and keeps as many nodes as its replicas say, empty or not.".into()
        }
        (Want::Keep, _) => "Its pool's consolidationPolicy or consolidateAfter keeps it as it is.".into(),
    }
}

fn subject_of(node: ManagedNode, blocker: &Blocker) -> Subject {
    match blocker {
        Blocker::PinnedPod { pod, .. }
        | Blocker::UnevictablePod { pod }
        | Blocker::SeveralPdbs { pod, .. }
        | Blocker::Draining { pod } => Subject::Pod(pod.clone()),
        Blocker::Pdb { pdb, .. } => Subject::Pdb(pdb.name.clone()),
        Blocker::Attachment(attachment) => Subject::Attachment(attachment.name.clone()),
        Blocker::PinnedNode | Blocker::UnconsolidatedNode => Subject::Node(node.name().into()),
        Blocker::PoolGone
        | Blocker::NoSpareNode
        | Blocker::TypesUnlisted
        | Blocker::InvalidBudget { .. }
        | Blocker::Budget { .. }
        | Blocker::ConsolidationTimer { .. } => Subject::Pool(node.claim.pool.clone()),
        _ => Subject::Claim(node.claim.name.clone()),
    }
}
