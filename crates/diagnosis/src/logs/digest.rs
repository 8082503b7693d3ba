use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use jiff::Timestamp;

use super::{
    LogEntry,
    record::{Line, Message, Record, is_routine},
};
use crate::{
    snapshot::About,
    symptom::{Reading, classify},
    text,
};

/// Past this, the errors that nothing recognises are dropped first, oldest first.
pub const MAX_ENTRIES: usize = 128;
const MAX_TEXT_BYTES: usize = 4000;
/// Past this, an error counts as being about no pool or class in particular.
const MAX_SUBJECTS: usize = 32;
const MAX_SHAPES: usize = 4096;

/// The distinct errors of one log, in bounded memory.
#[derive(Default)]
pub struct Digest {
    entries: HashMap<Key, LogEntry>,
    /// Spares a flood of one error from being classified line by line. `None` is not worth keeping.
    keys: HashMap<u64, Option<Key>>,
    open: Option<Record>,
    errors: u64,
    news: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    recognised: bool,
    hash: u64,
}

impl Digest {
    pub fn push(&mut self, line: &[u8], time: Timestamp) {
        if is_routine(line) {
            return self.close();
        }
        let line = Line::new(line);
        let unclaimed = match &mut self.open {
            Some(open) if line.is_blank() => return open.paused = true,
            Some(open) => open.extend(line),
            None => Some(line),
        };
        if let Some(line) = unclaimed {
            self.close();
            self.open = Record::start(line, time);
            if self.open.as_ref().is_some_and(Record::is_complete) {
                self.close();
            }
        }
    }

    /// Oldest first.
    pub fn entries(&mut self) -> Vec<LogEntry> {
        self.close();
        let mut entries: Vec<LogEntry> = self.entries.values().cloned().collect();
        entries.sort_by_key(|entry| entry.order);
        entries
    }

    pub fn forget_before(&mut self, time: Timestamp) {
        self.entries.retain(|_, entry| entry.last_seen >= time);
        self.entries.values_mut().for_each(|entry| entry.last_seen_about.retain(|(_, last)| *last >= time));
    }

    /// Grows when the log says something that could change a verdict: an error is new, or starts to recur.
    pub fn news(&self) -> u64 {
        self.news + u64::from(self.open.is_some())
    }

    fn close(&mut self) {
        let Some(record) = self.open.take() else { return };
        let message = record.message();
        let Some(key) = self.key(&message) else { return };
        if self.entries.len() == MAX_ENTRIES && !self.entries.contains_key(&key) {
            let least =
                self.entries.iter().min_by_key(|(key, entry)| (key.recognised, entry.order)).map(|(key, _)| *key);
            match least.filter(|least| key.recognised || !least.recognised) {
                Some(least) => self.entries.remove(&least),
                None => return,
            };
        }
        let entry = self.entries.entry(key).or_insert_with(|| LogEntry {
            text: text::quote(&message.text, MAX_TEXT_BYTES),
            first_seen: record.time,
            ..LogEntry::default()
        });
        let was_recurring = entry.is_recurring();
        let resumed = !crate::time::within(entry.last_seen, record.time, crate::time::minutes(2));
        self.errors += 1;
        entry.count += 1;
        entry.last_seen = entry.last_seen.max(record.time);
        entry.order = self.errors;
        entry.note(message.about, record.time);
        self.news += u64::from(resumed || entry.is_recurring() != was_recurring);
    }

    fn key(&mut self, message: &Message) -> Option<Key> {
        if self.keys.len() == MAX_SHAPES {
            self.keys.clear();
        }
        let shape = shape(message);
        *self.keys.entry(shape).or_insert_with(|| match classify(&text::one_line(&message.text)) {
            Reading::Harmless => None,
            Reading::Unrecognised => message.is_error.then_some(Key { recognised: false, hash: shape }),
            Reading::Signs(clues) => {
                let mut hasher = DefaultHasher::new();
                clues.iter().for_each(|clue| clue.identity().hash(&mut hasher));
                Some(Key { recognised: true, hash: hasher.finish() })
            }
        })
    }
}

impl LogEntry {
    fn note(&mut self, about: About, time: Timestamp) {
        let seen = &mut self.last_seen_about;
        let has_room = seen.len() < MAX_SUBJECTS || seen.iter().any(|(known, _)| *known == about);
        let about = if has_room { about } else { About::Unnamed };
        match seen.iter_mut().find(|(known, _)| *known == about) {
            Some((_, last)) => *last = time.max(*last),
            None => seen.push((about, time)),
        }
    }

    /// A burst is not a recurrence.
    pub fn is_recurring(&self) -> bool {
        self.count > 1 && !crate::time::within(self.first_seen, self.last_seen, crate::time::minutes(1))
    }
}

/// The message without its ids, times and counts. An address keeps the octet that tells private from public.
fn shape(message: &Message) -> u64 {
    let mut hasher = DefaultHasher::new();
    message.is_error.hash(&mut hasher);
    let mut previous: &[u8] = b"";
    for word in message.text.as_bytes().split(|byte| !byte.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        let has_digit = word.iter().any(u8::is_ascii_digit);
        let is_id = has_digit
            && (word.len() > 7
                || word.iter().all(u8::is_ascii_hexdigit)
                || word[0].is_ascii_digit()
                || word.len() == 5);
        if !is_id || previous == b"tcp" || word.eq_ignore_ascii_case(b"ec2") {
            hasher.write(word);
        }
        previous = word;
    }
    hasher.finish()
}
