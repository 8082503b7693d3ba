//! What a rule is: a reason, its page, and its two ways of finding a cause.

use karpenter_health_cluster::{Known, Need, Unknown};
use karpenter_health_symptoms::{Area, Symptom};

use crate::{
    cause::Cause,
    model::{Context, network::Path},
};

pub struct Rule {
    pub reason: &'static str,
    pub area: Area,
    pub page: Page,
    /// The facts without which it cannot decide, besides the controller. A test loses each in turn.
    pub(crate) needs: &'static [Need],
    /// Looks for the cause in state. If it finishes without an unknown, what it did not find is ruled out.
    pub(crate) prove: Option<fn(&Context, &mut Proof) -> Known<()>>,
    /// Names the cause of a lasting symptom that no other cause explains, unless `prove` ruled that out.
    pub(crate) infer: Option<fn(&Context, &Symptom) -> Option<Cause>>,
}

/// A reason's documentation, in Markdown.
pub struct Page {
    pub meaning: &'static str,
    pub proof: &'static str,
    pub fix: &'static str,
    /// A whole finding, as plain text.
    pub example: &'static str,
}

/// The finding that a test has pinned for this reason.
macro_rules! pinned {
    ($reason:literal) => {
        $crate::rule::without_header(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/pinned/", $reason, ".snap")))
    };
}
pub(crate) use pinned;

/// What follows the header of an insta file, which ends with a line of three hyphens.
pub(crate) const fn without_header(file: &str) -> &str {
    let (mut rest, mut start) = (file.as_bytes(), 0);
    while let [_, after @ ..] = rest {
        if let [b'\n', b'-', b'-', b'-', b'\n', ..] = rest {
            return file.split_at(start + 5).1;
        }
        (rest, start) = (after, start + 1);
    }
    file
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

    /// The paths to AWS that could be traced. It notes why others could not.
    pub fn paths<'c, 'a>(&mut self, cx: &'c Context<'a>) -> &'c [Path<'a>] {
        self.unknowns.extend(cx.survey().unknowns.iter().cloned());
        &cx.survey().paths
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
