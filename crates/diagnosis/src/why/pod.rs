//! Why a pod has no node.

use std::rc::Rc;

use karpenter_health_api::{Confidence, Step};
use karpenter_health_cluster::{
    Known, Member, Node, NodeClaim, NodePool, Place, PodRefusal, Snapshot, Subject, Unknown, condition,
    time::{GRACE, within},
};
use karpenter_scheduling::{Applicant, Fit, Judge, Objection, Plan, Scheduler, Site, Surroundings};

use super::{Answer, PoolAnswer, Said, Verdict, answer::shown, obstacles::Obstacles, past, team};
use crate::{
    model::{Context, Overruling},
    rules::{provisioning, scheduling},
    why::answer::{Details, PodDetails},
};

type Fits<'a> = Vec<(&'a NodePool, Fit)>;

/// `name` is `namespace/name`. None if the snapshot was read and has no such pod.
pub fn why_pod(snapshot: &Snapshot, name: &str) -> Option<Answer> {
    let (cx, subject) = (Context::new(snapshot, None), Subject::Pod(name.into()));
    let cluster = &snapshot.kubernetes;
    let others = cluster.or_all_placed(&cluster.asked_pods);
    let answer = match (cluster.pod_named(name), cluster.pending_pods.gap().or(others.gap())) {
        (Some(member), _) => answer(&cx, &subject, member),
        (None, _)
            if others.peek().is_some()
                && let Some(answer) = past::gone_pod(&cx, name) =>
        {
            Ok(answer)
        }
        (None, Some(gap)) => Err(Unknown::Gap(gap.clone())),
        (None, None) if others.is_unread() => {
            Ok(Answer::new(&subject, Verdict::Unknown, "Its pods are not in this snapshot.")
                .fixed_by("Take a new one."))
        }
        (None, None) => return None,
    };
    Some(answer.unwrap_or_else(|unknown| Answer::unknown(&subject, unknown)))
}

/// What the model leaves of a pool's node of this type, in thousandths, for comparing with a real claim.
pub fn allocatable(snapshot: &Snapshot, pool: &str, instance_type: &str, resource: &str) -> Option<i64> {
    let around = Context::new(snapshot, None).surroundings();
    Judge::new(*around.pools.iter().find(|it| it.spec.name == pool)?, &around).allocatable(instance_type, resource)
}

/// The pools that the batch's pods would get new nodes of, or the nodes that they would join, for comparing with the
/// real Karpenter. None unless every node and pod is in the snapshot.
pub fn placement<'a>(snapshot: &'a Snapshot, batch: &[Member<'a>]) -> Option<Plan<'a>> {
    Some(Scheduler::new(Context::new(snapshot, None).surroundings())?.place(batch))
}

fn answer<'a>(cx: &Context<'a>, subject: &Subject, member: Member<'a>) -> Known<Answer> {
    let pod = member.pod;
    if let Place::On(node) | Place::Finished(node) = &pod.place {
        let stays = || {
            Answer::new(
                subject,
                Verdict::Scheduled,
                format!("It is on the node {node}, so Karpenter has nothing to do for it."),
            )
        };
        return Ok(past::placed_pod(cx, subject, member, node).unwrap_or_else(stays));
    }
    let said = |refusal: &PodRefusal| Said { message: shown(&refusal.words), time: refusal.time };
    let mut details = PodDetails {
        karpenter_says: cx.k8s.refusals.peek(&pod.name).map(said),
        scheduler_says: pod.scheduler_says.as_ref().map(shown),
        pools: Vec::new(),
    };
    if let Some(answer) = cx.k8s.pools.gap().and_then(|gap| team::from_events(cx, subject, member, gap)) {
        return Ok(Answer { details: Some(Details::Pod(details)), ..answer });
    }
    cx.pools()?;
    let around = cx.surroundings();
    let applicant = Applicant::new(member, &around);
    let fits: Fits = Judge::fits_of_all(&applicant, &around).into_iter().map(|(pool, fit)| (pool.spec, fit)).collect();
    let obstacles = Obstacles::of(cx);
    let answer = match (&pod.place, cx.why_ignored(member)) {
        (Place::NoRoom(lack), _) => {
            let message = format!(
                "Karpenter launches nothing for a DaemonSet, and its node {} has no room for it: {}.",
                lack.node, lack.lacks
            );
            let answer = Answer::new(subject, Verdict::Ignored, message).fixed_by(scheduling::daemon_crowded_out::FIX);
            Answer { reason: Some(scheduling::daemon_crowded_out::RULE.reason), ..answer }
        }
        (Place::NotForKarpenter(why), _) => {
            Answer::new(subject, Verdict::Ignored, format!("Karpenter leaves it alone, as {why}."))
        }
        _ if cx.k8s.leaves_to_other_nodes(member.needs()) => {
            Answer::new(subject, Verdict::Ignored, "Karpenter leaves it alone, as it asks for a node group.")
        }
        (_, Some(why)) => Answer {
            reason: Some(scheduling::ignored::RULE.reason),
            ..Answer::new(subject, Verdict::Ignored, format!("Karpenter ignores it: {why}.")).fixed_by(why.remedy())
        },
        (Place::Untried, _) if let Some(node) = room_for(member, around) => {
            Answer::new(subject, Verdict::Fits, format!("It needs no new node, as {} has room for it.", node.name))
        }
        _ => by_its_pools(cx, &obstacles, subject, member, &fits),
    };
    details.pools = fits.iter().map(|(pool, fit)| of_pool(cx, pool, fit)).collect();
    Ok(Answer { details: Some(Details::Pod(details)), ..answer })
}

