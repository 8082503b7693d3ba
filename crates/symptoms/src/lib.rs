//! What is visibly wrong, before anything is said about why.

mod area;
mod classify;
mod denial;
mod detail;
mod in_consoles;
mod in_controller;
mod in_logs;
mod in_resources;
mod phrases;
mod refutation;
mod sign;
mod transport;
#[cfg(test)]
mod vocabulary;

use std::hash::{DefaultHasher, Hash, Hasher};

pub use area::Area;
pub use classify::classify;
pub use denial::{Blocker, Denial};
pub use detail::Detail;
use jiff::Timestamp;
use karpenter_health_api::{Evidence, Source};
use karpenter_health_cluster::{
    Snapshot, Subject,
    aws_names::service_of_host,
    text,
    time::{self, GRACE},
};
pub use refutation::{Activity, SETTLING};
pub use sign::Sign;

#[derive(Clone, Debug, PartialEq)]
pub struct Symptom {
    pub sign: Sign,
    pub detail: Detail,
    pub subject: Subject,
    /// What Karpenter was doing, where its words say.
    pub activity: Option<Activity>,
    pub source: Source,
    /// For a finding's `explains`. It holds no time or count, so that repeats change no status.
    pub summary: String,
    /// The words in which it was seen. They are for people: no rule searches them.
    pub quote: String,
    /// It is past start-up and is no blip. Only such a symptom can raise a finding.
    pub lasting: bool,
    /// When it was last logged. The state of an object has no such time.
    pub last_seen: Option<Timestamp>,
    pub first_seen: Timestamp,
    /// It is what the controller said as it exited.
    pub fatal: bool,
}

impl Symptom {
    fn new(sign: Sign, detail: Detail) -> Self {
        Self {
            summary: detail.summary(sign),
            sign,
            detail,
            subject: Subject::Unnamed,
            activity: None,
            source: Source::Kubernetes,
            quote: String::new(),
            lasting: false,
            last_seen: None,
            first_seen: Timestamp::UNIX_EPOCH,
            fatal: false,
        }
    }

    fn bare(sign: Sign) -> Self {
        Self::new(sign, Detail::None)
    }

    /// What would show if pods waited for this pool. A cause that explains it keeps the pool from giving nodes.
    pub fn of_pods_waiting_for(pool: Subject) -> Self {
        Self { subject: pool, lasting: true, ..Self::bare(Sign::PodsPending) }
    }

    /// Places it in the state of an object, where it lasts once the grace period is over.
    fn held(self, subject: Subject, since: Timestamp, now: Timestamp, quote: String) -> Self {
        Self { subject, first_seen: since, lasting: !time::within(since, now, GRACE), quote, ..self }
    }

    pub fn is_of_a_waiting_pod(&self) -> bool {
        self.is(Sign::PodsPending) && matches!(self.subject, Subject::Pod(_))
    }

    pub fn is(&self, sign: Sign) -> bool {
        self.sign == sign
    }

    pub fn name(&self) -> Option<&str> {
        if let Detail::Name(name) = &self.detail { Some(name) } else { None }
    }

    pub fn denial(&self) -> Option<&Denial> {
        if let Detail::Denial(denial) = &self.detail { Some(denial) } else { None }
    }

    pub fn denied_action(&self) -> Option<&str> {
        self.denial()?.action.as_deref()
    }

    pub fn host(&self) -> Option<&str> {
        if let Detail::Host { name, .. } = &self.detail { Some(name) } else { None }
    }

    /// The AWS service that could not be reached.
    pub fn service(&self) -> Option<&str> {
        self.host().filter(|_| self.sign.is_network()).and_then(service_of_host)
    }

    pub fn refusal(&self) -> Option<&str> {
        if let Detail::Refusal(words) = &self.detail { Some(words) } else { None }
    }

    /// It is still being logged, so a fix made before the check did not end it.
    pub fn is_ongoing(&self, now: Timestamp) -> bool {
        self.last_seen.is_some_and(|last| time::within(last, now, time::minutes(2)))
    }

    /// It is somebody's own words, which are worth quoting beside whichever cause explains them.
    pub fn is_quotable(&self) -> bool {
        self.last_seen.is_some() || self.sign.is_on_a_console()
    }

    pub fn evidence(&self) -> Evidence {
        Evidence { source: self.source.to_string(), detail: text::shorten(&self.quote, 450), rules_out: false }
    }

    /// Symptoms that agree in this are repeats of one error.
    pub fn identity(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.sign, self.activity).hash(&mut hasher);
        // Each pod and node has words of its own, which would crowd a log's other errors out.
        if !self.sign.counts_only_if_pasted() {
            self.detail.hash_identity(&mut hasher);
        }
        hasher.finish()
    }
}

/// They are in the order of their signs, so each comes before those that may follow from it.
pub fn observe(snapshot: &Snapshot) -> Vec<Symptom> {
    let mut symptoms = in_logs::observe(snapshot);
    symptoms.extend(in_controller::observe(&snapshot.kubernetes, snapshot.taken_at));
    symptoms.extend(in_resources::observe(&snapshot.kubernetes, snapshot.taken_at));
    symptoms.extend(in_consoles::observe(snapshot));
    symptoms.sort_by_key(|symptom| (symptom.sign, symptom.denial().map(Denial::vagueness)));
    symptoms
}

/// Whether the verdict could change by time alone, as a grace period ends or a log line expires.
pub fn has_symptoms(snapshot: &Snapshot) -> bool {
    observe(snapshot).iter().any(|symptom| !symptom.sign.counts_only_if_pasted())
}

/// Names that stay the same while a symptom repeats.
pub fn lasting_symptoms(snapshot: &Snapshot) -> std::collections::BTreeSet<String> {
    let counts = |symptom: &Symptom| symptom.lasting && !symptom.sign.counts_only_if_pasted();
    observe(snapshot).into_iter().filter(counts).map(|symptom| symptom.summary).collect()
}

/// Texts with the same key show the same symptoms. It is empty for a text that shows none of a known kind.
pub fn repeat_key(text: &str) -> Vec<u64> {
    classify(text).iter().filter(|symptom| !symptom.is(Sign::Unrecognised)).map(Symptom::identity).collect()
}
