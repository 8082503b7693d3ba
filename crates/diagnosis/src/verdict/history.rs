//! What the previous status adds: since when, and what may not clear yet.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use karpenter_health_api::{
    Confidence, Finding, FindingKey, KarpenterHealthSpec, KarpenterHealthStatus, Resolved, Source,
};
use karpenter_health_cluster::{Gap, Unknown, text};
use karpenter_health_symptoms::Area;

use super::{Verdict, findings::Findings};
use crate::{Rule, correlate::Correlation, model::Context, rules::undetermined};

#[derive(Default)]
pub struct History {
    pub previous: KarpenterHealthStatus,
    /// The last verdict's [`Verdict::unlisted`].
    pub unlisted: Vec<Finding>,
    /// Findings that come and go, and stay listed although this check may not see them.
    pub held: Vec<FindingKey>,
    /// Findings that were seen so recently that Karpenter may not have tried again since.
    pub recent: Vec<FindingKey>,
}

const MAX_RESOLVED: usize = 20;
const RECOVERING: &str = "This looks repaired, and Karpenter has not recovered yet. It was: ";

impl History {
    /// The findings that were announced, and have not been seen to clear.
    pub fn earlier(&self) -> impl Iterator<Item = &Finding> {
        let is_listed = |old: &Finding| self.previous.findings.iter().any(|listed| listed.key() == old.key());
        self.previous.findings.iter().chain(self.unlisted.iter().filter(move |old| !is_listed(old)))
    }

    pub(super) fn carry_over(
        &self,
        found: &mut Findings,
        cx: &Context,
        spec: &KarpenterHealthSpec,
        today: &Correlation,
        upgraded: Option<&Correlation>,
    ) {
        // Several repaired causes may share one guess, so it goes only when each has had its turn.
        let mut guesses = Vec::new();
        let lacks_symptoms =
            cx.snapshot.symptom_gaps().any(|gap| !gap.is_skipped() && gap.source == Source::Kubernetes);
        for old in &self.previous.findings {
            let Some(run) = run_behind(old, spec, today, upgraded) else { continue };
            let unverified = was_not_read_again(old, cx, run);
            match found.list.iter_mut().find(|new| new.key() == old.key()) {
                // A guess from the log must not replace what was proven.
                // Nor may a failed read, such as that of the waiting pods, make an Error look milder.
                Some(same)
                    if (unverified && same.confidence > old.confidence)
                        || (lacks_symptoms && same.severity > old.severity) =>
                {
                    *same = Finding { stale: true, ..old.clone() };
                }
                Some(same) => {
                    same.since = old.since.clone();
                    // Old log lines expire, so the first error that is seen moves on. What was said at first stands.
                    if old.changed.as_ref().zip(same.changed.as_ref()).is_some_and(|(old, new)| old.time <= new.time) {
                        same.changed.clone_from(&old.changed);
                    }
                }
                None if unverified || self.held.contains(&old.key()) => {
                    guesses.extend(found.list.iter().filter(|new| self.is_guess_at(new, old)).map(Finding::key));
                    found.add(Finding { stale: true, ..old.clone() }, [self.area_of(old)]);
                }
                None if self.recent.contains(&old.key()) => guesses.extend(self.await_recovery(found, old)),
                None => {}
            }
        }
        found.remove(&guesses);
        for finding in &mut found.list {
            finding.stale |= cx.snapshot.reused.iter().any(|gap| cites(finding, gap));
        }
    }

    /// Symptoms outlast their cause until Karpenter's next try. Until then they stay with that cause.
    /// Returns the guesses that it stands in for.
    fn await_recovery(&self, found: &mut Findings, old: &Finding) -> Vec<FindingKey> {
        let is_leftover = |new: &&Finding| {
            let has_no_new_symptom = new.explains.iter().all(|symptom| old.explains.contains(symptom));
            self.is_guess_at(new, old) && (has_no_new_symptom || new.reason == undetermined::RULE.reason)
        };
        let (guesses, severities): (Vec<_>, Vec<_>) =
            found.list.iter().filter(is_leftover).map(|leftover| (leftover.key(), leftover.severity)).unzip();
        let Some(severity) = severities.into_iter().min() else { return guesses };
        let message = format!("{RECOVERING}{}", old.message.trim_start_matches(RECOVERING));
        let finding = Finding { stale: true, severity: severity.max(old.severity), message, ..old.clone() };
        found.add(finding, [self.area_of(old)]);
        guesses
    }

    /// Whether a new finding only guesses at symptoms that the old one explained.
    fn is_guess_at(&self, new: &Finding, old: &Finding) -> bool {
        new.confidence == Confidence::Likely
            && !self.previous.findings.iter().any(|known| known.key() == new.key())
            && new.explains.iter().any(|symptom| old.explains.contains(symptom))
    }

