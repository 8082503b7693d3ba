//! What is known about one thing. Unknown is never absent: only [`Fact::Absent`] proves absence.

use std::collections::BTreeMap;

use karpenter_health_api::Source;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fact<T> {
    Present(T),
    /// The source answered that it does not exist.
    Absent,
    Unreadable(Gap),
    /// Nothing asked for it, because it does not apply or because what names it is absent.
    #[default]
    NotRead,
}

/// A read that gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Gap {
    pub source: Source,
    pub kind: GapKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum GapKind {
    Failed,
    /// It failed, and may succeed when it is asked again more slowly.
    Throttled,
    /// It was never attempted, as the source is known to be out of reach.
    Skipped,
    /// The answer lies where this install cannot look, as behind a transit gateway. Such a gap leaves its condition
    /// True, with the reason `PartiallyChecked`.
    OutOfSight,
}

impl Gap {
    pub fn failed(source: Source, message: impl Into<String>) -> Self {
        Self { source, kind: GapKind::Failed, message: message.into() }
    }

    pub fn throttled(source: Source, action: &str) -> Self {
        Self { source, kind: GapKind::Throttled, message: format!("{action} was throttled") }
    }

    pub fn skipped(source: Source, message: impl Into<String>) -> Self {
        Self { kind: GapKind::Skipped, ..Self::failed(source, message) }
    }

    pub fn out_of_sight(source: Source, message: impl Into<String>) -> Self {
        Self { kind: GapKind::OutOfSight, ..Self::failed(source, message) }
    }

    /// Whether the read was never attempted.
    pub fn is_skipped(&self) -> bool {
        matches!(self.kind, GapKind::Skipped | GapKind::OutOfSight)
    }

    pub fn is_out_of_sight(&self) -> bool {
        self.kind == GapKind::OutOfSight
    }
}

/// Why a question has no answer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Unknown {
    Gap(Gap),
    /// Something that it builds on is absent or was not read. A finding must account for that, or it becomes a gap.
    Blocked,
    /// The question has no answer here and needs none, such as which instance a Fargate node is.
    Undecidable,
}

impl Unknown {
    pub fn sentence(&self) -> String {
        match self {
            Self::Gap(gap) => format!("{}.", gap.message),
            _ => "Karpenter or its resources were not found.".into(),
        }
    }

    pub fn out_of_sight(source: Source, what: impl std::fmt::Display) -> Self {
        Self::Gap(Gap::out_of_sight(source, format!("Not checked: {what}")))
    }
}

pub type Known<T> = Result<T, Unknown>;

impl<T> Fact<T> {
    /// `None` is proven absence.
    pub fn known(&self) -> Known<Option<&T>> {
        match self {
            Self::Present(value) => Ok(Some(value)),
            Self::Absent => Ok(None),
            Self::Unreadable(gap) => Err(Unknown::Gap(gap.clone())),
            Self::NotRead => Err(Unknown::Blocked),
        }
    }

    /// For a prerequisite, whose absence is another rule's finding.
    pub fn require(&self) -> Known<&T> {
        self.known()?.ok_or(Unknown::Blocked)
    }

    /// For a detail that only enriches a finding.
    pub fn peek(&self) -> Option<&T> {
        match self {
            Self::Present(value) => Some(value),
            _ => None,
        }
    }

    /// The items of a list, for a detail that only enriches a finding. A list that was not read has none.
    pub fn items<'a>(&'a self) -> std::iter::Flatten<std::option::IntoIter<&'a T>>
    where
        &'a T: IntoIterator,
    {
        self.peek().into_iter().flatten()
    }

    pub fn is_unread(&self) -> bool {
        matches!(self, Self::NotRead)
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn gap(&self) -> Option<&Gap> {
        match self {
            Self::Unreadable(gap) => Some(gap),
            _ => None,
        }
    }

    /// A fact that is looked up through this one inherits its gap.
    pub fn dependent<U>(&self) -> Fact<U> {
        self.gap().cloned().map_or(Fact::NotRead, Fact::Unreadable)
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Fact<U> {
        match self {
            Self::Present(value) => Fact::Present(change(value)),
            Self::Absent => Fact::Absent,
            other => other.dependent(),
        }
    }
}

impl<T> From<Result<Option<T>, Gap>> for Fact<T> {
    fn from(read: Result<Option<T>, Gap>) -> Self {
        match read {
            Ok(value) => value.map_or(Self::Absent, Self::Present),
            Err(gap) => Self::Unreadable(gap),
        }
    }
}

/// Facts by name. A name that was never looked up is [`Fact::NotRead`], not absent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Facts<T>(pub BTreeMap<String, Fact<T>>);

impl<T> Facts<T> {
    pub fn known(&self, name: &str) -> Known<Option<&T>> {
        self.0.get(name).map_or(Err(Unknown::Blocked), Fact::known)
    }

    pub fn require(&self, name: &str) -> Known<&T> {
        self.known(name)?.ok_or(Unknown::Blocked)
    }

    pub fn peek(&self, name: &str) -> Option<&T> {
        self.0.get(name)?.peek()
    }

    pub fn is_absent(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(Fact::is_absent)
    }

    pub fn set(&mut self, name: impl Into<String>, fact: Fact<T>) {
        self.0.insert(name.into(), fact);
    }

    pub fn gap(&self, name: &str) -> Option<&Gap> {
        self.0.get(name)?.gap()
    }

    pub fn present(&self) -> impl Iterator<Item = &T> {
        self.0.values().filter_map(Fact::peek)
    }

    pub fn gaps(&self) -> impl Iterator<Item = &Gap> {
        self.0.values().filter_map(Fact::gap)
    }
}

impl<T> Default for Facts<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> FromIterator<(String, Fact<T>)> for Facts<T> {
    fn from_iter<I: IntoIterator<Item = (String, Fact<T>)>>(facts: I) -> Self {
        Self(facts.into_iter().collect())
    }
}
