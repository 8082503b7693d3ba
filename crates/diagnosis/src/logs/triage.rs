//! Pasted text on its way to a digest. Lines are taken out of a collector's wrapper and out of a terminal's frame.

use std::io::{self, Read};

use jiff::Timestamp;
use serde_json::Value;

use super::{Digest, LineSplitter, LogEntry, MAX_LINE_BYTES, record::starts_a_record};

/// The fields in which collectors carry the line that they were given.
const CARRIERS: [&str; 8] = ["log", "line", "body", "Body", "@message", "content", "textPayload", "MESSAGE"];
const MAX_WRAPPERS: usize = 3;
/// Where the logger comes in Karpenter's own lines. A level of five letters moves it by one.
const LOGGER_AT: usize = r#"{"level":"INFO","time":"2026-03-09T02:16:12.884Z","#.len();

#[derive(Default)]
pub struct Triage {
    digest: Digest,
    /// The rows of a pane that belong to one line, as far as they have come.
    framed: String,
    /// The last row was filled to its border.
    may_go_on: bool,
}

impl Triage {
    pub fn read_to_end(mut self, mut text: impl Read) -> io::Result<Vec<LogEntry>> {
        let (mut splitter, mut buffer) = (LineSplitter::default(), vec![0; 128 << 10]);
        loop {
            match text.read(&mut buffer) {
                Ok(0) => break,
                Ok(length) => splitter.feed(&buffer[..length], |line| self.push_line(line)),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        splitter.finish(|line| self.push_line(line));
        self.end_frame();
        Ok(self.digest.entries())
    }

    /// One cell of a table or one item of an array, which may have several lines.
    pub fn push_record(&mut self, record: &[u8]) {
        self.push_lines_of(record, 0);
    }

    fn push_lines_of(&mut self, record: &[u8], depth: usize) {
        for line in record.trim_ascii_end().split(|byte| *byte == b'\n') {
            let line = &line[..line.len().min(MAX_LINE_BYTES)];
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
    // Nearly every line is Karpenter's own, whose logger follows its level and its time. Those are not parsed here.
    let has_logger = |at: usize| line.get(at..).is_some_and(|rest| rest.starts_with(br#""logger":"controller"#));
    let is_karpenters = line.starts_with(br#"{"level":""#) && (has_logger(LOGGER_AT) || has_logger(LOGGER_AT + 1));
    if !line.starts_with(b"{") || is_karpenters {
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
