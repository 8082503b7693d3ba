//! Why a node does not go away.

use karpenter_disruption::{Assessment, Blocker, Budgets, Reason, Want};
use karpenter_health_api::Step;
use karpenter_health_cluster::{
    Known, ManagedNode, NodeClaim, NodePool, Snapshot, Subject, Word,
    time::{minutes, within},
};

use super::{
    Answer, BlockerAnswer, Consolidation, Decision, Launch, Verdict, answer::shown, consolidation, launch,
    obstacles::Obstacles, past, windows,
};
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

fn answer<'a>(cx: &Context<'a>, node: ManagedNode<'a>) -> Known<Answer> {
    let Assessment { want, blockers, expires } = cx.assess(node)?;
    let subject = node.claim.node.clone().map_or(Subject::Claim(node.claim.name.clone()), Subject::Node);
    let pool = cx.k8s.own_pools().find(|pool| pool.name == node.claim.pool);
    let wants = wants(cx, node, pool, want);
    let (consolidation, launch) =
        economics(cx, node, want == Want::Disrupt(Reason::Underutilized) && blockers.is_empty());
    let decision = consolidation.as_ref().map(|it| it.decision);
    let is_kept = want == Want::Disrupt(Reason::Underutilized) && decision == Some(Decision::Keep);
    let is_frozen = want
        .budgeted_as()
        .zip(pool)
        .is_some_and(|(reason, pool)| pool.disruption.next_opening(reason, cx.now).is_none());
    let lasting = blockers.iter().find(|blocker| match blocker {
        Blocker::Starting => disruption::is_overdue_to_start(cx, node),
        Blocker::Budget { .. } => is_frozen,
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
        (_, Some(_)) if is_kept => (Verdict::Stays, "Karpenter would keep it even once its wait is over.".into()),
        (_, Some(first)) => (Verdict::Waiting, format!("It waits because {first}.{more}")),
        (Want::Keep, None) => (Verdict::Stays, "Its pool does not consolidate it.".into()),
        (Want::Disrupt(Reason::Underutilized), None) => match decision {
            Some(Decision::Delete | Decision::Replace) => (Verdict::Leaving, "Nothing holds it.".into()),
            Some(Decision::Keep) => (Verdict::Stays, "Karpenter finds no move for it.".into()),
            _ => {
                let said = node.claim.unconsolidatable.as_ref().map(|words| format!(" Karpenter last said: {words}."));
                (
                    Verdict::Stays,
                    format!(
                        "It has no blocker, and whether a move saves money is not known.{}",
                        said.unwrap_or_default()
                    ),
                )
            }
        },
        (_, None) => (Verdict::Leaving, "Nothing holds it.".into()),
    };
    let is_about_money = matches!(want, Want::Keep | Want::Disrupt(Reason::Underutilized));
    let outlook = match consolidation.as_ref().filter(|_| is_about_money && blockers.is_empty()) {
        Some(it) if want != Want::Keep => it.because.clone(),
        _ => wants.clone(),
    };
    let is_overdue = cx.termination_due(node)?.is_some_and(|due| !within(due, cx.now, minutes(30)));
    let reason = match lasting {
        _ if is_overdue => Some(&disruption::termination_stuck::RULE),
        Some(Blocker::NoNode) => Some(&disruption::orphaned::RULE),
        Some(Blocker::InvalidBudget { .. }) => Some(&disruption::budget_invalid::RULE),
        Some(Blocker::Budget { .. }) => None,
        Some(_) if want == Want::Disrupt(Reason::Drifted) => Some(&disruption::drift_blocked::RULE),
        _ => None,
    };
    let remedies = blockers.iter().map(|blocker| remedy(cx, node, blocker));
    let steps = remedies.flat_map(|(advice, command)| [Some(Step::say(advice)), command.map(Step::from)]).flatten();
    let would_go = matches!(decision, Some(Decision::Delete | Decision::Replace));
    let of_policy =
        pool.filter(|_| want == Want::Keep && would_go).into_iter().flat_map(crate::savings::levers::policy_steps);
    let of_keep = consolidation.iter().filter(|_| is_about_money).flat_map(|it| it.steps.clone());
    let steps = karpenter_health_cluster::text::distinct(steps.chain(of_policy).chain(of_keep));
    let confidence = consolidation
        .as_ref()
        .and_then(|it| it.confidence)
        .filter(|_| want == Want::Disrupt(Reason::Underutilized) && lasting.is_none());
    let shown_blocker =
        |blocker: &Blocker| BlockerAnswer { subject: shown(subject_of(node, blocker)), message: shown(blocker) };
    let details = NodeDetails {
        blockers: blockers.iter().map(shown_blocker).collect(),
        wants: shown(&wants),
        drifted: node.claim.drift.as_ref().map(|(reason, _)| shown(reason)),
        expires: expires.filter(|_| node.deleted().is_none()),
        windows: pool
            .filter(|_| node.deleted().is_none())
            .map(|pool| windows::of(cx, pool, &blockers))
            .unwrap_or_default(),
        consolidation,
        launch,
    };
    let answer = Answer::new(&subject, verdict, format!("{state} {outlook}")).fixed_in(steps);
    let answer = Answer {
        reason: reason.map(|rule| rule.reason),
        confidence,
        details: Some(Details::Node(Box::new(details))),
        ..answer
    };
    let (obstacles, is_starting) = (Obstacles::of(cx), blockers.contains(&Blocker::Starting));
    let is_promised = matches!(verdict, Verdict::Leaving | Verdict::Waiting);
    let needs_a_replacement =
        want.budgeted_as() == Some(Reason::Drifted) && cx.pods_on(node)?.iter().any(|member| member.is_movable());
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

/// Karpenter simulates only a node that `is_free`, so only then does its last word stand.
fn economics<'a>(cx: &Context<'a>, node: ManagedNode<'a>, is_free: bool) -> (Option<Consolidation>, Option<Launch>) {
    if node.deleted().is_some() || node.claim.initialized.is_none() {
        return (None, None);
    }
    let model = match cx.consolidator() {
        Ok(model) => model,
        Err(unknown) => return (Some(Consolidation::unknown(unknown)), None),
    };
    let Some(own) = model.candidates().into_iter().find(|it| it.node.name == node.name()) else { return (None, None) };
    let said = cx.refusal_to_consolidate(node.claim).filter(|_| is_free);
    ((!own.pool.is_static).then(|| consolidation::of(cx, &model, own, said)), launch::of(&model, &own, node.claim))
}

