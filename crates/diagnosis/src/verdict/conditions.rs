//! The one place where conditions are derived. Where several rows fit, the first wins.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use karpenter_health_api::{Finding, KarpenterHealthSpec, Source};

use super::{History, findings::Found, starting::is_starting};
use crate::{Area, Gap, Unknown, correlate::Correlation, model::Context, snapshot::image_version, text};

const READY: &str = "Ready";
const UPGRADE_READY: &str = "UpgradeReady";

struct Row(&'static str, String, String);

fn row(status: &'static str, reason: &str, message: impl Into<String>) -> Row {
    Row(status, reason.into(), message.into())
}

impl Row {
    fn of(self, name: &str) -> Condition {
        let Self(status, reason, message) = self;
        Condition {
            type_: name.into(),
            status: status.into(),
            reason,
            message: text::shorten(&text::one_line(&message), 800),
            last_transition_time: Time(jiff::Timestamp::UNIX_EPOCH),
            observed_generation: None,
        }
    }
}

pub fn all_unknown(spec: &KarpenterHealthSpec, reason: &str, message: &str) -> Vec<Condition> {
    let names = [READY.to_owned()].into_iter().chain(Area::ALL.map(Area::condition));
    let names = names.chain(spec.upgrade_to.as_ref().map(|_| UPGRADE_READY.to_owned()));
    names.map(|name| row("Unknown", reason, message).of(&name)).collect()
}

pub fn stalled(spec: &KarpenterHealthSpec, why: &str) -> Vec<Condition> {
    let mut conditions = all_unknown(spec, "InvalidSpec", why);
    conditions[0].status = "False".into();
    conditions.push(row("True", "InvalidSpec", why).of("Stalled"));
    conditions
}

pub fn derive(
    cx: &Context,
    spec: &KarpenterHealthSpec,
    found: &[Found],
    today: &Correlation,
    upgraded: Option<&Correlation>,
    history: &History,
) -> Vec<Condition> {
    let unknowns = |area: Option<Area>| -> Vec<&Unknown> {
        today
            .unknowns
            .iter()
            .filter(|(rule, _)| area.is_none_or(|area| rule.area == area))
            .map(|(_, unknown)| unknown)
            .collect()
    };
    let mut conditions = vec![ready(cx, spec, found, &unknowns(None), is_starting(cx, today, history)).of(READY)];
    conditions.extend(Area::ALL.map(|area| of_area(cx, area, found, &unknowns(Some(area))).of(&area.condition())));
    conditions.extend(upgraded.map(|run| upgrade(cx, found, run).of(UPGRADE_READY)));
    conditions
}

fn ready(cx: &Context, spec: &KarpenterHealthSpec, found: &[Found], unknowns: &[&Unknown], is_starting: bool) -> Row {
    let findings = || found.iter().map(|found| &found.finding);
    let warnings = findings().filter(|finding| !finding.ignored && finding.target_version.is_none()).count();
    let warned = match warnings {
        0 => String::new(),
        1 => " There is 1 warning.".into(),
        count => format!(" There are {count} warnings."),
    };
    let partly = |gap: &Gap| {
        row("True", "PartiallyChecked", format!("No error in what could be checked.{warned} {}", gap.message))
    };
    failed(findings().filter(|finding| finding.is_outage()))
        .or_else(|| {
            cx.is_pasted().then(|| {
                row(
                    "Unknown",
                    "SourceSkipped",
                    format!("The text shows no cause of an outage, which does not prove health.{warned}"),
                )
            })
        })
        .or_else(|| awaiting_rollout(cx, spec))
        .or_else(|| is_starting.then(|| row("Unknown", "Starting", "The controller is still starting.")))
        .or_else(|| not_applicable(cx))
        .or_else(|| unavailable(unknowns))
        .or_else(|| gaps(unknowns).next().map(partly))
        .unwrap_or_else(|| row("True", "Healthy", format!("Karpenter is healthy.{warned}")))
}

fn of_area(cx: &Context, area: Area, found: &[Found], unknowns: &[&Unknown]) -> Row {
    let outages = || found.iter().filter(|found| found.finding.is_outage());
    let caused_by =
        |cause: &Found| row("False", "CausedByOtherFinding", format!("Broken by {}.", cause.finding.reason));
    let hidden = unknowns.contains(&&Unknown::Blocked);
    failed(outages().filter(|found| found.area == area).map(|found| &found.finding))
        .or_else(|| outages().find(|found| found.breaks.contains(&area)).map(caused_by))
        .or_else(|| cx.is_pasted().then(|| row("Unknown", "SourceSkipped", "Only text was read.")))
        .or_else(|| not_applicable(cx))
        .or_else(|| unavailable(unknowns))
        .or_else(|| gaps(unknowns).next().map(|gap| row("Unknown", "SourceSkipped", &gap.message)))
        .or_else(|| {
            found
                .first()
                .filter(|_| hidden)
                .map(|cause| row("Unknown", "Blocked", format!("Partly hidden by {}.", cause.finding.reason)))
        })
        .or_else(|| {
            (area == Area::Interruption && has_no_queue(cx))
                .then(|| row("True", "NotApplicable", "No interruption queue is set."))
        })
        .unwrap_or_else(|| row("True", "Healthy", "No error found."))
}

fn upgrade(cx: &Context, found: &[Found], run: &Correlation) -> Row {
    let unknowns: Vec<&Unknown> = run.unknowns.iter().map(|(_, unknown)| unknown).collect();
    let findings = found.iter().map(|found| &found.finding);
    failed(findings.filter(|finding| finding.target_version.is_some() && !finding.ignored))
        .or_else(|| not_applicable(cx))
        .or_else(|| unavailable(&unknowns))
        .or_else(|| gaps(&unknowns).next().map(|gap| row("Unknown", "SourceSkipped", &gap.message)))
        .or_else(|| {
            unknowns
                .contains(&&Unknown::Blocked)
                .then(|| row("Unknown", "Blocked", "A present fault hides what the upgrade needs."))
        })
        .unwrap_or_else(|| row("True", "Healthy", "Nothing was found that the upgrade would break."))
}

fn failed<'a>(mut findings: impl Iterator<Item = &'a Finding>) -> Option<Row> {
    let first = findings.next()?;
    let more = match findings.count() {
        0 => String::new(),
        count => format!(" ({count} more in status.findings)"),
    };
    Some(row("False", &first.reason, format!("{}{more}", first.message)))
}

