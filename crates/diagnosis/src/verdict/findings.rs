//! Causes as findings: what each explains, which are ignored, and their order.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use karpenter_health_api::{Finding, FindingKey, Ignore, KarpenterHealthSpec, Occurrences, Severity};
use karpenter_health_cluster::{
    LogEntry,
    text::{self, distinct},
};
use karpenter_health_fixes::Reader;
use karpenter_health_symptoms::{Area, Symptom};

use super::{
    changed,
    owners::{self, Waiting, WaitingPods},
    ownership,
};
use crate::{
    RULES,
    cause::Cause,
    correlate::{self, Correlation},
    model::Context,
};

const IDLE: &str = "No node or waiting pod depends on this yet.";

/// The findings, and the conditions on which each bears.
#[derive(Default)]
pub struct Findings {
    pub list: Vec<Finding>,
    /// Its own area, and then those in which its symptoms show.
    areas: BTreeMap<FindingKey, Vec<Area>>,
    /// Those that keep their pools from launching, whatever their severity.
    pub stopping_nodes: BTreeSet<FindingKey>,
    pub waiting: BTreeMap<FindingKey, Box<[Waiting]>>,
}

impl Findings {
    /// The causes give up their evidence and their steps, which are most of their memory.
    pub fn add_all(&mut self, cx: &Context, correlation: &mut Correlation) {
        let of_pods: HashMap<_, _> =
            cx.symptoms.iter().filter(|it| it.is_of_a_waiting_pod()).map(|it| (&it.subject, it)).collect();
        let waiting_pods = WaitingPods::of(cx);
        self.list.reserve_exact(correlation.causes.len());
        for cause in &mut correlation.causes {
            let symptoms: Vec<_> = match cause.effects[..] {
                [] => cause.pods.iter().filter_map(|pod| of_pods.get(pod).copied()).collect(),
                _ => cx.symptoms.iter().filter(|symptom| correlate::explains(cx, cause, symptom)).collect(),
            };
            let shown_in = symptoms.iter().filter(|symptom| symptom.lasting).map(|symptom| symptom.sign.area());
            let (mut finding, waiting) = (finding(cx, cause, &symptoms), waiting_pods.held_by(cause, &symptoms));
            (cause.evidence, cause.steps) = Default::default();
            finding.evidence.shrink_to_fit();
            finding.explains.shrink_to_fit();
            finding.steps.shrink_to_fit();
            (finding.waiting_pods, finding.namespaces) = owners::cost(&waiting);
            self.stopping_nodes.extend(cause.stops_nodes().then(|| finding.key()));
            self.waiting.extend((!waiting.is_empty()).then(|| (finding.key(), waiting)));
            self.add(finding, [cause.area].into_iter().chain(shown_in));
        }
    }

    pub fn add(&mut self, finding: Finding, areas: impl IntoIterator<Item = Area>) {
        self.areas.insert(finding.key(), distinct(areas));
        self.list.push(finding);
    }

    pub fn has(&self, finding: &Finding) -> bool {
        self.areas.contains_key(&finding.key())
    }

    pub fn remove(&mut self, keys: &[FindingKey]) {
        self.list.retain(|finding| !keys.contains(&finding.key()));
        self.areas.retain(|key, _| !keys.contains(key));
    }

    pub fn of_area(&self, area: Area) -> impl Iterator<Item = &Finding> {
        self.list.iter().filter(move |finding| self.areas[&finding.key()].first() == Some(&area))
    }

    pub fn showing_in(&self, area: Area) -> impl Iterator<Item = &Finding> {
        self.list.iter().filter(move |finding| self.areas[&finding.key()].contains(&area))
    }

    /// Errors come first, and among them the one to fix first, which is the order of the rules.
    pub fn arrange(&mut self, spec: &KarpenterHealthSpec, now: Timestamp) {
        for finding in &mut self.list {
            finding.ignored = spec.ignore.iter().any(|ignore| covers(ignore, finding, now));
        }
        self.list.sort_by_cached_key(|finding| {
            let rank = RULES.iter().position(|rule| rule.reason == finding.reason);
            let is_advisory = rank.is_some_and(|rank| RULES[rank].area.is_advisory());
            (finding.ignored, finding.severity, is_advisory, finding.target_version.is_some(), rank)
        });
    }
}

pub(super) fn finding(cx: &Context, cause: &Cause, symptoms: &[&Symptom]) -> Finding {
    let logged = symptoms.iter().filter(|symptom| symptom.is_quotable()).map(|symptom| symptom.evidence());
    let pools = correlate::pools_reached(cx, cause).into_iter().filter(|_| cause.stops_nodes() || !symptoms.is_empty());
    let steps = Vec::from_iter(cause.steps.iter().cloned().chain(ownership::warning(cx, cause)));
    Finding {
        reason: cause.reason.into(),
        severity: if cx.foretold_for.is_some() { Severity::Warning } else { cause.severity },
        confidence: cause.confidence,
        subject: text::plain(&cause.subject.to_string(), 400),
        message: if cause.is_idle { format!("{} {IDLE}", cause.message) } else { cause.message.clone() },
        evidence: cause.evidence.iter().cloned().chain(logged.unique().take(2)).unique().collect(),
        omitted_evidence: None,
        explains: symptoms
            .iter()
            .map(|symptom| &symptom.summary)
            .unique()
            .map(|it| text::quote(it, 200))
            .unique()
            .collect(),
        waiting_pods: None,
        namespaces: Vec::new(),
        occurrences: occurrences(cx, symptoms),
        pools: pools.filter(|pool| cx.is_judged(pool)).map(|pool| text::plain(&pool.name, 253)).collect(),
        count: cause.count.and_then(|count| count.try_into().ok()),
        changed: changed::last_change(cx, cause, symptoms).filter(|_| cx.foretold_for.is_none()),
        fix: Reader::default().text(&steps),
        steps,
        help: format!("karpenter-health explain {}", cause.reason),
        since: Time(cx.now),
        ignored: false,
        stale: false,
        target_version: cx.foretold_for.clone(),
    }
}

/// A live log's counts change with every line, and so would the status.
fn occurrences(cx: &Context, symptoms: &[&Symptom]) -> Option<Occurrences> {
    let is_its = |entry: &&LogEntry| cx.is_pasted() && symptoms.iter().any(|symptom| symptom.quote == entry.text);
    let entries = Vec::from_iter(cx.snapshot.logs.present().flatten().filter(is_its));
    let times = || entries.iter().filter_map(|entry| entry.stated_times);
    Some(Occurrences {
        count: entries.iter().map(|entry| entry.count).sum::<u64>().try_into().ok().filter(|count| *count > 0)?,
        first: times().map(|(first, _)| Time(first)).min(),
        last: times().map(|(_, last)| Time(last)).max(),
    })
}

pub(super) fn covers(ignore: &Ignore, finding: &Finding, now: Timestamp) -> bool {
    ignore.reason.eq_ignore_ascii_case(&finding.reason)
        && ignore.subject.as_ref().is_none_or(|subject| *subject == finding.subject)
        && ignore.until.as_ref().is_none_or(|until| now < until.0)
}