fn with_its_ending(cx: &Context, node: ManagedNode, answer: Answer) -> Answer {
    let coming = match cx.assess(node).map(|it| it.want) {
        _ if node.deleted().is_some() => None,
        _ if answer.verdict != Verdict::Leaving => return answer,
        Ok(Want::Disrupt(reason)) => Some(Word::Disrupted(format!("{reason:?}"))),
        Ok(Want::Expire(_)) => Some(Word::Expired),
        _ => Some(Word::Repaired),
    };
    answer.ended_by(past::of_claim(cx, &NodeClaim { deleted: node.deleted(), ..node.claim.clone() }, coming))
}

fn wants(cx: &Context, node: ManagedNode, pool: Option<&NodePool>, want: Want) -> String {
    match (want, &node.claim.drift) {
        (Want::Terminate(stage), _) => format!("Karpenter is terminating it, and is at {stage}."),
        (Want::Repair(due), _) => format!("It is NotReady, so node repair deletes it by force at {due:.0}."),
        (Want::Expire(time), _) => format!("Karpenter wants to replace it, as it expired at {time:.0}."),
        (_, Some((reason, since))) => {
            format!("Karpenter wants to replace it, as it has had {reason} since {since:.0}.")
        }
        (Want::Disrupt(Reason::Empty), _) => "Karpenter wants to remove it, as it is empty.".into(),
        (Want::Disrupt(_), _) => {
            "Karpenter would consolidate it only if its pods could run more cheaply elsewhere.".into()
        }
        (Want::Keep, _) if pool.is_none() => "Without its pool, Karpenter does not consolidate it.".into(),
        (Want::Keep, _) if pool.is_some_and(|pool| cx.is_static(pool)) => {
            "Its pool is static, and keeps as many nodes as its replicas say, empty or not.".into()
        }
        (Want::Keep, _) if pool.is_some_and(|pool| pool.disruption.never_consolidates()) => {
            "Its pool has consolidateAfter: Never, which keeps every node as it is.".into()
        }
        (Want::Keep, _) => {
            let pods = cx.pods_on(node).unwrap_or_default().iter().filter(|it| it.is_movable()).map(|it| &it.pod.name);
            let held = Some(karpenter_health_cluster::text::list(pods, 3))
                .filter(|names| !names.is_empty())
                .unwrap_or("a buffer's pods".into());
            format!("Its pool's consolidationPolicy is WhenEmpty, and it still has {held}.")
        }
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
