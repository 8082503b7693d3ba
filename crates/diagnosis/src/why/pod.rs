//! Why a pod has no node.

use karpenter_health_api::Confidence;
use karpenter_scheduling::{Fit, Objection};

use super::{Answer, PoolAnswer, Verdict, shown};
use crate::{
    Known, Snapshot, Subject,
    model::Context,
    rules::scheduling,
    snapshot::{AskedPod, NodePool, PodState},
    symptom::{Sign, classify},
    time::{GRACE, within},
};

type Fits<'a> = Vec<(&'a NodePool, Fit)>;

/// `name` is `namespace/name`. None if the snapshot was read and has no such pod.
pub fn why_pod(snapshot: &Snapshot, name: &str) -> Option<Answer> {
    let (cx, subject) = (Context::new(snapshot, None), Subject::Pod(name.into()));
    if snapshot.kubernetes.asked_pods == crate::Fact::NotRead {
        return Some(
            Answer::new(&subject, Verdict::Unknown, "Its pods are not in this snapshot.").fixed_by("Take a new one."),
        );
    }
    let answer = match cx.k8s.asked_pods.require() {
        Ok(pods) => answer(&cx, &subject, pods.iter().find(|pod| pod.name == name)?),
        Err(unknown) => Err(unknown),
    };
    Some(answer.unwrap_or_else(|unknown| Answer::unknown(&subject, unknown)))
}

/// What the model leaves of a pool's node of this type, in thousandths, for comparing with a real claim.
pub fn allocatable(snapshot: &Snapshot, pool: &str, instance_type: &str, resource: &str) -> Option<i64> {
    let mut found = None;
    Context::new(snapshot, None).each_judge(|judged, judge| {
        if judged.name == pool {
            found = judge.allocatable(instance_type, resource);
        }
    });
    found
}

fn answer(cx: &Context, subject: &Subject, pod: &AskedPod) -> Known<Answer> {
    if let PodState::Scheduled(node) = &pod.state {
        return Ok(Answer::new(
            subject,
            Verdict::Scheduled,
            format!("It is on the node {node}, so Karpenter has nothing to do for it."),
        ));
    }
    cx.pools()?;
    let mut fits: Fits = Vec::new();
    cx.each_judge(|pool, judge| fits.push((pool, judge.fit(&pod.needs))));
    fits.sort_by_key(|(pool, fit)| (fit.distance(), !cx.can_launch(pool)));
    let answer = match (&pod.state, cx.why_ignored(&pod.needs)) {
        (PodState::NotForKarpenter(why), _) => {
            Answer::new(subject, Verdict::Ignored, format!("Karpenter leaves it alone, as {why}."))
        }
        (_, Some(why)) => Answer {
            reason: Some(scheduling::ignored::RULE.reason),
            ..Answer::new(subject, Verdict::Ignored, format!("Karpenter ignores it: {why}.")).fixed_by(why.remedy())
        },
        _ => by_nearest_pool(cx, subject, pod, &fits),
    };
    Ok(Answer { pools: Some(fits.iter().map(|(pool, fit)| of_pool(cx, pool, fit)).collect()), ..answer })
}

fn by_nearest_pool(cx: &Context, subject: &Subject, pod: &AskedPod, fits: &Fits) -> Answer {
    let willing = || fits.iter().filter(|(pool, fit)| cx.can_launch(pool) && !matches!(fit, Fit::Refused(_)));
    let is_for_it = |claim: &&crate::snapshot::NodeClaim| {
        let is_recent = matches!(pod.state, PodState::Unschedulable(since) if claim.created >= since || within(claim.created, since, GRACE));
        is_recent && claim.vanished.is_none() && willing().any(|(pool, _)| pool.name == claim.pool)
    };
    if let Some(claim) = cx.k8s.unfinished_claims().filter(is_for_it).last() {
        let message = format!(
            "NodePool {} can serve it, and its NodeClaim {} has been on its way since {:.0}.",
            claim.pool, claim.name, claim.created
        );
        return Answer::new(subject, Verdict::Launching, message)
            .fixed_by("If no node comes in five minutes, `karpenter-health diagnose` says why.");
    }
    let Some((NodePool { name, .. }, fit)) = willing().next().or(fits.first()) else {
        let answer = Answer::new(subject, Verdict::Unschedulable, "There is no NodePool.").fixed_by("Create one.");
        return Answer { reason: Some(crate::rules::provisioning::no_pool::RULE.reason), ..answer };
    };
    match fit {
        Fit::Refused(objections) => refused(subject, name, objections),
        _ if willing().next().is_none() => {
            Answer::new(subject, Verdict::Unschedulable, format!("NodePool {name} could serve it, but cannot launch."))
                .fixed_by("`karpenter-health diagnose` says what is wrong with that pool.")
        }
        Fit::Fits => Answer::new(subject, Verdict::Fits, format!("NodePool {name} can serve it."))
            .fixed_by("If no node comes, the fault is not the pod's: run `karpenter-health diagnose`."),
        Fit::CannotTell(_) if let Some(words) = size_by_event(cx, subject) => Answer {
            reason: Some(scheduling::too_large::RULE.reason),
            confidence: Some(Confidence::Likely),
            ..Answer::new(
                subject,
                Verdict::Unschedulable,
                format!("The instance types are not known, and Karpenter's Event says: {words}."),
            )
            .fixed_by(format!("Request less, or let NodePool {name} admit larger types."))
        },
        Fit::CannotTell(what) => {
            let unread = cx.snapshot.gaps().into_iter().map(|gap| format!(" {}.", gap.message)).collect::<String>();
            Answer::new(
                subject,
                Verdict::Unknown,
                format!("Nothing speaks against NodePool {name}, but it is not known {what}.{unread}"),
            )
            .fixed_by("Karpenter's own reason, if it has one, is in the pod's Events.")
        }
    }
}

fn size_by_event(cx: &Context, subject: &Subject) -> Option<String> {
    let events = cx.k8s.events.peek().filter(|_| cx.aws.catalogue.peek().is_none())?;
    let latest =
        events.iter().filter(|event| event.object == subject.to_string()).max_by_key(|event| event.last_seen)?;
    classify(&latest.message).iter().find(|symptom| symptom.is(Sign::PodTooLarge))?.refusal().map(Into::into)
}

fn refused(subject: &Subject, pool: &str, objections: &[Objection]) -> Answer {
    let message = format!("No NodePool can take it. The nearest is {pool}: {}.", objections[0]);
    let fix = Vec::from_iter(objections.iter().map(|objection| shown(objection.remedy(pool)))).join("\n");
    Answer {
        reason: Some(scheduling::rule_of(&objections[0]).reason),
        fix,
        ..Answer::new(subject, Verdict::Unschedulable, message)
    }
}

fn of_pool(cx: &Context, pool: &NodePool, fit: &Fit) -> PoolAnswer {
    let (mut objections, doubt) = match fit {
        Fit::Fits => (Vec::new(), None),
        Fit::Refused(objections) => (objections.iter().map(shown).collect(), None),
        Fit::CannotTell(what) => (Vec::new(), Some(shown(format!("it is not known {what}")))),
    };
    if !cx.can_launch(pool) {
        objections
            .push(if cx.is_static(pool) { "the pool is static" } else { "the pool or its class is not ready" }.into());
    }
    let fits = if objections.is_empty() { doubt.is_none().then_some(true) } else { Some(false) };
    PoolAnswer { name: crate::text::plain(&pool.name, 253), fits, objections, doubt }
}
