//! One log record: its physical lines, and the error text that they hold.

use std::{borrow::Cow, sync::LazyLock};

use jiff::Timestamp;
use karpenter_health_cluster::{Subject, text::regex};
use memchr::memmem::Finder;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::lines::was_cut;

const MAX_LINES: usize = 24;
/// Where the logger comes in Karpenter's own lines. A level of five letters moves it by one.
const LOGGER_AT: usize = r#"{"level":"INFO","time":"2026-03-09T02:16:12.884Z","#.len();
const TIME: &str = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+(?:Z|[+-][0-9:]+)";

static STATED_TIME: LazyLock<Regex> = LazyLock::new(|| regex(TIME));
static COLOUR: LazyLock<Regex> = LazyLock::new(|| regex(r"(?:\x1b|\^\[)\[[0-9;?]*[A-Za-z]|[\x00\x{feff}\x{fffd}]"));
/// Quote marks, line numbers, `kubectl logs --prefix --timestamps`, and the container runtime's own prefix.
static PREFIX: LazyLock<Regex> =
    LazyLock::new(|| regex(&format!(r"^(?:[>│] ?)*(?:\[pod/[^\]]*\] )?(?:{TIME} (?:std(?:out|err) [FP] )?)?")));
static START: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(
        r#"^ *(?:\{{|{TIME}|[0-9]{{4}}/[0-9]{{2}}/[0-9]{{2}} |[EWIF][0-9]{{4}} |panic:|goroutine |(?:ERROR|FATAL|WARN|INFO|DEBUG|Warning|Normal)[ \t]|Error[: ])|\{{"level""#
    ))
});
static ERROR_LEVEL: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?-u:\b)(?:ERROR|FATAL|D?PANIC)(?-u:\b)|^panic:|^fatal error:|^[EF][0-9]{4} |"error": *"|^ *[Ee]rror(?::| from server)|^ *(?:[0-9dhms]+ +)?Warning[ \t]"#,
    )
});
static TROUBLE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i-u)err|fatal|panic|fail|denied|authoriz|time ?d? ?out|invalid|not |no |unable|exceed|insufficient|refused|missing|dial tcp|must appear|annotation|kms|filtered|nonexist|restricted|oomkill|belong|unfulfill|User: |disruptionblocked|prevents pod|waiting to be evicted|violates a|awaiting|stopped posting|notready|deletion ?timestamp|nodes are available|doesn't|terminating due|unregistered|unhandled|warning[ \t]",
    )
});
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| regex(r#"\\+(u[0-9a-fA-F]{4}|[ntr"/])"#));
static NAMED: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"NodePool=([a-z0-9.-]+)|(?:NodeClaim|nodeclaims)\.karpenter\.sh "([a-z0-9.-]+)""#));
static ROUTINE: LazyLock<[Finder; 2]> = LazyLock::new(|| [Finder::new("INFO"), Finder::new("DEBUG")]);
/// The two symptoms that Karpenter logs below the error level both have this word.
static POOL: LazyLock<Finder> = LazyLock::new(|| Finder::new("nodepool"));
/// Karpenter logs a registration timeout at the debug level.
static GIVING_UP: LazyLock<Finder> = LazyLock::new(|| Finder::new("terminating due to"));
static STACK: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(?:goroutine [0-9]|created by |\s+\S+\.go:[0-9]|[\w./@-]+(?:\.\(\S+\))?\S*\(.*\)$)"));
static FRAME: LazyLock<Regex> =
    LazyLock::new(|| regex(r"karpenter[a-z-]*/pkg/[a-z0-9/]+\.(?:\([^)]*\)\.)?([A-Za-z0-9]+)"));

/// Tells Karpenter's JSON from a collector's without parsing it: the logger follows the level and the time.
pub fn is_karpenters_own(line: &[u8]) -> bool {
    let has_logger = |at: usize| line.get(at..).is_some_and(|rest| rest.starts_with(br#""logger":"controller"#));
    line.starts_with(br#"{"level":""#) && (has_logger(LOGGER_AT) || has_logger(LOGGER_AT + 1))
}

/// Nearly every line ends here, so this touches as few bytes as it can.
pub fn is_routine(line: &[u8]) -> bool {
    let level_at = |finder: &Finder| {
        let head = &line[..line.len().min(160)];
        let Some(at) = finder.find(head) else { return false };
        let alone = |byte: Option<&u8>| byte.is_none_or(|byte| b"\" \t\\\x1bm".contains(byte));
        // Not a word in an error's message.
        alone(head[..at].last())
            && alone(head.get(at + finder.needle().len()))
            && !head[..at].windows(5).any(|word| word == b"ERROR" || word == b"FATAL")
    };
    let routine = line.starts_with(br#"{"level":"INFO""#)
        || line.starts_with(br#"{"level":"DEBUG""#)
        || ROUTINE.iter().any(level_at);
    // The message comes before the fields, which are most of a line.
    let message = &line[..line.len().min(if line.starts_with(b"{") { 192 } else { 512 })];
    let is_symptom = |at: usize| {
        [&b"nodepool requirements filtered"[..], b"nodepools found"].iter().any(|words| line[at..].starts_with(words))
    };
    let gives_up_a_claim = || !line.starts_with(br#"{"level":"INFO""#) && GIVING_UP.find(message).is_some();
    routine && !POOL.find_iter(message).any(is_symptom) && !gives_up_a_claim()
}

pub fn starts_a_record(text: &str) -> bool {
    START.is_match(text)
}

/// A physical line without colour codes or prefixes.
pub struct Line {
    text: String,
    width: usize,
    is_cut: bool,
}

impl Line {
    pub fn new(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let text = COLOUR.replace_all(&text, "");
        let prefix = PREFIX.find(&text).map_or(0, |prefix| prefix.end());
        let plain = text[prefix..].replace(['“', '”'], "\"").replace('\u{a0}', " ");
        Self { text: plain, width: text.len(), is_cut: was_cut(bytes) }
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }
}

pub struct Record {
    lines: Vec<Line>,
    pub time: Timestamp,
    /// A blank line followed it.
    pub paused: bool,
    /// The first of Karpenter's functions in the stack that follows a panic.
    frame: Option<String>,
}

/// What a record says.
pub struct Message {
    pub text: String,
    /// It was logged as an error, rather than merely mentioning one.
    pub is_error: bool,
    pub about: Subject,
    /// The `namespace/name` of a pod that Karpenter refuses, and its reason.
    pub refusal: Option<(String, String)>,
}

#[derive(Deserialize)]
struct Fields<'a> {
    #[serde(borrow)]
    level: Cow<'a, str>,
    #[serde(alias = "msg", default)]
    message: String,
    #[serde(alias = "err", default)]
    error: String,
    controller: Option<String>,
    logger: Option<String>,
    panic: Option<Value>,
    stacktrace: Option<String>,
    #[serde(rename = "aws-error-code")]
    code: Option<String>,
    #[serde(rename = "NodePool")]
    pool: Option<Value>,
    /// Some lines have the pool in both spellings.
    nodepool: Option<Value>,
    #[serde(rename = "NodeClaim")]
    claim: Option<Value>,
    #[serde(rename = "EC2NodeClass")]
    class: Option<Value>,
    #[serde(rename = "Pod")]
    pod: Option<Value>,
}

impl Record {
    pub fn start(line: Line, time: Timestamp) -> Option<Self> {
        TROUBLE.is_match(&line.text).then(|| Self { lines: vec![line], time, paused: false, frame: None })
    }

    /// A whole JSON line needs no wait for more.
    pub fn is_complete(&self) -> bool {
        matches!(self.lines.as_slice(), [line] if line.text.starts_with("{\"") && line.text.ends_with('}'))
    }

    /// The time in the line itself, if it came without one from the kubelet.
    pub fn stated_time(&self) -> Option<Timestamp> {
        let text = &self.lines.first().filter(|_| self.time == Timestamp::UNIX_EPOCH)?.text;
        STATED_TIME.find(&text[..text.floor_char_boundary(160)])?.as_str().parse().ok()
    }

    pub fn is_cut(&self) -> bool {
        self.lines.iter().any(|line| line.is_cut)
    }

    /// Takes the line if it continues this record, and otherwise gives it back.
    pub fn extend(&mut self, line: Line) -> Option<Line> {
        if self.lines[0].text.starts_with("panic: runtime error") && STACK.is_match(&line.text) {
            self.frame = self.frame.take().or_else(|| Some(FRAME.captures(&line.text)?[1].into()));
            return None;
        }
        let follows = !self.paused || line.text.trim_start().starts_with("caused by");
        if !follows || self.lines.len() == MAX_LINES || starts_a_record(&line.text) {
            return Some(line);
        }
        self.paused = false;
        self.lines.push(line);
        None
    }

    pub fn message(&self) -> Message {
        // Lines of one width were wrapped by a terminal, in the middle of words.
        let full = &self.lines[..self.lines.len() - 1];
        let wrapped = full.len() > 1 && full.iter().all(|line| line.width == full[0].width && line.width >= 60);
        let lines: Vec<&str> = self.lines.iter().map(|line| line.text.as_str()).collect();
        let raw = lines.join(if wrapped { "" } else { " " });
        from_json(&raw).unwrap_or_else(|| {
            let frame = self.frame.as_ref().map(|name| format!(" (in {name})")).unwrap_or_default();
            let text = unescape(&raw) + &frame;
            Message { is_error: ERROR_LEVEL.is_match(&raw), about: named_in(&text), refusal: None, text }
        })
    }
}

fn from_json(raw: &str) -> Option<Message> {
    let fields: Fields = serde_json::from_str(&raw[raw.find('{')?..]).ok()?;
    let origin = fields.controller.or(fields.logger).filter(|name| name != "controller");
    let mut text = origin.map(|name| format!("[{name}] ")).unwrap_or_default();
    let parts = [fields.message.as_str(), &fields.error];
    text += &parts.into_iter().filter(|part| !["", "Reconciler error"].contains(part)).collect::<Vec<_>>().join(": ");
    if let Some(panic) = fields.panic {
        text += &format!(": {}", panic.as_str().unwrap_or_default());
        let frame = fields.stacktrace.as_deref().and_then(|stack| FRAME.captures(stack));
        text += &frame.map(|frame| format!(" (in {})", &frame[1])).unwrap_or_default();
    }
    if let Some(code) = fields.code.filter(|code| !text.contains(code)) {
        text += &format!(" ({code})");
    }
    if let Some(pool) = name(&fields.pool).or(name(&fields.nodepool)) {
        text += &format!(" (NodePool={pool})");
    }
    let is_error = ["error", "fatal", "panic", "dpanic"].iter().any(|level| fields.level.eq_ignore_ascii_case(level));
    let of_class = || name(&fields.class).map(|class| Subject::Class(class.into()));
    let pod = fields.pod.as_ref().filter(|_| fields.message == "could not schedule pod");
    let pod = pod.and_then(|pod| Some(format!("{}/{}", pod["namespace"].as_str()?, pod["name"].as_str()?)));
    let of_pod = || pod.clone().filter(|_| !text.contains("exceed limits")).map(Subject::Pod);
    let about = name(&fields.claim)
        .map(Subject::pool_of_claim)
        .or_else(of_class)
        .or_else(of_pod)
        .unwrap_or_else(|| named_in(&text));
    Some(Message { text, is_error, about, refusal: pod.map(|pod| (pod, fields.error)) })
}

/// Karpenter logs an object as its name, or as a reference that holds the name.
fn name(object: &Option<Value>) -> Option<&str> {
    object.as_ref().and_then(|object| object.get("name").unwrap_or(object).as_str())
}

/// The pool that an error's words name, if they name just one.
fn named_in(text: &str) -> Subject {
    let mut named = NAMED.captures_iter(text).map(|found| match found.extract() {
        (whole, [pool]) if whole.starts_with("NodePool") => Subject::Pool(pool.into()),
        (_, [claim]) => Subject::pool_of_claim(claim),
    });
    let first = named.next().unwrap_or_default();
    if named.all(|other| other == first) { first } else { Subject::Unnamed }
}

/// For JSON that is cut, pretty-printed, nested in other JSON, or trails a console line.
fn unescape(raw: &str) -> String {
    let character = |found: &regex::Captures| match &found[1] {
        "n" | "t" | "r" => " ".to_owned(),
        "\"" | "/" => found[1].to_owned(),
        code => u32::from_str_radix(&code[1..], 16).ok().and_then(char::from_u32).unwrap_or(' ').to_string(),
    };
    ESCAPE.replace_all(raw, character).into_owned()
}