    fn area_of(&self, finding: &Finding) -> Area {
        let shown_in = |area: &Area| {
            self.previous.condition(&area.condition()).is_some_and(|shown| shown.reason == finding.reason)
        };
        let of_rule = Rule::named(&finding.reason).map(|rule| rule.area);
        Area::every().find(shown_in).or(of_rule).unwrap_or(Area::Controller)
    }

    /// Those that have just cleared come before those that had.
    pub(super) fn resolved(&self, cleared: &[Finding], now: Timestamp) -> Vec<Resolved> {
        let resolved = |old: &Finding| Resolved {
            reason: old.reason.clone(),
            severity: old.severity,
            subject: text::shorten(&old.subject, 200),
            message: text::shorten(old.message.trim_start_matches(RECOVERING), 400),
            proof: old.evidence.first().map(|seen| text::shorten(&seen.detail, 300)),
            pools: old.pools.iter().take(3).map(|pool| text::shorten(pool, 63)).collect(),
            since: old.since.clone(),
            resolved_at: Time(now),
        };
        let counted = cleared.iter().filter(|old| !old.ignored && old.target_version.is_none());
        counted.map(resolved).chain(self.previous.resolved.iter().cloned()).take(MAX_RESOLVED).collect()
    }

    pub(super) fn dated(&self, mut conditions: Vec<Condition>, now: Timestamp) -> Vec<Condition> {
        for condition in &mut conditions {
            let unchanged = self.previous.condition(&condition.type_).filter(|old| old.status == condition.status);
            condition.last_transition_time = unchanged.map_or(Time(now), |old| old.last_transition_time.clone());
        }
        conditions
    }

    pub(super) fn paused(&self, conditions: Vec<Condition>, now: Timestamp) -> Verdict {
        let mut status = KarpenterHealthStatus { conditions: self.dated(conditions, now), ..self.previous.clone() };
        status.findings.iter_mut().for_each(|finding| finding.stale = true);
        (status.pools, status.omitted_pools, status.upgrade_steps, status.advice) = Default::default();
        Verdict {
            findings: status.findings.clone(),
            status,
            cleared: Vec::new(),
            waiting: Vec::new(),
            unlisted: self.unlisted.clone(),
        }
    }
}

/// None for a finding about an upgrade that is no longer asked about.
pub(super) fn run_behind<'r>(
    old: &Finding,
    spec: &KarpenterHealthSpec,
    today: &'r Correlation,
    upgraded: Option<&'r Correlation>,
) -> Option<&'r Correlation> {
    match &old.target_version {
        None => Some(today),
        version => upgraded.filter(|_| spec.upgrade().is_some_and(|upgrade| upgrade.labels().contains(version))),
    }
}

/// Whether this check would have found it, were it still there. Another fault or a skipped source may hide it.
pub(super) fn could_be_seen(old: &Finding, cx: &Context, run: &Correlation) -> bool {
    let is_skipped = |gap: &Gap| gap.is_skipped() && !gap.is_out_of_sight() && cites(old, gap);
    let is_hidden = run.unknowns.iter().any(|(rule, unknown)| match unknown {
        _ if rule.reason != old.reason => false,
        Unknown::Blocked => old.confidence == Confidence::Confirmed || cx.controller().is_err(),
        Unknown::Gap(gap) => is_skipped(gap),
        Unknown::Undecidable => false,
    });
    let is_set_aside =
        run.set_aside.iter().any(|(reason, subject)| (*reason, subject) == (old.reason.as_str(), &old.subject));
    !is_hidden && !is_set_aside && !was_not_read_again(old, cx, run)
}

fn cites(finding: &Finding, gap: &Gap) -> bool {
    finding.evidence.iter().any(|evidence| evidence.source == gap.source.as_str())
}

fn was_not_read_again(old: &Finding, cx: &Context, run: &Correlation) -> bool {
    let of_its_rule = run.unknowns.iter().any(|(rule, unknown)| match unknown {
        Unknown::Gap(gap) if !gap.is_skipped() && rule.reason == old.reason && rule.prove.is_some() => {
            old.confidence == Confidence::Confirmed || cites(old, gap)
        }
        _ => false,
    });
    // What a rule proves from objects does not rest on other objects' symptoms.
    let is_inferred =
        old.confidence == Confidence::Likely || Rule::named(&old.reason).is_none_or(|rule| rule.prove.is_none());
    let hides_it = |gap: &Gap| !gap.is_skipped() && cites(old, gap) && (is_inferred || gap.source == Source::Logs);
    of_its_rule || cx.snapshot.symptom_gaps().any(hides_it)
}
