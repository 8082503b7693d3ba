//! Holds the operator to a scenario's script: each verdict that it must reach, and none in between.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::recording::Step;
use super::watch::{Watch, lock};
use super::{Live, PODS, condition, items, text};
use crate::http::Http;
use crate::product::HEALTHS;
use crate::world::Egress;
use crate::{Status, wait};

/// The operator reads AWS at most every 30 seconds, and may need two rounds.
const PATIENCE: Duration = Duration::from_secs(75);
const STARTING: &str = "Unknown/Starting";

/// A status, by what a scenario cares about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// The `Ready` condition, as `status/reason`.
    pub ready: String,
    /// The reasons of the findings, sorted, each once.
    pub errors: BTreeSet<String>,
    pub warnings: BTreeSet<String>,
}

impl Verdict {
    pub fn healthy() -> Self {
        Self::without_findings("True/Healthy")
    }

    pub fn without_findings(ready: &str) -> Self {
        Self { ready: ready.into(), errors: BTreeSet::new(), warnings: BTreeSet::new() }
    }

    pub fn broken_by(reason: &str) -> Self {
        Self { errors: [reason.into()].into(), ..Self::without_findings(&format!("False/{reason}")) }
    }

    pub fn with_warning(mut self, reason: &str) -> Self {
        self.warnings.insert(reason.into());
        self
    }

    pub fn of(status: &Status) -> Self {
        let (ready, set) =
            (status.condition("Ready"), |reasons: Vec<&str>| reasons.into_iter().map(Into::into).collect());
        Self {
            ready: format!("{}/{}", ready.status, ready.reason),
            errors: set(status.errors()),
            warnings: set(status.warnings()),
        }
    }
}

#[derive(Default)]
struct Seen {
    changes: Vec<String>,
    /// Each container, as its pod's uid and its number of restarts.
    controllers: BTreeSet<(String, u64)>,
    /// Every change of `Ready` with its message, for whoever looks into a failure.
    story: String,
    /// Every reason that any finding has had, with the first such finding.
    findings: std::collections::BTreeMap<String, String>,
}

pub(super) struct Verdicts {
    seen: Arc<Mutex<Seen>>,
    expected: Vec<Verdict>,
    tolerated: Vec<&'static str>,
    pub steps: Vec<Step>,
    _watches: [Watch; 2],
}

impl Verdicts {
    pub(super) fn watch(api: &Http) -> Self {
        let seen = Arc::new(Mutex::new(Seen::default()));
        let (of_health, of_pods) = (seen.clone(), seen.clone());
        let health = Watch::start(api, HEALTHS, move |object, _| {
            let (mut seen, ready) = (lock(&of_health), condition(&object, "Ready"));
            let state = format!("{}/{}", text(ready, "/status"), text(ready, "/reason"));
            if !ready.is_null() && seen.changes.last() != Some(&state) {
                seen.story += &format!("{} {state}: {}\n", jiff::Timestamp::now(), text(ready, "/message"));
                seen.changes.push(state);
            }
            for finding in items(&object, "/status/findings") {
                seen.findings.entry(text(finding, "/reason").into()).or_insert_with(|| format!("{finding:#}"));
            }
        });
        let pods = Watch::start(api, PODS, move |pod, _| {
            if pod["metadata"]["labels"]["app.kubernetes.io/name"] == "karpenter" {
                let restarts = pod["status"]["containerStatuses"][0]["restartCount"].as_u64().unwrap_or(0);
                lock(&of_pods).controllers.insert((text(&pod, "/metadata/uid").into(), restarts));
            }
        });
        Self { seen, expected: Vec::new(), tolerated: Vec::new(), steps: Vec::new(), _watches: [health, pods] }
    }
}

