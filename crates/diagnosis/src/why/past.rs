//! Why a node or a pod is gone, or is going.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use karpenter_health_api::{Confidence, Ending, EndingCause, Step};
use karpenter_health_cluster::{
    Eviction, Fact, Member, NodeClaim, Place, Subject, Trace, Word,
    time::{minutes, within},
};
use karpenter_health_history::{Circumstances, cause_of_disruption, endings_in, prevention};

use super::{Answer, Verdict, answer::shown};
use crate::model::Context;

/// Events are kept for an hour.
const EVENT_MINUTES: i64 = 55;

fn recorded<'a>(cx: &Context<'a>, is_it: impl Fn(&Ending) -> bool) -> Option<&'a Ending> {
    cx.snapshot.past.endings.items().filter(|ending| is_it(ending)).max_by_key(|ending| ending.at.0)
}

/// The latest, as an address and so a Node's name may have been used again.
fn of_node(cx: &Context, name: &str) -> Option<Ending> {
    let traced = || endings_in(cx.snapshot.past.traces.items()).into_iter().rfind(|ending| ending.node.is_named(name));
    let is_later = |traced: &Ending, known: &Ending| {
        !within(known.at.0, traced.at.0, minutes(EVENT_MINUTES))
            && traced.node.claim != known.node.claim
            && known.node.claim.as_deref() != Some(name)
    };
    match (recorded(cx, |ending| ending.node.is_named(name)), traced()) {
        (Some(known), Some(traced)) if is_later(&traced, known) && traced.cause != EndingCause::Unknown => Some(traced),
        (known, traced) => known.cloned().or(traced),
    }
}

/// The ending of a claim that is being deleted, or else the one that it is about to have for this reason.
pub fn of_claim(cx: &Context, claim: &NodeClaim, coming: Option<Word>) -> Ending {
    if let Some(known) = recorded(cx, |ending| ending.node.claim.as_ref() == Some(&claim.name)) {
        return known.clone();
    }
    let (traces, at) = (&cx.snapshot.past.traces, claim.deleted.unwrap_or(cx.now));
    let supposed = coming.map(|says| Trace { time: at, says, ..Trace::default() });
    let is_its = |trace: &&Trace| trace.names(&claim.name) || claim.node.as_ref().is_some_and(|node| trace.names(node));
    let pool = cx.k8s.pools.peek().map(|pools| pools.iter().find(|pool| pool.name == claim.pool));
    let node = cx.k8s.fleet.peek().zip(claim.node.as_ref()).and_then(|(fleet, name)| fleet.node_named(name));
    let ending = Circumstances {
        claim,
        at,
        traces: traces.items().filter(is_its).chain(&supposed).collect(),
        has_every_trace: traces.peek().is_some() && within(at, cx.now, minutes(EVENT_MINUTES)),
        pool: pool.map_or(Fact::NotRead, |pool| pool.map_or(Fact::Absent, Fact::Present)),
        class: cx.k8s.class_named(&claim.class),
        claims_of_pool: cx.nodes_of(&claim.pool).unwrap_or(0),
        was_ready: node.map(|node| node.is_ready()),
        is_over: false,
        changed_fields: Vec::new(),
        pods: cx
            .k8s
            .known_pods()
            .filter(|member| member.pod.node().is_some() && member.pod.node() == claim.node.as_deref())
            .collect(),
    }
    .ending();
    Ending { confidence: if supposed.is_some() { Confidence::Likely } else { ending.confidence }, ..ending }
}

impl Answer {
    /// Adds what would prevent it to whatever else there is to do.
    pub(super) fn ended_by(self, ending: Ending) -> Self {
        let steps = self.steps.iter().cloned().chain(prevention(&ending).into_iter().map(Step::say)).collect();
        Self { ending: Some(ending), ..self.fixed_in(steps) }
    }
}

fn told(subject: &Subject, verdict: Verdict, opening: &str, ending: Ending) -> Answer {
    let confidence =
        Some(ending.confidence).filter(|it| *it == Confidence::Likely && ending.cause != EndingCause::Unknown);
    Answer { confidence, ..Answer::new(subject, verdict, format!("{opening} {}", ending.message)) }.ended_by(ending)
}

/// None if it has left no trace.
pub fn gone_node(cx: &Context, name: &str) -> Option<Answer> {
    let ending = of_node(cx, name)?;
    Some(told(&Subject::Node(name.into()), Verdict::Gone, &format!("It ended at {:.0}.", ending.at.0), ending))
}

