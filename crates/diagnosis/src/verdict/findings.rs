//! Causes as findings: what each explains, which are ignored, and their order.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use karpenter_health_api::{Finding, Ignore, KarpenterHealthSpec, Severity};

use crate::{Area, RULES, correlate::Correlation, model::Context, text::distinct};

pub struct Found {
    pub finding: Finding,
    pub area: Area,
    /// The areas in which its symptoms show.
    pub breaks: Vec<Area>,
}

pub fn of(cx: &Context, correlation: &Correlation) -> Vec<Found> {
    let found = correlation.explanations.iter().map(|explanation| {
        let (cause, reason) = (&explanation.cause, explanation.rule.reason);
        let symptoms: Vec<_> = cx.symptoms.iter().filter(|symptom| explanation.explains(cx, symptom)).collect();
        let quoted =
            symptoms.iter().filter(|symptom| symptom.last_seen.is_some()).take(2).map(|symptom| symptom.evidence());
        let finding = Finding {
            reason: reason.into(),
            severity: if cx.target.is_some() { Severity::Warning } else { cause.severity },
            confidence: cause.confidence,
            subject: cause.subject.clone(),
            message: cause.message.clone(),
            evidence: distinct(cause.evidence.iter().cloned().chain(quoted)),
            omitted_evidence: None,
            explains: distinct(symptoms.iter().map(|symptom| crate::text::quote(&symptom.summary, 200))),
            fix: cause.fix.join("\n"),
            help: format!("karpenter-health explain {reason}"),
            since: Time(cx.now),
            ignored: false,
            stale: false,
            target_version: cx.target.map(String::from),
        };
        let breaks = symptoms.iter().filter(|symptom| symptom.lasting).map(|symptom| symptom.clue.sign.area());
        Found { finding, area: explanation.area, breaks: distinct(breaks) }
    });
    found.collect()
}

/// Errors first, and among them the one to fix first, which is the order of the rules.
pub fn arrange(found: &mut [Found], spec: &KarpenterHealthSpec, now: Timestamp) {
    for Found { finding, .. } in found.iter_mut() {
        finding.ignored = spec.ignore.iter().any(|ignore| covers(ignore, finding, now));
    }
    found.sort_by_cached_key(|Found { finding, .. }| {
        let rank = RULES.iter().position(|rule| rule.reason == finding.reason);
        (finding.ignored, finding.severity, finding.target_version.is_some(), rank)
    });
}

fn covers(ignore: &Ignore, finding: &Finding, now: Timestamp) -> bool {
    ignore.reason.eq_ignore_ascii_case(&finding.reason)
        && ignore.subject.as_ref().is_none_or(|subject| *subject == finding.subject)
        && ignore.until.as_ref().is_none_or(|until| now < until.0)
}
