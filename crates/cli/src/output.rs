//! Prints each command's answer, and gives its exit code.

use std::io::{self, Write};

use anyhow::Result;
use karpenter_health_api::KarpenterHealthStatus;
use karpenter_health_change::{self as change, Outcome};
use karpenter_health_cluster::text;
use karpenter_health_diagnosis::{
    savings::Savings,
    why::{Answer, Verdict},
};
use karpenter_health_fixes::Reader;
use karpenter_health_history::{Source, Timeline};
use karpenter_health_report as report;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    arguments::{Check, FailOn, FixAs, Format, History, ReportFormat, Reporting},
    fleet::Verdicts,
};

const FAILED: u8 = 1;
/// A wrong call or unusable input. clap exits with it too.
const UNUSABLE: u8 = 2;
const UNKNOWN: u8 = 3;

/// A reader that has seen enough, such as `head`, is no error and leaves the exit code as it is.
pub fn print(text: &str) -> io::Result<()> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

fn pretty(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

/// Why a command gave no answer.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Failure {
    error: String,
}

/// The words go to standard error in either case, so that a job's log has them.
pub fn failure(error: &anyhow::Error, as_json: bool) -> u8 {
    let error = text::quote(&format!("{error:#}"), 1000);
    anstream::eprintln!("error: {error}");
    if as_json {
        // There is nowhere left to report that this failed.
        let _ = pretty(&Failure { error }).map(|json| print(&json));
    }
    UNUSABLE
}

pub fn explanation(reason: Option<&str>, format: Format) -> Result<()> {
    Ok(print(&match (format, reason) {
        (Format::Json, _) => pretty(&report::pages::explanation(reason)?)?,
        (Format::Text, Some(reason)) => report::pages::page(reason)?,
        (Format::Text, None) => report::pages::index(),
    })?)
}

/// One of several clusters, with its verdict or with why it has none.
#[derive(Serialize, JsonSchema)]
pub(crate) struct OfContext {
    context: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<KarpenterHealthStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

pub fn verdicts(verdicts: Verdicts, reporting: &Reporting) -> Result<u8> {
    let reader = |context| Reader { context, wants_declarations: reporting.fix_as == FixAs::Terraform };
    match verdicts {
        Verdicts::One { mut checked, context } => {
            let reader = reader(context);
            reader.rewrite_status(&mut checked.status);
            print(&match reporting.output {
                Format::Text => report::render_verdict(&checked, &reader, reporting.verbose),
                Format::Json => pretty(&checked.status)?,
            })?;
            Ok(exit_code(&checked.status, &reporting.fail_on))
        }
        Verdicts::Several(mut rows) => {
            let (mut entries, mut codes) = (Vec::new(), Vec::new());
            for (context, outcome) in &mut rows {
                outcome.iter_mut().for_each(|it| reader(Some(context.clone())).rewrite_status(&mut it.status));
                codes.push(outcome.as_ref().map_or(UNKNOWN, |it| exit_code(&it.status, &reporting.fail_on)));
                let (status, error) =
                    (outcome.as_ref().ok().map(|it| it.status.clone()), outcome.as_ref().err().cloned());
                entries.push(OfContext { context: context.clone(), status, error });
            }
            print(&match reporting.output {
                Format::Text => report::render_fleet(&rows),
                Format::Json => pretty(&entries)?,
            })?;
            Ok([FAILED, UNKNOWN].into_iter().find(|code| codes.contains(code)).unwrap_or(0))
        }
    }
}

fn exit_code(status: &KarpenterHealthStatus, fail_on: &[FailOn]) -> u8 {
    let gates = ["Ready"].into_iter().chain(fail_on.contains(&FailOn::Upgrade).then_some("UpgradeReady"));
    let verdicts: Vec<&str> = gates.filter_map(|name| Some(status.condition(name)?.status.as_str())).collect();
    let is_warned = fail_on.contains(&FailOn::Warning) && status.findings.iter().any(|finding| !finding.ignored);
    match () {
        () if is_warned || verdicts.contains(&"False") => FAILED,
        () if verdicts.contains(&"Unknown") => UNKNOWN,
        () => 0,
    }
}

/// What a change would do.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Judgement<'a> {
    verdict: change::Verdict,
    #[serde(flatten)]
    outcome: &'a Outcome,
}

pub fn change(mut outcome: Outcome, context: Option<String>, asked: &Check) -> Result<u8> {
    let reader = Reader { context, wants_declarations: false };
    reader.rewrite(&mut outcome.added);
    print(&match asked.output {
        ReportFormat::Text => report::render_change(&outcome, &reader, asked.verbose),
        ReportFormat::Markdown => report::render_change_as_markdown(&outcome, &reader),
        ReportFormat::Json => pretty(&Judgement { verdict: outcome.verdict(), outcome: &outcome })?,
    })?;
    Ok(match outcome.verdict() {
        change::Verdict::Refused => FAILED,
        change::Verdict::Unknown => UNKNOWN,
        change::Verdict::Passed => 0,
    })
}

pub fn answer(mut answer: Answer, context: Option<String>, format: Format) -> Result<u8> {
    let reader = Reader { context, wants_declarations: false };
    answer.fix = reader.text(&answer.steps);
    print(&match format {
        Format::Text => report::render_answer(&answer, &reader),
        Format::Json => pretty(&answer)?,
    })?;
    Ok(if answer.verdict == Verdict::Unknown { UNKNOWN } else { 0 })
}

pub fn savings(mut savings: Savings, context: Option<String>, asked: &crate::arguments::Savings) -> Result<u8> {
    let reader = Reader { context, wants_declarations: false };
    savings.holders.iter_mut().for_each(|holder| holder.fix = reader.text(&holder.steps));
    print(&match asked.output {
        ReportFormat::Text => report::render_savings(&savings, &reader, asked.verbose),
        ReportFormat::Markdown => report::render_savings_as_markdown(&savings, &reader),
        ReportFormat::Json => pretty(&savings)?,
    })?;
    Ok(if savings.saving.is_some() { 0 } else { UNKNOWN })
}

pub fn timeline(timeline: &Timeline, asked: &History) -> Result<u8> {
    print(&match asked.output {
        Format::Text => report::render_timeline(timeline, asked.verbose),
        Format::Json => pretty(timeline)?,
    })?;
    Ok(if timeline.source == Source::None { UNKNOWN } else { 0 })
}