impl Live<'_> {
    /// Waits until the operator gives exactly this verdict, and returns its status.
    pub fn expect(&mut self, mut verdict: Verdict) -> Result<Status> {
        let world = self.rig.world();
        // This release cleans up instance profiles even in an isolated VPC, which has no way to IAM.
        if world.controller.version == "1.8.2" && world.account.network.egress == Egress::None {
            verdict = verdict.with_warning("VpcEndpointMissing");
        }
        self.verdicts.expected.push(verdict.clone());
        let status = wait::within(PATIENCE, &format!("{verdict:?}"), || {
            let status = self.rig.status()?;
            let given = Verdict::of(&status);
            ensure!(given == verdict, "the verdict is {given:?}: {:#}", status.json["findings"]);
            Ok(status)
        })?;
        let step = Step::take(self, verdict)?;
        self.verdicts.steps.push(step);
        Ok(status)
    }

    /// Asks for a check, so that the verdict is one on the present state, and then does as [`Self::expect`].
    pub fn expect_now(&mut self, verdict: Verdict) -> Result<Status> {
        self.rig.reconcile()?;
        self.expect(verdict)
    }

    /// Lets the operator report a reason that is true only between two steps of a repair, if it looks just then.
    pub fn tolerate(&mut self, reason: &'static str) {
        self.verdicts.tolerated.push(reason);
    }

    /// Every change of `Ready` so far, one a line.
    pub fn changes_of_ready(&self) -> String {
        lock(&self.verdicts.seen).story.clone()
    }

    /// Fails if the operator, at any moment, gave a verdict or a finding that the scenario did not expect.
    pub fn ensure_nothing_else_was_said(&self) -> Result<()> {
        let (seen, expected) = (lock(&self.verdicts.seen), &self.verdicts.expected);
        let counts =
            |state: &&str| self.verdicts.tolerated.iter().all(|reason| !state.ends_with(&format!("/{reason}")));
        let script = Vec::from_iter(expected.iter().map(|verdict| verdict.ready.as_str()).filter(counts));
        let changes = Vec::from_iter(seen.changes.iter().map(String::as_str).filter(counts));
        ensure!(
            follows(&changes, &script, seen.controllers.len()),
            "Ready went through {:?}, and not {script:?}",
            seen.changes
        );
        for (reason, finding) in &seen.findings {
            let is_expected =
                expected.iter().any(|each| each.errors.contains(reason) || each.warnings.contains(reason));
            ensure!(
                is_expected || self.verdicts.tolerated.contains(&reason.as_str()),
                "for a while there was this finding too: {finding}"
            );
        }
        Ok(())
    }
}

/// Whether `Ready` went through the script and nothing else, but for one `Starting` each time that Karpenter started.
fn follows(changes: &[impl AsRef<str>], script: &[&str], starts: usize) -> bool {
    let (starting, mut states): (Vec<&str>, Vec<&str>) =
        changes.iter().map(AsRef::as_ref).partition(|state| *state == STARTING);
    // A restart may interrupt health. It may not interrupt an outage, which would end an alert.
    states.dedup_by(|state, before| state == before && !state.starts_with("False"));
    let mut script = script.to_vec();
    script.dedup();
    starting.len() <= starts && states == script
}

#[cfg(test)]
mod tests {
    use super::{STARTING, follows};

    const HEALTHY: &str = "True/Healthy";
    const BROKEN: &str = "False/CrdMissing";

    #[test]
    fn an_extra_change_of_ready_fails_a_scenario() {
        let script = [BROKEN, HEALTHY];
        assert!(follows(&[BROKEN, HEALTHY], &script, 1));
        assert!(!follows(&[BROKEN, HEALTHY, BROKEN, HEALTHY], &script, 1));
        assert!(!follows(&[BROKEN, "False/Undetermined", HEALTHY], &script, 1));
    }

    #[test]
    fn each_start_excuses_one_starting_outside_an_outage() {
        let script = [BROKEN, HEALTHY];
        assert!(follows(&[STARTING, BROKEN, STARTING, HEALTHY], &script, 2));
        assert!(!follows(&[STARTING, BROKEN, STARTING, HEALTHY], &script, 1));
        assert!(!follows(&[BROKEN, STARTING, BROKEN, HEALTHY], &script, 2));
    }
}
