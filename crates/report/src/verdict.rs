//! What someone paged at night reads: the cluster, the verdict, each cause, and then what could not be checked.

use crate::layout::{BOLD, DIM, GREEN, RED, Report, YELLOW, counted};
use anstyle::Style;
use jiff::SignedDuration;
use karpenter_health_api::{KarpenterHealthStatus, KarpenterInfo, PoolStatus};
use karpenter_health_cluster::text::list;
use karpenter_health_fixes::Reader;

pub struct Checked {
    pub status: KarpenterHealthStatus,
    /// That of a verdict which the operator stored.
    pub age: Option<SignedDuration>,
}

pub fn render_verdict(Checked { status, age }: &Checked, reader: &Reader, is_verbose: bool) -> String {
    let mut report = Report::new();
    report.lines.extend(status.karpenter.as_ref().map(place));
    let (style, verdict, detail) = summary(status);
    let age = age.map(|age| format!(" {DIM}(checked {} ago){DIM:#}", span(age))).unwrap_or_default();
    report.paragraph("", &format!("{style}{verdict}:{style:#} {detail}{age}"));
    if let Some(karpenter) = status.karpenter.as_ref().filter(|it| is_verbose || it.known_up_to.is_some()) {
        let identity =
            karpenter.identity.as_ref().map(|identity| format!(", with the identity {identity}")).unwrap_or_default();
        let newer =
            karpenter.known_up_to.as_ref().map(|known| format!(", and is judged as {known}")).unwrap_or_default();
        report
            .lines
            .push(format!("{DIM}It runs as {}/{}{identity}{newer}.{DIM:#}", karpenter.namespace, karpenter.name));
    }
    report.lines.extend(status.condition("UpgradeReady").map(|upgrade| match upgrade.status.as_str() {
        "True" => format!("{GREEN}Ready to upgrade.{GREEN:#} {}", upgrade.message),
        "False" => format!("{YELLOW}Not ready to upgrade:{YELLOW:#} {}", upgrade.reason),
        _ => format!("{YELLOW}The upgrade could not be judged:{YELLOW:#} {}", upgrade.message),
    }));
    status.findings.iter().for_each(|finding| report.finding(finding, reader, is_verbose));
    report.lines.extend(status.omitted_findings.map(|count| format!("\n{count} more findings are left out.")));
    report.upgrade_steps(&status.upgrade_steps, reader);
    if is_verbose {
        report.pools_and_resolved(status);
    }
    report.unchecked(status);
    report.finish()
}

