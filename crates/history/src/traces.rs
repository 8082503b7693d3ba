//! What an Event or a log line says of a node's end.

use jiff::Timestamp;
use karpenter_health_cluster::{Trace, Word, text};
use serde_json::Value;

/// `kind` and `name` are those of the Event's object.
pub fn trace_of_event(kind: &str, name: &str, reason: &str, message: &str, time: Timestamp) -> Option<Trace> {
    let says = match reason {
        "DisruptionTerminating" => Word::Disrupted(first_word(message.split_once(": ")?.1)),
        "SpotInterrupted" => Word::SpotWarning,
        "CapacityReservationInstanceInterrupted" => Word::ReservationReclaimed,
        "InstanceUnhealthy" => Word::HealthEvent,
        // A claim's condition of the same name has Events too.
        "InstanceStopping" | "InstanceTerminating" if message.starts_with("Instance is") => Word::InstanceStopped,
        "Finalized" | "RemovingNode" => Word::Gone,
        _ => return None,
    };
    let named = |wanted: &str| (kind == wanted).then(|| text::plain(name, 253));
    let trace = Trace { time, node: named("Node"), claim: named("NodeClaim"), says, ..Trace::default() };
    (trace.node.is_some() || trace.claim.is_some()).then_some(trace)
}

fn first_word(text: &str) -> String {
    text.chars().take_while(char::is_ascii_alphabetic).take(40).collect::<String>().to_ascii_lowercase()
}

/// One for each node that the line is about.
pub fn traces_of_line(line: &str, time: Timestamp) -> Vec<Trace> {
    const MESSAGES: [&str; 7] = [
        "disrupting node",
        "initiating delete",
        "deleting unhealthy",
        "deleting expired",
        "garbage collecting",
        "terminating due",
        "deleted node",
    ];
    let head = &line[..line.floor_char_boundary(256)];
    let fields =
        MESSAGES.iter().any(|message| head.contains(message)).then(|| serde_json::from_str::<Value>(line).ok());
    let fields = fields.flatten().unwrap_or_default();
    let message = fields["message"].as_str().unwrap_or_default();
    let says = match message {
        _ if message.starts_with("disrupting node") => {
            Word::Chosen(first_word(fields["reason"].as_str().or(fields["command"].as_str()).unwrap_or_default()))
        }
        "initiating delete from interruption message" => {
            match fields["messageKind"].as_str().unwrap_or_default().to_lowercase() {
                kind if kind.contains("spot") => Word::SpotWarning,
                kind if kind.contains("reservation") => Word::ReservationReclaimed,
                kind if ["stopped", "terminated", "statechange"].iter().any(|word| kind.contains(word)) => {
                    Word::InstanceStopped
                }
                kind if kind.contains("scheduled") || kind.contains("status") => Word::HealthEvent,
                _ => Word::Gone,
            }
        }
        "initiating delete for capacity block expiration" => Word::ReservationReclaimed,
        "deleting unhealthy node" => Word::Repaired,
        "deleting expired nodeclaim" => Word::Expired,
        _ if message.starts_with("garbage collecting nodeclaim") => Word::Collected,
        _ if message.starts_with("terminating due to") => Word::TimedOut,
        "deleted node" | "deleted nodeclaim" => Word::Gone,
        _ => return Vec::new(),
    };
    let field = |of: &Value, name: &str| {
        let stated = of[name].get("name").unwrap_or(&of[name]).as_str();
        stated.filter(|name| !name.is_empty()).map(|name| text::plain(name, 253))
    };
    let trace = |of: &Value| Trace {
        time,
        node: field(of, "Node").or_else(|| field(of, "node")),
        claim: field(of, "NodeClaim").or_else(|| field(of, "nodeclaim")),
        says: says.clone(),
        instance_type: field(of, "instance-type"),
        capacity_type: field(of, "capacity-type"),
    };
    // Up to 1.2 the message lists each node as `name/type/capacity`.
    let of_word = |word: &str| match Vec::from_iter(word.trim_end_matches(',').split('/'))[..] {
        [node, instance_type, capacity] => {
            Some(trace(&serde_json::json!({"Node": node, "instance-type": instance_type, "capacity-type": capacity})))
        }
        _ => None,
    };
    let listed = fields["disrupted-nodes"].as_array().into_iter().flatten().map(trace);
    let all = listed.chain(message.split(' ').filter_map(of_word)).chain([trace(&fields)]);
    all.filter(|trace| trace.node.is_some() || trace.claim.is_some()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_release_names_its_decision_in_another_way() {
        let nodes = r#""disrupted-nodes":[{"Node":{"name":"a"},"NodeClaim":{"name":"b"},"instance-type":"m5.large"}]"#;
        for line in [
            r#"{"message":"disrupting nodeclaim(s) via delete, terminating 1 nodes (2 pods) a/m5.large/spot","reason":"underutilized"}"#.into(),
            format!(r#"{{"message":"disrupting node(s)","reason":"underutilized",{nodes}}}"#),
            format!(r#"{{"message":"disrupting node(s)","command":"Underutilized/1: delete: [a]",{nodes}}}"#),
        ] {
            let [trace] = &traces_of_line(&line, Timestamp::UNIX_EPOCH)[..] else { panic!("{line}") };
            assert!(trace.names("a") && trace.says == Word::Chosen("underutilized".into()), "{trace:?}");
            assert_eq!(trace.instance_type.as_deref(), Some("m5.large"));
        }
    }

    #[test]
    fn a_condition_that_changes_is_no_interruption() {
        let of = |message| trace_of_event("NodeClaim", "a", "InstanceTerminating", message, Timestamp::UNIX_EPOCH);
        assert!(of("Instance is terminating").is_some() && of("Status condition transitioned").is_none());
    }
}
