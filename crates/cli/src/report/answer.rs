//! The answer of `why`.

use karpenter_health_diagnosis::why::{Answer, PoolAnswer, Verdict};

use super::{BOLD, GREEN, RED, Report, YELLOW};

/// The answer, then a row for each pool or blocker, then the smallest change that would help.
pub fn render_answer(answer: &Answer) -> String {
    let style = match answer.verdict {
        Verdict::Unschedulable | Verdict::Blocked => RED,
        Verdict::Ignored | Verdict::Waiting | Verdict::Unknown => YELLOW,
        _ => GREEN,
    };
    let likely = if answer.confidence.is_some() { " (likely)" } else { "" };
    let first =
        format!("{style}{:?}{likely}:{style:#} {BOLD}{}.{BOLD:#} {}", answer.verdict, answer.subject, answer.message);
    let mut report = Report::new();
    report.paragraph("", &first);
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
    let of_karpenter =
        answer.karpenter_says.iter().map(|said| format!("Karpenter, at {:.0}: {}", said.time, said.message));
    let of_scheduler = answer.scheduler_says.iter().map(|words| format!("kube-scheduler: {words}"));
    report.section("Said", of_karpenter.chain(of_scheduler));
    report.section("Fix", answer.fix.lines().map(Into::into));
    report.section(
        "Expires",
        answer.expires.map(|time| format!("{time:.0}, when Karpenter begins to drain it whatever holds it")),
    );
    report.section("More", answer.reason.map(|reason| format!("karpenter-health explain {reason}")));
    report.finish()
}
