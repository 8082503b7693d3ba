//! The outcome of `check`.

use anstyle::Style;
use karpenter_health_change::{Outcome, Replaced};
use karpenter_health_fixes::Reader;

use crate::layout::{DIM, GREEN, RED, Report, YELLOW, counted};

pub fn render_change(outcome: &Outcome, reader: &Reader, is_verbose: bool) -> String {
    let (mut report, (style, verdict, detail)) = (Report::new(), headline(outcome));
    report.paragraph("", &format!("{style}{verdict}:{style:#} {detail}"));
    outcome.added.iter().for_each(|finding| report.finding(finding, reader, is_verbose));
    let lists = [
        ("Replaces", Vec::from_iter(outcome.replaced.iter().map(replacement))),
        (
            "Clears",
            outcome.cleared.iter().map(|finding| format!("{} of {}", finding.reason, finding.subject)).collect(),
        ),
        ("Not judged", outcome.unjudged.iter().map(|it| it.message.clone()).collect()),
        ("Judged", outcome.judged.iter().filter(|_| is_verbose).cloned().collect()),
    ];
    for (title, items) in lists.into_iter().filter(|(_, items)| !items.is_empty()) {
        report.heading(title);
        items.iter().for_each(|item| report.item(item));
    }
    report.lines.push(format!("\n{DIM}{}{DIM:#}", tally(outcome)));
    report.finish()
}

pub(crate) fn headline(outcome: &Outcome) -> (Style, &'static str, String) {
    let nodes: u32 = outcome.replaced.iter().map(|pool| pool.nodes).sum();
    let place = outcome.cluster_name.as_ref().map(|name| format!("on the cluster {name}, ")).unwrap_or_default();
    let deeds = [
        Some(format!(
            "adds {}",
            if outcome.added.is_empty() { "no finding".into() } else { counted(outcome.added.len(), "finding") }
        )),
        (!outcome.cleared.is_empty()).then(|| format!("clears {}", outcome.cleared.len())),
        (nodes > 0).then(|| format!("replaces {}", counted(nodes as usize, "node"))),
    ];
    let deeds = format!("{place}this change {}.", karpenter_health_cluster::text::list(deeds.into_iter().flatten(), 3));
    match () {
        () if !outcome.added.is_empty() => (RED, "Refused", deeds),
        () if !outcome.unjudged.is_empty() => {
            (YELLOW, "Unknown", format!("part of it could not be judged. Apart from that, {deeds}"))
        }
        () if outcome.judged.is_empty() => (GREEN, "Passed", "nothing in this input bears on Karpenter.".into()),
        () => (GREEN, "Passed", deeds),
    }
}

fn replacement(Replaced { pool, nodes, why, pace }: &Replaced) -> String {
    format!("{} of NodePool {pool}. {why}. {pace}", counted(*nodes as usize, "node"))
}

pub(crate) fn tally(outcome: &Outcome) -> String {
    format!("Judged {}, and passed over {}.", counted(outcome.judged.len(), "object"), outcome.passed_over)
}