fn gaps<'a>(unknowns: &[&'a Unknown]) -> impl Iterator<Item = &'a Gap> {
    unknowns.iter().filter_map(|unknown| if let Unknown::Gap(gap) = unknown { Some(gap) } else { None })
}

fn unavailable(unknowns: &[&Unknown]) -> Option<Row> {
    let failed: Vec<&Gap> = gaps(unknowns).filter(|gap| !gap.skipped).collect();
    let sources = Source::ALL.into_iter().filter(|source| failed.iter().any(|gap| gap.source == *source));
    let first = text::quote(&failed.iter().min()?.message, 400);
    Some(row("Unknown", "SourceUnavailable", format!("Could not read {}: {first}", text::list(sources, 9))))
}

fn not_applicable(cx: &Context) -> Option<Row> {
    let managed = cx.k8s.controller.is_absent() && cx.is_auto_mode() == Ok(true);
    managed.then(|| row("True", "NotApplicable", "EKS Auto Mode runs this cluster's Karpenter."))
}

fn has_no_queue(cx: &Context) -> bool {
    cx.controller().is_ok_and(|controller| controller.settings.interruption_queue.is_none())
}

fn awaiting_rollout(cx: &Context, spec: &KarpenterHealthSpec) -> Option<Row> {
    let (expected, controller) = (spec.expected_version()?, cx.controller().ok()?);
    let of_pods = cx
        .pods()
        .unwrap_or_default()
        .iter()
        .filter(|pod| pod.image != controller.image)
        .filter_map(|pod| image_version(&pod.image));
    let message = match controller.version.into_iter().chain(of_pods).find(|running| !expected.accepts(*running)) {
        Some(running) => format!("Waiting for Karpenter {expected}; {running} is running."),
        None if controller.rolling_out => format!("Waiting for the rollout of Karpenter {expected} to finish."),
        None => return None,
    };
    Some(row("Unknown", "AwaitingRollout", message))
}
