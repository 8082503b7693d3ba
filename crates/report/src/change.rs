//! The outcome of `check`.

use anstyle::Style;
use karpenter_health_change::{Outcome, Replaced, Verdict};
use karpenter_health_cluster::text::list;
use karpenter_health_fixes::Reader;

use crate::layout::{DIM, GREEN, RED, Report, YELLOW, counted};

pub fn render_change(outcome: &Outcome, reader: &Reader, is_verbose: bool) -> String {
    let (mut report, (style, verdict, detail)) = (Report::new(), headline(outcome));
    report.paragraph("", &format!("{style}{verdict}:{style:#} {detail}"));
    let (deleted, drifted): (Vec<_>, Vec<_>) = outcome.replaced.iter().partition(|it| it.pool_deleted);
    if !deleted.is_empty() {
        report.heading("Deletes");
        deleted.into_iter().for_each(|it| report.item(&replacement(it)));
    }
    outcome.added.iter().for_each(|finding| report.finding(finding, reader, is_verbose));
    let lists = [
        ("Replaces", Vec::from_iter(drifted.into_iter().map(replacement))),
        ("Consolidation", consolidation(outcome)),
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
    let of_pools = |are_deleted| outcome.replaced.iter().filter(move |it| it.pool_deleted == are_deleted);
    let [lost, nodes] = [true, false].map(|are_deleted| of_pools(are_deleted).map(|it| it.nodes).sum::<u32>());
    let deleted = list(of_pools(true).map(|it| &it.pool), 3);
    let place = outcome.cluster_name.as_ref().map(|name| format!("on the cluster {name}, ")).unwrap_or_default();
    let deeds = [
        (lost > 0).then(|| format!("takes {} at once by deleting NodePool {deleted}", counted(lost as usize, "node"))),
        Some(format!(
            "adds {}",
            if outcome.added.is_empty() { "no finding".into() } else { counted(outcome.added.len(), "finding") }
        )),
        (!outcome.cleared.is_empty()).then(|| format!("clears {}", outcome.cleared.len())),
        (nodes > 0).then(|| format!("replaces {}", counted(nodes as usize, "node"))),
    ];
    let deeds = format!("{place}this change {}.", list(deeds.into_iter().flatten(), 4));
    match outcome.verdict() {
        Verdict::Refused => (RED, "Refused", deeds),
        Verdict::Unknown => (YELLOW, "Unknown", format!("part of it could not be judged. Apart from that, {deeds}")),
        Verdict::Passed if outcome.judged.is_empty() => {
            (GREEN, "Passed", "nothing in this input bears on Karpenter.".into())
        }
        Verdict::Passed if lost > 0 => (YELLOW, "Passed", deeds),
        Verdict::Passed => (GREEN, "Passed", deeds),
    }
}

fn replacement(Replaced { pool, nodes, why, pace, workloads, .. }: &Replaced) -> String {
    let moving =
        if workloads.is_empty() { String::new() } else { format!(" The pods of {} move.", list(workloads, 8)) };
    format!("{} of NodePool {pool}. {why}. {pace}{moving}", counted(*nodes as usize, "node"))
}

pub(crate) fn consolidation(outcome: &Outcome) -> Vec<String> {
    let unknown =
        outcome.consolidation_unknown.iter().map(|why| format!("What it does to consolidation is not known. {why}"));
    outcome.consolidation.iter().map(|shift| shift.message.clone()).chain(unknown).collect()
}

pub(crate) fn tally(outcome: &Outcome) -> String {
    format!("Judged {}, and passed over {}.", counted(outcome.judged.len(), "object"), outcome.passed_over)
}
