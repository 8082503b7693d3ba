//! A call to judge, with what is and is not known about it.

use std::collections::BTreeMap;

use crate::Principal;

/// One action on one resource. A condition key is unknown until it is set or declared absent.
///
/// The resource is taken literally: pass `*` for an action that has none. Keys ignore case.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Request {
    pub action: String,
    pub resource: String,
    pub(crate) principal: Option<Principal>,
    /// By lower-case key. `None` is a key that is present with a value that is not known.
    context: BTreeMap<String, Option<Vec<String>>>,
    absent_patterns: Vec<String>,
}

/// What a request says of one key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lookup<'a> {
    /// Never empty.
    Values(&'a [String]),
    Present,
    Absent,
    Unknown,
}

/// A condition key as the policy spells it, and as it is looked up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Key {
    pub name: String,
    lowercase: String,
}

impl Key {
    pub fn new(name: &str) -> Key {
        Key { name: name.to_owned(), lowercase: name.to_lowercase() }
    }
}

impl Request {
    pub fn new(action: impl Into<String>, resource: impl Into<String>) -> Self {
        Request {
            action: action.into(),
            resource: resource.into(),
            principal: None,
            context: BTreeMap::new(),
            absent_patterns: Vec::new(),
        }
    }

    /// Names the caller, for `Principal` and `NotPrincipal`. It sets no condition key.
    #[must_use]
    pub fn by(mut self, principal: Principal) -> Self {
        self.principal = Some(principal);
        self
    }

    #[must_use]
    pub fn with(self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.with_values(key, [value])
    }

    /// Sets a multivalued key such as `aws:TagKeys`. With no values the key is absent.
    #[must_use]
    pub fn with_values(mut self, key: impl Into<String>, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.context.insert(key.into().to_lowercase(), Some(values.into_iter().map(Into::into).collect()));
        self
    }

    /// The key is present but its value is not known: `Null: false` and `StringLike: *` hold, and other
    /// comparisons cannot be told.
    #[must_use]
    pub fn with_unknown_value(mut self, key: impl Into<String>) -> Self {
        self.context.insert(key.into().to_lowercase(), None);
        self
    }

    /// Keys that fit `pattern` and are not set are known to be absent. The pattern is a key, or a prefix ending in
    /// `*` such as `aws:RequestTag/*`.
    #[must_use]
    pub fn without(mut self, pattern: impl Into<String>) -> Self {
        self.absent_patterns.push(pattern.into().to_lowercase());
        self
    }

    /// The keys that are set, in lower case. `None` is a value that is not known.
    pub fn context(&self) -> &BTreeMap<String, Option<Vec<String>>> {
        &self.context
    }

    pub(crate) fn lookup(&self, key: &Key) -> Lookup<'_> {
        let covers_key = |pattern: &String| match pattern.strip_suffix('*') {
            Some(prefix) => key.lowercase.starts_with(prefix),
            None => *pattern == key.lowercase,
        };
        match self.context.get(&key.lowercase) {
            Some(Some(values)) if values.is_empty() => Lookup::Absent,
            Some(Some(values)) => Lookup::Values(values),
            Some(None) => Lookup::Present,
            None if self.absent_patterns.iter().any(covers_key) => Lookup::Absent,
            None => Lookup::Unknown,
        }
    }
}
