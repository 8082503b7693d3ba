//! What a rule says is wrong. The verdict turns it into a finding.

use std::collections::BTreeSet;

use karpenter_health_api::{Confidence, Evidence, Severity, Source, Step};
use karpenter_health_cluster::{Need, Subject, text};
use karpenter_health_symptoms::{Area, Symptom};

use crate::model::Effect;

#[derive(Clone, Debug)]
pub struct Cause {
    /// Correlation sets this and the area from the rule.
    pub reason: &'static str,
    pub area: Area,
    pub subject: Subject,
    pub message: String,
    pub severity: Severity,
    pub confidence: Confidence,
    pub evidence: Vec<Evidence>,
    pub steps: Vec<Step>,
    /// Its advice is to edit its subject, which the subject's owner would undo.
    pub edits_subject: bool,
    pub effects: Vec<Effect>,
    /// The pods that wait because of it. They are kept apart from its effects, as there may be thousands.
    pub pods: BTreeSet<Subject>,
    /// The facts that are absent or were not read because of it. A rule that needs one is blocked by this cause.
    pub hides: Vec<Need>,
    /// It is inferred from a symptom that state cannot contradict, so it stands even if its rule finds nothing there.
    pub is_beyond_state: bool,
    /// It is a Warning only because nobody needs the pools that it stops.
    pub is_idle: bool,
    /// It is a Warning only because the pools that it stops are a small part of the cluster.
    pub is_minor: bool,
    /// How many pods or nodes it stands for.
    pub count: Option<u64>,
}

impl Cause {
    pub fn confirmed(subject: impl Into<Subject>, message: impl AsRef<str>) -> Self {
        Self {
            reason: "",
            area: Area::Controller,
            subject: subject.into(),
            message: text::quote(message.as_ref(), 700),
            severity: Severity::Error,
            confidence: Confidence::Confirmed,
            evidence: Vec::new(),
            steps: Vec::new(),
            edits_subject: false,
            effects: Vec::new(),
            pods: BTreeSet::new(),
            hides: Vec::new(),
            is_beyond_state: false,
            is_idle: false,
            is_minor: false,
            count: None,
        }
    }

    pub fn likely(subject: impl Into<Subject>, message: impl AsRef<str>) -> Self {
        Self { confidence: Confidence::Likely, ..Self::confirmed(subject, message) }
    }

    pub fn likely_if(mut self, inferred: bool) -> Self {
        if inferred {
            self.confidence = Confidence::Likely;
        }
        self
    }

    pub fn warning(self) -> Self {
        self.warning_if(true)
    }

    pub fn warning_if(mut self, still_works: bool) -> Self {
        if still_works {
            self.severity = Severity::Warning;
        }
        self
    }

    pub fn seen(self, source: Source, detail: impl AsRef<str>) -> Self {
        self.seen_all(source, [detail])
    }

    pub fn seen_all(mut self, source: Source, details: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let evidence =
            |detail: &str| Evidence { source: source.to_string(), detail: text::quote(detail, 600), rules_out: false };
        self.evidence.extend(details.into_iter().map(|detail| evidence(detail.as_ref())));
        self
    }

    pub fn ruling_out(mut self, reasons: &[&str]) -> Self {
        let listed = |some: &[&str]| Evidence {
            source: Source::Kubernetes.to_string(),
            detail: format!("Ruled out: {}", some.join(", ")),
            rules_out: true,
        };
        self.evidence.extend(reasons.chunks(16).map(listed));
        self
    }

    pub fn shown_by(mut self, symptom: &Symptom) -> Self {
        self.evidence.push(symptom.evidence());
        self
    }

    pub fn fix(mut self, advice: impl AsRef<str>) -> Self {
        self.steps.push(Step::say(text::quote(advice.as_ref(), 1000)));
        self
    }

    /// As [`Self::fix`], for advice to change a field of the subject.
    pub fn edit(self, advice: impl AsRef<str>) -> Self {
        Self { edits_subject: true, ..self.fix(advice) }
    }

    pub fn run(mut self, step: impl Into<Step>) -> Self {
        self.steps.push(step.into());
        self
    }

    /// For a command that exists only if the evaluator accepted it.
    pub fn run_if(self, step: Option<impl Into<Step>>) -> Self {
        step.into_iter().fold(self, Self::run)
    }

    pub fn causing(mut self, effects: impl IntoIterator<Item = Effect>) -> Self {
        self.effects.extend(effects);
        self
    }

    pub fn holding<'p>(mut self, pods: impl IntoIterator<Item = &'p String>) -> Self {
        self.pods.extend(pods.into_iter().cloned().map(Subject::Pod));
        self
    }

    pub fn counting(self, count: impl TryInto<u64>) -> Self {
        Self { count: count.try_into().ok(), ..self }
    }

    pub fn hiding(mut self, needs: &[Need]) -> Self {
        self.hides.extend(needs);
        self
    }

    pub fn beyond_state_if(self, is_beyond_state: bool) -> Self {
        Self { is_beyond_state, ..self }
    }

    pub fn stops_nodes(&self) -> bool {
        self.severity == Severity::Error || self.is_idle || self.is_minor
    }
}