fn place(karpenter: &KarpenterInfo) -> String {
    let cluster = karpenter.cluster_name.as_ref().map(|name| format!("Cluster {BOLD}{name}{BOLD:#}"));
    let version = format!("Karpenter {}", karpenter.version.as_deref().unwrap_or("of unknown version"));
    let parts = [
        cluster,
        karpenter.region.clone(),
        karpenter.account.as_ref().map(|id| format!("account {id}")),
        Some(version),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

fn summary(status: &KarpenterHealthStatus) -> (Style, &'static str, String) {
    let Some(ready) = status.condition("Ready") else { return (YELLOW, "Unknown", String::new()) };
    match (ready.status.as_str(), status.findings.iter().filter(|finding| finding.is_outage()).count()) {
        ("True", _) => (GREEN, "Ready", ready.message.clone()),
        ("False", _) if ready.reason == "InvalidSpec" => (RED, "Not ready", ready.message.clone()),
        ("False", ..=1) => (RED, "Not ready", ready.reason.clone()),
        ("False", errors) => {
            (RED, "Not ready", format!("{errors} causes; fix them all, starting with {}", ready.reason))
        }
        _ => (YELLOW, "Unknown", ready.message.clone()),
    }
}

pub(crate) fn span(age: SignedDuration) -> String {
    match age.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        120..7200 => format!("{}m", age.as_mins()),
        _ => format!("{}h", age.as_hours()),
    }
}

/// Each row is a context, with its verdict or with why it has none.
pub fn render_fleet(rows: &[(String, Result<Checked, String>)]) -> String {
    let cells = |(context, outcome): &(String, Result<Checked, String>)| match outcome {
        Ok(Checked { status, age }) => {
            let ((style, verdict, _), ready) = (summary(status), status.condition("Ready"));
            let version =
                status.karpenter.as_ref().and_then(|karpenter| karpenter.version.clone()).unwrap_or("-".into());
            let detail = ready.map(|ready| format!("{}: {}", ready.reason, ready.message)).unwrap_or_default();
            (style, [context.clone(), verdict.into(), version, age.map_or("now".into(), span)], detail)
        }
        Err(why) => (YELLOW, [context.as_str(), "Unknown", "-", "-"].map(String::from), why.clone()),
    };
    let header = (BOLD, ["CONTEXT", "VERDICT", "KARPENTER", "CHECKED"].map(String::from), "DETAIL".to_owned());
    let rows = Vec::from_iter([header].into_iter().chain(rows.iter().map(cells)));
    let [a, b, c, d] =
        [0, 1, 2, 3].map(|column| rows.iter().map(|(_, cells, _)| cells[column].chars().count()).max().unwrap_or(0));
    let line = |(style, [context, verdict, version, age], detail): &(Style, [String; 4], String)| {
        format!("{context:<a$}  {style}{verdict:<b$}{style:#}  {version:<c$}  {age:<d$}  {detail}\n")
    };
    rows.iter().map(line).collect()
}

impl Report {
    fn pools_and_resolved(&mut self, status: &KarpenterHealthStatus) {
        let of_pool = |pool: &PoolStatus| {
            let state = match pool.can_launch {
                Some(true) => "can launch",
                Some(false) => "cannot launch",
                None => "not known",
            };
            let counts = [(pool.nodes, "node"), (pool.waiting_pods, "waiting pod")]
                .map(|(count, noun)| Some(counted(count?.try_into().ok()?, noun)));
            (
                pool.name.clone(),
                vec![
                    Vec::from_iter([Some(state.into()), pool.reason.clone()].into_iter().chain(counts).flatten())
                        .join(", "),
                ],
            )
        };
        self.table(["POOL", "STATE"], status.pools.iter().map(of_pool).collect());
        if !status.resolved.is_empty() {
            self.heading("Resolved");
        }
        for it in &status.resolved {
            self.item(&format!(
                "{} of {}, from {:.0} to {:.0}. {}",
                it.reason, it.subject, it.since.0, it.resolved_at.0, it.message
            ));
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
            self.heading("Not checked");
        }
        for (message, sources) in by_message {
            self.item(&format!("{DIM}[{}]{DIM:#} {message}", list(sources, 9)));
        }
        if let Some(warning) = status.operator.as_ref().and_then(|operator| operator.warning.as_ref()) {
            self.lines.push(String::new());
            self.paragraph("", warning);
        }
    }
}

#[cfg(test)]
mod tests {
    use karpenter_health_cluster::Snapshot;
    use karpenter_health_diagnosis::{History, diagnose};
    use karpenter_health_fixture::*;

    use super::*;

    fn report(is_verbose: bool, change: impl FnOnce(&mut Snapshot)) -> String {
        let mut world = healthy();
        change(&mut world);
        render_verdict(
            &Checked { status: diagnose(&world, &Default::default(), &History::default()), age: None },
            &Reader::default(),
            is_verbose,
        )
    }

    #[test]
    fn a_hostile_name_or_log_line_stays_text() {
        let shown = report(true, |world| {
            (world.controller().replicas, world.controller().name) = (0, "x\u{1b}[2J\n$(reboot)".into())
        });
        assert!(!shown.contains("\u{1b}[2J") && shown.contains("deployment 'x [2J $(reboot)'"), "{shown}");
        let shown =
            report(true, |world| world.logs("the flux capacitor \u{1b}]0;title\u{7} has password = \"hunter2\""));
        assert!(shown.contains("capacitor") && !shown.contains("\u{1b}]") && !shown.contains("hunter2"), "{shown}");
    }

    #[test]
    fn what_was_ruled_out_is_shown_only_if_asked_for() {
        assert_eq!(
            [false, true].map(|is_verbose| report(is_verbose, Snapshot::launch_without_joining).contains("Ruled out")),
            [false, true]
        );
    }

    #[test]
    fn a_policy_is_one_argument_over_several_lines_and_comes_before_the_proof() {
        let shown = report(false, |world| world.rewrite_policy(CONTROLLER_ROLE, "ec2:CreateFleet", "s3:PutObject"));
        let shown = anstream::adapter::strip_str(&shown).to_string();
        let command = &shown[shown.find("aws iam").unwrap()..shown.find("}'").unwrap() + 2];
        let policy = shlex::split(command).unwrap().pop().unwrap();
        assert!(policy.lines().count() > 3 && serde_json::from_str::<serde_json::Value>(&policy).is_ok(), "{shown}");
        assert!(
            shown.starts_with("Cluster demo, us-west-2, account 111122223333")
                && shown.find("Fix") < shown.find("Proof"),
            "{shown}"
        );
    }
}
