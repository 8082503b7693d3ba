//! Shell commands for a fix. Every argument is quoted, so a name can never become syntax.

use crate::text;

pub struct Command(pub String);

macro_rules! sh {
    ($format:literal $(, $argument:expr)* $(,)?) => {
        $crate::command::Command(format!($format $(, $crate::text::word(&$argument.to_string()))*))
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