fn room_for<'a>(member: Member<'a>, around: Rc<Surroundings<'a>>) -> Option<&'a Node> {
    match Scheduler::new(around)?.place(&[member]) {
        Plan { placements, doubt: None, .. } if let [(_, Site::Existing { node, .. })] = placements[..] => Some(node),
        _ => None,
    }
}

/// The model's objections come first, then Karpenter's, then the verdict's. Only then is anything promised.
fn by_its_pools<'a>(
    cx: &Context<'a>,
    obstacles: &Obstacles,
    subject: &Subject,
    member: Member,
    fits: &Fits<'a>,
) -> Answer {
    let held = |opening: &str, cause| {
        Answer::new(subject, Verdict::Unknown, "").held_by(Verdict::Unschedulable, opening, cause)
    };
    let gives_no_node = |pool: &NodePool| {
        Some(held(
            &format!("NodePool {} would serve it, but gives no node.", pool.name),
            obstacles.of_pool(&pool.name)?,
        ))
    };
    let willing =
        Vec::from_iter(fits.iter().filter(|(pool, fit)| cx.can_launch(pool) && !matches!(fit, Fit::Refused(_))));
    let Some((nearest, fit)) = willing.first().copied().or(fits.first()) else {
        let answer = Answer::new(subject, Verdict::Unschedulable, "There is no NodePool.").fixed_by("Create one.");
        return Answer { reason: Some(provisioning::no_pool::RULE.reason), ..answer };
    };
    if let Fit::Refused(objections) = fit {
        let takes_no_pod = cx.objection_to_every_pod(nearest).is_some() && fit.distance().0 == 0;
        let by_its_fault = takes_no_pod.then(|| gives_no_node(nearest)).flatten();
        return by_its_fault.unwrap_or_else(|| refused(cx, subject, nearest, objections));
    }
    let (pod, since) = (member.pod, member.pod.waiting_since());
    if let Some(overruling) = since.and_then(|since| cx.overruling(&pod.name, since, fits)) {
        let by_a_pools_fault = overruling.faulty.iter().find_map(|pool| gives_no_node(pool));
        return by_a_pools_fault.unwrap_or_else(|| refused_by_karpenter(cx, subject, &overruling));
    }
    if let Some(cause) = obstacles.of_the_controller() {
        return held("No node can come for it while Karpenter's controller does not work.", cause);
    }
    if let Some(place) = since.and_then(|since| cx.place_refused_by_the_scheduler(&pod.name, since)) {
        let message = format!("Karpenter expects it to fit on {place}, and kube-scheduler does not place it there.");
        let answer = Answer::new(subject, Verdict::Unschedulable, message).fixed_by(scheduling::node_refused::FIX);
        return Answer {
            reason: Some(scheduling::node_refused::RULE.reason),
            confidence: Some(Confidence::Likely),
            ..answer
        };
    }
    let working = Vec::from_iter(willing.into_iter().filter(|(pool, _)| obstacles.of_pool(&pool.name).is_none()));
    let Some((pool, fit)) = working.first() else {
        return gives_no_node(nearest).unwrap_or_else(|| {
            let message = format!("NodePool {} could serve it, but cannot launch.", nearest.name);
            Answer::new(subject, Verdict::Unschedulable, message)
                .fixed_by("`karpenter-health diagnose` says what is wrong with that pool.")
        });
    };
    let is_for_it = |claim: &&NodeClaim| {
        since.is_some_and(|since| within(claim.created, since, GRACE))
            && working.iter().any(|(pool, _)| pool.name == claim.pool)
    };
    let claims = Vec::from_iter(cx.k8s.unfinished_claims().filter(is_for_it).filter(|claim| claim.vanished.is_none()));
    match (claims.iter().rfind(|claim| failed_launch(claim).is_none()), claims.last()) {
        (Some(claim), _) => launching(subject, claim),
        (None, Some(claim)) => {
            let why = failed_launch(claim).unwrap_or_default();
            let message = format!(
                "NodePool {} can serve it, but its NodeClaim {} failed to launch: {why}",
                claim.pool, claim.name
            );
            Answer::new(subject, Verdict::Unschedulable, message)
                .fixed_by("Karpenter tries again. If it keeps failing, `karpenter-health diagnose` says why.")
        }
        (None, None) => by_the_model(cx, obstacles, member, &pool.name, fit),
    }
}

