//! A tool that fails may quote what it was given. Whatever could be a secret in that is noted first, and taken out.

use std::collections::HashSet;

use karpenter_health_cluster::text::{self, REDACTED};
use serde_json::Value;

/// A shorter word would hide much of any message.
const SHORTEST_SECRET: usize = 4;
const MOST_WORDS: usize = 400;

#[derive(Default)]
pub struct Secrets {
    words: HashSet<String>,
}

fn is_a_break(character: char) -> bool {
    !character.is_alphanumeric()
}

impl Secrets {
    /// Every word of it. A secret is found by its parts, so no quoting or escaping of the whole hides it.
    pub fn add_text(&mut self, text: &str) {
        self.words.extend(text.split(is_a_break).filter(|word| word.len() >= SHORTEST_SECRET).map(String::from));
    }

    pub fn add_values(&mut self, value: &Value) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.add_values(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_values(field)),
            Value::String(text) => self.add_text(text),
            Value::Number(number) => self.add_text(&number.to_string()),
            _ => {}
        }
    }

    /// A file that may not even parse, of which only the lines that name an object are taken to be public.
    pub fn add_file(&mut self, text: &str) {
        if !["Secret", "secretGenerator", "userData", "values:"].iter().any(|mark| text.contains(mark)) {
            return;
        }
        for line in text.lines() {
            let is_public =
                ["apiVersion:", "kind:", "  name:", "  namespace:"].iter().any(|start| line.starts_with(start));
            let is_only_a_key = line.trim_end().ends_with(':');
            if !is_public && !is_only_a_key {
                self.add_text(line);
            }
        }
    }

    pub fn last_words_of(&self, said: &str) -> String {
        let is_noise =
            |line: &&str| line.trim().is_empty() || line.starts_with("# Warning") || line.starts_with("Use --debug");
        let lines = Vec::from_iter(said.lines().filter(|line| !is_noise(line)));
        let start = lines
            .iter()
            .rposition(|line| line.to_lowercase().starts_with("error"))
            .unwrap_or(lines.len().saturating_sub(3));
        // Go writes a line break inside a quoted string as an escape, which would join the next word.
        let last = lines[start..].join(" ").replace("\\n", " ").replace("\\t", " ").replace("\\r", " ");
        let last = text::without_credentials(text::shorten(&last, 100 * MOST_WORDS));
        let mut kept = String::new();
        for piece in last.split_inclusive(is_a_break) {
            let word = piece.trim_end_matches(is_a_break);
            kept += if self.words.contains(word) { REDACTED } else { word };
            kept += &piece[word.len()..];
        }
        text::quote(&kept, MOST_WORDS)
    }
}

#[test]
fn what_a_tool_quotes_of_a_secret_is_taken_out() {
    let mut secrets = Secrets::default();
    secrets.add_file("kind: Secret\nmetadata:\n  name: shop\nstringData:\n  pin: |\n    one\n    hunter2!zq7x\n");
    let said = "# Warning: old\nError: bad Secret shop: {\"stringData\":{\"pin\":\"one\\nhunter2!zq7x\"}}\n";
    assert_eq!(
        secrets.last_words_of(said),
        "Error: bad Secret shop: {\"stringData\":{\"pin\":\"one [redacted]![redacted]\"}}"
    );
}
