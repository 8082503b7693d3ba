//! The cause of an ending. What Karpenter stated comes first, then what follows from the objects, and else nothing.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use karpenter_disruption::duration;
use karpenter_health_api::{
    Confidence::{self, Confirmed, Likely},
    EndedNode, Ending,
    EndingCause::{self, *},
};
use karpenter_health_cluster::{
    Fact, Member, NodeClaim, NodeClass, NodePool, Replacement, Subject, Trace, Word, YOUTH, labels,
    text::{self, list},
    time::{minutes, within},
};

use crate::Known;

/// Times are kept in whole seconds, by several clocks.
const LEEWAY: SignedDuration = SignedDuration::from_secs(5);
const REGISTRATION_TIME: SignedDuration = minutes(15);
/// Karpenter gives up a disruption whose replacement has not come within this.
const DECISION_TIME: SignedDuration = minutes(60);
/// The kubelet's default allows 110 on a node, and EKS up to 737.
const MAX_PODS: usize = 750;

type Told = (EndingCause, Confidence, String);

/// All that is known as a claim is deleted.
pub struct Circumstances<'a> {
    pub claim: &'a NodeClaim,
    pub at: Timestamp,
    /// Those of the claim and of its node.
    pub traces: Vec<&'a Trace>,
    /// The Events of that time were read, so that their silence counts.
    pub has_every_trace: bool,
    pub pool: Fact<&'a NodePool>,
    pub class: Option<&'a NodeClass>,
    /// How many claims the pool had, this one included.
    pub claims_of_pool: u64,
    /// None if its Node is gone, or was not read.
    pub was_ready: Option<bool>,
    /// The claim is gone, so that all its conditions were seen.
    pub is_over: bool,
    /// The fields of its pool or class that have changed since it was made, as far as that was seen.
    pub changed_fields: Vec<String>,
    pub pods: Vec<Member<'a>>,
}

/// `reason` is Karpenter's, in any case.
pub fn cause_of_disruption(reason: &str) -> Option<EndingCause> {
    match reason.to_ascii_lowercase().as_str() {
        "empty" | "emptiness" => Some(Empty),
        "underutilized" | "consolidation" => Some(Underutilized),
        "drifted" | "drift" => Some(Drifted),
        "expiration" => Some(Expired),
        _ => None,
    }
}

fn sentence(cause: EndingCause) -> &'static str {
    match cause {
        Empty => "Karpenter chose to remove it, as it was empty.",
        Underutilized => {
            "Karpenter chose to consolidate it as underutilized: its pods could run more cheaply elsewhere."
        }
        Drifted => "Karpenter chose to replace it, as it had drifted.",
        Expired => {
            "It expired. From Karpenter 1.0, expiry ignores the pool's budgets, and does not wait for a replacement."
        }
        SpotInterrupted => "EC2 took the Spot instance back, with two minutes' warning.",
        Unhealthy => "AWS reported a health event or a failed status check for its instance.",
        InstanceLost => "Its instance was stopped or terminated outside Karpenter.",
        NeverRegistered => "Its instance launched and never joined the cluster, so Karpenter gave it up.",
        PoolDeleted => "Its NodePool was deleted, which takes all its nodes at once.",
        ScaledDown => "Its static pool had more nodes than its replicas.",
        Deleted => "Somebody or something other than Karpenter deleted it. Only the audit log says who.",
        Unknown => "Nothing that is left says why it ended.",
    }
}

fn told(cause: EndingCause, confidence: Confidence) -> Told {
    (cause, confidence, sentence(cause).into())
}

/// An interruption deletes a claim at once, and so outranks a decision that was still waiting for its replacement.
fn stated(traces: &[&Trace], reason_on_claim: Option<&str>, at: Timestamp) -> Option<Told> {
    let before =
        Vec::from_iter(traces.iter().filter(|it| it.time <= at + LEEWAY && within(it.time, at, DECISION_TIME)));
    let by_force = before.iter().filter(|it| within(it.time, at, minutes(5))).find_map(|trace| match trace.says {
        Word::SpotWarning => Some(told(SpotInterrupted, Confirmed)),
        Word::HealthEvent => Some(told(Unhealthy, Confirmed)),
        Word::ReservationReclaimed => Some((InstanceLost, Confirmed, "EC2 took its capacity reservation back.".into())),
        Word::InstanceStopped => Some(told(InstanceLost, Confirmed)),
        Word::Repaired => Some(repaired(Confirmed)),
        Word::Expired => Some(told(Expired, Confirmed)),
        Word::Collected => Some(told(InstanceLost, Confirmed)),
        Word::TimedOut => Some(told(NeverRegistered, Confirmed)),
        _ => None,
    });
    let done = before
        .iter()
        .find_map(|trace| if let Word::Disrupted(reason) = &trace.says { Some(reason.as_str()) } else { None });
    by_force.or_else(|| Some(told(cause_of_disruption(reason_on_claim.or(done)?)?, Confirmed)))
}

