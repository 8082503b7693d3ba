use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use jiff::Timestamp;
use karpenter_health_cluster::{PodRefusal, Subject, text};
use karpenter_health_symptoms::{Sign, Symptom, classify};

use crate::{
    LogEntry,
    record::{Line, Message, Record, is_routine},
    refusals::Refusals,
};

/// Past this, errors are dropped, oldest first: those of no known kind, and then those of the commonest kind.
pub const MAX_ENTRIES: usize = 128;
const MAX_TEXT_BYTES: usize = 4000;
/// Past this, an error counts as being about no pool or class in particular.
const MAX_SUBJECTS: usize = 32;
const MAX_SHAPES: usize = 4096;

/// The distinct errors of one log, in bounded memory.
#[derive(Default)]
pub struct Digest {
    entries: HashMap<Key, LogEntry>,
    /// Spares a flood of one error from being classified line by line.
    by_shape: HashMap<u64, Classified>,
    refusals: Refusals,
    last_drop: Option<Timestamp>,
    open: Option<Record>,
    errors: u64,
    news: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    sign: Sign,
    hash: u64,
}

struct Classified {
    /// None for what is not worth keeping.
    key: Option<Key>,
    /// A shape leaves ids out, so `pool1` and `pool2` share one. The key holds only for a text with these names.
    names: Vec<String>,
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

    /// `pod` is `namespace/name`.
    pub fn refusal_of(&self, pod: &str) -> Option<PodRefusal> {
        self.refusals.of(pod)
    }

    pub fn forget_before(&mut self, time: Timestamp) {
        self.entries.retain(|_, entry| entry.last_seen >= time);
        self.entries.values_mut().for_each(|entry| entry.last_seen_about.retain(|(_, last)| *last >= time));
    }

    /// Whether an error was dropped since this time, for lack of room.
    pub fn has_dropped_since(&self, time: Timestamp) -> bool {
        self.last_drop >= Some(time)
    }

    /// Grows when the log says something that could change a verdict: an error is new, or starts to recur.
    pub fn news(&self) -> u64 {
        self.news + u64::from(self.open.is_some())
    }

    fn close(&mut self) {
        let Some(record) = self.open.take() else { return };
        let mut message = record.message();
        if let Some((pod, words)) = message.refusal.take() {
            self.refusals.note(pod, &words, record.time);
        }
        let Some(key) = self.key(&message) else { return };
        if self.entries.len() == MAX_ENTRIES && !self.entries.contains_key(&key) {
            self.last_drop = Some(record.time);
            match self.least_needed().filter(|least| key.sign != Sign::Unrecognised || least.sign == key.sign) {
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
        let resumed = !karpenter_health_cluster::time::within(
            entry.last_seen,
            record.time,
            karpenter_health_cluster::time::minutes(2),
        );
        self.errors += 1;
        entry.count += 1;
        entry.is_cut |= record.is_cut();
        if let Some(time) = record.stated_time() {
            entry.stated_times =
                Some(entry.stated_times.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
        }
        entry.last_seen = entry.last_seen.max(record.time);
        entry.order = self.errors;
        note_subject(entry, message.about, record.time);
        self.news += u64::from(resumed || entry.is_recurring() != was_recurring);
    }

    fn least_needed(&self) -> Option<Key> {
        let mut counts: HashMap<Sign, usize> = HashMap::new();
        self.entries.keys().for_each(|key| *counts.entry(key.sign).or_default() += 1);
        let (crowded, _) =
            counts.into_iter().max_by_key(|(sign, count)| (*sign == Sign::Unrecognised, *count, *sign))?;
        let of_sign = self.entries.iter().filter(|(key, _)| key.sign == crowded);
        of_sign.min_by_key(|(_, entry)| entry.order).map(|(key, _)| *key)
    }

    fn key(&mut self, message: &Message) -> Option<Key> {
        let shape = shape(message);
        let has_name = |name: &String| {
            let is_whole = |(at, _): (usize, &str)| !message.text[at + name.len()..].starts_with(char::is_alphanumeric);
            message.text.match_indices(name.as_str()).any(is_whole)
        };
        if let Some(known) = self.by_shape.get(&shape).filter(|known| known.names.iter().all(has_name)) {
            return known.key;
        }
        let symptoms = classify(&text::one_line(&message.text));
        let key = symptoms.first().and_then(|first| {
            if first.is(Sign::Unrecognised) {
                return message.is_error.then_some(Key { sign: first.sign, hash: shape });
            }
            let mut hasher = DefaultHasher::new();
            symptoms.iter().map(Symptom::identity).for_each(|identity| identity.hash(&mut hasher));
            Some(Key { sign: first.sign, hash: hasher.finish() })
        });
        if self.by_shape.len() == MAX_SHAPES {
            self.by_shape.clear();
        }
        let names = symptoms.iter().filter_map(|symptom| symptom.detail.named().map(Into::into)).collect();
        self.by_shape.insert(shape, Classified { key, names });
        key
    }
}

fn note_subject(entry: &mut LogEntry, about: Subject, time: Timestamp) {
    let seen = &mut entry.last_seen_about;
    let has_room = seen.len() < MAX_SUBJECTS || seen.iter().any(|(known, _)| *known == about);
    let about = if has_room { about } else { Subject::Unnamed };
    match seen.iter_mut().find(|(known, _)| *known == about) {
        Some((_, last)) => *last = time.max(*last),
        None => seen.push((about, time)),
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
