//! One finding: the cause, the fix, and then enough proof to trust them.

use karpenter_health_api::{Evidence, Finding, Severity};
use karpenter_health_cluster::text::{list, shorten};
use karpenter_health_fixes::Reader;

use crate::layout::{BOLD, DIM, RED, Report, YELLOW, counted};

const SHORT_PROOF: usize = 2;
const SHORT_DETAIL_BYTES: usize = 190;
/// A change that is older than this when its finding appears is history, and is left to `-v`.
const RECENT_HOURS: i64 = 48;

impl Report {
    pub(crate) fn finding(&mut self, finding: &Finding, reader: &Reader, is_verbose: bool) {
        let style = match finding.severity {
            _ if finding.ignored => DIM,
            Severity::Error => RED,
            Severity::Warning => YELLOW,
        };
        let notes = [
            Some(format!("{:?}", finding.confidence).to_lowercase()),
            finding.target_version.as_ref().map(|version| format!("on {version}")),
            finding.count.filter(|count| *count > 1).map(|count| format!("{count} affected")),
            finding.ignored.then(|| "ignored".into()),
            finding.stale.then(|| "stale".into()),
        ];
        let notes = Vec::from_iter(notes.into_iter().flatten()).join(", ");
        self.lines.push(format!(
            "\n{style}{:?}{style:#} {BOLD}{}{BOLD:#} ({notes}) {}",
            finding.severity, finding.reason, finding.subject
        ));
        self.paragraph("  ", &finding.message);
        self.section_with_code("Fix", reader.lines_of(finding));
        let labelled = |seen: &Evidence, detail: String| format!("{DIM}[{}]{DIM:#} {detail}", seen.source);
        if is_verbose {
            let whole = finding.evidence.iter().map(|seen| labelled(seen, seen.detail.clone()));
            self.section("Proof", whole.chain(finding.omitted_evidence.map(|count| format!("and {count} more"))));
            self.section("Explains", finding.explains.iter().cloned());
        } else {
            self.section("Proof", short_proof(&finding.evidence).map(|seen| labelled(seen, gist(&seen.detail))));
            self.section("Explains", (!finding.explains.is_empty()).then(|| list(&finding.explains, 1)));
        }
        let changed = finding.changed.as_ref().filter(|changed| {
            is_verbose
                || changed.first_error.is_some()
                || finding.since.0.duration_since(changed.time.0).as_hours() < RECENT_HOURS
        });
        self.section("Changed", changed.map(|changed| changed.message.clone()));
        self.section(
            "Logged",
            finding.occurrences.as_ref().map(|it| match it.first.as_ref().zip(it.last.as_ref()) {
                Some((first, last)) if first != last => {
                    format!("{} times, from {:.0} to {:.0}", it.count, first.0, last.0)
                }
                times => {
                    counted(it.count.unsigned_abs() as usize, "time")
                        + &times.map(|(at, _)| format!(", at {:.0}", at.0)).unwrap_or_default()
                }
            }),
        );
        self.section("Costs", cost(finding, is_verbose));
        self.section("More", [format!("{}{}", finding.help, if is_verbose { "" } else { ", and -v" })]);
    }
}

/// A Warning about a workload has said all this in its first line.
fn cost(finding: &Finding, is_verbose: bool) -> Option<String> {
    let pools = (!finding.pools.is_empty()).then(|| format!("NodePool {}", list(&finding.pools, 9)));
    let pods = finding.waiting_pods.map(|count| {
        format!("{} in {}", counted(count.unsigned_abs() as usize, "waiting pod"), list(&finding.namespaces, 5))
    });
    let is_news = is_verbose
        || finding.severity == Severity::Error
        || finding.pools.len() > 1
        || (pools.is_some() && pods.is_some());
    Some(Vec::from_iter(pools.into_iter().chain(pods)).join("; ")).filter(|cost| is_news && !cost.is_empty())
}

/// The first piece from each source comes before the second from any.
pub(crate) fn short_proof(evidence: &[Evidence]) -> impl Iterator<Item = &Evidence> {
    let mut pieces = Vec::from_iter(evidence.iter().filter(|seen| !seen.rules_out).enumerate());
    let earlier_from_its_source = |(place, seen): &(usize, &Evidence)| {
        evidence[..*place].iter().filter(|other| other.source == seen.source).count()
    };
    pieces.sort_by_key(earlier_from_its_source);
    pieces.into_iter().take(SHORT_PROOF).map(|(_, seen)| seen)
}

/// An SDK wraps the words that matter, which come last, in the same phrases every time.
pub(crate) fn gist(detail: &str) -> String {
    let start = ["api error ", "request send failed, ", "fleet error(s), "]
        .iter()
        .filter_map(|mark| Some(detail.rfind(mark)? + mark.len()))
        .max();
    shorten(&detail[start.unwrap_or(0)..], SHORT_DETAIL_BYTES)
}