/// The log's decision may have been given up, and the node have gone for another reason.
fn chosen(traces: &[&Trace], at: Timestamp) -> Option<Told> {
    traces.iter().rev().filter(|it| it.time <= at + LEEWAY && within(it.time, at, minutes(15))).find_map(|trace| {
        match &trace.says {
            Word::Chosen(reason) => Some(told(cause_of_disruption(reason)?, Likely)),
            _ => None,
        }
    })
}

fn repaired(confidence: Confidence) -> Told {
    (Unhealthy, confidence, "Node repair chose to remove it by force, as it stayed unhealthy.".into())
}

impl Circumstances<'_> {
    pub fn ending(&self) -> Ending {
        let claim = self.claim;
        let found = stated(&self.traces, claim.disruption_reason.as_deref(), self.at).or_else(|| self.inferred());
        let (cause, confidence, message) = found.unwrap_or(told(Unknown, Likely));
        let drift = claim.drift.as_ref().filter(|_| cause == Drifted).map(|(kind, _)| text::plain(kind, 60));
        let detail = match (cause, &drift, &claim.expire_after) {
            (_, Some(kind), _) => format!(" It had {kind}{}.", self.what_drifted(kind)),
            (Expired, _, Some(life)) => format!(" Its expireAfter was {life}."),
            _ => String::new(),
        };
        let label = |key: &str| claim.labels.get(key).map(|value| text::plain(value, 63));
        let carried =
            Vec::from_iter(self.pods.iter().filter(|member| !member.group.guards.is_tied_to_its_node).take(MAX_PODS));
        Ending {
            cause,
            at: Time(self.at),
            confidence,
            message: text::quote(&(message + &detail), 600),
            drift,
            node: EndedNode {
                name: claim.node.clone(),
                claim: Some(claim.name.clone()),
                instance_type: label(labels::INSTANCE_TYPE),
                capacity_type: label("karpenter.sh/capacity-type"),
                zone: label("topology.kubernetes.io/zone"),
                age_seconds: Some(self.at.duration_since(claim.created).as_secs()),
            },
            pool: claim.pool.clone(),
            workloads: Vec::from_iter(BTreeSet::from_iter(carried.iter().map(|member| member.subject().to_string()))),
            pods: Vec::from_iter(BTreeSet::from_iter(carried.iter().map(|member| member.pod.name.clone()))),
        }
    }

    fn inferred(&self) -> Option<Told> {
        let (claim, age) = (self.claim, self.at.duration_since(self.claim.created));
        let is_past = |span: SignedDuration| age + LEEWAY >= span;
        let grace = claim.termination_grace_period.as_deref().and_then(duration);
        let is_forced_at_once = claim.forced_at.is_some_and(|forced| forced <= self.at + LEEWAY)
            && grace.is_none_or(|grace| grace > LEEWAY);
        let is_pool_gone = self.pool.is_absent() || self.pool.peek().is_some_and(|pool| pool.deleted.is_some());
        let replicas = self.pool.peek().and_then(|pool| pool.replicas);
        let cause = match () {
            () if is_forced_at_once && self.has_every_trace => return Some(repaired(Likely)),
            () if claim.expire_after.as_deref().and_then(duration).is_some_and(is_past) => Expired,
            () if is_pool_gone => PoolDeleted,
            () if claim.node.is_none() && is_past(REGISTRATION_TIME) => NeverRegistered,
            () if !self.has_every_trace => return chosen(&self.traces, self.at),
            // Karpenter skips the drain, or breaks it off, only for an instance that is gone.
            () if claim.node.is_some() && self.is_over && !claim.is_drained && self.was_ready != Some(true) => {
                let message = "Its instance was gone before it was drained. Without an interruption queue, a Spot interruption looks the same.";
                return Some((InstanceLost, Likely, message.into()));
            }
            () if replicas.is_some_and(|replicas| replicas < self.claims_of_pool) => ScaledDown,
            () if self.pool.peek().is_none() => return None,
            () => return chosen(&self.traces, self.at).or(Some(told(Deleted, Likely))),
        };
        Some(told(cause, Likely))
    }

    fn what_drifted(&self, kind: &str) -> String {
        match (kind, self.class) {
            ("AMIDrift", Some(class)) => {
                let own = self.claim.image.as_deref().unwrap_or("its image");
                let alias = class
                    .alias()
                    .map(|(family, version)| format!(", which follows {family}@{version},"))
                    .unwrap_or_default();
                format!(": EC2NodeClass {}{alias} no longer selects {own}", class.name)
            }
            ("NodePoolDrifted" | "NodeClassDrift", _) if !self.changed_fields.is_empty() => {
                format!(": {} changed", list(&self.changed_fields, 6))
            }
            ("RequirementsDrifted", _) => {
                let unmet = self.pool.peek().into_iter().flat_map(|pool| &pool.requirements);
                let unmet =
                    unmet.filter(|it| !karpenter_health_cluster::Constraints::of([*it]).hold_for(&self.claim.labels));
                unmet.take(1).map(|it| format!(": the pool's requirement on {} excluded it", it.key)).collect()
            }
            _ => String::new(),
        }
    }
}

