//! What someone paged at night reads: the verdict, then each cause, then what could not be checked.

use anstyle::{AnsiColor, Style};
use karpenter_health_api::{Finding, KarpenterHealthStatus, Severity};
use karpenter_health_diagnosis::{
    text::list,
    why::{Answer, PoolAnswer, Verdict},
};
use textwrap::{Options, WordSplitter};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const RED: Style = AnsiColor::Red.on_default().bold();
const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
const GREEN: Style = AnsiColor::Green.on_default().bold();
const COMMAND: Style = AnsiColor::Cyan.on_default();
const MARGIN: &str = "            ";

struct Report {
    lines: Vec<String>,
    width: usize,
}

pub fn render(status: &KarpenterHealthStatus, width: usize) -> String {
    let mut report = Report { lines: Vec::new(), width };
    report.verdict(status);
    status.findings.iter().for_each(|finding| report.finding(finding));
    if let Some(count) = status.omitted_findings {
        report.lines.push(format!("\n{count} more findings are left out."));
    }
    report.unchecked(status);
    report.lines.join("\n") + "\n"
}

/// The answer, then a row for each pool or blocker, then the smallest change that would help.
pub fn render_answer(answer: &Answer, width: usize) -> String {
    let style = match answer.verdict {
        Verdict::Unschedulable | Verdict::Blocked => RED,
        Verdict::Ignored | Verdict::Waiting | Verdict::Unknown => YELLOW,
        _ => GREEN,
    };
    let first = format!("{style}{:?}:{style:#} {BOLD}{}.{BOLD:#} {}", answer.verdict, answer.subject, answer.message);
    let mut report = Report { lines: vec![textwrap::fill(&first, wrapping(width))], width };
    let of_pool = |pool: &PoolAnswer| {
        let otherwise = pool.doubt.clone().unwrap_or("it fits".into());
        (pool.name.clone(), if pool.objections.is_empty() { vec![otherwise] } else { pool.objections.clone() })
    };
    report.table(["POOL", "OBJECTIONS"], answer.pools.iter().flatten().map(of_pool).collect());
    let blockers = answer.blockers.iter().flatten();
    report.table(
        ["BLOCKER", "WHY"],
        blockers.map(|blocker| (blocker.subject.clone(), vec![blocker.message.clone()])).collect(),
    );
    report.lines.push(String::new());
    report.section("Fix", answer.fix.lines().map(Into::into));
    report.section(
        "Expires",
        answer.expires.map(|time| format!("{time:.0}, when Karpenter begins to drain it whatever holds it")),
    );
    report.section("More", answer.reason.map(|reason| format!("karpenter-health explain {reason}")));
    report.lines.join("\n").trim_end().to_owned() + "\n"
}

/// ARNs and commands stay whole, so that they can be copied.
pub fn wrapping(width: usize) -> Options<'static> {
    Options::new(width).break_words(false).word_splitter(WordSplitter::NoHyphenation)
}

impl Report {
    fn verdict(&mut self, status: &KarpenterHealthStatus) {
        let Some(ready) = status.condition("Ready") else { return };
        let errors = status.findings.iter().filter(|finding| finding.is_outage()).count();
        let (style, verdict, detail) = match ready.status.as_str() {
            "True" => (GREEN, "Ready", ready.message.clone()),
            "False" if errors == 1 => (RED, "Not ready", ready.reason.clone()),
            "False" => (RED, "Not ready", format!("{errors} causes; fix them all, starting with {}", ready.reason)),
            _ => (YELLOW, "Unknown", ready.message.clone()),
        };
        self.lines.push(textwrap::fill(&format!("{style}{verdict}:{style:#} {detail}"), wrapping(self.width)));
        if let Some(karpenter) = &status.karpenter {
            let version = karpenter.version.as_deref().unwrap_or("of unknown version");
            let identity =
                karpenter.identity.as_ref().map(|identity| format!(", identity {identity}")).unwrap_or_default();
            let newer = karpenter.known_up_to.as_ref().map(|known| format!(", judged as {known}")).unwrap_or_default();
            self.lines.push(format!(
                "{DIM}Karpenter {version} in {}/{}{identity}{newer}{DIM:#}",
                karpenter.namespace, karpenter.name
            ));
        }
        if let Some(upgrade) = status.condition("UpgradeReady") {
            self.lines.push(match upgrade.status.as_str() {
                "True" => format!("{GREEN}Ready to upgrade.{GREEN:#}"),
                "False" => format!("{YELLOW}Not ready to upgrade:{YELLOW:#} {}", upgrade.reason),
                _ => format!("{YELLOW}The upgrade could not be judged:{YELLOW:#} {}", upgrade.message),
            });
        }
    }

