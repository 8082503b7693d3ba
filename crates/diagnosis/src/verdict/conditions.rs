//! The one place where conditions are derived. Where several rows fit, the first wins.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use karpenter_health_api::{Finding, KarpenterHealthSpec, Source, Upgrade};
use karpenter_health_cluster::{Gap, Unknown, text};
use karpenter_health_releases::behaviour;
use karpenter_health_symptoms::Area;

use super::{History, findings::Findings, starting::is_starting};
use crate::{
    Rule,
    correlate::{Correlation, Outcome},
    model::Context,
    upgrade::{self, Foresight},
};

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
    let names = [READY.to_owned()].into_iter().chain(Area::every().map(Area::condition));
    let names = names.chain(spec.upgrade().map(|_| UPGRADE_READY.to_owned()));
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
    found: &Findings,
    today: &Correlation,
    foresight: Option<&Foresight>,
    history: &History,
) -> Vec<Condition> {
    let mut conditions = vec![ready(cx, spec, found, today, is_starting(cx, today, history)).of(READY)];
    conditions.extend(Area::every().map(|area| of_area(cx, area, found, today).of(&area.condition())));
    conditions.extend(foresight.map(|it| upgrade(cx, found, it).of(UPGRADE_READY)));
    conditions
}

fn ready(cx: &Context, spec: &KarpenterHealthSpec, found: &Findings, today: &Correlation, is_starting: bool) -> Row {
    let mut gaps = gaps(today, None);
    gaps.extend(&cx.snapshot.cut_short);
    let warned = warnings(found.list.iter());
    failed(found.list.iter().filter(|finding| finding.is_outage()))
        .or_else(|| {
            let message = format!("The text shows no cause of an outage, which does not prove health.{warned}");
            cx.is_pasted().then(|| row("Unknown", "SourceSkipped", message))
        })
        .or_else(|| awaiting_rollout(cx, spec))
        .or_else(|| is_starting.then(|| row("Unknown", "Starting", "The controller is still starting.")))
        .or_else(|| not_applicable(cx))
        .or_else(|| unavailable(&gaps))
        .or_else(|| partly_checked(&gaps, &warned))
        .unwrap_or_else(|| match warned.as_str() {
            "" => row("True", "Healthy", format!("Karpenter is healthy.{}", upgrade::last_call(cx))),
            _ => row("True", "Healthy", format!("No error found.{warned}{}", upgrade::last_call(cx))),
        })
}

fn of_area(cx: &Context, area: Area, found: &Findings, today: &Correlation) -> Row {
    let (gaps, warned) = (gaps(today, Some(area)), warnings(found.of_area(area)));
    let caused_by = |cause: &Finding| row("False", "CausedByOtherFinding", format!("Broken by {}.", cause.reason));
    let hidden_by = |reason| row("Unknown", "Blocked", format!("Partly hidden by {reason}."));
    let counts = |finding: &&Finding| finding.is_outage() || (area.is_advisory() && !finding.ignored);
    failed(found.of_area(area).filter(counts))
        .or_else(|| found.showing_in(area).find(|finding| finding.is_outage()).map(caused_by))
        .or_else(|| cx.is_pasted().then(|| row("Unknown", "SourceSkipped", "Only text was read.")))
        .or_else(|| not_applicable(cx))
        .or_else(|| unavailable(&gaps))
        .or_else(|| {
            gaps.iter().find(|gap| !gap.is_out_of_sight()).map(|gap| row("Unknown", "SourceSkipped", &gap.message))
        })
        .or_else(|| blocker(today, area).map(hidden_by))
        .or_else(|| partly_checked(&gaps, &warned))
        .or_else(|| {
            (area == Area::Interruption && has_no_queue(cx))
                .then(|| row("True", "NotApplicable", format!("No interruption queue is set.{warned}")))
        })
        .unwrap_or_else(|| row("True", "Healthy", format!("No error found.{warned}")))
}

