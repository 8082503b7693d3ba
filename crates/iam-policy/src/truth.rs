//! Kleene's three-valued logic.

use std::ops::Not;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Truth<'a> {
    Yes,
    No,
    /// Names the condition key or policy element that the answer hangs on.
    Unknown(&'a str),
}

impl<'a> Truth<'a> {
    /// Stops at the first `No`, and otherwise keeps the first `Unknown`.
    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut result = Truth::Yes;
        for part in parts {
            match (part, result) {
                (Truth::No, _) => return Truth::No,
                (Truth::Unknown(_), Truth::Yes) => result = part,
                _ => {}
            }
        }
        result
    }

    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        !Truth::all(parts.into_iter().map(Not::not))
    }

    /// For a question with two readings, either of which may be the true one.
    pub fn if_agreed(self, other: Self, key: &'a str) -> Self {
        if self == other { self } else { Truth::Unknown(key) }
    }

    pub fn known(answer: Option<bool>, key: &'a str) -> Self {
        answer.map_or(Truth::Unknown(key), Truth::from)
    }

    pub fn negated_if(self, negate: bool) -> Self {
        if negate { !self } else { self }
    }
}

impl From<bool> for Truth<'_> {
    fn from(holds: bool) -> Self {
        if holds { Truth::Yes } else { Truth::No }
    }
}

impl Not for Truth<'_> {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Truth::Yes => Truth::No,
            Truth::No => Truth::Yes,
            unknown => unknown,
        }
    }
}
