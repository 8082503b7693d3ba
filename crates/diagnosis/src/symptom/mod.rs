//! What is visibly wrong, before anything is said about why.

mod classify;
mod denial;
mod host;
mod in_logs;
mod in_state;
mod refutation;
mod sign;

pub use classify::{Reading, classify};
pub use denial::{Blocker, Denial};
pub use host::{is_private, region_of_host, service_of_host};
use jiff::Timestamp;
use karpenter_health_api::{Evidence, Source};
pub use sign::Sign;

use crate::{
    snapshot::{About, Snapshot},
    text, time,
};

/// What a piece of error text says.
#[derive(Clone, Debug, PartialEq)]
pub struct Clue {
    pub sign: Sign,
    /// What it names, which each sign documents.
    pub name: Option<String>,
    pub denial: Option<Denial>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Symptom {
    pub clue: Clue,
    pub source: Source,
    /// For a finding's `explains`. It holds no time or count, so that repeats change no status.
    pub summary: String,
    /// The words in which it was seen.
    pub quote: String,
    pub class: Option<String>,
    /// It is past start-up and is no blip. Only such a symptom can raise a finding.
    pub lasting: bool,
    /// When it was last logged. A condition of an object has no such time.
    pub last_seen: Option<Timestamp>,
    pub first_seen: Timestamp,
    /// It is what the controller said as it exited.
    pub fatal: bool,
    /// What it was logged or reported about, less those for which it is refuted.
    pub about: Vec<About>,
}

impl Clue {
    fn new(sign: Sign, name: Option<&str>) -> Self {
        Self { sign, name: name.map(str::to_owned), denial: None }
    }

    /// Clues that agree in this are repeats of one error.
    pub fn identity(&self) -> impl std::hash::Hash + PartialEq + '_ {
        let denial = self.denial.as_ref().map(|denial| (&denial.role, denial.is_node_role(), denial.blocker));
        (self.sign, &self.name, denial)
    }

    fn summary(&self) -> String {
        match (&self.denial, &self.name) {
            (Some(denial), action) => {
                let to = denial.role.as_ref().map(|role| format!(" to {role}")).unwrap_or_default();
                format!("{} denied{to}", action.as_deref().unwrap_or("a call"))
            }
            (None, Some(name)) => format!("{}: {name}", self.sign.words()),
            (None, None) => self.sign.words().into(),
        }
    }
}

impl Symptom {
    pub fn is(&self, sign: Sign) -> bool {
        self.clue.sign == sign
    }

    pub fn name(&self) -> Option<&str> {
        self.clue.name.as_deref()
    }

    pub fn denial(&self) -> Option<&Denial> {
        self.clue.denial.as_ref()
    }

    /// The AWS service that could not be reached.
    pub fn service(&self) -> Option<&str> {
        self.name().filter(|_| self.clue.sign.is_network()).and_then(service_of_host)
    }

    /// It is still being logged, so a fix made before the check did not end it.
    pub fn is_ongoing(&self, now: Timestamp) -> bool {
        self.last_seen.is_some_and(|last| time::within(last, now, time::minutes(2)))
    }

    pub fn evidence(&self) -> Evidence {
        Evidence { source: self.source.to_string(), detail: text::shorten(&self.quote, 450) }
    }
}

pub fn observe(snapshot: &Snapshot) -> Vec<Symptom> {
    let mut symptoms = in_logs::observe(snapshot);
    symptoms.extend(in_state::observe(snapshot));
    symptoms
}

/// Whether the verdict could change by time alone, as a grace period ends or a log line expires.
pub fn has_symptoms(snapshot: &Snapshot) -> bool {
    !observe(snapshot).is_empty()
}

/// Names that stay the same while a symptom repeats.
pub fn lasting_symptoms(snapshot: &Snapshot) -> std::collections::BTreeSet<String> {
    observe(snapshot).into_iter().filter(|symptom| symptom.lasting).map(|symptom| symptom.summary).collect()
}