fn failed_launch(claim: &NodeClaim) -> Option<String> {
    let launch = condition(&claim.conditions, "Launched")?;
    (!launch.is_true() && launch.reason != "AwaitingReconciliation").then(|| launch.to_string())
}

fn launching(subject: &Subject, NodeClaim { pool, name, created, .. }: &NodeClaim) -> Answer {
    let message =
        format!("NodePool {pool} can serve it, and its NodeClaim {name} has been on its way since {created:.0}.");
    Answer::new(subject, Verdict::Launching, message)
        .fixed_by("If no node comes in five minutes, `karpenter-health diagnose` says why.")
}

fn by_the_model(cx: &Context, obstacles: &Obstacles, member: Member, pool: &str, fit: &Fit) -> Answer {
    let subject = &Subject::Pod(member.pod.name.clone());
    let (unheard, unseen) = (cx.k8s.refusals.gap(&member.pod.name), cx.k8s.or_all_placed(&cx.k8s.repellers).gap());
    let doubt = match fit {
        Fit::CannotTell(what) => what,
        _ if unheard.is_some() => "whether Karpenter has refused it",
        _ if unseen.is_some() => "whether another pod's anti-affinity keeps it away",
        _ => {
            let fits = Answer::new(subject, Verdict::Fits, format!("NodePool {pool} can serve it."))
                .fixed_by("If no node comes, the fault is not the pod's: run `karpenter-health diagnose`.");
            return match obstacles.stall_of(pool) {
                Some(stall) => {
                    fits.held_by(Verdict::Fits, &format!("NodePool {pool} can serve it, but has stalled."), stall)
                }
                None => fits,
            };
        }
    };
    let unread = String::from_iter(
        cx.gap_in_judging(member)
            .or(unseen)
            .into_iter()
            .chain(&cx.snapshot.cut_short)
            .map(|gap| format!(" {}.", gap.message)),
    );
    let message = format!("Nothing speaks against NodePool {pool}, but it is not known {doubt}.{unread}");
    Answer::new(subject, Verdict::Unknown, message)
        .fixed_by("Karpenter's own reason, if it has one, is in the pod's Events.")
}

fn refused_by_karpenter(cx: &Context, subject: &Subject, overruling: &Overruling) -> Answer {
    let (rule, fix) = match overruling.full.first() {
        Some(_) => (&provisioning::pool_limit::RULE, provisioning::pool_limit::FIX),
        None => scheduling::refused::rule_and_fix(overruling.sign),
    };
    let verdict =
        if rule.reason == scheduling::ignored::RULE.reason { Verdict::Ignored } else { Verdict::Unschedulable };
    let words = karpenter_health_cluster::text::shorten(&overruling.refusal.words, 500);
    let message = format!("Karpenter refuses it: {words}.{}", scheduling::refused::disagreement(overruling));
    Answer {
        reason: Some(rule.reason),
        confidence: scheduling::refused::is_uncertain(cx, overruling).then_some(Confidence::Likely),
        ..Answer::new(subject, verdict, message).fixed_by(fix)
    }
}

fn refused(cx: &Context, subject: &Subject, pool: &NodePool, objections: &[Objection]) -> Answer {
    let message = format!("No NodePool can take it. The nearest is {}: {}.", pool.name, objections[0]);
    let steps = objections.iter().map(|objection| Step::say(shown(scheduling::remedy(cx, pool, objection)))).collect();
    Answer {
        reason: Some(scheduling::rule_of(&objections[0]).reason),
        ..Answer::new(subject, Verdict::Unschedulable, message).fixed_in(steps)
    }
}

fn of_pool(cx: &Context, pool: &NodePool, fit: &Fit) -> PoolAnswer {
    let (mut objections, doubt) = match fit {
        Fit::Fits => (Vec::new(), None),
        Fit::Refused(objections) => (objections.iter().map(shown).collect(), None),
        Fit::CannotTell(what) => (Vec::new(), Some(shown(format!("it is not known {what}")))),
    };
    let is_said = matches!(fit, Fit::Refused(said) if said.contains(&Objection::Static));
    if !cx.can_launch(pool) && !is_said {
        objections
            .push(if cx.is_static(pool) { "the pool is static" } else { "the pool or its class is not ready" }.into());
    }
    let fits = if objections.is_empty() { doubt.is_none().then_some(true) } else { Some(false) };
    PoolAnswer { name: karpenter_health_cluster::text::plain(&pool.name, 253), fits, objections, doubt }
}
