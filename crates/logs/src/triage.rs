//! Pasted text on its way to a digest. Lines are taken out of a collector's wrapper and out of a terminal's frame.

use std::{
    io::{self, Read},
    sync::mpsc,
    thread,
};

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    Digest, LineSplitter, LogEntry, MAX_LINE_BYTES,
    lines::capped,
    record::{is_karpenters_own, starts_a_record},
    skim::skim,
};

/// The fields in which collectors carry the line that they were given.
const CARRIERS: [&str; 8] = ["log", "line", "body", "Body", "@message", "content", "textPayload", "MESSAGE"];
const MAX_WRAPPERS: usize = 3;
/// A few MiB, which let skimming go on while the first error compiles the patterns.
const MAX_WAITING_BATCHES: usize = 48;

#[derive(Default)]
pub struct Triage {
    digest: Digest,
    /// The rows of a pane that belong to one line, as far as they have come.
    framed: String,
    /// The last row was filled to its border.
    may_go_on: bool,
}

impl Triage {
    /// Skimming a long log takes about as long as digesting its errors, so a second thread does the latter.
    pub fn read_to_end(mut self, text: impl Read) -> io::Result<Vec<LogEntry>> {
        let (sender, batches) = mpsc::sync_channel::<Vec<u8>>(MAX_WAITING_BATCHES);
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, || {
                let mut splitter = LineSplitter::default();
                batches.into_iter().for_each(|batch| splitter.feed(&batch, |line| self.push_line(line)));
            })?;
            // Sending fails only if that thread has panicked, which the scope passes on.
            skim(text, move |batch| drop(sender.send(batch)))
        })?;
        self.end_frame();
        Ok(self.digest.entries())
    }

    /// One cell of a table or one item of an array, which may have several lines.
    pub fn push_record(&mut self, record: &[u8]) {
        self.push_lines_of(record, 0);
    }

    fn push_lines_of(&mut self, record: &[u8], depth: usize) {
        for line in record.trim_ascii_end().split(|byte| *byte == b'\n') {
            let line = &*capped(line);
            match unwrapped(line).filter(|_| depth < MAX_WRAPPERS) {
                Some(inner) => self.push_lines_of(inner.as_bytes(), depth + 1),
                None => self.digest.push(line, Timestamp::UNIX_EPOCH),
            }
        }
    }

    fn push_line(&mut self, line: &[u8]) {
        let inside =
            line.strip_prefix("│".as_bytes()).and_then(|rest| rest.trim_ascii_end().strip_suffix("│".as_bytes()));
        if let Some(row) = inside {
            return self.push_row(&String::from_utf8_lossy(row));
        }
        self.end_frame();
        match unwrapped(line) {
            Some(inner) => self.push_lines_of(inner.as_bytes(), 1),
            None => self.digest.push(line, Timestamp::UNIX_EPOCH),
        }
    }

    /// A pane such as that of k9s has a space inside each border, and wraps a line at its width or after a word.
    fn push_row(&mut self, row: &str) {
        let row = row.strip_prefix(' ').unwrap_or(row);
        let row = row.strip_suffix(' ').unwrap_or(row);
        let is_open_json =
            self.framed.contains("{\"") && self.framed.matches('{').count() > self.framed.matches('}').count();
        let goes_on = if is_open_json { !row.contains("{\"level\"") } else { self.may_go_on && !starts_a_record(row) };
        if !goes_on || self.framed.len() > MAX_LINE_BYTES {
            self.end_frame();
        }
        self.may_go_on = !row.ends_with("  ");
        self.framed += if self.may_go_on { row } else { &row[..row.trim_end().len() + 1] };
    }

    fn end_frame(&mut self) {
        if !self.framed.is_empty() {
            let line = std::mem::take(&mut self.framed);
            self.push_record(line.as_bytes());
        }
    }
}

/// The line inside a collector's record. That record's own level says nothing of it.
fn unwrapped(line: &[u8]) -> Option<String> {
    if !line.starts_with(b"{") || is_karpenters_own(line) {
        return None;
    }
    let record: Value = serde_json::from_slice(line).ok()?;
    let is_a_line = |text: &&str| text.contains("\"level\"") || starts_a_record(text) || record.get("level").is_none();
    let carried = CARRIERS.iter().find_map(|name| record[name].as_str());
    let as_message = || {
        record["message"]
            .as_str()
            .filter(is_a_line)
            .filter(|_| record.get("error").is_none() && record.get("logger").is_none())
    };
    let parsed =
        || record.as_object()?.values().find(|field| field["level"].is_string() && field["message"].is_string());
    carried.or_else(as_message).map(Into::into).or_else(|| parsed().map(Value::to_string))
}