/// `name` is `namespace/name`. None if it has left no trace.
pub fn gone_pod(cx: &Context, name: &str) -> Option<Answer> {
    let (subject, eviction) = (Subject::Pod(name.into()), cx.snapshot.past.eviction.as_ref());
    if let Some(eviction) = eviction.filter(|it| it.is_by_the_kubelet) {
        return Some(by_the_kubelet(cx, &subject, eviction));
    }
    let ending = recorded(cx, |ending| ending.pods.iter().any(|pod| pod == name))
        .cloned()
        .or_else(|| Some(behind(cx, eviction?)))?;
    let node = Some(ending.node.shown_name())
        .filter(|node| !node.is_empty())
        .map(|node| format!(" {node}"))
        .unwrap_or_default();
    Some(told(
        &subject,
        Verdict::Evicted,
        &format!("It was evicted when its node{node} ended, at {:.0}.", ending.at.0),
        ending,
    ))
}

/// Karpenter's Event on a pod names no node, and a reason only for consolidation and drift.
fn behind(cx: &Context, eviction: &Eviction) -> Ending {
    let reason =
        eviction.message.rsplit_once(": ").map(|(_, reason)| reason).filter(|it| cause_of_disruption(it).is_some());
    let says = reason.map_or(Word::Gone, |reason| Word::Disrupted(reason.into()));
    let own =
        Trace { time: eviction.time, node: Some(eviction.node.clone().unwrap_or_default()), says, ..Trace::default() };
    let is_about_then =
        |at: Timestamp| within(at, eviction.time, minutes(EVENT_MINUTES)) && within(eviction.time, at, minutes(5));
    let of_its_node = eviction
        .node
        .as_ref()
        .and_then(|node| of_node(cx, node))
        .filter(|it| is_about_then(it.at.0) && it.cause != EndingCause::Unknown);
    of_its_node.unwrap_or_else(|| {
        let mut ending = endings_in([own].iter()).remove(0);
        ending.node.name = eviction.node.clone();
        if reason.is_none() {
            ending.message =
                "Karpenter's Event names no cause, as for expiry, an interruption or a deletion by hand.".into();
        }
        Ending { at: Time(eviction.time), ..ending }
    })
}

/// None unless the pod was evicted, or its node is being deleted.
pub fn placed_pod(cx: &Context, subject: &Subject, member: Member, node: &str) -> Option<Answer> {
    let past = &cx.snapshot.past;
    if let Some(eviction) = past.eviction.as_ref().filter(|it| it.is_by_the_kubelet) {
        return Some(by_the_kubelet(cx, subject, eviction));
    }
    let claim = past.claim.as_ref().or_else(|| Some(cx.k8s.fleet.peek()?.managed_named(node)?.claim))?;
    let ending =
        of_claim(cx, Some(claim).filter(|it| it.deleted.is_some() && matches!(member.pod.place, Place::On(_)))?, None);
    Some(match member.pod.deleted {
        Some(_) => told(subject, Verdict::Evicted, &format!("It is being evicted, as its node {node} ends."), ending),
        None => {
            told(subject, Verdict::Scheduled, &format!("It is on the node {node}, which is being drained."), ending)
        }
    })
}

fn by_the_kubelet(cx: &Context, subject: &Subject, eviction: &Eviction) -> Answer {
    let place = eviction.node.as_ref().map(|node| format!(" from {node}")).unwrap_or_default();
    let answer = Answer::new(
        subject,
        Verdict::Evicted,
        format!("The kubelet evicted it{place}, and not Karpenter: {}", eviction.message),
    );
    let says = |words: &[&str]| words.iter().any(|word| eviction.message.contains(word));
    let class = cx.snapshot.past.claim.as_ref().and_then(|claim| cx.k8s.class_named(&claim.class));
    let advice = if says(&["exceeds the total limit", "exceeded its local", "exceeds the limit"]) {
        vec!["Raise the pod's own limit of ephemeral-storage, or the sizeLimit of its emptyDir.".into()]
    } else if says(&["ephemeral-storage", "DiskPressure", "inodes"]) {
        let volume = match class {
            Some(class) => format!(
                "EC2NodeClass {} gives its nodes {}.",
                class.name,
                class.node.disk.as_deref().unwrap_or("the image's default disk")
            ),
            None => "If the node is Karpenter's, its EC2NodeClass sizes its disk.".into(),
        };
        vec![
            format!("{volume} Raise the volumeSize in its blockDeviceMappings, which replaces its nodes."),
            "Let the pod request ephemeral-storage, so that it is placed where there is room.".into(),
        ]
    } else {
        vec!["Let the pod request what it uses. Karpenter sizes nodes by requests.".into()]
    };
    answer.fixed_in(advice.iter().map(|advice: &String| Step::say(shown(advice))).collect())
}