fn upgrade(cx: &Context, found: &Findings, foresight: &Foresight) -> Row {
    if let Some(why) = &foresight.misfit {
        return row("Unknown", Upgrade::INVALID_TARGET, why);
    }
    let (run, gaps) = (&foresight.unknowns, gaps(&foresight.unknowns, None));
    failed(found.list.iter().filter(|finding| finding.target_version.is_some() && !finding.ignored))
        .or_else(|| not_applicable(cx))
        .or_else(|| foresight.past_the_tables.as_ref().map(|why| row("Unknown", "UnknownRelease", why)))
        .or_else(|| unavailable(&gaps))
        .or_else(|| gaps.first().map(|gap| row("Unknown", "SourceSkipped", &gap.message)))
        .or_else(|| {
            let is_blocked = run.unknowns.iter().any(|(_, unknown)| *unknown == Unknown::Blocked);
            is_blocked.then(|| row("Unknown", "Blocked", "A present fault hides what the upgrade needs."))
        })
        .unwrap_or_else(|| {
            row("True", "Healthy", format!("Nothing was found that the upgrade would break.{}", foresight.remark))
        })
}

/// A sentence that names the first Warning, to follow another. It is empty if there is none.
fn warnings<'a>(findings: impl Iterator<Item = &'a Finding>) -> String {
    let mut counted = findings.filter(|finding| !finding.ignored && finding.target_version.is_none());
    match (counted.next(), counted.count()) {
        (None, _) => String::new(),
        (Some(first), 0) => format!(" There is 1 warning: {}.", first.reason),
        (Some(first), more) => format!(" There are {} warnings, the first being {}.", more + 1, first.reason),
    }
}

fn partly_checked(gaps: &[&Gap], warned: &str) -> Option<Row> {
    let first = text::quote(&gaps.iter().min_by_key(|gap| gap.is_out_of_sight())?.message, 400);
    Some(row("True", "PartiallyChecked", format!("No error in what could be checked.{warned} {first}")))
}

/// The reason of a finding that blocks a rule of this area.
fn blocker(run: &Correlation, area: Area) -> Option<&'static str> {
    unknowns(run, Some(area)).filter(|(_, unknown)| *unknown == Unknown::Blocked).find_map(|(rule, _)| {
        match run.outcome(rule) {
            Outcome::BlockedBy(reason) => Some(reason),
            _ => None,
        }
    })
}

fn unknowns(run: &Correlation, area: Option<Area>) -> impl Iterator<Item = &(&'static Rule, Unknown)> {
    run.unknowns.iter().filter(move |(rule, _)| area.map_or(!rule.area.is_advisory(), |area| rule.area == area))
}

fn failed<'a>(mut findings: impl Iterator<Item = &'a Finding>) -> Option<Row> {
    let first = findings.next()?;
    let more = match findings.count() {
        0 => String::new(),
        count => format!(" ({count} more in status.findings)"),
    };
    Some(row("False", &first.reason, format!("{}{more}", first.message)))
}

fn gaps(run: &Correlation, area: Option<Area>) -> Vec<&Gap> {
    unknowns(run, area)
        .filter_map(|(_, unknown)| if let Unknown::Gap(gap) = unknown { Some(gap) } else { None })
        .collect()
}

fn unavailable(gaps: &[&Gap]) -> Option<Row> {
    let failed: Vec<&&Gap> = gaps.iter().filter(|gap| !gap.is_skipped()).collect();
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
        .filter_map(|pod| behaviour::of_image(&pod.image));
    let message = match controller.version.into_iter().chain(of_pods).find(|running| !expected.accepts(*running)) {
        Some(running) => format!("Waiting for Karpenter {expected}; {running} is running."),
        None if controller.rolling_out => format!("Waiting for the rollout of Karpenter {expected} to finish."),
        None => return None,
    };
    Some(row("Unknown", "AwaitingRollout", message))
}
