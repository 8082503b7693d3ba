//! A finding as a rule states it, before correlation.

use karpenter_health_api::{Confidence, Evidence, Severity, Source};

use crate::{correlate::Effect, symptom::Symptom, text};

#[derive(Clone, Debug)]
pub struct Cause {
    pub subject: String,
    pub message: String,
    pub severity: Severity,
    pub confidence: Confidence,
    pub evidence: Vec<Evidence>,
    pub fix: Vec<String>,
    pub effects: Vec<Effect>,
}

/// A shell command. Every argument is quoted, so a name can never become syntax.
pub struct Command(pub String);

macro_rules! sh {
    ($format:literal $(, $argument:expr)* $(,)?) => {
        $crate::cause::Command(format!($format $(, $crate::text::word(&$argument.to_string()))*))
    };
}
pub(crate) use sh;

impl Command {
    /// Adds the flag, unless it has no values.
    pub fn with(self, flag: &str, values: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let words: Vec<String> = values.into_iter().map(|value| text::word(value.as_ref())).collect();
        if words.is_empty() { self } else { Self(format!("{} {flag} {}", self.0, words.join(" "))) }
    }
}

impl Cause {
    pub fn confirmed(subject: impl Into<String>, message: impl AsRef<str>) -> Self {
        Self {
            subject: text::shorten(&text::one_line(&subject.into()), 400),
            message: text::quote(message.as_ref(), 700),
            severity: Severity::Error,
            confidence: Confidence::Confirmed,
            evidence: Vec::new(),
            fix: Vec::new(),
            effects: Vec::new(),
        }
    }

    pub fn likely(subject: impl Into<String>, message: impl AsRef<str>) -> Self {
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
        let evidence = |detail: &str| Evidence { source: source.to_string(), detail: text::quote(detail, 600) };
        self.evidence.extend(details.into_iter().map(|detail| evidence(detail.as_ref())));
        self
    }

    pub fn shown_by(mut self, symptom: &Symptom) -> Self {
        self.evidence.push(symptom.evidence());
        self
    }

    pub fn fix(mut self, advice: impl AsRef<str>) -> Self {
        self.fix.push(text::quote(advice.as_ref(), 1000));
        self
    }

    pub fn run(mut self, command: Command) -> Self {
        self.fix.push(format!("  {}", command.0));
        self
    }

    /// For a command that exists only if the evaluator accepted it.
    pub fn run_if(self, command: Option<Command>) -> Self {
        command.into_iter().fold(self, Self::run)
    }

    pub fn causing(mut self, effects: impl IntoIterator<Item = Effect>) -> Self {
        self.effects.extend(effects);
        self
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}
