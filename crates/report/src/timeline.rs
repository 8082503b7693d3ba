//! The answer of `history`: a chart, the counts, and then one time line.

use std::collections::BTreeMap;

use karpenter_health_api::{Confidence, Ending, EndingCause};
use karpenter_health_cluster::text::list;
use karpenter_health_history::{Source, Timeline};

use crate::layout::{BOLD, COMMAND, DIM, Report, YELLOW, counted};

const SPANS: usize = 48;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const SHORT_TIME_LINE: usize = 40;

pub fn render_timeline(timeline: &Timeline, is_verbose: bool) -> String {
    let (mut report, count) = (Report::new(), counted(timeline.endings.len(), "node"));
    report.paragraph(
        "",
        &match timeline.source {
            Source::None => {
                format!("{YELLOW}Unknown:{YELLOW:#} neither the operator's record nor the Events could be read.")
            }
            _ => format!("{BOLD}{count} ended{BOLD:#} between {:.0} and {:.0}.", timeline.since, timeline.until),
        },
    );
    report.chart(timeline);
    let mut by_pool = BTreeMap::<&str, BTreeMap<EndingCause, usize>>::new();
    timeline.endings.iter().for_each(|it| *by_pool.entry(&it.pool).or_default().entry(it.cause).or_default() += 1);
    let row = |(pool, causes): (&str, BTreeMap<_, _>)| {
        (
            if pool.is_empty() { "(unknown)" } else { pool }.into(),
            vec![list(causes.iter().map(|(cause, count)| format!("{count} {cause:?}")), 12)],
        )
    };
    report.table(["POOL", "ENDINGS"], by_pool.into_iter().map(row).collect());
    report.time_line(timeline, is_verbose);
    let limits = Vec::from_iter(limits(timeline));
    if !limits.is_empty() {
        report.heading("Not known");
    }
    limits.iter().for_each(|limit| report.item(limit));
    report.finish()
}

fn limits(timeline: &Timeline) -> impl Iterator<Item = String> {
    let start = match (timeline.source, timeline.whole_since) {
        (Source::Traces, _) => Some(
            "No operator's record was read. Events last an hour and name no workload, and expiry leaves none.".into(),
        ),
        (_, Some(whole)) if whole > timeline.since => Some(format!("The record is whole from {whole:.0} on.")),
        _ => None,
    };
    let gaps = timeline.gaps.iter().map(|gap| format!("{}, between {:.0} and {:.0}.", gap.why, gap.from, gap.to));
    start.into_iter().chain(gaps).chain(timeline.unchecked.iter().cloned())
}

/// The node, what it was, and how long it lived.
pub(crate) fn described(Ending { node, pool, .. }: &Ending) -> String {
    let age = node.age_seconds.map(|age| format!("{} old", crate::verdict::span(jiff::SignedDuration::from_secs(age))));
    let pool = (!pool.is_empty()).then(|| format!("NodePool {pool}"));
    let traits = Vec::from_iter(
        [pool, node.instance_type.clone(), node.capacity_type.clone(), node.zone.clone(), age].into_iter().flatten(),
    );
    if traits.is_empty() { node.shown_name().into() } else { format!("{} ({})", node.shown_name(), traits.join(", ")) }
}

pub(crate) fn cause(ending: &Ending) -> String {
    let is_inferred = ending.confidence == Confidence::Likely && ending.cause != EndingCause::Unknown;
    format!("{:?}{}", ending.cause, if is_inferred { " (likely)" } else { "" })
}

impl Report {
    /// All rows share one scale.
    fn chart(&mut self, timeline: &Timeline) {
        let rows = timeline.counts_over_time(SPANS);
        let Some(most) = rows.values().flatten().max().copied() else { return };
        self.lines.push(String::new());
        for (cause, counts) in &rows {
            let bar = |count: &usize| if *count == 0 { '·' } else { BARS[(count * BARS.len()).div_ceil(most) - 1] };
            let (bars, total) = (String::from_iter(counts.iter().map(bar)), counts.iter().sum::<usize>());
            self.lines.push(format!("  {:<16}{COMMAND}{bars}{COMMAND:#} {total}", format!("{cause:?}")));
        }
        let [start, end] = [timeline.since, timeline.until].map(|time| time.strftime("%m-%d %H:%M").to_string());
        self.lines.push(format!(
            "  {DIM}{:<16}{start}{end:>width$} {} is {most}{DIM:#}",
            "UTC",
            BARS[7],
            width = SPANS - start.len()
        ));
    }

    fn time_line(&mut self, timeline: &Timeline, is_verbose: bool) {
        let of_ending = |ending: &Ending| {
            let carried = if ending.workloads.is_empty() {
                String::new()
            } else {
                format!(" It carried {}.", list(&ending.workloads, 3))
            };
            let detail =
                if is_verbose || ending.drift.is_some() { format!(" {}", ending.message) } else { String::new() };
            (ending.at.0, format!("{BOLD}{}{BOLD:#} {}.{detail}{carried}", cause(ending), described(ending)))
        };
        let mut entries = Vec::from_iter(timeline.endings.iter().map(of_ending));
        if !is_verbose {
            entries.drain(..entries.len().saturating_sub(SHORT_TIME_LINE));
        }
        let left_out = timeline.endings.len() - entries.len();
        for it in &timeline.findings {
            entries.push((
                it.since,
                format!("{YELLOW}{:?} {}{YELLOW:#} opened for {}. {}", it.severity, it.reason, it.subject, it.message),
            ));
            entries.extend(
                it.resolved_at.map(|time| (time, format!("{BOLD}{}{BOLD:#} cleared for {}.", it.reason, it.subject))),
            );
        }
        entries.sort_by_key(|(time, _)| *time);
        if !entries.is_empty() {
            self.heading("Time line");
        }
        if left_out > 0 {
            self.item(&format!(
                "{DIM}{} left out here, and -v shows them.{DIM:#}",
                counted(left_out, "earlier ending")
            ));
        }
        entries.iter().for_each(|(time, text)| self.item(&format!("{DIM}{time:.0}{DIM:#} {text}")));
    }
}
