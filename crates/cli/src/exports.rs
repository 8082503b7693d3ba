//! A log as another tool has exported it: a table, or a JSON array. Each record goes on as the line that it was.

use std::{
    cell::Cell,
    fmt,
    io::{self, BufReader, Read},
};

use karpenter_health_logs::{LogEntry, Triage};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// As CloudWatch, Grafana and Datadog head it.
const MESSAGE_COLUMNS: [&str; 5] = ["@message", "message", "line", "log", "content"];
/// As the AWS CLI prints what it has found in CloudWatch.
const LISTS: [&str; 2] = ["{\"events\":[", "{\"results\":["];

/// Of one record of a table or an array, which a parser holds whole. A line of a plain log is cut instead.
const MAX_RECORD_BYTES: usize = 1 << 20;

/// Fails once more than one record's worth has been read since `unended` was last set to zero.
struct Bounded<'a, R> {
    text: R,
    unended: &'a Cell<usize>,
}

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unended.get() > MAX_RECORD_BYTES {
            return Err(io::Error::other("a record is longer than 1 MiB; look for a quote that is never closed"));
        }
        let count = self.text.read(buffer)?;
        self.unended.set(self.unended.get() + count);
        Ok(count)
    }
}

pub fn read(mut text: impl Read) -> io::Result<Vec<LogEntry>> {
    let mut head = Vec::new();
    text.by_ref().take(8192).read_to_end(&mut head)?;
    if let Some(kind) = binary_kind(&head) {
        return Err(io::Error::other(format!("it is {kind}, and not a log; give text, which may be gzipped")));
    }
    let (mut triage, mut text) = (Triage::default(), BufReader::new(head.as_slice().chain(text)));
    let start = String::from_iter(
        head.iter().filter(|byte| !byte.is_ascii_whitespace()).take(16).map(|byte| char::from(*byte)),
    );
    let unended = Cell::new(0);
    let records = Bounded { text: &mut text, unended: &unended };
    if let Some(column) = message_column(&head) {
        for record in csv::ReaderBuilder::new().flexible(true).from_reader(records).byte_records() {
            unended.set(0);
            triage.push_record(record?.get(column).unwrap_or_default());
        }
    } else if ["[{\"", "[[{\"", "[\""].iter().chain(&LISTS).any(|opening| start.starts_with(opening)) {
        // An array that is cut or damaged keeps its records so far, and the rest is read as lines.
        let error =
            Records(&mut triage, &unended).deserialize(&mut serde_json::Deserializer::from_reader(records)).err();
        error.filter(serde_json::Error::is_io).map_or(Ok(()), Err)?;
    }
    triage.read_to_end(text)
}

fn binary_kind(head: &[u8]) -> Option<String> {
    // Text may begin as some format does by chance, and UTF-16 without its mark is half zeros.
    let controls = head.iter().filter(|byte| matches!(byte, 1..=6 | 14..=26 | 28..=31)).count();
    match infer::get(head).filter(|kind| kind.matcher_type() != infer::MatcherType::Text) {
        Some(kind) if controls > 0 || head.contains(&0) || kind.extension() == "pdf" => {
            Some(format!("a {} file", kind.extension()))
        }
        _ => (20 * controls > head.len()).then(|| "binary data of no known kind".into()),
    }
}

fn message_column(head: &[u8]) -> Option<usize> {
    let mut table = csv::Reader::from_reader(head);
    let titles = table.headers().ok().filter(|titles| {
        titles.len() > 1 && titles.iter().all(|title| title.len() < 40 && !title.contains(['{', ':']))
    })?;
    MESSAGE_COLUMNS.iter().find_map(|name| titles.iter().position(|title| title.eq_ignore_ascii_case(name)))
}

/// Hands over an array's records one by one, so that its length costs no memory.
struct Records<'t>(&'t mut Triage, &'t Cell<usize>);

