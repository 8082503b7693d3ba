//! Shell commands for a fix. Every argument is quoted, so a name can never become syntax.

use karpenter_health_cluster::text;

pub struct Command(pub String);

macro_rules! sh {
    ($format:literal $(, $argument:expr)* $(,)?) => {
        $crate::command::Command(format!($format $(, karpenter_health_cluster::text::word(&$argument.to_string()))*))
    };
}
pub(crate) use sh;

impl Command {
    pub fn with_switch(self, flag: &str, is_on: bool) -> Self {
        if is_on { Self(format!("{} {flag}", self.0)) } else { self }
    }

    /// Keeps what it prints in a shell variable, whose name has only letters, digits and underscores.
    pub fn into_variable(self, name: &str) -> Self {
        Self(format!("{name}=$({})", self.0))
    }

    pub fn with_variable(self, flag: &str, name: &str) -> Self {
        Self(format!("{} {flag} \"${name}\"", self.0))
    }

    /// Ends with `key=` and the time at which it is pasted, so that the fix's text stays the same.
    pub fn with_time(self, key: &str) -> Self {
        Self(format!("{} {key}=\"$(date +%s)\"", self.0))
    }

    /// The next one runs only if this one succeeds.
    pub fn and_then(self, next: Self) -> Self {
        Self(format!("{} && {}", self.0, next.0))
    }

    /// Adds the flag, unless it has no values.
    pub fn with(self, flag: &str, values: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let words: Vec<String> = values.into_iter().map(|value| text::word(value.as_ref())).collect();
        if words.is_empty() { self } else { Self(format!("{} {flag} {}", self.0, words.join(" "))) }
    }
}