/// A claim that went while nobody watched, at some time between these two.
pub fn missed(known: &Known, traces: &[&Trace], (since, now): (Timestamp, Timestamp)) -> Ending {
    let node = EndedNode { name: known.node.clone(), claim: Some(known.claim.clone()), ..EndedNode::default() };
    let said = endings_in(traces.iter().copied()).into_iter().find(|ending| ending.confidence == Confirmed);
    let message = format!(
        "It ended between {since:.0} and {now:.0}, while the operator was not watching, and left no trace of why."
    );
    let ending = said.unwrap_or_else(|| bare(now, (Unknown, Likely, message), EndedNode::default()));
    let age_seconds = Some(ending.at.0.duration_since(known.created).as_secs());
    Ending { node: EndedNode { age_seconds, ..node }, pool: known.pool.clone(), ..ending }
}

fn bare(at: Timestamp, (cause, confidence, message): Told, node: EndedNode) -> Ending {
    let pool = match node.claim.as_deref().map(Subject::pool_of_claim) {
        Some(Subject::Pool(pool)) => pool,
        _ => String::new(),
    };
    Ending {
        cause,
        at: Time(at),
        confidence,
        message,
        drift: None,
        node,
        pool,
        workloads: Vec::new(),
        pods: Vec::new(),
    }
}

/// The endings that traces alone show, oldest first. A Node that no log line joins to its claim has one of its own.
pub fn endings_in<'t>(traces: impl Iterator<Item = &'t Trace> + Clone) -> Vec<Ending> {
    let claims: HashMap<&String, &String> =
        traces.clone().filter_map(|it| it.node.as_ref().zip(it.claim.as_ref())).collect();
    let mut by_name = HashMap::<&String, Vec<&Trace>>::new();
    for trace in traces {
        let name =
            trace.claim.as_ref().or_else(|| trace.node.as_ref().map(|node| claims.get(node).copied().unwrap_or(node)));
        name.into_iter().for_each(|name| by_name.entry(name).or_default().push(trace));
    }
    let ending = |mut traces: Vec<&Trace>| {
        traces.sort_by_key(|trace| trace.time);
        let at = traces.iter().find(|trace| !matches!(trace.says, Word::Chosen(_)))?.time;
        let first = |part: fn(&Trace) -> &Option<String>| traces.iter().find_map(|trace| part(trace).clone());
        let (name, claim) = (first(|it| &it.node), first(|it| &it.claim));
        let node = EndedNode {
            name,
            claim,
            instance_type: first(|it| &it.instance_type),
            capacity_type: first(|it| &it.capacity_type),
            ..EndedNode::default()
        };
        let silence = "Neither the Events nor the log say why. Expiry, a lost instance and a deletion by hand leave no word there.";
        let found = stated(&traces, None, at).or_else(|| chosen(&traces, at));
        Some(bare(at, found.unwrap_or((Unknown, Likely, silence.into())), node))
    };
    let mut endings = Vec::from_iter(by_name.into_values().filter_map(ending));
    endings.sort_by(|a, b| (&a.at, a.node.shown_name()).cmp(&(&b.at, b.node.shown_name())));
    endings
}

/// None unless the node was disrupted soon after its launch.
pub fn as_replacement(ending: &Ending) -> Option<Replacement> {
    let age = SignedDuration::from_secs(ending.node.age_seconds?);
    (age < YOUTH && [Drifted, Underutilized].contains(&ending.cause)).then_some(Replacement {
        claim: ending.node.claim.clone()?,
        launched: ending.at.0.checked_sub(age).ok()?,
        disrupted: ending.at.0,
        reason: format!("{:?}", ending.cause).to_lowercase(),
        drift: ending.drift.clone(),
        workloads: ending.workloads.clone(),
    })
}
