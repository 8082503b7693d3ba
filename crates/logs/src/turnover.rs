//! Finds the nodes that a log shows being launched and soon disrupted. A deleted claim leaves no other trace.

use std::{
    collections::{HashMap, VecDeque},
    sync::LazyLock,
};

use jiff::Timestamp;
use karpenter_health_cluster::{
    Replacement, YOUTH,
    text::regex,
    time::{EVIDENCE_WINDOW, within},
};
use memchr::memmem::Finder;
use regex::Regex;

/// Past this the oldest go. That hides no churn, which takes only a few.
const MAX_KEPT: usize = 2000;

static MESSAGES: LazyLock<[Finder; 3]> =
    LazyLock::new(|| ["disrupting node", "launched nodeclaim", "registered nodeclaim"].map(Finder::new));
static NAMES: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?i-u)"(node(?:claim)?)": ?(?:\{"name": ?)?"([a-z0-9.-]+)""#));
/// In newer releases the reason is only the start of the command.
static REASON: LazyLock<Regex> = LazyLock::new(|| regex(r#""(?:reason|command)": ?"([A-Za-z]+)["/]"#));

#[derive(Default)]
pub struct Turnover {
    /// The claim and its launch, by the name of the claim and by that of its node.
    young: HashMap<String, (String, Timestamp)>,
    replacements: VecDeque<Replacement>,
}

impl Turnover {
    pub fn push(&mut self, line: &[u8], time: Timestamp) {
        let head = &line[..line.len().min(192)];
        match MESSAGES.iter().position(|message| message.find(head).is_some()) {
            None => {}
            Some(0) => self.disrupt(&String::from_utf8_lossy(line), time),
            Some(_) => self.launch(&String::from_utf8_lossy(line), time),
        }
    }

    /// Oldest first.
    pub fn recent(&mut self, now: Timestamp) -> impl Iterator<Item = Replacement> {
        self.young.retain(|_, (_, launched)| within(*launched, now, YOUTH));
        self.replacements.retain(|replacement| within(replacement.disrupted, now, EVIDENCE_WINDOW));
        self.replacements.iter().cloned()
    }

    fn launch(&mut self, line: &str, time: Timestamp) {
        let names = Vec::from_iter(NAMES.captures_iter(line).map(|found| found.extract::<2>().1));
        let Some([_, claim]) = names.iter().find(|[kind, _]| kind.eq_ignore_ascii_case("nodeclaim")) else { return };
        let launched = self.young.get(*claim).map_or(time, |(_, launched)| *launched);
        if self.young.len() >= MAX_KEPT {
            let oldest =
                self.young.iter().min_by_key(|(_, (_, launched))| *launched).map(|(_, (_, launched))| *launched);
            self.young.retain(|_, (_, launched)| Some(*launched) > oldest);
        }
        self.young.extend(names.iter().map(|[_, name]| (name.to_string(), (claim.to_string(), launched))));
    }

    /// Each release lists the nodes in another way, so any word that names a young one counts.
    fn disrupt(&mut self, line: &str, disrupted: Timestamp) {
        let reason = REASON.captures(line).map_or("unknown".into(), |found| found[1].to_ascii_lowercase());
        for word in line.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '.') {
            let Some((claim, launched)) = self.young.remove(word) else { continue };
            if within(launched, disrupted, YOUTH) && self.replacements.iter().all(|known| known.claim != claim) {
                self.replacements.push_back(Replacement {
                    claim,
                    launched,
                    disrupted,
                    reason: reason.clone(),
                    ..Replacement::default()
                });
            }
        }
        self.replacements.drain(..self.replacements.len().saturating_sub(MAX_KEPT));
    }
}

#[cfg(test)]
mod tests {
    use karpenter_health_fixture::ago;

    use super::*;

    #[test]
    fn each_releases_wording_names_a_young_node_once() {
        let registered = r#"{"level":"INFO","message":"registered nodeclaim","NodeClaim":{"name":"spot-x7k2p"},"Node":{"name":"ip-10-0-1-7.ec2.internal"}}"#;
        for disrupting in [
            r#"{"message":"disrupting nodeclaim(s) via replace, terminating 1 nodes (3 pods) ip-10-0-1-7.ec2.internal/m5.large/spot","reason":"drifted"}"#,
            r#"{"message":"disrupting node(s)","command":"Drifted/b4eb: replace","disrupted-nodes":[{"Node":{"name":"ip-10-0-1-7.ec2.internal"},"NodeClaim":{"name":"spot-x7k2p"}}]}"#,
        ] {
            let after = |minutes| {
                let mut turnover = Turnover::default();
                turnover.push(registered.as_bytes(), ago(minutes));
                turnover.push(disrupting.as_bytes(), ago(0));
                Vec::from_iter(turnover.recent(ago(0)).map(|replaced| (replaced.claim, replaced.reason)))
            };
            assert_eq!((after(3), after(20)), (vec![("spot-x7k2p".into(), "drifted".into())], vec![]), "{disrupting}");
        }
    }
}
