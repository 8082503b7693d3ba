//! YAML and JSON as the API server reads them, under limits that hold for the whole input.

use serde_json::Value;

use crate::input::{InputError, RENDER, TEMPLATE, advice_for, line_of, refuse};

/// About what a value takes of memory, apart from its text.
const BYTES_PER_VALUE: usize = 32;
/// What all aliases together may add to the input.
const MAX_ALIASED_BYTES: usize = 32 << 20;

#[derive(Clone, Default)]
pub struct Parser {
    aliased_bytes: usize,
}

impl Parser {
    /// Each document, with lists taken apart.
    pub fn items(&mut self, text: &str) -> Result<Vec<Value>, InputError> {
        Ok(self.documents(text)?.into_iter().flat_map(|(_, document)| unlisted(document)).collect())
    }

    /// Each document that is not empty, with the line on which it starts.
    pub fn documents(&mut self, text: &str) -> Result<Vec<(usize, Value)>, InputError> {
        let is_json = text
            .trim_start()
            .strip_prefix(['{', '['])
            .is_some_and(|rest| rest.trim_start().trim_start_matches('{').trim_start().starts_with('"'));
        if is_json {
            return json_documents(text);
        }
        // This marker ends a document wherever it stands, so each can be parsed by itself.
        let is_marker = |line: &str| {
            line.strip_prefix("---").is_some_and(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace))
        };
        let (mut starts, mut offset) = (vec![(1, 0)], 0);
        for (number, line) in (1..).zip(text.split_inclusive('\n')) {
            starts.extend(is_marker(line).then_some((number, offset)));
            offset += line.len();
        }
        let ends = starts.iter().skip(1).map(|(_, start)| *start).chain([text.len()]);
        let mut documents = Vec::new();
        for ((line, start), end) in starts.iter().zip(ends) {
            let values = self.yaml(&text[*start..end], *line, text)?;
            documents.extend(values.into_iter().filter(has_content).map(|value| (*line, value)));
        }
        Ok(documents)
    }

    fn yaml(&mut self, document: &str, first_line: usize, file: &str) -> Result<Vec<Value>, InputError> {
        let room = MAX_ALIASED_BYTES - self.aliased_bytes;
        let options = serde_saphyr::options! {
            // Kubernetes lets the last of two equal keys win, and charts do repeat labels.
            duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
            // It reads YAML 1.1, where a file mode of 0755 is a number.
            legacy_octal_numbers: true,
            with_snippet: false,
            budget: serde_saphyr::budget! {
                enforce_alias_anchor_ratio: false,
                max_events: 20_000_000,
                max_nodes: 5_000_000,
                max_total_scalar_bytes: 2 * document.len() + room,
            },
            alias_limits: serde_saphyr::alias_limits! {
                max_total_replayed_events: (100 * document.len()).min(room / BYTES_PER_VALUE),
            },
        };
        let values: Vec<Value> = serde_saphyr::from_multiple_with_options(document, options).or_else(|error| {
            if let Some(line) = line_of(file, |line| TEMPLATE.is_match(line)) {
                return refuse(line, "it is a template that has not been rendered", RENDER);
            }
            // The parser's own message may quote the line, which could be a Secret's.
            let line = first_line + error.location().map_or(0, |place| (place.line() as usize).saturating_sub(1));
            let problem = "it is not valid YAML, or is nested over 64 deep, or its aliases expand too far";
            refuse(line, problem, advice_for(file))
        })?;
        if may_have_aliases(document) {
            // Without aliases, a value takes about eight bytes of text.
            let added = values.iter().map(weight).sum::<usize>().saturating_sub(4 * document.len());
            self.aliased_bytes += added.min(room);
        }
        Ok(values)
    }
}

pub fn may_have_aliases(text: &str) -> bool {
    text.contains('&') && text.contains('*')
}

fn weight(value: &Value) -> usize {
    BYTES_PER_VALUE
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Object(fields) => fields.iter().map(|(name, field)| name.len() + weight(field)).sum(),
            _ => 0,
        }
}

/// Helm 4.2.1 says what it has pulled before it prints the objects.
fn has_content(document: &Value) -> bool {
    let is_helms_notice = document.get("Pulled").is_some()
        && document.as_object().into_iter().flatten().all(|(name, _)| name == "Pulled" || name == "Digest");
    !document.is_null() && !is_helms_notice
}

fn json_documents(text: &str) -> Result<Vec<(usize, Value)>, InputError> {
    let values = serde_json::Deserializer::from_str(text).into_iter().map(|value| Ok((1, value?)));
    values.collect::<serde_json::Result<_>>().or_else(|error| {
        let problem =
            if error.is_eof() { "the JSON is cut short" } else { "it is not valid JSON, or is nested over 128 deep" };
        refuse(error.line(), problem, advice_for(text))
    })
}

pub(crate) fn unlisted(mut document: Value) -> Vec<Value> {
    if document["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) && document.get("items").is_some() {
        document = document["items"].take();
    }
    match document {
        Value::Array(items) => items.into_iter().flat_map(unlisted).collect(),
        Value::Null => Vec::new(),
        object => vec![object],
    }
}
