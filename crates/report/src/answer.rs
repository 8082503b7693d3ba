//! The answer of `why`.

use karpenter_health_cluster::{dollars, text::list};
use karpenter_health_diagnosis::why::{Answer, Details, NodeDetails, Placement, PodDetails, PoolAnswer, Verdict};
use karpenter_health_fixes::Reader;

use crate::{
    layout::{BOLD, GREEN, RED, Report, YELLOW},
    timeline,
};

/// The answer, then a row for each pool or blocker, then the smallest change that would help.
pub fn render_answer(answer: &Answer, reader: &Reader) -> String {
    let style = match answer.verdict {
        Verdict::Unschedulable | Verdict::Blocked => RED,
        Verdict::Ignored | Verdict::Evicted | Verdict::Gone | Verdict::Waiting | Verdict::Unknown => YELLOW,
        _ => GREEN,
    };
    let likely = if answer.confidence.is_some() { " (likely)" } else { "" };
    let first =
        format!("{style}{:?}{likely}:{style:#} {BOLD}{}.{BOLD:#} {}", answer.verdict, answer.subject, answer.message);
    let mut report = Report::new();
    report.paragraph("", &first);
    match &answer.details {
        Some(Details::Pod(pod)) => report.pod(pod),
        Some(Details::Node(node)) => report.node(node, &answer.message),
        None => report.lines.push(String::new()),
    }
    if let Some(ending) = &answer.ending {
        let detail = if answer.of_node().is_some() { format!(". {}", ending.message) } else { String::new() };
        report.section("Cause", [timeline::cause(ending) + &detail]);
        report.section("Node", Some(timeline::described(ending)).filter(|node| !node.is_empty()));
        report.section("Carried", (!ending.workloads.is_empty()).then(|| list(&ending.workloads, 12)));
    }
    report.section_with_code("Fix", reader.lines(&answer.steps));
    let expires = answer.of_node().and_then(|node| node.expires);
    report.section(
        "Expires",
        expires.map(|time| format!("{time:.0}, when Karpenter begins to drain it whatever holds it")),
    );
    report.section("More", answer.reason.map(|reason| format!("karpenter-health explain {reason}")));
    report.finish()
}

impl Report {
    fn pod(&mut self, pod: &PodDetails) {
        let of_pool = |pool: &PoolAnswer| {
            let otherwise = pool.doubt.clone().unwrap_or("it fits".into());
            (pool.name.clone(), if pool.objections.is_empty() { vec![otherwise] } else { pool.objections.clone() })
        };
        self.table(["POOL", "OBJECTIONS"], pod.pools.iter().map(of_pool).collect());
        self.lines.push(String::new());
        let of_karpenter =
            pod.karpenter_says.iter().map(|said| format!("Karpenter, at {:.0}: {}", said.time, said.message));
        let of_scheduler = pod.scheduler_says.iter().map(|words| format!("kube-scheduler: {words}"));
        self.section("Said", of_karpenter.chain(of_scheduler));
    }

    fn node(&mut self, node: &NodeDetails, headline: &str) {
        self.table(
            ["BLOCKER", "WHY"],
            node.blockers.iter().map(|it| (it.subject.clone(), vec![it.message.clone()])).collect(),
        );
        self.lines.push(String::new());
        if let Some(it) = &node.consolidation {
            let because = if headline.contains(&it.because) {
                String::new()
            } else {
                format!(", if nothing held it. {}", it.because)
            };
            self.section("Decision", [format!("{:?}{because}", it.decision)]);
            let of_pod = |it: &Placement| format!("{} to {}", it.pod, it.node.as_deref().unwrap_or("the new node"));
            self.section("Pods", (!it.placements.is_empty()).then(|| list(it.placements.iter().map(of_pod), 6)));
            self.section(
                "Together",
                it.together.iter().map(|it| format!("{:?} of {} in one move", it.decision, list(&it.nodes, 6))),
            );
        }
        if let Some(it) = &node.launch {
            let price =
                it.price.map(|price| format!(", at a list price of {} an hour", dollars(price))).unwrap_or_default();
            let what = format!(
                "{} {} in {}{price}. Pods request {}.",
                it.capacity_type,
                it.instance_type,
                it.zone,
                crate::savings::shares(it.requested)
            );
            self.section("Launch", [what, it.why_pool.clone(), it.why_size.clone(), it.why_capacity_type.clone()]);
        }
        let alike = node.windows.chunk_by(|a, b| a.message == b.message);
        self.section(
            "May go",
            alike.map(|alike| format!("{}: {}", list(alike.iter().map(|it| &it.reason), 3), alike[0].message)),
        );
    }
}
