//! What a rule is: a reason, its page, and its two ways of finding a cause.

use crate::{Area, Known, Unknown, cause::Cause, model::Context, symptom::Symptom};

pub struct Rule {
    pub reason: &'static str,
    pub area: Area,
    pub page: Page,
    /// Looks for the cause in state. If it finishes without an unknown, what it did not find is ruled out.
    pub(crate) prove: Option<fn(&Context, &mut Proof) -> Known<()>>,
    /// Names the cause of a lasting symptom that no proven cause explains, unless `prove` ruled that out.
    pub(crate) infer: Option<fn(&Context, &Symptom) -> Option<Cause>>,
}

/// A reason's documentation, in Markdown.
pub struct Page {
    pub meaning: &'static str,
    pub proof: &'static str,
    pub fix: &'static str,
    pub example: &'static str,
}

impl Rule {
    pub fn named(reason: &str) -> Option<&'static Self> {
        crate::RULES.iter().copied().find(|rule| rule.reason.eq_ignore_ascii_case(reason))
    }
}

/// What one rule found, and what it could not tell.
#[derive(Default)]
pub(crate) struct Proof {
    pub causes: Vec<Cause>,
    pub unknowns: Vec<Unknown>,
}

impl Proof {
    pub fn add(&mut self, cause: Cause) {
        self.causes.push(cause);
    }

    /// Examines every item, so that one that cannot be judged hides no other.
    pub fn each<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut examine: impl FnMut(T) -> Known<Option<Cause>>,
    ) -> Known<()> {
        for item in items {
            match examine(item) {
                Ok(cause) => self.causes.extend(cause),
                Err(unknown) => self.unknowns.push(unknown),
            }
        }
        Ok(())
    }
}