    fn finding(&mut self, finding: &Finding) {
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
        ];
        let notes = notes.into_iter().flatten().collect::<Vec<_>>().join(", ");
        self.lines.push(format!(
            "\n{style}{:?}{style:#} {BOLD}{}{BOLD:#} ({notes}) {}",
            finding.severity, finding.reason, finding.subject
        ));
        self.lines
            .push(textwrap::fill(&finding.message, wrapping(self.width).initial_indent("  ").subsequent_indent("  ")));
        let evidence =
            finding.evidence.iter().map(|evidence| format!("{DIM}[{}]{DIM:#} {}", evidence.source, evidence.detail));
        self.section("Proof", evidence.chain(finding.omitted_evidence.map(|count| format!("and {count} more"))));
        self.section("Explains", finding.explains.iter().cloned());
        self.section("Pools", (!finding.pools.is_empty()).then(|| list(&finding.pools, 9)));
        self.section("Fix", finding.fix.lines().map(Into::into));
        self.section("More", [finding.help.clone()]);
    }

    /// An indented entry is a command.
    fn section(&mut self, title: &str, entries: impl IntoIterator<Item = String>) {
        for (number, entry) in entries.into_iter().enumerate() {
            let margin = if number == 0 { format!("  {BOLD}{title:<10}{BOLD:#}") } else { MARGIN.into() };
            self.lines.push(match entry.strip_prefix("  ") {
                Some(command) => format!("{margin}  {COMMAND}{command}{COMMAND:#}"),
                None => textwrap::fill(&entry, wrapping(self.width).initial_indent(&margin).subsequent_indent(MARGIN)),
            });
        }
    }

    fn table(&mut self, [left, right]: [&str; 2], rows: Vec<(String, Vec<String>)>) {
        let Some(column) = rows.iter().map(|(name, _)| name.len().max(left.len())).max() else { return };
        self.lines.push(format!("\n  {BOLD}{left:<column$}  {right}{BOLD:#}"));
        for (name, cells) in &rows {
            for (number, cell) in cells.iter().enumerate() {
                let [first, later] =
                    [if number == 0 { name } else { "" }, ""].map(|name| format!("  {name:<column$}  "));
                let width = self.width.max(column + 44);
                self.lines.push(textwrap::fill(cell, wrapping(width).initial_indent(&first).subsequent_indent(&later)));
            }
        }
    }

    fn unchecked(&mut self, status: &KarpenterHealthStatus) {
        let mut by_message: Vec<(&str, Vec<&str>)> = Vec::new();
        for gap in &status.unchecked {
            match by_message.iter_mut().find(|(message, _)| *message == gap.message) {
                Some((_, sources)) => sources.push(&gap.source),
                None => by_message.push((&gap.message, vec![&gap.source])),
            }
        }
        if !by_message.is_empty() {
            self.lines.push(format!("\n{BOLD}Not checked{BOLD:#}"));
        }
        for (message, sources) in by_message {
            let line = format!("{DIM}[{}]{DIM:#} {message}", list(sources, 9));
            self.lines.push(textwrap::fill(&line, wrapping(self.width).initial_indent("  ").subsequent_indent("    ")));
        }
        if let Some(warning) = status.operator.as_ref().and_then(|operator| operator.warning.as_ref()) {
            self.lines.push(format!("\n{}", textwrap::fill(warning, wrapping(self.width))));
        }
    }
}

#[test]
fn a_hostile_name_stays_text() {
    use karpenter_health_diagnosis::{History, diagnose, fixture};

    let mut world = fixture::healthy();
    (world.controller().replicas, world.controller().name) = (0, "x\u{1b}[2J\n$(reboot)".into());
    let report = render(&diagnose(&world, &Default::default(), &History::default()), 100);
    assert!(!report.contains("\u{1b}[2J") && report.contains("deployment 'x [2J $(reboot)'"), "{report}");
}