impl<'de> DeserializeSeed<'de> for Records<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Records<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array of log records")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut records: A) -> Result<(), A::Error> {
        while let Some(record) = records.next_element::<Value>()? {
            self.1.set(0);
            // A row of CloudWatch Logs Insights is a list of fields.
            let cell = record.as_array().into_iter().flatten().find(|cell| cell["field"] == "@message");
            match cell.map_or(&record, |cell| &cell["value"]) {
                Value::String(line) => self.0.push_record(line.as_bytes()),
                other => self.0.push_record(other.to_string().as_bytes()),
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        fields.next_key::<de::IgnoredAny>()?;
        fields.next_value_seed(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    const QUIET: &str =
        r#"{"level":"INFO","time":"2026-03-09T02:16:12.884Z","logger":"controller","message":"found no way to fail"}"#;
    const ERROR: &str = r#"{"level":"ERROR","time":"2026-03-09T02:16:12.884Z","logger":"controller","message":"Reconciler error","error":"resolving node class, EC2NodeClass.karpenter.k8s.aws \"gpu\" not found"}"#;

    fn errors(export: impl AsRef<[u8]>) -> Vec<String> {
        super::read(export.as_ref()).unwrap().into_iter().map(|entry| entry.text).collect()
    }

    #[test]
    fn each_export_gives_what_the_plain_log_gives() {
        let lines = [QUIET, ERROR, QUIET];
        let plain = errors(lines.join("\n"));
        assert_eq!(plain.len(), 1);
        let each = |form: &dyn Fn(&str) -> String| lines.map(form).join("\n");
        let pane = |width: usize| {
            each(&|line| {
                Vec::from_iter(
                    line.as_bytes()
                        .chunks(width)
                        .map(|piece| format!("│ {:<width$} │", str::from_utf8(piece).unwrap())),
                )
                .join("\n")
            })
        };
        let mut exports = vec![
            format!("@timestamp,@message\r\n{}", each(&|line| format!("2026-03-09 02:16:12,\"{}\"", line.replace('"', "\"\"")))),
            json!(lines).to_string(),
            format!("{:#}", json!(lines.map(|line| json!({"line": line})))),
            format!("{:#}", json!({"events": lines.map(|line| json!({"message": line, "timestamp": 1})), "searchedLogStreams": []})),
            json!({"results": lines.map(|line| json!([{"field": "@ptr", "value": "x"}, {"field": "@message", "value": line}]))}).to_string(),
            each(&|line| json!({"severity": "INFO", "body": line}).to_string()),
            each(&|line| format!(r#"{{"level":"INFO","message":{}}}"#, json!(line))),
            each(&|line| format!(r#"{{"level":"info","log_processed":{line}}}"#)),
        ];
        exports.extend((40..130).map(pane));
        for export in exports {
            assert_eq!(errors(&export), plain, "{export}");
        }
    }

    #[test]
    fn one_record_is_limited_and_their_number_is_not() {
        let long = "x".repeat(2 << 20);
        for export in [format!("time,message\n1,\"{long}"), json!([{"message": long}]).to_string()] {
            assert!(super::read(export.as_bytes()).unwrap_err().to_string().contains("longer than 1 MiB"));
        }
        assert_eq!(errors(json!([vec![QUIET; 20_000], vec![ERROR]].concat()).to_string()).len(), 1);
    }

    #[test]
    fn other_binary_input_is_refused_by_name() {
        let refusal = |bytes: &[u8]| super::read(bytes).unwrap_err().to_string();
        assert!(refusal(b"PK\x03\x04\x14\x00\x00\x00").starts_with("it is a zip file"));
        assert!(refusal(b"\x89PNG\r\n\x1a\n\x00\x00").starts_with("it is a png file"));
        assert!(refusal(&Vec::from_iter(0..=255)).contains("binary data"));
        assert_eq!(errors(format!("BM is where it fails\n{ERROR}")).len(), 1);
    }
}
